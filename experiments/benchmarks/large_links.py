"""Times whole processes that link or deduplicate generated CSV files."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from experiments.benchmarks.processes import run_jaxsp
from experiments.data.namesakes import namesakes
from experiments.data.people import ON, generated_people
from experiments.data.table_suite import pairs_within
from experiments.support import report

ON_FLAGS = [f"--on={name}" for name in ON]
_LINK = ["link", "left.csv", "right.csv", "-o", "links.csv", "--truth", "truth.csv", *ON_FLAGS]


def write_tables(folder: str | Path, rows: int, seed: int) -> None:
    left, right, truth = generated_people(rows, seed)
    answers = pa.table({"left_id": range(rows), "right_id": truth})
    for name, table in {"left": left, "right": right, "truth": answers}.items():
        pyarrow.csv.write_csv(table, Path(folder, f"{name}.csv"))


def _precision_and_recall(folder: str) -> list[str]:
    links, truth = (pyarrow.csv.read_csv(Path(folder, f"{n}.csv")) for n in ("links", "truth"))
    right = truth.join(links.select(["left_id", "right_id"]), truth.column_names, join_type="inner")
    return [f"{len(right) / max(len(table), 1):.3f}" for table in (links, truth)]


def time_large_links(quick: bool, seed: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (1000,) if quick else (100_000, 1_000_000):
            write_tables(folder, size, seed)
            seconds, memory, log = run_jaxsp(_LINK, folder)
            recall = re.findall(r"candidate recall +(\S+)", log)
            accuracy = [*recall, *_precision_and_recall(folder)]
            rows.append([f"{size:,}", f"{seconds:.1f}", f"{memory:.2f}", *accuracy])
    header = ["rows in each", "seconds", "peak GB", "candidate recall", "precision", "recall"]
    report.print_table("Generated people, whole process", header, rows)


def time_wide_tables(quick: bool, seed: int) -> None:
    """Deduplicates namesakes who also gave one of five answers to each of many questions."""
    job, rng, rows = namesakes(500 if quick else 20_000, seed), np.random.default_rng(seed), []
    (table,), (entities,) = job
    answers = np.array(["never", "seldom", "sometimes", "often", "always"])
    for k in range(len(job.on), 40):
        table[f"question {k}"] = rng.choice(answers, entities.max() + 1)[entities]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "rows.csv"), index=False)
        for count in (10,) if quick else (10, 20, 40):
            flags = [f"--on={name}" for name in table.columns[:count]]
            seconds, memory, _ = run_jaxsp(["dedupe", "rows.csv", "-o", "out.csv", *flags], folder)
            clusters = pyarrow.csv.read_csv(Path(folder, "out.csv"))["cluster_id"].to_numpy()
            f1 = job.f1(pairs_within(clusters))
            rows.append([count, f"{seconds:.1f}", f"{memory:.2f}", f"{f1:.3f}"])
    title = f"{len(table):,} generated people, whole process"
    report.print_table(title, ["columns", "seconds", "peak GB", "F1"], rows)
