"""Screening customers against a list with aliases, beside RapidFuzz at the same false alarms."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from anyascii import anyascii
from matplotlib.figure import Figure
from rapidfuzz import fuzz, process, utils

import jaxsp
from experiments.data.watch_list import CHANGES, Screening, generated_screening
from experiments.support import report

PEOPLE, HITS, STRANGERS = 2000, 400, 1600
FALSE_ALARMS = (5, 10, 20, 50, 100)
LEAST_PROBABILITY, LEAST_RATIO = 0.05, 70  # below these, both have far more false alarms than that


class Alarms(NamedTuple):
    customers: np.ndarray
    entities: np.ndarray
    scores: np.ndarray


def _tables(task: Screening) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.DataFrame({"name": task.customers}), pd.DataFrame({"name": task.listed})


def by_link(task: Screening) -> Alarms:
    found = jaxsp.link(*_tables(task), "name", screening=True, threshold=LEAST_PROBABILITY)
    return Alarms(*found[["left_id", "right_id", "probability"]].to_numpy().T)


def by_index(task: Screening) -> Alarms:
    """The model is fitted on the list alone, before any customer is seen."""
    customers, listed = _tables(task)
    index = jaxsp.Linker("name").fit_index(listed, threshold=1)  # each row is one entity already
    found = index.search(customers, screening=True, threshold=LEAST_PROBABILITY)
    return Alarms(*found[["query", "id", "probability"]].to_numpy().T)


def by_rapidfuzz(task: Screening) -> Alarms:
    """Each entity's best alias, with every name in lower-case Latin letters."""

    def plain(text: str) -> str:
        return utils.default_process(anyascii(text).replace("'", ""))

    aliases = [plain(alias) for names in task.listed for alias in names]
    queries = list(map(plain, task.customers))
    ratios = process.cdist(queries, aliases, scorer=fuzz.token_sort_ratio, workers=-1)
    best = np.maximum.reduceat(ratios, np.cumsum([0, *map(len, task.listed[:-1])]), axis=1)
    customers, entities = np.nonzero(best >= LEAST_RATIO)
    return Alarms(customers, entities, best[customers, entities])


METHODS: dict[str, Callable[[Screening], Alarms]] = {
    "RapidFuzz's token sort ratio": by_rapidfuzz,
    "jaxsp.link": by_link,
    "jaxsp's index": by_index,
}


def _are_true(task: Screening, alarms: Alarms) -> np.ndarray:
    return np.array(task.entities)[alarms.customers.astype(int)] == alarms.entities


def found_at(task: Screening, alarms: Alarms, false_alarms: int) -> np.ndarray:
    """The customers found at the lowest threshold that gives no more false alarms than that."""
    true = _are_true(task, alarms)
    cut = np.append(np.sort(alarms.scores[~true])[::-1], [-np.inf] * (false_alarms + 1))
    return alarms.customers[true & (alarms.scores > cut[false_alarms])].astype(int)


def _plot(curves: dict[str, np.ndarray], hits: int) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for method, curve in curves.items():
        axes.plot(curve, label=method)
    axes.set(xlabel="false alarms", ylabel=f"found, of {hits}", ylim=(hits / 2, hits))
    axes.set_title("Screening against a generated list with aliases")
    axes.legend(loc="lower right")
    return figure


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--validate", action="store_true", help="use words outside the test set")
    args = parser.parse_args()
    sizes = [size // (10 if args.quick else 1) for size in (PEOPLE, HITS, STRANGERS)]
    seeds, part = range(args.seed, args.seed + (1 if args.quick else 5)), "test"
    tasks = [generated_screening("held out" if args.validate else part, s, *sizes) for s in seeds]

    curves, rows, kinds = {}, [], []
    for method, run in METHODS.items():
        start = time.perf_counter()
        results = [(task, run(task)) for task in tasks]
        seconds = (time.perf_counter() - start) / len(tasks)
        counts = [[len(found_at(*one, k)) for k in range(max(FALSE_ALARMS) + 1)] for one in results]
        curves[method] = np.mean(counts, axis=0)
        at_half = "-"
        if run is not by_rapidfuzz:
            true = np.concatenate([_are_true(t, a)[a.scores >= 0.5] for t, a in results])
            at_half = f"{true.sum() / len(tasks):.0f}; {(~true).sum() / len(tasks):.0f}"
        found = [f"{curves[method][k]:.0f}" for k in FALSE_ALARMS]
        rows.append([method, *found, at_half, f"{seconds:.1f}"])
        changes = [task.changes[k] for task, alarms in results for k in found_at(task, alarms, 20)]
        kinds.append([method, *(f"{changes.count(c) / len(tasks):.0f}" for c in CHANGES)])
    header = ["false alarms", *map(str, FALSE_ALARMS), "at 0.5: found; false", "seconds"]
    report.print_table(f"Found, of {sizes[1]}: the mean of {len(tasks)} lists", header, rows)
    report.print_table("Found at 20 false alarms, by how it is written", ["", *CHANGES], kinds)
    report.save_plot(_plot(curves, sizes[1]), args.out, "screening")


if __name__ == "__main__":
    main()
