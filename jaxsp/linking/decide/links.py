"""Which scored pairs become links."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float
from scipy.special import expit, logit

from jaxsp._io.inputs import require_count
from jaxsp.linking.columns.records import Records
from jaxsp.linking.compare.scored import BY_RULE, Scored
from jaxsp.linking.pairs import Pairs, is_among, pair_keys, ranks_within
from jaxsp.linking.tables.headers import listed
from jaxsp.linking.tables.labels import Ids, Labels
from jaxsp.matching.comparers import MISSING_LOG_ODDS

MAX_LINKS = 10**8
# Screening's default for a pair that lacks a value, since an equal name alone often stays under
# 0.5. On a generated list, halving this found 1% more hits for over twice the false alarms.
IF_INCOMPLETE = 0.1
# The log-odds of a confirmed match, and of those that it implies for copies of its rows.
_CONFIRMED, _OF_LEFT_COPY, _OF_RIGHT_COPY = np.inf, 2e4, 1e4


class Links(NamedTuple):
    pairs: Pairs
    log_odds: Float[np.ndarray, " pairs"]

    def take(self, places: np.ndarray) -> "Links":
        return Links(self.pairs[places], self.log_odds[places])

    @classmethod
    def joined(cls, *parts: "Links") -> "Links":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def checked_threshold(top: int | None, threshold: float | None, how: str = "inner") -> float:
    """Checks the arguments that shape the result, and fills in the threshold's default."""
    if top is not None:
        require_count("top", top)
    if how not in ("inner", "left", "outer"):
        raise ValueError(f"how must be 'inner', 'left' or 'outer', but is {how!r}.")
    if threshold is None:
        return 0.5 if top in (None, 1) else 0.0
    if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a probability from 0 to 1, but is {threshold!r}.")
    return threshold


def top_for_screening(top: int | None, screening: bool) -> int | None:
    """Screening must hide no match, so there the default of one means all."""
    return None if screening and top == 1 else top


def least_log_odds(threshold: float) -> float:
    """A pair with nothing to compare reaches no threshold, and one joined by a rule every one."""
    return min(max(float(logit(threshold)), MISSING_LOG_ODDS / 2), BY_RULE / 2)


def reaches(log_odds: np.ndarray, threshold: float) -> np.ndarray:
    return log_odds >= np.float64(least_log_odds(threshold))


def is_lenient(threshold: float | None, screening: bool) -> bool:
    """Whether a pair that lacks a value needs only `IF_INCOMPLETE`: screening's default."""
    return screening and threshold is None


def are_given(links: Links, records: Records, threshold: float, lenient: bool) -> np.ndarray:
    """Which pairs reach the threshold or, if ``lenient``, lack a value and reach a lower one."""
    found = reaches(links.log_odds, threshold)
    if lenient:
        incomplete = (records.values == 0).any(axis=1)[links.pairs].any(axis=1)
        found |= incomplete & reaches(links.log_odds, IF_INCOMPLETE)
    return found


def best_links(links: Links, top: int | None, ties: np.ndarray | None = None) -> Links:
    """In order of the left side, and the likeliest first. No confirmed match is cut.

    Of equally likely links, the lower right number comes first. ``ties`` may renumber those.
    """
    right = links.pairs[:, 1] if ties is None else ties[links.pairs[:, 1]]
    links = links.take(np.lexsort((right, -links.log_odds, links.pairs[:, 0])))
    if top is None:
        return links
    return links.take((ranks_within(links.pairs[:, 0]) < top) | (links.log_odds >= _OF_LEFT_COPY))


def _with_rows(records: Records, links: Links, side: int, most: int | None = None) -> Links:
    """One side's records become each of the rows that they stand for."""
    rows, owners = records.rows_of(side, links.pairs[:, side], most, MAX_LINKS)
    links = links.take(owners)
    links.pairs[:, side] = rows
    return links


def as_rows(records: Records, links: Links, top: int | None = None) -> Links:
    """Each pair of records as the pairs of rows that it stands for."""
    return _with_rows(records, _with_rows(records, links, 0), 1, top)


def _labelled(records: Records, matches: Pairs, top: int | None) -> Links:
    """The confirmed matches, and the same for the copies of their rows."""

    def links(pairs: Pairs, log_odds: float) -> Links:
        return Links(pairs, np.full(len(pairs), log_odds))

    of_records = records.pairs_of(matches)
    to_rows = np.stack([of_records[:, 0], matches[:, 1]], axis=1)
    found = Links.joined(
        links(matches, _CONFIRMED),
        _with_rows(records, links(to_rows, _OF_LEFT_COPY), 0),
        as_rows(records, links(of_records, _OF_RIGHT_COPY), top),
    )
    return found.take(np.unique(pair_keys(found.pairs), return_index=True)[1])


def require_one_to_one(labels: Labels, ids: Sequence[Ids]) -> None:
    matches = labels.rows[labels.labels == 1]
    for side, name in enumerate(("left", "right")):
        rows, counts = np.unique(matches[:, side], return_counts=True)
        for row in rows[counts > 1][:1].tolist():
            others = ids[1 - side].texts.take(matches[matches[:, side] == row, 1 - side])
            raise ValueError(
                f"The labels match {name}_id {ids[side].texts[row].as_py()!r} with each of "
                f"{listed(others.to_pylist())}, so the links cannot be one to one."
            )


def _one_to_one(links: Links) -> Links:
    """The assignment with the most expected matches. A labelled match comes before all others."""
    (_, left), (_, right) = (np.unique(side, return_inverse=True) for side in links.pairs.T)
    rows, columns = left.max() + 1, right.max() + 1
    # The solver must match every row, so each gets a spare column. Integer gains avoid rounding.
    gains = np.round(1e6 * np.where(links.log_odds == _CONFIRMED, 3, expit(links.log_odds))) + 2
    spare = np.arange(rows)
    cells = np.append(left, spare), np.append(right, columns + spare)
    matrix = scipy.sparse.csr_array((np.append(gains, np.ones(rows)), cells))
    chosen = scipy.sparse.csgraph.min_weight_full_bipartite_matching(matrix, maximize=True)[1]
    return links.take(chosen[left] == right)


def decide(
    scored: Scored, threshold: float, top: int | None, one_to_one: bool, lenient: bool = False
) -> Links:
    """Pairs of rows. The user's labels overrule the model."""
    records, (rows, answers, *_) = scored.records, scored.labels
    eligible = are_given(Links(scored.pairs, scored.log_odds), records, threshold, lenient)
    kept = None if one_to_one else top
    eligible[eligible] = ~is_among(scored.pairs[eligible], records.pairs_of(rows))
    certain = _labelled(records, rows[answers == 1], kept if scored.given is None else None)
    if scored.given is None:
        links = Links(scored.pairs, scored.log_odds).take(eligible)
        links = as_rows(records, best_links(links, kept, records.first_rows()), kept)
    else:
        rows, places = scored.given
        links = Links(rows, scored.log_odds[places]).take(eligible[places])
        certain = certain.take(is_among(certain.pairs, rows))
    links = Links.joined(links, certain)
    return best_links(_one_to_one(links) if one_to_one and len(links.pairs) else links, top)


def decide_by_id(
    scored: Scored,
    ids: Sequence[Ids],
    threshold: float,
    top: int | None,
    one_to_one: bool,
    lenient: bool,
) -> Links:
    """`decide` on the rows in order of their ids, so that the lower id wins a tie."""
    orders = [table.order() for table in ids]

    def renumbered(pairs: Pairs, numbers: Sequence[np.ndarray]) -> Pairs:
        return np.stack([numbers[0][pairs[:, 0]], numbers[1][pairs[:, 1]]], axis=1)

    ranks, records = list(map(np.argsort, orders)), scored.records
    of_row = [found[order] for found, order in zip(records.of_row, orders, strict=True)]
    in_order = dataclasses.replace(
        scored,
        records=dataclasses.replace(records, of_row=of_row),
        labels=scored.labels._replace(rows=renumbered(scored.labels.rows, ranks)),
        given=scored.given and (renumbered(scored.given[0], ranks), scored.given[1]),
    )
    links = decide(in_order, threshold, top, one_to_one, lenient)
    links = links._replace(pairs=renumbered(links.pairs, orders))
    return links.take(np.argsort(links.pairs[:, 0], kind="stable"))
