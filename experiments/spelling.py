"""Names across six scripts and under generated spellings, linked with no labels, beside RapidFuzz.

Every task is drawn from the test files, which pretraining never reads.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anyascii import anyascii
from matplotlib.figure import Figure
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein

import jaxsp
from experiments.data import spelt_names
from experiments.data.datasets import Pair
from experiments.data.spelt_names import SCRIPTS, SYSTEMS, Task
from experiments.data.table_suite import SUITE, Job
from experiments.support import report
from experiments.tables import output_of
from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.saving import pretrained
from jaxsp.text.scripts import LATIN, spelt_words

PARTS = ("scripts", "systems", "unrelated", "steadiness", "search", "time", "ordinary")
SEARCHED, JUDGED = 100_000, 500  # names searched, and queries that are scored against all of them
PEER = """import sys, pandas as pd
from anyascii import anyascii
from rapidfuzz import fuzz, process
left, right = (pd.read_csv(path, keep_default_na=False) for path in sys.argv[1:3])
texts = ([anyascii(name).lower() for name in table["name"]] for table in (left, right))
scores = process.cdist(*texts, scorer=fuzz.ratio, workers=-1)
left.assign(best=scores.argmax(1), score=scores.max(1)).to_csv(sys.argv[3])
"""


def by_jaxsp(task: Task, spelling: str = "auto") -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        best = jaxsp.link(*task.tables, "name", threshold=0, spelling=spelling)
    rows, others, probability = best[["left_id", "right_id", "probability"]].to_numpy().T
    return task.measure(rows.astype(int), others, probability >= 0.5)


def by_rapidfuzz(task: Task) -> dict[str, float]:
    """The best of three scorers on romanised text, at the threshold that suits the answers best."""
    texts = [[anyascii(name).lower() for name in side] for side in (task.left, task.right)]
    found = []
    for scorer in (fuzz.ratio, fuzz.token_sort_ratio, Levenshtein.normalized_similarity):
        scores = process.cdist(*texts, scorer=scorer, workers=-1)
        rows, best, top = np.arange(len(scores)), scores.argmax(axis=1), scores.max(axis=1)
        found += [task.measure(rows, best, top >= cut) for cut in np.unique(top)]
    return pd.DataFrame(found).max().to_dict()


def compared(tasks: dict[str, Task], choices: tuple[str, ...]) -> pd.DataFrame:
    rows = {}
    for name, task in tasks.items():
        methods = {"RapidFuzz": by_rapidfuzz(task)} | {c: by_jaxsp(task, c) for c in choices}
        rows[name] = {
            f"{measure}: {method}": found[measure]
            for measure in ("first place", "F1")
            for method, found in methods.items()
        }
    return pd.DataFrame(rows).T


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    rows = [[name, *(f"{value:.{digits}f}" for value in row)] for name, row in table.iterrows()]
    report.print_table(title, ["", *table.columns], rows)


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table, table.mean().to_frame("mean").T])


def latin_names() -> list[str]:
    return [latin for _, latin in spelt_names.words("russian", "test")]


def pairs_of(name: str, seed: int) -> list[Pair]:
    """``name`` is a script, or a kind of generated system."""
    if name in SCRIPTS:
        return spelt_names.words(name, "test")
    return spelt_names.respelt(name, latin_names(), seed)


def unrelated(names: list[str], seed: int) -> pd.DataFrame:
    sets = {name: pairs_of(name, seed) for name in names}
    sets["Latin"] = [(name, name) for name in latin_names()]
    rows = {}
    for name, pairs in sets.items():
        task = Task.of(pairs, seed, share=0)
        rows[name] = {
            choice: by_jaxsp(task, choice)["links"] for choice in ("off", "learned", "auto")
        }
    return pd.DataFrame(rows).T


def steadiness(names: list[str], seeds: range) -> pd.DataFrame:
    """Learning, with a tenth of partners, against the same run with no learning."""
    rows = {}
    for name in names:
        tasks = [Task.of(pairs_of(name, seed), seed, share=0.1) for seed in seeds]
        for start, end in [("off", "learned"), ("shipped", "auto")][: 1 + (name in SCRIPTS)]:
            before, after = (
                np.array([by_jaxsp(task, choice)["first place"] for task in tasks])
                for choice in (start, end)
            )
            rows[f"{name}, from {start}"] = {
                "before": before.mean(),
                "after": after.mean(),
                "least change": (after - before).min(),
                "share of runs changed": np.mean(after != before),
            }
    return pd.DataFrame(rows).T


def search_recall(script: str, seed: int, searched: int, judged: int) -> dict[str, float]:
    """Of the partners that have the best ratio of all, the share among a row's candidates."""
    pairs = spelt_names.shuffled(spelt_names.words(script, "test"), seed)[: spelt_names.LEFT_ROWS]
    left, partners = map(list, zip(*pairs, strict=True))
    others = {*spelt_names.latin_words("test"), *spelt_names.latin_words("train")} - {*partners}
    right = [*partners, *spelt_names.shuffled(sorted(others), seed)][:searched]
    table = pretrained().spellings.tables[SCRIPTS[script], LATIN]
    xs = table.left.encode(["".join(spelt_words(name)) for name in left])
    ys = table.right.encode(["".join(spelt_words(name)) for name in right])
    alone, findable = sweeps.marginals(table.probabilities.T, ys), []
    for row in range(judged):
        ids = np.column_stack([np.full(len(right), row), np.arange(len(right))])
        if np.argmax(sweeps.totals(table.probabilities, xs, ys, ids) - alone) == row:
            findable.append(row)
    found = {"findable": len(findable) / judged}
    for choice in ("off", "auto"):
        tables = Task(left, right, np.arange(len(left))).tables
        links = jaxsp.link(*tables, "name", top=None, threshold=0, spelling=choice)
        held = links.query("left_id == right_id")["left_id"]
        found[f"held: {choice}"] = np.isin(findable, held).mean()
    return found


def cold_seconds(job: Job, choices: Sequence[str], repeats: int) -> dict[str, float]:
    """Whole processes, from CSV files to a CSV file: the median of some runs of each in turn."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{k}.csv")) for k in range(len(job.tables))]
        for table, path in zip(job.tables, paths, strict=True):
            table.to_csv(path, index=False)
        output = str(Path(folder, "output.csv"))
        command = ["-m", "jaxsp", "dedupe" if job.one_table else "link", *paths, "-q", "-o", output]
        command += [f"--on={name}" for name in job.on]
        seconds: dict[str, list[float]] = {choice: [] for choice in choices}
        for choice in [*choices] * repeats:
            arguments = [*command, "--spelling", choice]
            if choice == "RapidFuzz":
                arguments = ["-c", PEER, *paths, output]
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            seconds[choice].append(time.perf_counter() - start)
    return {name: np.median(times) for name, times in seconds.items()}


def on_an_ordinary_table(job: Job, repeats: int) -> dict[str, float]:
    found, choices = {}, ("off", "auto")
    for choice in choices:
        found[f"F1: {choice}"] = job.f1(output_of(job, spelling=choice).pairs)
    seconds = cold_seconds(job, choices, repeats)
    found |= {f"seconds: {choice}": seconds[choice] for choice in choices}
    return found | {"ratio": seconds["auto"] / seconds["off"]}


def plot(table: pd.DataFrame) -> Figure:
    figure = Figure((11, 4.5), layout="constrained")
    for axes, measure in zip(
        figure.subplots(1, 2, sharey=True), ("first place", "F1"), strict=True
    ):
        for column, marker in zip(table.filter(like=measure), "sx^o", strict=False):
            axes.plot(table[column], table.index, marker, label=column.split(": ")[1])
        axes.set(title=measure, xlim=(0, 1.02))
        axes.grid(axis="y", alpha=0.3)
    axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    seed, few = args.seed, 1 if args.quick else None
    scripts, systems = list(SCRIPTS)[:few], list(SYSTEMS)[:few]
    tasks = {name: Task.of(pairs_of(name, seed), seed) for name in scripts + systems}
    if "scripts" in args.parts:
        choices = "off", "learned", "auto"
        table = with_mean(compared({name: tasks[name] for name in scripts}, choices))
        whole = {"whole Hebrew names": Task.of(spelt_names.whole_hebrew_names(), seed)}
        table = pd.concat([table, compared(whole, choices)])
        show("1,000 names among 3,000, by the option spelling", table)
        report.save_plot(plot(table), args.out, "spelling")
    if "systems" in args.parts:
        table = compared({name: tasks[name] for name in systems}, ("off", "auto"))
        show("Generated systems", with_mean(table))
    if "unrelated" in args.parts:
        show("Links between tables with no true pair", unrelated(scripts + systems, seed), 0)
    if "steadiness" in args.parts:
        seeds = range(seed, seed + (few or 10))
        show("First place with a tenth of partners", steadiness(scripts + systems, seeds))
    if "search" in args.parts:
        sizes = (5000, 100) if args.quick else (SEARCHED, JUDGED)
        rows = {script: search_recall(script, seed, *sizes) for script in scripts}
        show(f"Search among {sizes[0]:,} names", with_mean(pd.DataFrame(rows).T))
    if "time" in args.parts:
        methods = "RapidFuzz", "off", "learned", "auto"
        rows = {name: cold_seconds(task.job(), methods, few or 3) for name, task in tasks.items()}
        show("Seconds, cold", pd.DataFrame(rows).T, 1)
    if "ordinary" in args.parts:
        rows = {name: on_an_ordinary_table(SUITE[name](), few or 5) for name in list(SUITE)[:few]}
        show("The table suite", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
