"""jaxsp's speed beside its peers', for whole commands and for single calls."""

import argparse
import json
import os
import platform
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from experiments.benchmarks import lattice_cases, structure_cases
from experiments.benchmarks.commands import time_commands
from experiments.benchmarks.peak import peak_multiply_adds
from experiments.benchmarks.processes import in_a_process
from experiments.benchmarks.screening import measure_screening
from experiments.support import report
from jaxsp._runtime.cpus import thread_limit

# For each row, its case in speed_cases.py and its value of JAXSP_SWEEP.
ROWS = {
    "small CRF: textbook": ("textbook", "scan"),
    "small CRF: scan": ("sweep", "scan"),
    "small CRF: kernel": ("sweep", "auto"),
    "RapidFuzz (2, 3, 4)": ("RapidFuzz (2, 3, 4)", "scan"),
    "its gradient: textbook": ("textbook gradient", "scan"),
    "its gradient: scan": ("sweep gradient", "scan"),
    "its gradient: kernel": ("sweep gradient", "auto"),
    "highered": ("highered", "scan"),
    "predict_proba: scan": ("predict_proba", "scan"),
    "predict_proba: native": ("predict_proba", "auto"),
    "pyhacrf gradient": ("pyhacrf gradient", "scan"),
    "training gradient: scan": ("training gradient", "scan"),
    "training gradient: native": ("training gradient", "auto"),
}
QUICK_ROWS = [
    "small CRF: kernel",
    "RapidFuzz (2, 3, 4)",
    "pyhacrf gradient",
    "training gradient: native",
]
RATIOS = [
    ("small CRF: scan", "small CRF: textbook"),
    ("its gradient: scan", "its gradient: textbook"),
    ("predict_proba: scan", "highered"),
    ("training gradient: scan", "pyhacrf gradient"),
    ("small CRF: kernel", "RapidFuzz (2, 3, 4)"),
    ("predict_proba: native", "RapidFuzz (2, 3, 4)"),
    ("predict_proba: native", "highered"),
    ("training gradient: native", "pyhacrf gradient"),
]
# A cell of the small CRF has, for each label, nine transitions and one substitution weight.
MULTIPLY_ADDS_PER_CELL = 2 * 10


def _settings(sweep: str, folder: Path) -> dict[str, str]:
    return {"JAXSP_SWEEP": sweep, "XDG_CACHE_HOME": str(folder / "cache")}


def measure(row: str, length: str, args: argparse.Namespace, folder: Path) -> dict[str, float]:
    case, sweep = ROWS[row]
    print(f"{row}, length {length}", file=sys.stderr)
    job = json.dumps([case, length, args.seed, args.quick])
    printed = in_a_process("experiments.benchmarks.speed_cases", job, **_settings(sweep, folder))
    return json.loads(printed)


def small_calls(args: argparse.Namespace, folder: Path) -> None:
    found = json.loads(in_a_process("experiments.benchmarks.latency", args.seed))
    rows = [[name, f"{value:.2f}"] for name, value in found.items()]
    report.print_table("Small calls of predict_proba", ["", "milliseconds"], rows)


def lattice_costs(args: argparse.Namespace, folder: Path) -> None:
    rows = []
    for name in list(lattice_cases.CASES)[: 1 if args.quick else None]:
        print(name, file=sys.stderr)
        rows.append([name])
        for sweep in ("auto", "scan"):
            command = "experiments.benchmarks.lattice_cases", name, args.seed
            found = json.loads(in_a_process(*command, **_settings(sweep, folder)))
            rows[-1] += [f"{value:,.1f}" for value in found.values()]
    figures = ["ms", "s to compile", "MB planned by XLA", "peak MB"]
    report.print_table("Jitted calls", ["", *figures, *(f"scan: {f}" for f in figures)], rows)


def structure_costs(args: argparse.Namespace, folder: Path) -> None:
    def in_process(*arguments: object) -> list[float]:
        module = "experiments.benchmarks.structure_cases"
        return json.loads(in_a_process(module, *arguments, **_settings("auto", folder / "unused")))

    rows = []
    for name in list(structure_cases.CASES)[: 1 if args.quick else None]:
        print(name, file=sys.stderr)
        *figures, difference = in_process(name, args.seed)
        rows.append([name, *(f"{value:,.1f}" for value in figures), f"{difference:.0e}"])
    figures = [f"{whose}{f}" for f in ("ms", "first call, s", "MB") for whose in ("", "peer: ")]
    title = "Values and gradients beside a peer's, and the gradients' largest difference"
    report.print_table(title, ["", *figures, "difference"], rows)
    (seconds,) = in_process(structure_cases.FIRST_VITERBI, args.seed)
    print(f"\nA process's first viterbi takes {seconds:.1f} s.")


def throughput(args: argparse.Namespace, folder: Path) -> None:
    lengths = ["24"] if args.quick else args.lengths
    rows = args.rows or (QUICK_ROWS if args.quick else list(ROWS))
    found = {n: {row: measure(row, n, args, folder) for row in rows} for n in lengths}
    peak = peak_multiply_adds(folder) if jax.default_backend() == "cpu" else None

    lengths.sort(key=lambda length: int(length) if length.isdigit() else np.inf)
    for key, title, form in [
        ("rate", "Pairs a second", ",.0f"),
        (
            "compile",
            "Extra seconds for the first call; only the first length builds a kernel",
            ".1f",
        ),
        ("memory", "Peak memory of the process, MB", ",.0f"),
    ]:
        table = [[row, *(format(found[n][row][key], form) for n in lengths)] for row in rows]
        report.print_table(title, ["length", *lengths], table)
    table = [
        [f"{a} / {b}", *(f"{found[n][a]['rate'] / found[n][b]['rate']:,.2f}" for n in lengths)]
        for a, b in RATIOS
        if a in rows and b in rows
    ]
    report.print_table("Ratios", ["length", *lengths], table)
    sizes = [int(length) for length in lengths if length.isdigit()]
    if peak and "small CRF: kernel" in rows:
        rates = [found[str(n)]["small CRF: kernel"]["rate"] * (n + 1) ** 2 for n in sizes]
        table = [["share", *(f"{MULTIPLY_ADDS_PER_CELL * rate / peak:.0%}" for rate in rates)]]
        title = f"The kernel's share of a peak of {peak / 1e9:.0f} G multiply-adds a second"
        report.print_table(title, ["length", *sizes], table)

    figure = Figure((10, 5), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=colormaps["tab20"].colors)
    for row in rows:
        style = "o-" if ROWS[row][1] == "auto" else "s--" if "scan" in row else "x:"
        axes.loglog(sizes, [found[str(n)][row]["rate"] * n * n for n in sizes], style, label=row)
    axes.set(
        xlabel="length", ylabel="cells a second", title="A flat line means time grows as n × m"
    )
    figure.legend(loc="outside right center")
    report.save_plot(figure, args.out, "speed")


PARTS = {
    "commands": time_commands,
    "calls": small_calls,
    "screening": measure_screening,
    "lattice": lattice_costs,
    "structures": structure_costs,
    "throughput": throughput,
}


def main() -> None:
    # On a GPU, the first process to start JAX would otherwise take most of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    parser = report.options(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    lengths = ["24", "8", "100", "400", "real", "distinct"]
    parser.add_argument("--lengths", nargs="+", default=lengths)
    parser.add_argument("--rows", nargs="+", choices=ROWS, metavar="ROW")
    args = parser.parse_args()
    device = jax.devices()[0].device_kind
    print(f"{platform.machine()}, {thread_limit()} cores, JAX {jax.__version__} on {device}")
    with tempfile.TemporaryDirectory() as folder:
        for part in args.parts:
            PARTS[part](args, Path(folder))


if __name__ == "__main__":
    main()
