"""The report's two charts, as inline SVG."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from jaxsp.linking.review.evaluation import Counts

_WIDTH, _HEIGHT, _BINS = 340, 130, 20


def _chart(title: str, marks: str, x_label: str, y_ticks: dict[float, str]) -> str:
    ticks = [
        f'<text x="{x * _WIDTH}" y="{_HEIGHT + 14}" text-anchor="middle">{x:g}</text>'
        for x in (0, 0.25, 0.5, 0.75, 1)
    ] + [
        f'<text x="-6" y="{(1 - y) * _HEIGHT + 4:.1f}" text-anchor="end">{text}</text>'
        f'<path class="grid" d="M0 {(1 - y) * _HEIGHT:.1f}h{_WIDTH}"/>'
        for y, text in y_ticks.items()
    ]
    return (
        f'<figure><figcaption>{title}</figcaption><svg role="img" aria-label="{title}" '
        f'viewBox="-56 -22 {_WIDTH + 68} {_HEIGHT + 56}">{"".join(ticks)}{marks}'
        f'<text x="{_WIDTH / 2}" y="{_HEIGHT + 30}" text-anchor="middle">{x_label}</text>'
        "</svg></figure>"
    )


def _legend(names: dict[str, str]) -> str:
    """From each class of mark to its name."""
    texts = (f'<tspan class="{mark}" dx="12">■ {name}</tspan>' for mark, name in names.items())
    return f'<text x="{_WIDTH}" y="-8" text-anchor="end">{"".join(texts)}</text>'


def _cut(threshold: float) -> str:
    return f'<path class="cut" d="M{threshold * _WIDTH:.1f} 0v{_HEIGHT}"/>'


def histogram(
    probabilities: Float[np.ndarray, " rows"], matched: Bool[np.ndarray, " rows"], threshold: float
) -> str:
    """On a log scale, since the bars near 0 and 1 are far taller than the rest."""
    names, width = {"unmatched": "left alone", "matched": "matched"}, _WIDTH / _BINS / 2
    counts = [np.histogram(probabilities[rows], _BINS, (0, 1))[0] for rows in (~matched, matched)]
    decades = len(str(np.max(counts)))

    def height(count: int) -> float:
        return float(np.log1p(count) / np.log1p(10**decades))

    bars = [
        f'<rect class="{mark}" x="{(2 * k + side) * width + 1 - side:.1f}" width="{width - 1}" '
        f'y="{(1 - height(count)) * _HEIGHT:.1f}" height="{height(count) * _HEIGHT:.1f}"><title>'
        f"{count:,} {name}, from {k / _BINS:.2f} to {(k + 1) / _BINS:.2f}</title></rect>"
        for side, (mark, name) in enumerate(names.items())
        for k, count in enumerate(counts[side])
    ]
    ticks = {height(10**k): f"{10**k:,}" for k in range(decades + 1)}
    marks = "".join(bars) + _cut(threshold) + _legend(names)
    return _chart("Rows by their best candidate", marks, "probability", ticks)


def precision_and_recall(counts: Sequence[tuple[float, Counts]], threshold: float) -> str:
    """From the output's counts at each threshold."""
    marks = _cut(threshold) + _legend({"precision": "precision", "recall": "recall"})
    curves = {
        "precision": [(at, one.right / one.judged) for at, one in counts if one.judged],
        "recall": [(at, one.right / one.true) for at, one in counts if one.true],
    }
    for name, curve in curves.items():
        points = [(f"{at * _WIDTH:.1f}", f"{(1 - share) * _HEIGHT:.1f}") for at, share in curve]
        marks += f'<polyline class="{name}" points="{" ".join(map(",".join, points))}"/>'
        for (x, y), (at, share) in zip(points, curve, strict=True):
            title = f"<title>{name} {share:.3f} at {at:g}</title>"
            marks += f'<circle class="{name}" cx="{x}" cy="{y}" r="3">{title}</circle>'
    return _chart("The output against the truth", marks, "threshold", {0: "0", 0.5: "0.5", 1: "1"})
