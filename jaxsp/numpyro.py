"""NumPyro distributions over alignments and over pairs of strings. It needs the `numpyro` extra."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from jaxsp.lattice import paths
from jaxsp.lattice.alignment import Alignment
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.expectations import entropy
from jaxsp.lattice.inference import log_partition
from jaxsp.lattice.structure import Lattice
from jaxsp.lattice.terms import OnX, OnY, Table

__all__ = ["Alignments", "StringPairs"]


def _broadcast(function: Callable, *arguments: tuple[Any, tuple[int, ...]]) -> Array:
    """Maps over batch axes that broadcast. Each argument is a tree and its batch shape."""
    trees, shapes = zip(*arguments, strict=True)
    batch = jnp.broadcast_shapes(*shapes)
    if not batch:
        return function(*trees)
    # An argument that is shared along the first axis is not mapped, so its work is done once.
    is_mapped = [shape[:1] == batch[:1] and len(shape) == len(batch) for shape in shapes]
    sliced = [
        jax.tree.map(lambda leaf: leaf[0], tree)
        if len(shape) == len(batch) and not mapped
        else tree
        for tree, shape, mapped in zip(trees, shapes, is_mapped, strict=True)
    ]
    inner = [shape[1:] if len(shape) == len(batch) else shape for shape in shapes]

    def of_slice(*slices: Any) -> Array:
        return _broadcast(function, *zip(slices, inner, strict=True))

    return jax.vmap(of_slice, [0 if mapped else None for mapped in is_mapped])(*sliced)


class Alignments(Distribution):
    """A lattice's distribution over its alignments.

    NumPyro's values are arrays, so an alignment is integers of shape [n + m + 1, 3]. Row 0 is its
    first state and cell. Each other row is a step's edit and the cell where it ends, or all -1.

    Args:
        lattice: One lattice; or a batch, as ``vmap`` returns it.
        batch_axes: How many leading axes the batch has.
    """

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.integer_greater_than(-1), 2)
    pytree_data_fields = ("lattice",)

    def __init__(self, lattice: Lattice, batch_axes: int = 0, *, validate_args: Any = None) -> None:
        self.lattice = lattice
        batch = jnp.shape(jax.tree.leaves(lattice)[0])[:batch_axes] if batch_axes else ()
        super().__init__(batch, (sum(lattice.shape) + 1, 3), validate_args=validate_args)

    @staticmethod
    def to_array(alignment: Alignment) -> Int[Array, "n+m+1 3"]:
        steps = jnp.column_stack([alignment.edits, alignment.ends])
        return jnp.vstack([jnp.zeros(3, steps.dtype).at[0].set(alignment.start), steps])

    @staticmethod
    def from_array(value: Int[Array, "n+m+1 3"]) -> Alignment:
        """Undoes `to_array`. The score is unknown, so it is NaN."""
        return Alignment(jnp.array(np.nan), value[1:, 0], value[1:, 1:], value[0, 0])

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        def one(lattice: Lattice, key: PRNGKeyArray) -> Array:
            return self.to_array(paths.sample(lattice, key))

        shape = sample_shape + self.batch_shape
        return _broadcast(
            one, (self.lattice, self.batch_shape), (jax.random.split(key, shape), shape)
        )

    def log_prob(self, value: ArrayLike) -> Array:
        def one(lattice: Lattice, value: Array) -> Array:
            return paths.log_probability(lattice, self.from_array(value))

        values = jnp.asarray(value)
        if values.shape[-2:] != self.event_shape:
            raise ValueError(f"An alignment has shape {self.event_shape}, not {values.shape[-2:]}.")
        return _broadcast(one, (self.lattice, self.batch_shape), (values, values.shape[:-2]))

    def entropy(self) -> Array:
        return _broadcast(entropy, (self.lattice, self.batch_shape))


class _Pairs(constraints.Constraint):
    """Pairs of strings of known symbols, with their padding last, and up to a length."""

    is_discrete, event_dim = True, 2

    def __init__(self, symbols: tuple[int, ...], max_length: int) -> None:
        self.symbols, self.max_length = symbols, max_length

    def __call__(self, x: Any) -> Array:
        pairs = jnp.asarray(x)
        known = (pairs >= 0) & (pairs <= np.array(self.symbols)[:, None]) & (pairs % 1 == 0)
        lengths = jnp.minimum(jnp.sum(pairs > 0, axis=-1, keepdims=True), self.max_length)
        return jnp.all(known & ((pairs > 0) == (jnp.arange(pairs.shape[-1]) < lengths)), (-2, -1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Pairs) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.symbols, self.max_length))

    def feasible_like(self, prototype: Any) -> Array:
        return jnp.zeros_like(prototype)

    def tree_flatten(self) -> tuple:
        return (), ((), {"symbols": self.symbols, "max_length": self.max_length})


class StringPairs(Distribution):
    """p(x, y) ∝ Σ exp(score) over the alignments of x with y, among strings up to a length.

    The log-weights need no normalising. A pair is integers of shape [2, max_length], where symbols
    count from 1 and 0 pads. Use ``numpyro.plate`` for many pairs. Leading axes of the
    log-weights broadcast to a batch. A string longer than ``max_length`` is outside the support.

    Args:
        substitute: The log-weight of writing each symbol to x along with each to y.
        delete, insert: The log-weight of writing each symbol to x alone, and to y alone.
        max_length: The greatest length of either string.
        gap_open: Added once for each run of deletions or of insertions.
    """

    arg_constraints: ClassVar[dict] = {}
    pytree_data_fields = ("substitute", "delete", "insert", "gap_open")

    def __init__(
        self,
        substitute: Float[ArrayLike, "... symbols symbols"],
        delete: Float[ArrayLike, "... symbols"],
        insert: Float[ArrayLike, "... symbols"],
        max_length: int,
        gap_open: Float[ArrayLike, "..."] = 0.0,
        *,
        validate_args: Any = None,
    ) -> None:
        self.substitute, self.delete, self.insert = map(jnp.asarray, (substitute, delete, insert))
        self.gap_open = jnp.asarray(gap_open)
        expected = self.delete.shape[-1:] + self.insert.shape[-1:]
        if len(expected) != 2 or self.substitute.shape[-2:] != expected:
            raise ValueError(
                "StringPairs needs substitute[a, b], delete[a] and insert[b], but got shapes "
                f"{self.substitute.shape}, {self.delete.shape} and {self.insert.shape}."
            )
        batch = jnp.broadcast_shapes(*(shape for _, shape in self._weights()))
        super().__init__(batch, (2, max_length), validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=2)
    def support(self) -> constraints.Constraint:
        return _Pairs(self.substitute.shape[-2:], self.event_shape[1])

    def lattice(self, pair: Int[Array, "2 max_length"]) -> Lattice:
        """The alignments of one pair, if the distribution is not a batch."""
        x, y = jnp.pad(pair - 1, ((0, 0), (1, 0)))
        terms = Table(x, y, self.substitute), OnX(self.delete[x]), OnY(self.insert[y])
        lengths = jnp.sum(pair > 0, axis=1)
        return Lattice._of_three_edits(terms, (len(x) - 1,) * 2, lengths, self.gap_open, None)

    def log_prob(self, value: ArrayLike) -> Array:
        def score(one: StringPairs, pair: Array) -> Array:
            valid = one.support(pair)
            lattice = one.lattice(jnp.where(valid, pair, 0).astype(jnp.int32))
            return jnp.where(valid, log_partition(lattice), -np.inf) - log_partition(one._scripts())

        pairs = jnp.asarray(value)
        if pairs.shape[-2:-1] != (2,):
            raise ValueError(f"A pair has shape {self.event_shape}, not {pairs.shape[-2:]}.")
        if self._validate_args:
            self._validate_sample(pairs)
        return self._for_each(score, pairs, pairs.shape[:-2])

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = sample_shape + self.batch_shape
        return self._for_each(StringPairs._sample_one, jax.random.split(key, shape), shape)

    def _weights(self) -> list[tuple[Array, tuple[int, ...]]]:
        """Each array of log-weights, with its batch shape."""
        ranks = (self.substitute, 2), (self.delete, 1), (self.insert, 1), (self.gap_open, 0)
        return [(array, array.shape[: array.ndim - rank]) for array, rank in ranks]

    def _for_each(self, function: Callable, values: Array, shape: tuple[int, ...]) -> Array:
        """``function(one distribution of the batch, one value)``."""

        def of_one(
            value: Array, substitute: Array, delete: Array, insert: Array, gap: Array
        ) -> Any:
            return function(
                StringPairs(substitute, delete, insert, self.event_shape[1], gap), value
            )

        return _broadcast(of_one, (values, shape), *self._weights())

    def _scripts(self) -> Lattice:
        """Every sequence of edits, with its symbols summed out. Two more edits pad the strings."""
        pair, delete, insert = map(jax.nn.logsumexp, (self.substitute, self.delete, self.insert))
        shape = (self.event_shape[1],) * 2
        core = Lattice._of_three_edits(
            (OnX(pair), OnX(delete), OnY(insert)), shape, None, self.gap_open, None
        )
        edits = [dataclasses.replace(edit, sources=(0, 1, 2)) for edit in core.edits]
        edits += [Edit(1, 0, (), 3, (0, 1, 2, 3)), Edit(0, 1, (), 4)]
        return Lattice(tuple(edits), shape, jnp.pad(jnp.asarray(core.transitions), (0, 2)))

    def _sample_one(self, key: PRNGKeyArray) -> Array:
        keys = jax.random.split(key, 4)
        script = paths.sample(self._scripts(), keys[0])
        tables = self.substitute, self.delete, self.insert
        paired, deleted, inserted = (
            jax.random.categorical(subkey, table.ravel(), shape=script.edits.shape)
            for subkey, table in zip(keys[1:], tables, strict=True)
        )
        sides = zip(jnp.divmod(paired, len(self.insert)), (deleted, inserted), strict=True)
        pair, length = jnp.zeros(self.event_shape, jnp.int32), self.event_shape[1]
        for side, (together, alone) in enumerate(sides):
            writes = (script.edits == 0) | (script.edits == side + 1)
            symbols = 1 + jnp.where(script.edits == 0, together, alone).astype(jnp.int32)
            places = jnp.where(writes, script.ends[:, side] - 1, length)
            pair = pair.at[side, places].set(symbols, mode="drop")
        return pair
