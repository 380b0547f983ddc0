"""One score for a pair of records, from an edit CRF for each column and from the pair's rivals.

The formulas take NumPy or jax.numpy as ``xp``, so that JAX can differentiate them too.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jaxsp.linking.columns.kinds import ColumnFormat
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Column
from jaxsp.linking.pairs import Pairs
from jaxsp.text.words import COUNT_STEPS, Rarity, count_steps, table_size
from jaxsp.word_weights import Params

Head = dict[str, Any]

NO_RIVAL = -12.0  # the score of a rival that is absent or hopeless
MARGIN_SCALE = 4.0  # the lead over a rival at which most of its worth has been gained
_NEARNESS = np.array([0.02, 0.25])  # as shares of a number, or as years between dates


class Observed(NamedTuple):
    """What is seen of each pair in each column, apart from its strings."""

    present: Bool[Any, "pairs columns"]
    rarity: Float[Any, "pairs columns"]  # of the commoner value: 1 if unique, 0 if in every row
    nearness: Float[Any, "pairs columns 2"]


def softplus(x: Any, xp: Any = np) -> Any:
    """Several times faster than NumPy's ``logaddexp``."""
    return (x + abs(x)) / 2 + xp.log1p(xp.exp(-abs(x)))


def column_evidence(
    head: Head, log_odds: Any, seen: Observed, xp: Any = np
) -> Float[Any, "pairs columns"]:
    """Each column's log-odds count up to a cap, which for agreement grows with rarity."""
    shifted = log_odds + head["shift"]
    most = softplus(head["agree"] + head["agree if rare"] * seen.rarity, xp)
    least = softplus(head["disagree"], xp)
    capped = softplus(shifted + least, xp) - softplus(shifted - most, xp) - least
    evidence = xp.exp(head["gain"]) * (capped + xp.exp(head["beyond caps"]) * shifted)
    evidence += head["near"][:, 0] * seen.nearness[..., 0]
    evidence += head["near"][:, 1] * seen.nearness[..., 1]
    return evidence * seen.present


def pair_score(head: Head, log_odds: Any, seen: Observed, xp: Any = np) -> Float[Any, " pairs"]:
    """Each pair's log-odds from its own columns, ignoring other candidates."""
    return xp.einsum("pc->p", column_evidence(head, log_odds, seen, xp)) + head["bias"]


def in_context(
    head: Head, scores: Any, rivals: Float[Any, "pairs 2"], xp: Any = np
) -> Float[Any, " pairs"]:
    """Log-odds. ``rivals`` holds the best other score of the left record, and of the right."""
    rivals = xp.maximum(rivals, NO_RIVAL)
    margins = xp.tanh((scores[:, None] - rivals) / MARGIN_SCALE)
    said = head["margin"] * margins - head["rival"] * softplus(rivals, xp)
    return scores + said[:, 0] + said[:, 1]


def best_rivals(pairs: Pairs, scores: Float[np.ndarray, " pairs"]) -> Float[np.ndarray, "pairs 2"]:
    """For distinct pairs. A record paired with itself stands for equal rows, and is no rival."""
    best, second = np.full((2, pairs.max(initial=0) + 1), NO_RIVAL, scores.dtype)
    scores = np.where(pairs[:, 0] == pairs[:, 1], NO_RIVAL, scores)
    for side in pairs.T:
        np.maximum.at(best, side, scores)
    leads = [scores == best[side] for side in pairs.T]
    leaders = np.zeros(len(best), int)
    for side, lead in zip(pairs.T, leads, strict=True):
        np.maximum.at(second, side[~lead], scores[~lead])
        leaders += np.bincount(side[lead], minlength=len(best))
    second = np.where(leaders > 1, best, second)
    return np.stack(
        [np.where(a, second[s], best[s]) for s, a in zip(pairs.T, leads, strict=True)], 1
    )


@dataclasses.dataclass(frozen=True)
class ColumnModel:
    name: str
    format: ColumnFormat
    words: Rarity
    value_counts: UInt8[np.ndarray, " buckets"]  # by a value's hash, in the steps of `Rarity`

    @classmethod
    def of(
        cls, name: str, format: ColumnFormat, column: Column, ids: Int[np.ndarray, " records"]
    ) -> "ColumnModel":
        size = table_size(len(column.strings))
        counts = np.bincount(column.hashes[ids[ids > 0]] & size - 1, minlength=size)
        words = Rarity.of(column.strings, column.pool)
        return cls(name, format, words, count_steps(counts))


@dataclasses.dataclass(frozen=True)
class LinkModel:
    """All that scoring needs, so that a pair's score depends on no other row.

    Attributes:
        records: How many were counted for rarity.
        params: "crfs", with one set of weights for each column, and "head".
    """

    one_table: bool
    columns: tuple[ColumnModel, ...]
    records: int
    params: dict[str, Any]

    def rarity(self, k: int, hashes: np.ndarray) -> np.ndarray:
        counts = self.columns[k].value_counts
        # Two is as rare as a value in a match can be. A small table shows too little to be sure.
        doublings = np.maximum(counts[hashes & len(counts) - 1] / COUNT_STEPS - 1, 0)
        return 1 - doublings / np.log2(max(self.records / 2, 16))

    def observe(self, records: Records, pairs: Pairs) -> Observed:
        ids, rarity, nearness = records.values[pairs], [], []
        for k, column in enumerate(records.columns):
            rarity.append(np.minimum(*self.rarity(k, column.hashes[ids[:, :, k].T])))
            nearness.append(np.zeros((len(pairs), 2), np.float32))
            if column.kind != "text":
                a, b = column.sizes[ids[:, :, k].T]
                scale = 1 if column.kind == "date" else np.maximum(abs(a), abs(b)) + 1e-300
                nearness[-1][:] = np.nan_to_num(np.exp(-(abs(a - b) / scale)[:, None] / _NEARNESS))
        present = (ids[:, 0] > 0) & (ids[:, 1] > 0)
        return Observed(present, np.stack(rarity, 1, dtype=np.float32), np.stack(nearness, 1))

    def log_odds(self, pairs: Pairs, scores: np.ndarray) -> Float[np.ndarray, " pairs"]:
        """Of distinct pairs, each beside the others."""
        return in_context(self.params["head"], scores, best_rivals(pairs, scores))

    def for_one_table(self) -> "LinkModel":
        """A link model takes a rival for a sign of no match, which is untrue within a cluster."""
        if self.one_table:
            return self
        return dataclasses.replace(self.with_params(margin=[0, 0], rival=[0, 0]), one_table=True)

    def with_params(self, crfs: Sequence[Params] = (), **head: Any) -> "LinkModel":
        """With other CRFs, or with some of the head's parameters changed."""
        changed = {name: np.asarray(value, np.float32) for name, value in head.items()}
        params = {"crfs": crfs or self.params["crfs"], "head": self.params["head"] | changed}
        return dataclasses.replace(self, params=params)


def starting_model(
    records: Records, names: list[str], formats: Sequence[ColumnFormat], crf: Params
) -> LinkModel:
    """Counts from the tables, the same CRF in every column, and a head that needs no labels."""
    found = zip(names, formats, records.columns, records.values.T, strict=False)
    columns = tuple(ColumnModel.of(*one) for one in found)
    model = LinkModel(records.one_table, columns, len(records), {"head": {}})
    # How well a column tells rows apart: near 1 for names, and low for cities.
    filled = (
        c.hashes[ids[ids > 0]] for c, ids in zip(records.columns, records.values.T, strict=True)
    )
    distinctness = np.array(
        [model.rarity(k, h).sum() / max(len(h), 1) for k, h in enumerate(filled)]
    )
    # Prices and dates can be near without being equal. Whole numbers are often codes.
    measured = np.array([c.kind == "date" or np.any(c.sizes % 1 > 0) for c in records.columns])
    several, ones = len(columns) > 1, np.ones(len(columns))
    head = {
        "shift": several * 2.0 * ones,
        "agree": (-4.0 if several else 2.0) * ones,
        "agree if rare": 8.0 * np.where(measured, 0.6, 1),
        "disagree": np.where(measured, 2.5, 2 + 4 * distinctness**2) if several else 12 * ones,
        "gain": 0 * ones,
        "beyond caps": -3 * ones,
        "near": np.outer(measured, [0.5, 1.5]),
        "bias": np.array(-2.0 * several),
        "margin": np.array([0.0, 0.0] if records.one_table else [1.5, 1.0]),
        "rival": np.array([0.0, 0.0] if records.one_table else [0.4, 0.2]),
    }
    return model.with_params([crf] * len(columns), **head)


def head_shapes(columns: int) -> dict[str, tuple[int, ...]]:
    each = ("shift", "agree", "agree if rare", "disagree", "gain", "beyond caps")
    others = {"near": (columns, len(_NEARNESS)), "bias": (), "margin": (2,), "rival": (2,)}
    return dict.fromkeys(each, (columns,)) | others
