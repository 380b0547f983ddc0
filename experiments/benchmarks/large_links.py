"""Times whole processes that link two generated CSV files."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from experiments.data.people import ON, generated_people
from experiments.support import report

# A child's peak memory counts from its parent's, so a small process stands between them.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_JAXSP = "link left.csv right.csv -o links.csv --truth truth.csv" + "".join(
    f" --on {c}" for c in ON
)


def run_measured(arguments: list[str], folder: str) -> tuple[float, float, str]:
    """Seconds, peak gigabytes, and what it said."""
    command = [sys.executable, "-c", _MEASURED, sys.executable, *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * unit / 1e9, done.stderr


def write_tables(folder: str | Path, rows: int, seed: int) -> None:
    left, right, truth = generated_people(rows, seed)
    answers = pa.table({"left_id": range(rows), "right_id": truth})
    for name, table in {"left": left, "right": right, "truth": answers}.items():
        pyarrow.csv.write_csv(table, Path(folder, f"{name}.csv"))


def _share_right(folder: str) -> list[str]:
    links, truth = (pyarrow.csv.read_csv(Path(folder, f"{n}.csv")) for n in ("links", "truth"))
    right = truth.join(links.select(["left_id", "right_id"]), truth.column_names, join_type="inner")
    return [f"{len(right) / max(len(of), 1):.3f}" for of in (links, truth)]


def time_large_links(quick: bool, seed: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (1000, 10_000) if quick else (100_000, 1_000_000):
            write_tables(folder, size, seed)
            seconds, memory, said = run_measured(["-m", "jaxsp", *_JAXSP.split()], folder)
            recall = re.findall(r"candidate recall +(\S+)", said)
            rows.append(
                [f"{size:,}", f"{seconds:.1f}", f"{memory:.2f}", *recall, *_share_right(folder)]
            )
    header = ["rows in each", "seconds", "peak GB", "candidate recall", "precision", "recall"]
    report.print_table("Generated people, whole process", header, rows)
