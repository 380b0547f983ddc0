"""The report's two charts, as inline SVG."""

import numpy as np
from jaxtyping import Float, Int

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
        f'viewBox="-56 -10 {_WIDTH + 68} {_HEIGHT + 44}">{"".join(ticks)}{marks}'
        f'<text x="{_WIDTH / 2}" y="{_HEIGHT + 30}" text-anchor="middle">{x_label}</text>'
        "</svg></figure>"
    )


def histogram(probabilities: Float[np.ndarray, " rows"], threshold: float) -> str:
    """On a log scale, since the bars near 0 and 1 are far taller than the rest."""
    counts, edges = np.histogram(probabilities, _BINS, (0, 1))
    decades = len(str(counts.max()))

    def height(count: int) -> float:
        return float(np.log1p(count) / np.log1p(10**decades))

    bars = [
        f'<rect class="{"above" if low + 0.5 / _BINS >= threshold else "below"}" '
        f'x="{low * _WIDTH + 1:.1f}" y="{(1 - height(count)) * _HEIGHT:.1f}" '
        f'width="{_WIDTH / _BINS - 2}" height="{height(count) * _HEIGHT:.1f}">'
        f"<title>{count:,} from {low:.2f} to {low + 1 / _BINS:.2f}</title></rect>"
        for count, low in zip(counts, edges, strict=False)
    ]
    cut = f'<path class="cut" d="M{threshold * _WIDTH:.1f} 0v{_HEIGHT}"/>'
    ticks = {height(10**k): f"{10**k:,}" for k in range(decades + 1)}
    return _chart("Rows by their best candidate", "".join(bars) + cut, "probability", ticks)


def precision_and_recall(
    labels: Int[np.ndarray, " pairs"], probabilities: Float[np.ndarray, " pairs"], threshold: float
) -> str:
    grid = np.linspace(0.005, 0.995, 100)
    accepted, right = (
        len(found) - np.searchsorted(np.sort(found), grid)
        for found in (probabilities, probabilities[labels == 1])
    )
    precision = np.where(accepted > 0, right / np.maximum(accepted, 1), 1)
    recall = right / labels.sum()
    marks = f'<path class="cut" d="M{threshold * _WIDTH:.1f} 0v{_HEIGHT}"/>'
    for row, (name, values) in enumerate({"precision": precision, "recall": recall}.items()):
        points = zip(grid * _WIDTH, (1 - values) * _HEIGHT, strict=True)
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        marks += f'<polyline class="{name}" points="{line}"/>'
        marks += f'<text class="{name}" x="8" y="{_HEIGHT - 22 + 14 * row}">{name}</text>'
    return _chart("Among the candidate pairs", marks, "threshold", {0: "0", 0.5: "0.5", 1: "1"})
