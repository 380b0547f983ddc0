"""A large saved index of generated people. Run with a folder, it prints that index's figures."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

import jaxsp
from experiments.data.people import ON

QUERIES, ADDED = 1000, 1000


def measure(folder: Path) -> dict[str, str]:
    queries = pyarrow.csv.read_csv(folder / "left.csv")[: QUERIES + ADDED].to_pylist()
    truth = pyarrow.csv.read_csv(folder / "truth.csv")["right_id"][:QUERIES].to_pylist()
    start = time.perf_counter()
    index = jaxsp.Index.load(folder / "index")
    opening, times, right = time.perf_counter() - start, [], 0
    for query, answer in zip(queries, truth, strict=False):
        start = time.perf_counter()
        found = index.search([query], top=3)
        times.append(1e3 * (time.perf_counter() - start))
        right += bool(found) and found[0]["id"] == answer
    start = time.perf_counter()
    index.add(queries[-ADDED:])
    index.save(folder / "index")
    return {
        "seconds to import and open": f"{opening:.2f}",
        "first search, ms": f"{times[0]:.1f}",
        "median search, ms": f"{np.median(times):.1f}",
        "slowest later search, ms": f"{max(times[1:]):.1f}",
        "best match is right": f"{right / len(times):.3f}",
        f"seconds to add and save {ADDED:,} rows": f"{time.perf_counter() - start:.2f}",
    }


def time_large_index(quick: bool, seed: int) -> None:
    from experiments.benchmarks.large_links import run_measured, write_tables
    from experiments.benchmarks.processes import in_a_process
    from experiments.support import report

    found = {}
    for size in (2000, 10_000) if quick else (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_tables(folder, size, seed)
            command = ["-m", "jaxsp", "index", "right.csv", "-o", "index"]
            seconds, memory, _ = run_measured(command + [f"--on={name}" for name in ON], folder)
            found[f"{size:,}"] = {
                "seconds to build": f"{seconds:.0f}",
                "peak GB": f"{memory:.2f}",
                "file, MB": f"{Path(folder, 'index').stat().st_size / 1e6:.0f}",
                **json.loads(in_a_process(__name__, folder)),
            }
    rows = [[name, *(own[name] for own in found.values())] for name in found[f"{size:,}"]]
    report.print_table("An index of generated people", ["rows", *found], rows)


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
