"""Neither the order of rows and columns nor a few weak links decide a result."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxsp
from experiments.data.generated_tables import Tables
from experiments.data.namesakes import namesakes
from experiments.data.table_suite import pairs_within
from jaxsp.linking.decide.merging import Groups, merge
from jaxsp.linking.model.prior import read_prior
from tests.linking.families import Inventor

WORDS = Inventor(0).words(2000).split()


def reordered(table):
    return table.sample(frac=1, random_state=1)[table.columns[::-1]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    job = Tables(WORDS, seed).job(one_table=seed % 2 == 0)
    tables = [table.assign(id=range(len(table))) for table in job.tables]

    def result(tables, on):
        if not job.one_table:
            links = jaxsp.link(*tables, on, top=2, spelling="off").sort_values(
                "left_id", kind="stable"
            )
            return links[["left_id", "right_id", "probability"]].to_numpy(float)
        found = jaxsp.dedupe(*tables, on, spelling="off").sort_values("id")
        return np.c_[pd.factorize(found["cluster_id"])[0], found["probability"]]

    expected = result(tables, job.on)
    np.testing.assert_allclose(
        result(list(map(reordered, tables)), job.on[::-1]), expected, atol=1e-5
    )


@pytest.mark.parametrize("ids", [[100, 9, 10], [-1, -20, 3], ["12", "007", "8"], ["c", "a", "b"]])
@pytest.mark.parametrize("options", [{}, {"one_to_one": True}])
def test_the_lowest_id_wins_a_tie(ids, options):
    left = pd.DataFrame({"name": ["Vodakix Tools"]})
    right = pd.DataFrame({"id": ids, "name": ["Vodakix Tools"] * 3})
    for rows in (right, right[::-1]):
        assert jaxsp.link(left, rows, "name", threshold=0, **options)["right_id"].tolist() == [
            ids[1]
        ]


def test_a_model_fitted_on_half_scores_the_whole_as_well(tmp_path):
    job = namesakes(4000, seed=6)
    jaxsp.dedupe(job.tables[0][::2], job.on, save_model=tmp_path / "half")
    whole, half = (
        job.f1(pairs_within(jaxsp.dedupe(job.tables[0], job.on, model=model)["cluster_id"]))
        for model in (None, tmp_path / "half")
    )
    assert half == pytest.approx(whole, abs=0.02)


@pytest.mark.parametrize("width", ["one column", "several columns"])
@pytest.mark.parametrize(("within", "clusters"), [(7.0, 2), (1.0, 1)])
def test_tight_clusters_do_not_merge_on_a_middling_mean_but_loose_ones_do(width, within, clusters):
    weights = read_prior("pretrained").rounds[width][-1]
    head = {"merge": [facts["constant"] for name, facts in weights.items() if "merge" in name]}
    for sizes in [(a, b) for a in range(3, 9) for b in range(a, a + 5)]:
        side = np.repeat([0, 1], sizes)
        likely = expit(np.where(side[:, None] == side, within, 0.6))[None]
        groups = Groups(np.arange(len(side))[None], likely, likely < 0)
        assert (
            len(np.unique(merge(head, groups, np.ones((1, len(side))), 0.5).clusters)) == clusters
        )
