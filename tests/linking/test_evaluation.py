"""The summary's figures, against counts of the output's own pairs."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import jaxsp


def summary(capsys):
    return dict(re.findall(r"^(.+?)  +(.+)$", capsys.readouterr().err, re.M))


def assert_figures(said, found, true):
    right = len(found & true)
    assert f"({right} of {len(found)})" in said["precision"]
    assert said["recall"].endswith(f"({right} of {len(true)})")
    assert said["F1"] == f"{2 * right / (len(found) + len(true)):.3f}"


@pytest.mark.parametrize("kind", ["complete", "matches", "labelled"])
def test_links_are_judged_as_they_are_written(tables, capsys, kind):
    invoices, suppliers, truth = tables
    truth = truth[::2].assign(label=np.arange(len(truth[::2])) % 3 > 0)
    matches = truth[truth["label"]][["left_id", "right_id"]]
    given = {
        "truth": truth if kind == "labelled" else matches,
        "complete_truth": kind == "complete",
    }
    links = jaxsp.link(invoices, suppliers, "name", neighbours=1, verbose=True, **given)
    found, listed, true = (
        set(zip(table["left_id"], table["right_id"], strict=True))
        for table in (links, truth, matches)
    )
    judged = {
        "complete": found,
        "matches": {pair for pair in found if pair[0] in set(matches["left_id"])},
        "labelled": found & listed,
    }
    assert_figures(said := summary(capsys), judged[kind], true)
    unjudged = f"; links not judged: {len(found - judged[kind])}"
    assert said["precision"].endswith(")" if kind == "complete" else unjudged)


NAMES = ["acme tools", "acme tools", "acme tools", "acme tools ltd", "zed bakery", "zed bakery co"]
NAMES += ["orbit labs", "quill", "north mill", "north mill inc"]
ENTITIES = np.array([0, 0, 1, 0, 2, 2, 3, 3, 4, 5])


def pairs_within(groups, rows):
    return {(a, b) for a, b in itertools.combinations(rows, 2) if groups[a] == groups[b]}


@pytest.mark.parametrize("rows", [range(10), range(1, 8)])
def test_clusters_by_pairs_and_by_rows(capsys, rows):
    truth = pd.DataFrame({"id": rows, "cluster": ENTITIES[rows]})
    table = pd.DataFrame({"name": NAMES})
    cluster = jaxsp.dedupe(table, "name", truth=truth, verbose=True)["cluster_id"].to_numpy()
    said, true = summary(capsys), pairs_within(ENTITIES, rows)
    assert_figures(said, pairs_within(cluster, rows), true)
    assert said["candidate recall"].endswith(f"({len(true) - 1} of {len(true)})")  # not "quill"
    together, same = (groups[rows, None] == groups[rows] for groups in (cluster, ENTITIES))
    shares = [np.mean((together & same).sum(1) / of.sum(1)) for of in (together, same)]
    assert said["B-cubed"].startswith("precision {:.3f}, recall {:.3f}".format(*shares))


def test_known_matches_judge_only_their_own_rows(capsys):
    table = pd.DataFrame({"name": NAMES})
    cluster = jaxsp.dedupe(table, "name", truth=[(0, 1), (1, 3)], verbose=True)["cluster_id"]
    found = {pair for pair in pairs_within(cluster, range(10)) if {0, 1, 3} & set(pair)}
    assert_figures(summary(capsys), found, {(0, 1), (0, 3), (1, 3)})


@pytest.mark.parametrize(
    "given, message",
    [
        ({"complete_truth": True}, "no truth is given"),
        ({"truth": pd.DataFrame({"id": [0, 0], "cluster": ["a", "b"]})}, "another cluster"),
        ({"truth": pd.DataFrame({"id": [0, 1], "cluster": ["a", " "]})}, "cluster is blank"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.dedupe(pd.DataFrame({"name": NAMES}), "name", **given)
