"""The pairs that the review page asks about, and what their labels do."""

import numpy as np
import pandas as pd

import jaxsp
from experiments.support.review_page import asked_pairs
from tests.linking.planted import LEFT, RIGHT, with_rows

ON = ["name", "born", "address"]


def test_questions_are_varied_and_include_a_confident_link_with_a_conflict(tmp_path):
    left, right = (
        with_rows(table, ON, [(name, "1984-03-02", "7 Kiln Lane")])
        for table, name in ((LEFT, "Nora Mercer"), (RIGHT, "Felix Mercer"))
    )
    jaxsp.link(left, right, ON, report=tmp_path / "report.html")
    asked = asked_pairs(tmp_path / "report.html")
    assert [len(LEFT), len(RIGHT)] in asked[:20].tolist()
    assert len(np.unique(asked[:, 0])) == len(asked) == 100

    labels = np.column_stack([asked, asked[:, 0] == asked[:, 1]])[:20]
    jaxsp.link(left, right, ON, labels=labels, report=tmp_path / "report.html")
    again = asked_pairs(tmp_path / "report.html")
    assert not set(map(tuple, again)) & set(map(tuple, asked[:20]))


def test_non_matches_alone_do_not_undo_the_matches():
    table = pd.concat([LEFT[ON], RIGHT[ON]], ignore_index=True)
    _, pairs = jaxsp.dedupe(table, ON, return_pairs=True, threshold=0.001)
    wrong = pairs.query(f"right_id - left_id != {len(LEFT)}")[["left_id", "right_id"]]
    others = [(k, k + 1) for k in range(100)] + wrong.values.tolist()
    found = jaxsp.dedupe(table, ON, labels=[(a, b, 0) for a, b in others])["cluster_id"].to_numpy()
    assert np.mean(found[: len(RIGHT)] == found[len(LEFT) :]) > 0.95
