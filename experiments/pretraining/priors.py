"""Joins the string weights and the link weights in one file: the shipped one, or a held-out one."""

import functools
import zlib
from pathlib import Path

from experiments.pretraining import link_priors, string_priors
from experiments.pretraining.compared_tables import Compared, compare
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
def _compared(folder: Path, shipped: Path, quick: bool) -> list[Compared]:
    """Compares each real table by a CRF that has not seen its strings, as a user's would be."""

    def matcher(name: str | None) -> Path:
        if name in string_priors.SOURCES:
            return string_priors.prior_without(name, folder, quick)
        return shipped

    return [compare(name, job, matcher(name)) for name, job in training_tables(0, quick)]


def add_link_prior(
    matcher: Path, path: Path, held_out: set[str], quick: bool, shipped: Path = PRETRAINED
) -> None:
    """Pretrains the link weights without the held-out tables, and saves them with the matcher."""
    tables = _compared(path.parent, shipped, quick)
    rounds = link_priors.pretrain_links(tables, held_out, 10 if quick else 60)
    link_priors.save_prior(matcher, rounds, path)


def table_prior_without(name: str, folder: Path, quick: bool) -> Path:
    """Weights that have seen no table in the named one's fold.

    They are trained on first use, and cached in the folder.
    """
    if not (fold := _fold_of(name, quick)):
        return PRETRAINED
    key = zlib.crc32(repr((sorted(fold), prior.SHAPES)).encode())
    path = string_priors.weights_path(folder, f"held-out-tables-{key:08x}", quick)
    if not path.exists():
        task = min(fold & set(string_priors.SOURCES))
        matcher = string_priors.prior_without(task, folder, quick)
        partial = path.with_suffix(".partial")
        add_link_prior(matcher, partial, fold, quick)
        partial.replace(path)
    return path
