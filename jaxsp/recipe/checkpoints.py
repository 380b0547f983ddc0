"""Saves a learner's state after each step, so that a killed run can resume."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from jaxsp._io.atomic import replacing

Path = str | os.PathLike[str] | None
_FORMAT = "jaxsp checkpoint 1"


def _fingerprint(objective: Callable, params: PyTree) -> float:
    """Identifies the data by the objective near the start. At zero, it may not depend on them."""
    rng = np.random.default_rng(0)
    moved = jax.tree.map(
        lambda leaf: (leaf + rng.uniform(0, 0.1, leaf.shape)).astype(leaf.dtype),
        jax.device_get(params),
    )
    return float(objective(moved))


class Checkpoint:
    """A state is a pytree of arrays, and notes are JSON. With no path, it does nothing."""

    def __init__(self, path: Path, settings: list, objective: Callable, params: PyTree) -> None:
        self.path = path
        if path is not None:
            shapes = [np.shape(leaf) for leaf in jax.tree.leaves(params)]
            self.run = json.dumps([_FORMAT, settings, shapes], default=float)
            self.fingerprint = _fingerprint(objective, params)

    def __bool__(self) -> bool:
        return self.path is not None

    def save(self, state: PyTree, notes: Any) -> None:
        if self.path is None or jax.process_index():
            return
        header = json.dumps([self.run, self.fingerprint, notes])
        with replacing(self.path) as file:
            np.savez(file, *jax.tree.leaves(jax.device_get(state)), header=header)

    def resume(self, state: PyTree, notes: Any) -> tuple[PyTree, Any]:
        """Returns the saved state and notes, or the arguments if nothing was saved."""
        if self.path is None or not os.path.exists(self.path):
            return state, notes
        leaves, structure = jax.tree.flatten(state)
        try:
            with np.load(self.path, allow_pickle=False) as archive:
                run, fingerprint, notes = json.loads(archive["header"].item())
                saved = [archive[f"arr_{k}"] for k in range(len(archive) - 1)]
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{self.path} is not a jaxsp checkpoint, or is damaged.") from error
        same = np.isclose(fingerprint, self.fingerprint, rtol=1e-5, equal_nan=True)
        if not (same and run == self.run and len(saved) == len(leaves)):
            raise ValueError(
                f"{self.path} is a checkpoint of a run with other data or settings. "
                "Delete it to start again, or name another file."
            )
        return jax.tree.unflatten(structure, saved), notes
