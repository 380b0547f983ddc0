"""jaxsp's speed beside its peers'. Each figure is the median call in a process of its own."""

import csv
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import jaxsp
from experiments import datasets
from experiments.support import report
from experiments.support.peak import peak_multiply_adds

# For each row, its case and its sweep.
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
    "predict_proba: kernel": ("predict_proba", "auto"),
    "pyhacrf gradient": ("pyhacrf gradient", "scan"),
    "training gradient: scan": ("training gradient", "scan"),
    "training gradient: kernel": ("training gradient", "auto"),
}
RATIOS = [
    ("small CRF: scan", "small CRF: textbook"),
    ("its gradient: scan", "its gradient: textbook"),
    ("predict_proba: scan", "highered"),
    ("training gradient: scan", "pyhacrf gradient"),
    ("small CRF: kernel", "RapidFuzz (2, 3, 4)"),
    ("predict_proba: kernel", "highered"),
    ("training gradient: kernel", "pyhacrf gradient"),
]
# A cell of the small CRF has, for each label, nine transitions and one substitution weight.
MULTIPLY_ADDS_PER_CELL = 2 * 10


def in_a_process(*arguments: object, **environment: str) -> str:
    # On a GPU, JAX would otherwise reserve most of the memory in every process.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | environment
    # A child's peak memory counts from its parent's, so a shell stands between them.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(
        command, env=variables, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def measure(row: str, length: str, seed: int, folder: Path) -> dict[str, float]:
    case, sweep = ROWS[row]
    print(f"{row}, length {length}", file=sys.stderr)
    job = json.dumps([case, length, seed, str(folder / "model")])
    cache = {"JAXSP_SWEEP": sweep, "XDG_CACHE_HOME": str(folder / "cache")}
    return json.loads(
        in_a_process("experiments.support.speed_cases", job, **cache).splitlines()[-1]
    )


def whole_processes(folder: Path, seed: int, repeats: int) -> list[list[str]]:
    mined = [jaxsp.pairs_from_clusters(*datasets.restaurant(f)) for f in ("name", "address")]
    rows = [[*pair, label] for found in mined for pair, label in zip(*found, strict=True)]
    sample = [rows[k] for k in np.random.default_rng(seed).permutation(len(rows))[:2000]]
    with (folder / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["left", "right", "label"], *sample])
    commands = {
        "jaxsp train": ("jaxsp", "train", folder / "pairs.csv", "-o", folder / "model"),
        "forest": ("experiments.support.forest", folder / "pairs.csv"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + repeats):
        for name, command in commands.items():
            start = time.perf_counter()
            in_a_process(*command, XDG_CACHE_HOME=str(folder / "training cache"))
            seconds[name].append(time.perf_counter() - start)
    warm = {name: np.median(times[1:]) for name, times in seconds.items()}
    return [
        [name, f"{times[0]:.1f}", f"{warm[name]:.1f}", f"{warm[name] / warm['forest']:.2f}"]
        for name, times in seconds.items()
    ]


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--lengths", nargs="+", default=["24", "8", "100", "400", "real"])
    args = parser.parse_args()
    lengths = ["24"] if args.quick else args.lengths
    rows = [row for row in ROWS if not (args.quick and "scan" in row and "small" not in row)]
    device = jax.devices()[0].device_kind
    print(f"{platform.machine()}, {os.cpu_count()} cores, JAX {jax.__version__} on {device}")
    with tempfile.TemporaryDirectory() as folder:
        training = whole_processes(Path(folder), args.seed, 1 if args.quick else 5)
        found = {
            n: {row: measure(row, n, args.seed, Path(folder)) for row in rows} for n in lengths
        }
        peak = peak_multiply_adds(Path(folder)) if device == "cpu" else None

    lengths.sort(key=lambda length: int(length) if length.isdigit() else np.inf)
    for key, title, form in [
        ("rate", "Pairs a second", ",.0f"),
        ("compile", "Seconds to compile; a kernel is built at the first length run", ".1f"),
        ("memory", "Peak memory of the process, MB", ",.0f"),
    ]:
        table = [[row, *(format(found[n][row][key], form) for n in lengths)] for row in rows]
        report.print_table(title, ["length", *lengths], table)
    table = [
        [f"{a} / {b}", *(f"{found[n][a]['rate'] / found[n][b]['rate']:,.1f}" for n in lengths)]
        for a, b in RATIOS
        if a in rows
    ]
    report.print_table("Ratios", ["length", *lengths], table)
    header = ["", "cold cache", "warm cache", "ratio"]
    report.print_table(
        "Seconds to train on 2,000 restaurant pairs, whole process", header, training
    )
    if not args.quick:
        table = [
            [path, *in_a_process("experiments.support.long_pair", JAXSP_SWEEP=sweep).split()]
            for path, sweep in {"scan": "scan", "kernel": "auto"}.items()
        ]
        report.print_table("A gradient at 5,000 x 5,000", ["", "seconds", "peak MB"], table)
    sizes = [int(length) for length in lengths if length.isdigit()]
    if peak:
        rates = [found[str(n)]["small CRF: kernel"]["rate"] * (n + 1) ** 2 for n in sizes]
        table = [["share", *(f"{MULTIPLY_ADDS_PER_CELL * rate / peak:.0%}" for rate in rates)]]
        title = f"The kernel's share of a peak of {peak / 1e9:.0f} G multiply-adds a second"
        report.print_table(title, ["length", *sizes], table)

    figure = Figure((10, 5), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=colormaps["tab20"].colors)
    for row in rows:
        style = "o-" if "kernel" in row else "s--" if "scan" in row else "x:"
        axes.loglog(sizes, [found[str(n)][row]["rate"] * n * n for n in sizes], style, label=row)
    axes.set(xlabel="length", ylabel="cells a second", title="Level means time grows as n × m")
    figure.legend(loc="outside right center")
    report.save_plot(figure, args.out, "speed")


if __name__ == "__main__":
    main()
