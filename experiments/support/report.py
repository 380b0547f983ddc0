"""The options, tables and plots that every experiment has."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a smaller run, to see that it works")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for plots")
    return parser


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints Markdown that is also readable as it stands."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
    print(f"\n{title}\n", *lines, sep="\n", flush=True)


def save_plot(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)
    print(f"\nPlot: {folder / name}.png")


def _f1_curve(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    precision, recall, cuts = precision_recall_curve(labels, scores)
    return (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1], cuts


def best_f1(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(_f1_curve(labels, scores)[0].max())


def best_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    f1, cuts = _f1_curve(labels, scores)
    return float(cuts[f1.argmax()])


def mean_and_spread(values: Sequence[float]) -> str:
    """The mean and the standard deviation."""
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if values[1:] else "")
