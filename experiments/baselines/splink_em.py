"""Deduplicates by Splink with no labels. As a script, it takes SETUP INPUT OUTPUT.

It takes the steps of Splink's tutorial: a prior from strict rules, u from random pairs, two
sessions of EM, predictions within blocks, and clusters.
"""

import logging
import sys
from collections.abc import Sequence

import pandas as pd
import splink
from splink import block_on
from splink import comparison_library as compare


def _exact(name: str) -> object:
    return compare.ExactMatch(name).configure(term_frequency_adjustments=True)


SETUPS = {
    "restaurant": {
        "comparisons": [
            compare.NameComparison("name"),
            compare.JaroWinklerAtThresholds("address"),
            _exact("city"),
            _exact("cuisine"),
        ],
        "blocks": [block_on("substr(name, 1, 3)"), block_on("substr(address, 1, 5)")],
        "strict": [block_on("name", "city"), block_on("name", "address")],
        "sessions": [block_on("substr(name, 1, 6)"), block_on("substr(address, 1, 8)")],
    },
    "fake_1000": {
        "comparisons": [
            compare.NameComparison("first_name"),
            compare.NameComparison("surname"),
            compare.LevenshteinAtThresholds("dob", 1),
            _exact("city"),
            compare.EmailComparison("email"),
        ],
        "blocks": [block_on(name) for name in ("first_name", "surname", "dob", "email")],
        "strict": [block_on("first_name", "dob"), block_on("email")],
        "sessions": [block_on("first_name", "surname"), block_on("dob")],
    },
    "FEBRL 3": {
        "comparisons": [
            compare.NameComparison("given_name"),
            compare.NameComparison("surname"),
            compare.NameComparison("suburb"),
            compare.DamerauLevenshteinAtThresholds("date_of_birth", [1, 2]),
        ],
        "blocks": [block_on(name) for name in ("given_name", "surname", "suburb", "date_of_birth")],
        "sessions": [block_on("date_of_birth"), block_on("given_name", "surname")],
    },
    "namesakes": {
        "comparisons": [
            compare.DamerauLevenshteinAtThresholds(name, [1, 2]).configure(
                term_frequency_adjustments=name != "dob"
            )
            for name in ("first_name", "surname", "dob")
        ],
        "blocks": [block_on("dob"), block_on("first_name", "surname")],
        # Each session must leave two columns free, or EM cannot tell matches from chance.
        "sessions": [block_on("dob"), block_on("surname")],
        "most pairs": 2e7,
    },
    "historical": {
        "comparisons": [
            compare.NameComparison("first_name"),
            compare.NameComparison("surname"),
            compare.DamerauLevenshteinAtThresholds("dob", [1, 2]),
            compare.PostcodeComparison("postcode_fake"),
            _exact("birth_place"),
            _exact("occupation"),
        ],
        "blocks": [
            block_on(name)
            for name in ("first_name", "surname", "dob", "postcode_fake", "birth_place")
        ],
        "sessions": [block_on("first_name", "surname"), block_on("dob")],
    },
}


def clusters(
    name: str, rows: pd.DataFrame, cuts: Sequence[float], share: float | None = None
) -> list[pd.DataFrame]:
    """The clusters at each cut. The ``share`` of pairs that match replaces the strict rules."""
    setup, database = SETUPS[name], splink.DuckDBAPI()
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        unique_id_column_name="id",
        comparisons=setup["comparisons"],
        blocking_rules_to_generate_predictions=setup["blocks"],
        **({"probability_two_random_records_match": share} if share else {}),
    )
    linker = splink.Linker(database.register(rows), settings, log_level=logging.ERROR)
    if share is None:
        linker.training.estimate_probability_two_random_records_match(setup["strict"], recall=0.7)
    linker.training.estimate_u_using_random_sampling(1e6, seed=0)
    most_pairs = setup.get("most pairs")  # in a session of EM
    for rule in setup["sessions"]:
        linker.training.estimate_parameters_using_expectation_maximisation(
            rule, max_pairs=most_pairs
        )
    scored = linker.inference.predict(threshold_match_probability=min(cuts))
    cluster = linker.clustering.cluster_pairwise_predictions_at_threshold
    return [cluster(scored, cut).as_duckdbpyrelation().df() for cut in cuts]


if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    clusters(name, pd.read_csv(source, dtype=str), [0.5])[0].to_csv(output, index=False)
