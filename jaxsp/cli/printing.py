"""Results as a person reads them."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.text import Text
from scipy.special import expit
from sklearn import metrics

from jaxsp.matching.explanation import Step

_COLOURS = {"|": "green", "~": "bold yellow", "-": "bold red", "+": "bold cyan"}


def print_alignment(steps: Sequence[Step]) -> None:
    """Three coloured lines, wrapped to the terminal, and then each edit that is not a copy."""
    console = Console(highlight=False)
    lines = [Text() for _ in range(3)]
    for step in steps:
        cells = step.cells()
        if lines[1] and len(lines[1]) + len(cells[1]) > console.width:
            console.print(*lines, "", sep="\n", soft_wrap=True)
            lines = [Text() for _ in range(3)]
        for line, cell in zip(lines, cells, strict=True):
            line.append(cell, _COLOURS[cells[1][0]])
    console.print(*lines, sep="\n", soft_wrap=True)
    for step in steps:
        if step.edit != "copy":
            texts = " → ".join(repr(text) for text in (step.left, step.right) if text)
            console.print(Text.assemble((f"  {step.edit} ", _COLOURS[step.cells()[1][0]]), texts))


def print_evaluation(labels: np.ndarray, log_odds: np.ndarray) -> None:
    predicted = (log_odds > 0).astype(int)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predicted, average="binary", zero_division=np.nan
    )
    report = {
        "pairs": f"{len(labels)} ({labels.sum()} matches)",
        "accuracy": f"{np.mean(labels == predicted):.3f}",
        "precision": f"{precision:.3f}",
        "recall": f"{recall:.3f}",
        "F1": f"{f1:.3f} at probability 0.5",
    }
    if 0 < labels.sum() < len(labels):
        precisions, recalls, cuts = metrics.precision_recall_curve(labels, log_odds)
        scores = (2 * precisions * recalls / np.maximum(precisions + recalls, 1e-12))[:-1]
        report["best F1"] = f"{scores.max():.3f} at probability {expit(cuts[scores.argmax()]):.3g}"
        report["average precision"] = f"{metrics.average_precision_score(labels, log_odds):.3f}"
    for name, value in report.items():
        print(f"{name:<18}{value.replace('nan', 'undefined')}")
