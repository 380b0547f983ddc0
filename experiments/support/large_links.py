"""Times whole processes that link two generated CSV files."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from experiments.support import report
from experiments.support.people import ON, generated_people

# Its defaults, but for the least similarity: at 0.8 it would leave most of these rows unlinked.
_STRING_GROUPER = """
import sys, pandas, string_grouper
left, right = (pandas.read_csv(name, keep_default_na=False) for name in ("left.csv", "right.csv"))
left, right = (t["name"] + " " + t["address"] + " " + t["city"] for t in (left, right))
best = string_grouper.match_most_similar(right, left, min_similarity=float(sys.argv[1]))
found = best["most_similar_index"].dropna().astype(int)
found.rename("right_id").rename_axis("left_id").to_csv("links.csv")
"""
# A child's peak memory counts from its parent's, so a small process stands between them.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_JAXSP = "link left.csv right.csv -o links.csv --truth truth.csv" + "".join(
    f" --on {c}" for c in ON
)


def _run(arguments: list[str], folder: str) -> tuple[float, float, str]:
    """Seconds, peak gigabytes, and what it said."""
    command = [sys.executable, "-c", _MEASURED, sys.executable, *arguments]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, int(done.stdout.split()[-1]) * unit / 1e9, done.stderr


def _write_tables(folder: str, rows: int, seed: int) -> None:
    left, right, truth = generated_people(rows, seed)
    answers = pa.table({"left_id": range(rows), "right_id": truth})
    for name, table in {"left": left, "right": right, "truth": answers}.items():
        pyarrow.csv.write_csv(table, Path(folder, f"{name}.csv"))


def _share_right(folder: str) -> list[str]:
    links, truth = (pyarrow.csv.read_csv(Path(folder, f"{n}.csv")) for n in ("links", "truth"))
    right = truth.join(links.select(["left_id", "right_id"]), truth.column_names, join_type="inner")
    return [f"{len(right) / max(len(of), 1):.3f}" for of in (links, truth)]


def time_large_links(quick: bool, seed: int, peer: bool) -> None:
    small, large = (1000, 10_000) if quick else (100_000, 1_000_000)
    jaxsp, rows = ["-m", "jaxsp", *_JAXSP.split()], []
    runs = {small: {"jaxsp, first run": jaxsp, "jaxsp": jaxsp}, large: {"jaxsp": jaxsp}}
    for least in ("0.8", "0.3") if peer else ():
        runs[small][f"string_grouper, from {least}"] = ["-c", _STRING_GROUPER, least]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(folder, "cache"))
        for size, methods in runs.items():
            _write_tables(folder, size, seed)
            for method, arguments in methods.items():
                seconds, memory, said = _run(arguments, folder)
                recall = re.search(r"candidate recall +(\S+)", said)
                figures = f"{seconds:.1f}", f"{memory:.2f}", recall[1] if recall else ""
                rows.append([f"{size:,}", method, *figures, *_share_right(folder)])
    header = ["rows in each", "", "seconds", "peak GB", "candidate recall", "precision", "recall"]
    report.print_table("Generated people, whole process", header, rows)
