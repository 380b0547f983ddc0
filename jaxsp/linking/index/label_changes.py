"""Applies labels and decisions about clusters to an index, and withdraws them."""

import itertools
from typing import get_args

import numpy as np

from jaxsp.linking.decide.clusters import cluster_rows
from jaxsp.linking.decide.overruling import overruled
from jaxsp.linking.index import feed, stored_labels
from jaxsp.linking.index.contents import Contents
from jaxsp.linking.index.neighbourhood import neighbourhood, with_their_clusters
from jaxsp.linking.index.reclustering import recluster
from jaxsp.linking.pairs import Pairs, is_among, unordered
from jaxsp.linking.ragged import Numbers
from jaxsp.linking.tables.contradictions import require_consistent
from jaxsp.linking.tables.labels import WITHDRAWN, Decision, Labels, shown_id


def label(contents: Contents, labels: Labels) -> None:
    """New labels edit the clusters as they stand. Undoing one asks the model again."""
    undid, changed = stored_labels.store(contents.database, labels), np.unique(labels.rows)
    if not len(changed):
        return
    rows = with_their_clusters(contents, changed)
    scored = neighbourhood(contents, rows, closed=True).scored
    new = is_among(rows[scored.labels.rows], labels.rows[labels.labels != WITHDRAWN])
    sources = scored.records.sources[scored.records.of_row[0]]
    require_consistent(scored.labels, contents.keys_of(rows), sources, new)
    if undid:
        recluster(contents, changed)
    else:
        clusters = np.unique(contents.about(rows)[1], return_inverse=True)[1]
        feed.assign(contents, rows, overruled(scored, clusters, np.ones(len(rows)))[0])


def withdraw_pairs(contents: Contents, pairs: Pairs) -> None:
    stored = stored_labels.every(contents.database)
    plain = stored.rows[stored.decision_names == ""]
    if len(unknown := pairs[~is_among(pairs, plain)]):
        named = " and ".join(map(shown_id, contents.keys_of(unknown[0])))
        if len(names := stored.decision_names[is_among(stored.rows, unknown[:1])]):
            raise ValueError(
                f"The label on {named} is part of {names[0]!r}. Withdraw that decision."
            )
        raise ValueError(f"There is no label on {named}.")
    label(contents, Labels(pairs, np.full(len(pairs), WITHDRAWN)))


def withdraw_decision(contents: Contents, name: str) -> None:
    stored = stored_labels.every(contents.database)
    found = stored.take(stored.decision_names == name)
    if not name or not len(found.rows):
        raise ValueError(f"There is no decision {name!r}. The index's labels list their names.")
    label(contents, found._replace(labels=np.full(len(found.rows), WITHDRAWN)))


def _together(rows: Numbers) -> list[tuple[int, int, int]]:
    return [(rows[0], row, 1) for row in rows[1:]]


def _as_labels(decision: Decision, named: Numbers, members: Numbers) -> list[tuple[int, int, int]]:
    """For some rows of one cluster."""
    rest = np.setdiff1d(members, named)
    if decision == "confirm":
        return _together(members)
    if decision == "take out":
        return [(row, other, 0) for row, other in itertools.product(named, members) if row != other]
    if not len(rest):
        raise ValueError("A split must leave some of the cluster's rows behind.")
    return [*_together(named), *_together(rest), (named[0], rest[0], 0)]


def _unused_name(contents: Contents, decision: Decision) -> str:
    """Labels from another index bring its names."""
    names = (f"{decision} {number}" for number in itertools.count(contents.database["revision"]))
    used = set(stored_labels.every(contents.database).decision_names)
    return next(name for name in names if name not in used)


def _keep(contents: Contents, name: str, lines: list[tuple[int, int, int]]) -> None:
    found, names = np.array(lines, np.int64), np.full(len(lines), name, object)
    label(contents, Labels(unordered(found[:, :2]), found[:, 2], False, names))


def _join(contents: Contents, name: str, rows: Numbers) -> None:
    if len(rows) < 2:
        raise ValueError("To join, name two rows.")
    members = with_their_clusters(contents, rows)
    _keep(contents, name, _together(rows))
    if len(np.unique(contents.about(members)[1])) > 1:
        raise ValueError(
            "These clusters cannot be joined whole, since a non-match label, must_agree or one_per "
            "keeps some of their rows apart."
        )
    # So that it holds even if the named rows are changed or erased.
    if len(others := np.setdiff1d(members, rows)):
        _keep(contents, name, _together(np.append(rows[0], others)))


def _hold_together(contents: Contents, name: str, rest: Numbers) -> None:
    """If a row that was taken out was a bridge, the next change must not split the rest."""
    if not len(rest):
        return
    scored, clusters = neighbourhood(contents, rest, closed=True).scored, contents.about(rest)[1]
    pieces = cluster_rows(scored, contents.settings.threshold)[0]
    firsts, lines = np.unique(np.stack([clusters, pieces]), axis=1, return_index=True)[1], []
    for cluster in np.unique(clusters):
        lines += _together(rest[firsts][clusters[firsts] == cluster])
    if lines:
        _keep(contents, name, lines)


def decide(contents: Contents, decision: Decision, rows: Numbers) -> str:
    """Gives the decision's name."""
    if decision not in get_args(Decision):
        raise ValueError(f"A decision is one of {get_args(Decision)}, not {decision!r}.")
    name, rows = _unused_name(contents, decision), np.unique(rows)
    if decision == "join":
        _join(contents, name, rows)
        return name
    of_rows, found = contents.about(rows)[1], []
    members, _, clusters = contents.rows_where("cluster", of_rows)
    for cluster in np.unique(of_rows):
        found += _as_labels(decision, rows[of_rows == cluster], members[clusters == cluster])
    if not found:
        raise ValueError(f"To {decision}, name a row that is not alone in its cluster.")
    if decision != "confirm":
        stored_labels.release(contents.database, rows)
    _keep(contents, name, found)
    if decision == "take out":
        _hold_together(contents, name, np.setdiff1d(members, rows))
    return name
