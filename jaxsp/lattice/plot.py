"""A picture of where a lattice's alignments lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsp.lattice.inference import marginals
from jaxsp.lattice.paths import viterbi
from jaxsp.lattice.structure import Lattice

MAX_LABELS = 80


def plot_posterior(
    lattice: Lattice, x: Sequence[Any] | None = None, y: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """Shades each cell by the probability that an edit ends there, and draws the best alignment.

    ``x`` and ``y`` label the axes. It returns the Matplotlib axes, and needs the ``plot`` extra.
    """
    n, m = map(int, lattice.shape if lattice.lengths is None else np.asarray(lattice.lengths))
    for name, labels, length in (("x", x, n), ("y", y, m)):
        if labels is not None and len(labels) != length:
            raise ValueError(f"{name} has {len(labels)} symbols, but the lattice's has {length}.")
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need Matplotlib: install jaxsp's plot extra.") from error
        _, ax = pyplot.subplots(layout="constrained")
    posterior = np.array(marginals(lattice).sum(axis=0))[: n + 1, : m + 1]
    posterior[0, 0] = 1
    image = ax.imshow(posterior, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability", shrink=0.8)
    path = np.array([(0, 0), *((i.stop, j.stop) for _, i, j in viterbi(lattice).script())])
    ax.plot(path[:, 1], path[:, 0], ".-", color="darkorange", label="best alignment")
    for axis, labels in ((ax.yaxis, x), (ax.xaxis, y)):
        if labels is not None and len(labels) <= MAX_LABELS:
            axis.set_ticks(range(1, len(labels) + 1), list(map(str, labels)), parse_math=False)
    ax.xaxis.tick_top()
    ax.legend(loc="lower left")
    return ax
