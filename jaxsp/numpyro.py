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


def _mapped(function: Callable, rank: int) -> Callable:
    for _ in range(rank):
        function = jax.vmap(function)
    return function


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

        keys = jax.random.split(key, sample_shape + self.batch_shape)
        return self._for_each(one, keys, len(sample_shape))

    def log_prob(self, value: ArrayLike) -> Array:
        def one(lattice: Lattice, value: Array) -> Array:
            return paths.log_probability(lattice, self.from_array(value))

        shape = jnp.broadcast_shapes(jnp.shape(value)[:-2], self.batch_shape)
        values = jnp.broadcast_to(value, shape + self.event_shape)
        return self._for_each(one, values, len(shape) - len(self.batch_shape))

    def entropy(self) -> Array:
        return _mapped(entropy, len(self.batch_shape))(self.lattice)

    def _for_each(self, function: Callable, values: Array, sample_axes: int) -> Array:
        over_batch = _mapped(function, len(self.batch_shape))
        return _mapped(lambda batch: over_batch(self.lattice, batch), sample_axes)(values)


class StringPairs(Distribution):
    """p(x, y) ∝ Σ exp(score) over the alignments of x with y, among strings up to a length.

    The log-weights need no normalising. A pair is integers of shape [2, max_length], where symbols
    count from 1 and 0 pads. Use ``numpyro.plate`` for many pairs.

    Args:
        substitute: The log-weight of writing each symbol to x along with each to y.
        delete, insert: The log-weight of writing each symbol to x alone, and to y alone.
        max_length: The greatest length of either string.
        gap_open: Added once for each run of deletions or of insertions.
    """

    arg_constraints: ClassVar[dict] = {}
    support = constraints.independent(constraints.nonnegative_integer, 2)
    pytree_data_fields = ("substitute", "delete", "insert", "gap_open")

    def __init__(
        self,
        substitute: Float[ArrayLike, "symbols symbols"],
        delete: Float[ArrayLike, " symbols"],
        insert: Float[ArrayLike, " symbols"],
        max_length: int,
        gap_open: Float[ArrayLike, ""] = 0.0,
        *,
        validate_args: Any = None,
    ) -> None:
        self.substitute, self.delete, self.insert = map(jnp.asarray, (substitute, delete, insert))
        self.gap_open = jnp.asarray(gap_open)
        expected = self.delete.shape + self.insert.shape
        if self.substitute.ndim != 2 or self.substitute.shape != expected:
            raise ValueError(
                "StringPairs needs substitute[a, b], delete[a] and insert[b], but got shapes "
                f"{self.substitute.shape}, {self.delete.shape} and {self.insert.shape}."
            )
        super().__init__((), (2, max_length), validate_args=validate_args)

    def lattice(self, pair: Int[Array, "2 max_length"]) -> Lattice:
        """The alignments of one pair."""
        x, y = jnp.pad(pair - 1, ((0, 0), (1, 0)))
        terms = Table(x, y, self.substitute), OnX(self.delete[x]), OnY(self.insert[y])
        lengths = jnp.sum(pair > 0, axis=1)
        return Lattice._of_three_edits(terms, (len(x) - 1,) * 2, lengths, self.gap_open, None)

    def log_prob(self, value: ArrayLike) -> Array:
        def score(pair: Array) -> Array:
            in_range = (pair >= 0) & (pair <= np.array(self.substitute.shape)[:, None])
            valid = in_range.all() & jnp.all((pair[:, :-1] > 0) | (pair[:, 1:] == 0))
            return jnp.where(valid, log_partition(self.lattice(pair * valid)), -np.inf)

        pairs = jnp.asarray(value)
        return _mapped(score, pairs.ndim - 2)(pairs) - log_partition(self._scripts())

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        return _mapped(self._sample_one, len(sample_shape))(jax.random.split(key, sample_shape))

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
