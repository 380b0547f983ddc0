"""Semi-global and local alignment, as machines with states that skip the ends at no cost."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from jaxsp.lattice.checked import check
from jaxsp.lattice.edit import Edit
from jaxsp.lattice.structure import Lattice

_SKIP_X, _SKIP_Y = (1, 0), (0, 1)


def semi_global(lattice: Lattice) -> Lattice:
    """Aligns all of x with any stretch of y. The edits that skip the rest come after the others.

    >>> import jaxsp
    >>> whole = jaxsp.Lattice.from_tokens(list(b"smith"), list(b"mr smyth jr"))
    >>> best = jaxsp.viterbi(jaxsp.semi_global(whole))
    >>> float(best.score), [y.start for edit, x, y in best.script() if edit < 3]
    (-1.0, [3, 4, 5, 6, 7])
    """
    return _with_free_ends(lattice, [_SKIP_Y])


def local(lattice: Lattice) -> Lattice:
    """Aligns any stretch of x with any stretch of y, as Smith and Waterman do.

    The edits that skip the rest come after the others. The empty alignment counts once.
    """
    return _with_free_ends(lattice, [_SKIP_X, _SKIP_Y])


def _with_free_ends(lattice: Lattice, skips: list[tuple[int, int]]) -> Lattice:
    """Adds a state for each kind of skip at each end. Their order is fixed, to count paths once."""
    core = check(lattice)
    starts = [0] if lattice.initial is None else list(range(core.states))
    # A state that skips a prefix has the outgoing edits and weights of its start state.
    acts_like = [*range(core.states), *(start for start in starts for _ in skips)]
    prefixes, suffix = range(core.states, len(acts_like), len(skips)), len(acts_like)

    def skipping(first: int, entry: tuple[int, ...]) -> list[Edit]:
        return [
            Edit(*spans, (), first + k, (*entry, *range(first, first + k + 1)))
            for k, spans in enumerate(skips)
        ]

    def leaving(edit: Edit) -> tuple[int, ...]:
        return tuple(state for state, like in enumerate(acts_like) if like in core.sources(edit))

    edits = [dataclasses.replace(edit, sources=leaving(edit)) for edit in core.edits]
    edits += [edit for first in prefixes for edit in skipping(first, ())]
    edits += skipping(suffix, tuple(range(core.states)))

    rows, states = np.array(acts_like), suffix + len(skips)
    transitions = jnp.pad(
        core.transitions[rows], [(0, len(skips)), (0, len(edits) - len(core.edits))]
    )
    transitions = transitions.at[: core.states, -len(skips) :].set(core.final[:, None])
    initial = jnp.full(states, -np.inf, core.initial.dtype)
    return dataclasses.replace(
        lattice,
        edits=tuple(edits),
        transitions=transitions,
        initial=initial.at[np.array(prefixes)].set(core.initial[np.array(starts)]),
        final=jnp.pad(core.final[rows], (0, len(skips))),
    )
