"""Whole priors, for strings and for tables: the one to ship, and those that leave a fold out."""

import functools
import zlib
from pathlib import Path

from experiments.pretraining import link_priors, string_priors
from experiments.pretraining.compared_tables import Compared, compare
from experiments.pretraining.training_tables import PEOPLE, training_tables
from jaxsp.linking.model import prior
from jaxsp.models.word_crf.weights import PRETRAINED


def _fold_of(name: str) -> set[str]:
    folds = ({*own, people} for own, people in zip(string_priors.folds(), PEOPLE, strict=True))
    return next((fold for fold in folds if name in fold), set())


@functools.cache
def _compared(folder: Path, shipped: Path, quick: bool) -> list[Compared]:
    """A real table's strings are compared by a CRF that has not seen them, as a user's are."""

    def matcher(name: str | None) -> Path:
        seen = name in string_priors.SOURCES and not quick
        return string_priors.prior_without(str(name), folder) if seen else shipped

    return [compare(name, job, matcher(name)) for name, job in training_tables(0, quick)]


def add_link_prior(
    matcher: Path, path: Path, held_out: set[str], shipped: Path = PRETRAINED, quick: bool = False
) -> None:
    """Saves the matcher with weights for linking."""
    tables = _compared(path.parent, shipped, quick)
    rounds = link_priors.pretrain_links(tables, held_out, 10 if quick else 60)
    link_priors.save_prior(matcher, rounds, path)


def table_prior_without(name: str, folder: Path) -> Path:
    """Weights that have seen no table of that name's fold. Those that it has to train, it keeps."""
    if not (fold := _fold_of(name)):
        return PRETRAINED
    key = zlib.crc32(repr((sorted(fold), prior.SHAPES)).encode())
    path = folder / f"held-out-tables-{key:08x}.jaxsp"
    if not path.exists():
        matcher = string_priors.prior_without(min(fold & set(string_priors.SOURCES)), folder)
        add_link_prior(matcher, partial := path.with_suffix(".partial"), fold)
        partial.replace(path)
    return path
