"""Splink and dedupe, given the same labels as jaxsp and nothing else.

So Splink runs no EM, and dedupe does not choose its labels by active learning. Their tutorials
do both. splink_em.py runs Splink with EM and no labels.
"""

import logging
import random

import dedupe
import numpy as np
import pandas as pd
import splink
from splink import comparison_library as compare

from experiments.data.tables import IdPair, Problem, pairs_in_clusters

_LONG = ("citation", "title", "authors")  # compared by their words too
_FEW_VALUES = ("city", "cuisine", "venue", "year")


def _cleaned(problem: Problem) -> list[pd.DataFrame]:
    """Lower case, no punctuation and nulls for missing values, as both tools advise."""

    def clean(column: pd.Series) -> pd.Series:
        text = column.str.lower().str.replace(r"[\W_]+", " ", regex=True).str.strip()
        return text.astype(object).where(text != "", None)

    return [table[problem.on].apply(clean).assign(id=table["id"]) for table in problem.tables]


def _splink_comparison(name: str) -> object:
    if name in _FEW_VALUES:
        return compare.ExactMatch(name).configure(term_frequency_adjustments=True)
    if name not in _LONG:
        return compare.NameComparison(name, jaro_winkler_thresholds=[0.92, 0.88, 0.7])
    shared = f"len(list_intersect({name}_words_l, {name}_words_r))"
    jaccard = f"{shared} / (len({name}_words_l) + len({name}_words_r) - {shared})"
    levels = [f"{name}_l = {name}_r", *(f"{jaccard} >= {t}" for t in (0.8, 0.6, 0.45, 0.3)), "ELSE"]
    missing = {"sql_condition": f"{name}_l IS NULL OR {name}_r IS NULL", "is_null_level": True}
    return compare.CustomComparison([missing, *({"sql_condition": sql} for sql in levels)], name)


def splink_pairs(problem: Problem) -> set[IdPair]:
    """Estimates u from random pairs, and m from the known matches. Splink takes no non-matches.

    These tables are small enough to compare in full, and Splink is given the true share of matches.
    """
    one, database = len(problem.tables) == 1, splink.DuckDBAPI()
    registered = []
    for side, table in zip("ab", _cleaned(problem), strict=False):
        for name in set(_LONG) & set(problem.on):
            table[f"{name}_words"] = [text and sorted(set(text.split())) for text in table[name]]
        registered.append(database.register(table, dataset_display_name=side))
    pairs = len(problem.tables[0]) * len(problem.tables[-1]) / (1 + one)
    settings = splink.SettingsCreator(
        link_type="dedupe_only" if one else "link_only",
        unique_id_column_name="id",
        comparisons=list(map(_splink_comparison, problem.on)),
        probability_two_random_records_match=len(problem.truth) / pairs,
    )
    linker = splink.Linker(registered[0] if one else registered, settings, log_level=logging.ERROR)
    linker.training.estimate_u_using_random_sampling(1e7, seed=0, min_count_per_level=None)
    known = pd.DataFrame(problem.matches, columns=["id_l", "id_r"])
    known = known.assign(source_dataset_l="a", source_dataset_r="a" if one else "b")
    linker.training.estimate_m_from_pairwise_labels(
        linker.table_management.register_labels_table(database.register(known))
    )
    scored = linker.inference.predict(threshold_match_probability=0.5)
    if one:
        found = linker.clustering.cluster_pairwise_predictions_at_threshold(scored, 0.5)
        clusters = found.as_duckdbpyrelation().df()
        return pairs_in_clusters(clusters["id"], clusters["cluster_id"])
    found = linker.clustering.cluster_using_single_best_links(scored, ["a", "b"], 0.5)
    clusters = found.as_duckdbpyrelation().df()
    left, right = (clusters[clusters["source_dataset"] == side] for side in "ab")
    joined = left.merge(right, on="cluster_id")
    return set(zip(joined["id_x"], joined["id_y"], strict=True))


def dedupe_pairs(problem: Problem) -> set[IdPair]:
    """A string variable for each column, and a text variable too for the long ones."""
    random.seed(0)
    np.random.seed(0)
    cleaned = _cleaned(problem)
    data = [table.set_index("id").to_dict("index") for table in cleaned]
    variables = []
    for name in problem.on:
        values = pd.concat(table[name] for table in cleaned)
        gaps = bool(values.isna().any())
        kind = dedupe.variables.Exact if name == "year" else dedupe.variables.String
        variables.append(kind(name, has_missing=gaps))
        if name in _LONG:
            variables.append(dedupe.variables.Text(name, list(values.dropna()), has_missing=gaps))
    one = len(data) == 1
    learner = (dedupe.Dedupe if one else dedupe.RecordLink)(variables, num_cores=0)
    match, distinct = (
        [(data[0][a], data[-1][b]) for a, b in pairs] for pairs in (problem.matches, problem.misses)
    )
    learner.mark_pairs({"match": match, "distinct": distinct})
    learner.prepare_training(*data)
    learner.train()
    if not one:
        return {tuple(ids) for ids, _ in learner.join(*data, 0.5, "one-to-one")}
    rows = [(id_, k) for k, (ids, _) in enumerate(learner.partition(*data, 0.5)) for id_ in ids]
    return pairs_in_clusters(*zip(*rows, strict=True))
