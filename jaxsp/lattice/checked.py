"""The form of a lattice that the sweeps read: validated, with defaults filled in and one dtype."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice.edit import Edit, Span
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.terms import Axis, Term, map_arrays, weight_arrays


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Checked:
    """A `Lattice` after `check`. Its floating-point leaves are exactly its log-weights."""

    edits: tuple[Edit, ...]
    transitions: Float[Array, "states edits"]
    initial: Float[Array, " states"]
    final: Float[Array, " states"]
    lengths: Int[Array, "2"]
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    band: int | None = dataclasses.field(metadata={"static": True})
    slanted: bool = dataclasses.field(metadata={"static": True})

    @property
    def states(self) -> int:
        return len(self.initial)

    def sources(self, edit: Edit) -> tuple[int, ...]:
        return tuple(range(self.states)) if edit.sources is None else edit.sources

    def entering(self, state: int) -> list[int]:
        return [index for index, edit in enumerate(self.edits) if edit.target == state]

    def allowed_transitions(self) -> Float[Array, "states edits"]:
        """The transitions, with -inf from any state that an edit does not list as a source."""
        listed = [[s in self.sources(edit) for edit in self.edits] for s in range(self.states)]
        return jnp.where(np.array(listed), self.transitions, -np.inf)

    def band_edges(self, rows: Array, n: Array, m: Array) -> tuple[Array, Array]:
        """These rows' first and last columns in the band, for strings of lengths n and m."""
        assert self.band is not None
        if not self.slanted:
            width = min(self.band, max(self.shape))
            return rows - width, rows + width
        # |i m - j n| <= band max(n, m), solved for j.
        reach, across = min(self.band, *self.shape) * jnp.maximum(n, m), jnp.maximum(n, 1)
        return -((reach - rows * m) // across), jnp.where(n == 0, m, (reach + rows * m) // across)

    def in_band(self, i: Array, j: Array) -> Bool[Array, "..."]:
        """Whether the cells are in the band. The lattice may have trailing batch axes."""
        first, last = self.band_edges(i, *self.lengths)
        return (j >= first) & (j <= last)

    def lengths_fit(self) -> Bool[Array, ""]:
        return jnp.all((self.lengths >= 0) & (self.lengths <= np.array(self.shape)))


def log_weights(tree: Any) -> list[Array]:
    """The log-weights of a checked lattice or of its tangent. Gradients come in this order."""
    leaves = jax.tree.leaves(tree)
    return [leaf for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.floating)]


def with_log_weights(lattice: Any, weights: Iterable[Array]) -> Any:
    """Undoes `log_weights`."""
    new = iter(weights)
    return jax.tree.map(
        lambda a: next(new) if jnp.issubdtype(a.dtype, jnp.floating) else a, lattice
    )


def one_of(batch: Checked) -> Checked:
    """The shapes and dtypes of one lattice, given a batch with leading batch axes."""
    rank = batch.lengths.ndim - 1
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[rank:], leaf.dtype), batch)


def batch_shape(batch: Checked, extras: Any = ()) -> tuple[int, ...]:
    rank = batch.lengths.ndim - 1
    return jnp.broadcast_shapes(*(leaf.shape[:rank] for leaf in jax.tree.leaves((batch, extras))))


def float_type(*arrays: Array) -> Any:
    """The floating type that holds them all, of at least 32 bits."""
    return jnp.promote_types(jnp.result_type(float, *arrays), jnp.float32)


def check(lattice: Lattice) -> Checked:
    """Validates one lattice, raising ValueError with the cause."""
    if not isinstance(lattice, Lattice):
        raise TypeError(f"Expected a jaxsp.Lattice, but got {type(lattice).__name__}.")
    if not lattice.edits:
        raise ValueError("A lattice needs at least one edit.")
    for index, edit in enumerate(lattice.edits):
        _require_terms(f"Edit {index}", edit)
    machine = [w for w in (lattice.transitions, lattice.initial, lattice.final) if w is not None]
    weights = [w for edit in lattice.edits for term in edit.weights for w in weight_arrays(term)]
    dtype = float_type(*map(jnp.asarray, machine + weights))
    states = max(edit.target for edit in lattice.edits) + 1
    if machine and np.ndim(machine[0]):
        states = len(machine[0])

    def fill(name: str, default: np.ndarray) -> Array:
        given = getattr(lattice, name)
        array = jnp.asarray(default if given is None else given, dtype)
        _require_shape(name, array, default.shape)
        return array

    transitions = fill("transitions", np.zeros((states, len(lattice.edits))))
    return Checked(
        edits=tuple(
            _check_edit(f"Edit {index}", edit, lattice, states, dtype)
            for index, edit in enumerate(lattice.edits)
        ),
        transitions=transitions,
        initial=fill("initial", np.where(np.arange(states) == 0, 0.0, -np.inf)),
        final=fill("final", np.zeros(states)),
        lengths=_check_lengths(lattice),
        shape=lattice.shape,
        band=_check_band(lattice),
        slanted=bool(lattice.slanted) and lattice.band is not None,
    )


def _require_terms(name: str, edit: Edit) -> None:
    if not isinstance(edit, Edit):
        raise ValueError(f"{name} should be a jaxsp.lattice.Edit, not a {type(edit).__name__}.")
    for term in edit.weights:
        if not isinstance(term, Term):
            raise ValueError(
                f"{name} has a {type(term).__name__} among its weights, which must be terms. "
                "Wrap an array in OnX, OnY or Table.dense, from jaxsp.lattice."
            )


def _require_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        hint = " Use jax.vmap for a batch of lattices." if array.ndim > len(shape) else ""
        if " along " in name and array.shape == (shape[0] - 1,):
            hint = " Positions run from 0 to the length, so pad it first: jnp.pad(array, (1, 0))."
        raise ValueError(f"{name} should have shape {shape}, but has {array.shape}.{hint}")


def _require_integers(name: str, array: Array) -> None:
    if jnp.issubdtype(array.dtype, jnp.inexact):
        raise ValueError(f"{name} must be integers, not {array.dtype}.")


def _check_edit(name: str, edit: Edit, lattice: Lattice, states: int, dtype: Any) -> Edit:
    positions = {"x": lattice.shape[0] + 1, "y": lattice.shape[1] + 1}

    def check_span(span: Span, axis: Axis) -> Span:
        if isinstance(span, int | np.integer):
            if span < 0:
                raise ValueError(f"{name} has a negative {axis}_span.")
            return int(span)
        marks = jnp.asarray(span, bool)
        _require_shape(f"{name}'s {axis}_span", marks, (positions[axis],))
        return marks

    def check_term(term: Term) -> Term:
        def check_array(array: Array, axis: Axis, weight: bool) -> Array:
            what = f"{name}'s {type(term).__name__} {'weights' if weight else 'codes'}"
            array = jnp.asarray(array)
            if axis == "table":
                _require_shape(what, array, (1, 1, *array.shape)[-2:])
            elif weight and array.ndim == 0:
                array = jnp.broadcast_to(array, (positions[axis],))
            else:
                _require_shape(f"{what} along {axis}", array, (positions[axis],))
            if not weight:
                _require_integers(what, array)
            return array.astype(dtype if weight else jnp.int32)

        return map_arrays(check_array, term)

    spans = check_span(edit.x_span, "x"), check_span(edit.y_span, "y")
    if all(isinstance(span, int) and span == 0 for span in spans):
        raise ValueError(f"{name} consumes nothing, so it could repeat for ever.")
    sources = None if edit.sources is None else tuple(sorted(set(edit.sources)))
    if sources == () or not all(0 <= state < states for state in (edit.target, *(sources or ()))):
        raise ValueError(f"{name} must leave and enter states between 0 and {states - 1}.")
    return Edit(*spans, tuple(map(check_term, edit.weights)), edit.target, sources)


def _check_lengths(lattice: Lattice) -> Int[Array, "2"]:
    given = lattice.shape if lattice.lengths is None else lattice.lengths
    lengths = jnp.asarray(given)
    _require_shape("lengths", lengths, (2,))
    _require_integers("lengths", lengths)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
        known = np.asarray(given)
        if np.any((known < 0) | (known > lattice.shape)):
            raise ValueError(
                f"lengths {tuple(known.tolist())} do not fit a lattice of shape {lattice.shape}."
            )
    return lengths.astype(jnp.int32)


def _check_band(lattice: Lattice) -> int | None:
    if lattice.band is None:
        return None
    if not isinstance(lattice.band, int | np.integer) or lattice.band < 0:
        raise ValueError(f"band must be a whole number, at least 0, but is {lattice.band!r}.")
    if not all(isinstance(span, int) for e in lattice.edits for span in (e.x_span, e.y_span)):
        raise ValueError("A band needs edits of fixed spans, but an edit here spans marks.")
    if lattice.slanted and lattice.shape[0] * lattice.shape[1] >= 2**30:  # or int32 would overflow
        raise ValueError(
            f"A diagonal band takes under 2**30 cells, but the shape is {lattice.shape}."
        )
    return int(lattice.band)
