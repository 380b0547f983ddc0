"""The F1 of an index that receives a table in parts, beside one run on the whole table."""

import numpy as np
import pandas as pd

import jaxsp
from experiments.data import tables
from experiments.support import report

PARTS = 10
PROBLEMS = {
    "Restaurant": tables.restaurant,
    "Splink's people": tables.splink_people,
    "Cora": tables.cora,
}


def _f1(problem: tables.Problem, clusters: pd.DataFrame) -> str:
    found = tables.pairs_in_clusters(clusters["id"], clusters["cluster_id"])
    return f"{tables.pairwise_f1(found, problem.truth):.3f}"


def _built_up(linker: jaxsp.Linker, parts: list[pd.DataFrame]) -> tuple[jaxsp.Index, int, int]:
    """The index, how often a row's id changed, and how often that was not reported."""
    index, moved, unreported = linker.index(parts[0]), 0, 0
    for part in parts[1:]:
        before, revision = index.clusters(), index.revision
        index.add(part)
        both = before.merge(index.clusters(), on="id").query("cluster_id_x != cluster_id_y")
        reported = set(map(tuple, index.changes(revision)[["old_id", "new_id"]].to_numpy()))
        moves = map(tuple, both[["cluster_id_x", "cluster_id_y"]].to_numpy())
        moved += len(both)
        unreported += sum(move not in reported for move in moves)
    return index, moved, unreported


def build_up_in_parts(quick: bool, seed: int) -> None:
    rows, count = [], 3 if quick else PARTS
    for name, make in list(PROBLEMS.items())[: 1 if quick else None]:
        problem = make(seed, False)
        table = problem.tables[0].sample(frac=1, random_state=seed)
        parts = [table.iloc[part] for part in np.array_split(np.arange(len(table)), count)]
        for fitted_on, sample in {"all rows": table, "the first part": parts[0]}.items():
            linker = jaxsp.Linker(problem.on).fit(sample)
            index, *counts = _built_up(linker, parts)
            scores = [_f1(problem, built.clusters()) for built in (linker.index(table), index)]
            index.refit()
            rows.append([name, fitted_on, *scores, *counts, _f1(problem, index.clusters())])
    header = ["", "fitted on", "F1: one run", "in parts", "ids changed", "unreported", "refitted"]
    report.print_table(f"Deduplicating in {count} parts, with no labels", header, rows)
