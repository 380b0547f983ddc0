"""Results as a person reads them."""

import numpy as np
from rich.console import Console
from rich.text import Text
from scipy.special import expit
from sklearn import metrics

from jaxsp.matching.decisions import threshold_for
from jaxsp.matching.explanation import Explanation

_COLOURS = {"|": "green", "~": "bold yellow", "-": "bold red", "+": "bold cyan"}


def print_explanation(explanation: Explanation) -> None:
    """The alignment in colour, wrapped to the terminal, and then the contributions."""
    console = Console(highlight=False)
    print(explanation.headline)
    lines = [Text() for _ in range(3)]
    for step in explanation.steps:
        cells = step.cells()
        if lines[1] and len(lines[1]) + len(cells[1]) > console.width:
            console.print(*lines, "", sep="\n", soft_wrap=True)
            lines = [Text() for _ in range(3)]
        for line, cell in zip(lines, cells, strict=True):
            line.append(cell, _COLOURS[cells[1][0]])
    console.print(*lines, sep="\n", soft_wrap=True)
    for name, value in explanation.contributions:
        print(f"{value:+8.2f}  {name}")


def print_evaluation(labels: np.ndarray, log_odds: np.ndarray, wanted: float | None) -> None:
    """``wanted`` is a precision to find the threshold for."""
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
    if wanted is not None:
        cut = threshold_for(wanted, expit(log_odds), labels)
        found = np.mean(expit(log_odds[labels == 1]) >= cut)
        report[f"precision {wanted:g}"] = f"at probability {cut:.6g}, with recall {found:.3f}"
    for name, value in report.items():
        print(f"{name:<18}{value.replace('nan', 'undefined')}")
