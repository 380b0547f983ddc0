"""Splink with no labels, as a whole process: TABLE INPUT OUTPUT.

It takes the steps of Splink's tutorial: a prior from strict rules, u from random pairs, two
sessions of EM, predictions within blocks, and clusters.
"""

import logging
import sys

import pandas as pd
import splink
from splink import block_on
from splink import comparison_library as compare


def _exact(name: str) -> object:
    return compare.ExactMatch(name).configure(term_frequency_adjustments=True)


SETUPS = {
    "Restaurant": {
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
}

if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    setup, database = SETUPS[name], splink.DuckDBAPI()
    settings = splink.SettingsCreator(
        link_type="dedupe_only",
        unique_id_column_name="id",
        comparisons=setup["comparisons"],
        blocking_rules_to_generate_predictions=setup["blocks"],
    )
    table = database.register(pd.read_csv(source, dtype=str))
    linker = splink.Linker(table, settings, log_level=logging.ERROR)
    linker.training.estimate_probability_two_random_records_match(setup["strict"], recall=0.7)
    linker.training.estimate_u_using_random_sampling(1e6, seed=0)
    for rule in setup["sessions"]:
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    scored = linker.inference.predict(threshold_match_probability=0.5)
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(scored, 0.5)
    clusters.as_duckdbpyrelation().df().to_csv(output, index=False)
