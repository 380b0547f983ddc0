"""Which words for one concept share an ancestor? Pairs of IELex words, in IPA segments."""

import collections
import itertools
import time

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, precision_recall_curve

import jaxsp
from experiments.data import datasets
from experiments.support import metrics, report
from jaxsp.models import CHARACTER_EDITS, CRF, PAPER_FEATURES

MODELS = {
    "Levenshtein": "levenshtein",
    "Ristad-Yianilos": "ristad-yianilos",
    "CRF": "crf",
    "CRF with a table of segment pairs": CRF(CHARACTER_EDITS, (*PAPER_FEATURES, "character pair")),
    "neural CRF": "neural",
}
QUICK_MODELS = ("Levenshtein", "CRF", "neural CRF")


def pairs_within_concepts(words: list[datasets.Word]) -> tuple[list, np.ndarray]:
    by_concept = collections.defaultdict(list)
    for word in words:
        by_concept[word.concept].append(word)
    pairs = [pair for group in by_concept.values() for pair in itertools.combinations(group, 2)]
    labels = np.array([a.cognate_set == b.cognate_set for a, b in pairs], int)
    return [(a.segments, b.segments) for a, b in pairs], labels


def split(words: list[datasets.Word], seed: int) -> tuple[list[datasets.Word], list[datasets.Word]]:
    """Holds out a quarter of the concepts, and drops their words that also occur in training."""
    concepts = sorted({word.concept for word in words})
    held = set(np.random.default_rng(seed).permutation(concepts)[: len(concepts) // 4].tolist())
    train = [word for word in words if word.concept not in held]
    seen = {word.segments for word in train}
    return train, [word for word in words if word.concept in held and word.segments not in seen]


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--validate", action="store_true", help="test inside the training concepts")
    args = parser.parse_args()
    train, test = split(datasets.cognates(), args.seed)
    if args.validate:
        train, test = split(train, args.seed)
    pairs, labels = pairs_within_concepts(train)
    test_pairs, test_labels = pairs_within_concepts(test[:: 5 if args.quick else 1])
    count, limits = (500, {"max_iter": 5}) if args.quick else (50_000, {})
    kept = np.random.default_rng(args.seed).permutation(len(pairs))[:count]
    figure, rows = Figure((6.5, 4.5), layout="constrained"), []
    axes = figure.subplots()
    for name in QUICK_MODELS if args.quick else MODELS:
        model = MODELS[name]
        start = time.perf_counter()
        matcher = jaxsp.Matcher(
            model, tokens=True, lowercase=False, random_state=args.seed, **limits
        )
        matcher.fit([pairs[k] for k in kept], labels[kept])
        seconds, scores = time.perf_counter() - start, matcher.decision_function(test_pairs)
        measures = [f(test_labels, scores) for f in (average_precision_score, metrics.best_f1)]
        rows.append([name, *(f"{value:.3f}" for value in measures), f"{seconds:.0f}"])
        precision, recall, _ = precision_recall_curve(test_labels, scores)
        axes.plot(recall, precision, label=name)
    title = f"{len(kept):,} training pairs; {len(test_pairs):,} test pairs of other concepts"
    report.print_table(title, ["model", "average precision", "best F1", "seconds to train"], rows)
    axes.set(title="Cognates", xlabel="recall", ylabel="precision")
    axes.legend(loc="lower left")
    report.save_plot(figure, args.out, "cognates")


if __name__ == "__main__":
    main()
