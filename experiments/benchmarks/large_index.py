"""Times a large saved index of generated people. As a script, it takes FOLDER COUNT."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

import jaxsp

BATCHES = 60  # enough that a million rows merge their recent terms once


def measure(folder: Path, count: int) -> dict[str, str]:
    """Opens the index, looks up ``count`` rows one at a time, and adds batches of as many."""
    left = pyarrow.csv.read_csv(folder / "left.csv")
    queries = left[:count].to_pylist()
    truth = pyarrow.csv.read_csv(folder / "truth.csv")["right_id"][:count].to_pylist()
    start = time.perf_counter()
    index = jaxsp.Index.load(folder / "index")
    opening = time.perf_counter() - start
    times, right = [], 0
    for query, answer in zip(queries, truth, strict=False):
        start = time.perf_counter()
        found = index.search([query], top=3)
        times.append(1e3 * (time.perf_counter() - start))
        right += bool(found) and found[0]["id"] == answer
    adding = []
    for first in range(count, len(left), count)[:BATCHES]:
        rows, start = left[first : first + count].to_pylist(), time.perf_counter()
        index.add(rows)
        index.save(folder / "index")
        adding.append(time.perf_counter() - start)
    return {
        "seconds to import and open": f"{opening:.2f}",
        "first search, ms": f"{times[0]:.1f}",
        "median search, ms": f"{np.median(times):.1f}",
        "slowest later search, ms": f"{max(times[1:]):.1f}",
        "best match is right": f"{right / len(times):.3f}",
        f"seconds to add and save {count:,} rows": f"{adding[0]:.2f}",
        "over all batches: mean; slowest": f"{np.mean(adding):.2f}; {max(adding):.2f}",
    }


def time_large_index(quick: bool, seed: int) -> None:
    # Imported here, so that the measured process has not loaded them before its clock starts.
    from experiments.benchmarks.large_links import ON_FLAGS, write_tables
    from experiments.benchmarks.processes import in_a_process, run_jaxsp
    from experiments.support import report

    sizes, count = ((1000,), 50) if quick else ((100_000, 1_000_000), 1000)
    found = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_tables(folder, size, seed)
            seconds, memory, _ = run_jaxsp(["index", "right.csv", "-o", "index", *ON_FLAGS], folder)
            found[f"{size:,}"] = {
                "seconds to build": f"{seconds:.0f}",
                "peak GB": f"{memory:.2f}",
                "file, MB": f"{Path(folder, 'index').stat().st_size / 1e6:.0f}",
                **json.loads(in_a_process(__name__, folder, count)),
            }
    rows = [[name, *(column[name] for column in found.values())] for name in found[f"{size:,}"]]
    report.print_table("An index of generated people", ["rows", *found], rows)


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]), int(sys.argv[2]))))
