"""What each part of the CRF adds, and how EM compares with direct training."""

import sys
import time
from collections.abc import Callable

import jax
import numpy as np
from matplotlib.figure import Figure

from experiments.data import datasets
from experiments.data.names import generated_names
from experiments.data.protocol import QUICK_LIMITS, Split, matcher_scores, splits
from experiments.support import metrics, report
from jaxsp import recipe
from jaxsp.models import (
    ALL_EDITS,
    CHARACTER_EDITS,
    CRF,
    DEFAULT_EDITS,
    DEFAULT_FEATURES,
    PAPER_FEATURES,
    encode,
)

SHARED_WORDS = ("delete shared word", "insert shared word")
VARIANTS = {
    "character edits, same/different": CRF(CHARACTER_EDITS, ("same", "different")),
    "character edits, paper's features": CRF(CHARACTER_EDITS, PAPER_FEATURES),
    "the same, + skip a shared word": CRF((*CHARACTER_EDITS, *SHARED_WORDS), PAPER_FEATURES),
    "CRF(): word skips, word features": CRF(),
    "CRF() + swap": CRF((*DEFAULT_EDITS, "swap")),
    "CRF() + every edit": CRF(ALL_EDITS),
    "CRF() + character pair table": CRF(features=(*DEFAULT_FEATURES, "character pair")),
    "CRF(), one state": CRF(states=1),
    "CRF(), a state for each edit": CRF(states="edit"),
    "CRF(), second order": CRF(order=2),
}
QUICK_VARIANT = "CRF(): word skips, word features"  # the comparison of learners shares its kernels


def compare_learners(split: Split, quick: bool) -> dict[str, tuple[list[float], np.ndarray]]:
    """Each learner's seconds and objective after each step. An untimed run compiles first."""
    crf = CRF().adapt(split.strings)
    search = recipe.enumeration(crf.score, np.arange(2))
    pairs = tuple(encode(side) for side in zip(*split.train_pairs, strict=True))
    data = jax.device_put(recipe.Examples(pairs, split.train_labels))
    objective = recipe.Objective(recipe.log_loss(search), data, recipe.gaussian_prior(1.0))

    def run(learner: Callable) -> tuple[list[float], np.ndarray]:
        clock = [time.perf_counter()]
        result = learner(objective, crf.init(), lambda *_: clock.append(time.perf_counter()))
        return [moment - clock[0] for moment in clock[1:]], result.losses[1:]

    run(recipe.lbfgs(max_steps=1))
    run(recipe.em(search, max_steps=1))
    limit = {"max_steps": 3} if quick else {}
    return {
        "direct, L-BFGS": run(recipe.lbfgs(**limit)),
        "EM, L-BFGS M-step": run(recipe.em(search, **limit)),
    }


def main() -> None:
    args = report.options(__doc__).parse_args()
    count, limits = (1, QUICK_LIMITS) if args.quick else (2, {})
    variants = {QUICK_VARIANT: VARIANTS[QUICK_VARIANT]} if args.quick else VARIANTS
    records = {
        "Restaurant name": datasets.restaurant("name"),
        "Restaurant address": datasets.restaurant("address"),
        "Generated names": generated_names(300, args.seed),
    }
    if args.quick:
        records = {"Restaurant address": records["Restaurant address"]}
    tasks = {
        task: list(splits(found, args.seed, count, **limits)) for task, found in records.items()
    }
    rows = []
    for name, model in variants.items():
        scores = [
            [metrics.best_f1(split.test_labels, matcher_scores(split, model)) for split in task]
            for task in tasks.values()
        ]
        rows.append([name, *map(report.mean_and_spread, scores)])
        print(*rows[-1], sep="  ", file=sys.stderr)
        jax.clear_caches()  # compiled programs use up the process's limited memory maps
    report.print_table(f"Best F1 over {count} splits", ["", *tasks], rows)

    figure, rows = Figure((6.5, 4), layout="constrained"), []
    axes = figure.subplots()
    for name, (seconds, losses) in compare_learners(
        tasks["Restaurant address"][0], args.quick
    ).items():
        axes.loglog(seconds, losses, marker=".", label=name)
        rows.append([name, len(losses), f"{seconds[-1]:.2f}", f"{losses[-1]:.2f}"])
    axes.set(title="Training on restaurant addresses", xlabel="seconds", ylabel="objective")
    axes.legend()
    report.print_table("EM against direct training", ["", "steps", "seconds", "objective"], rows)
    report.save_plot(figure, args.out, "ablations")


if __name__ == "__main__":
    main()
