"""Keeps loops and gradients right inside ``shard_map``."""

from typing import Any

import jax
from jaxtyping import Array, PyTree


def varying_like(tree: PyTree, others: PyTree) -> PyTree:
    """Inside ``shard_map``, marks arrays as differing between devices wherever the others do.

    A loop's first carry needs this, since its type may not change. So does what a gradient is taken
    with respect to, or JAX would add up the devices' gradients.
    """

    def axes_of(array: Any) -> frozenset[str]:
        return jax.typeof(array).manual_axis_type.varying

    def marked(array: Array) -> Array:
        missing = tuple(sorted(axes - axes_of(array), key=str))
        return jax.lax.pcast(array, missing, to="varying") if missing else array

    axes = frozenset().union(*map(axes_of, jax.tree.leaves(others)))
    return jax.tree.map(marked, tree)
