"""Joins the string weights and the link weights in one file: the shipped one, or a held-out one."""

import functools
import json
import zlib
from pathlib import Path

import numpy as np

from experiments.pretraining import link_priors, string_priors
from experiments.pretraining.compared_tables import Compared, compare
from experiments.pretraining.link_terms import TERMS
from experiments.pretraining.training_tables import PEOPLE, training_tables
from jaxsp.linking.model import prior
from jaxsp.models.word_crf.weights import PRETRAINED


def _fold_of(name: str, quick: bool) -> set[str]:
    """The name's fold: string tasks and one table of people. Empty if pretraining omits it."""
    for tasks, people in zip(string_priors.folds(quick), PEOPLE, strict=True):
        if name in (*tasks, people):
            return {*tasks, people}
    return set()


@functools.cache
def compared_tables(folder: Path, shipped: Path, quick: bool) -> dict[str, list[Compared]]:
    """By width. A real table is compared by a CRF that has not seen it, as a user's would be."""
    found: dict[str, list[Compared]] = {width: [] for width in TERMS}
    for table in training_tables(0, quick):
        is_known = table.source in string_priors.SOURCES
        matcher = string_priors.prior_without(table.source, folder, quick) if is_known else shipped
        compared = compare(table, matcher)
        if np.any(compared.candidates[:, 0] != compared.candidates[:, 1]):
            found[prior.width_of(len(table.job.on))].append(compared)
    return found


def save_prior(matcher: Path, rounds: dict[str, list[prior.Weights]], path: Path) -> None:
    """Writes a copy of the saved matcher, with these link weights in its header."""
    with np.load(matcher) as saved:
        members = dict(saved)
    header = json.loads(members["header"].tobytes()) | {prior.MEMBER: rounds}
    members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez_compressed(file, **members)


def add_link_prior(
    matcher: Path, path: Path, held_out: set[str], quick: bool, shipped: Path = PRETRAINED
) -> None:
    """Pretrains the link weights without the held-out tables, and saves them with the matcher."""
    rounds = {}
    for width, tables in compared_tables(path.parent, shipped, quick).items():
        kept = [table for table in tables if table.source not in held_out]
        rounds[width] = link_priors.fitted_rounds(kept, 1 if quick else link_priors.STEPS)[0]
    save_prior(matcher, rounds, path)


def table_prior_without(name: str, folder: Path, quick: bool) -> Path:
    """Weights that have seen no table in the named one's fold.

    They are trained on first use, and cached in the folder.
    """
    if not (fold := _fold_of(name, quick)):
        return PRETRAINED
    key = zlib.crc32(repr((sorted(fold), TERMS)).encode())
    path = string_priors.weights_path(folder, f"held-out-tables-{key:08x}", quick)
    if not path.exists():
        task = min(fold & set(string_priors.SOURCES))
        matcher = string_priors.prior_without(task, folder, quick)
        partial = path.with_suffix(".partial")
        add_link_prior(matcher, partial, fold, quick)
        partial.replace(path)
    return path
