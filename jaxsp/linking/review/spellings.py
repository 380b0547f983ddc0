"""The likeliest edits of each table of spellings, counted in the pairs that it explains."""

import collections
import unicodedata

import numpy as np

from jaxsp.linking.compare.scored import Scored
from jaxsp.linking.pairs import distinct_pairs
from jaxsp.models.spelling import sweeps
from jaxsp.models.spelling.evidence import Scripts
from jaxsp.models.spelling.table import EditTable
from jaxsp.models.spelling.words import Paired
from jaxsp.text.words import in_latin_letters

LISTED, MOST_PAIRS = 8, 20_000
_LEAST_COUNT = 1.5  # an edit that is seen once may be a slip or a wrong link
_LEAST_SHARE = 0.01  # of one count. Rarer edits cannot add up to a listed one
_LEFT_TO_RIGHT = "\u200e"

Edit = tuple[str, str]


def _is_plain(left: str, right: str) -> bool:
    return in_latin_letters(left).lower() == in_latin_letters(right).lower()


def _without_context(left: str, right: str) -> Edit:
    """Drops the ends of words, and a symbol that an edit of two for two only copies."""
    if len(left) == len(right) == 2:
        for copied, rest in ((0, 1), (1, 0)):
            if _is_plain(left[copied], right[copied]):
                return left[rest].strip(), right[rest].strip()
    return left.strip(), right.strip()


def _edit_counts(table: EditTable, paired: Paired, used: np.ndarray) -> collections.Counter[Edit]:
    """In the alike words of the ``used`` pairs. An edit that the romanisation gives is left out."""
    xs, ys, ids = paired.words
    words = table.left.encode(xs), table.right.encode(ys)
    weights = used[paired.owners] & (paired.word_ratios > 0)
    counts = sweeps.expected_counts(table.probabilities, *words, ids, weights.astype(float))
    found: collections.Counter[Edit] = collections.Counter()
    for row, column in np.argwhere(counts > _LEAST_SHARE).tolist():
        edit = _without_context(table.left.names[row].item(), table.right.names[column].item())
        if not _is_plain(*edit):
            found[edit] += counts[row, column]
    return found


def _shown(text: str) -> str:
    """Right-to-left letters would otherwise reorder the list around them."""
    reorders = any(unicodedata.bidirectional(character) in ("R", "AL") for character in text)
    return (text or "∅") + _LEFT_TO_RIGHT * reorders


def _counts_by_table(scored: Scored, k: int) -> dict[Scripts, collections.Counter[Edit]]:
    scorer = scored.comparisons.scorers[k].spelling
    if scorer is None:
        return {}
    likely = scored.pairs[scored.log_odds > 0][:MOST_PAIRS]
    ids = distinct_pairs(scored.comparisons.values(likely)[:, :, k])[0]
    best, learned = scorer.evidence(ids).ratios, scorer.spellings.learned
    found: dict[Scripts, collections.Counter[Edit]] = {
        key: collections.Counter() for key in learned
    }
    for scripts, _, rows, paired in scorer.readings(ids):
        used = paired.ratios >= best[rows]  # within a script, each pair is read both ways
        counts = _edit_counts(scorer.spellings.tables[scripts], paired, used)
        found.setdefault(scripts, collections.Counter()).update(counts)
    return found


def spelling_figures(scored: Scored) -> dict[str, str]:
    """A line of the summary for each table that was learned, or that served a likely pair."""
    lines = []
    for k, column in enumerate(scored.model.columns):
        for scripts in column.spellings.romanised:
            lines.append(f"{column.name}, {' ↔ '.join(scripts)}: plain romanisation")
        for scripts, counts in _counts_by_table(scored, k).items():
            source = "learned" if scripts in column.spellings.learned else "shipped"
            edits = [
                f"{_shown(left)} ↔ {_shown(right)} ({count:,.0f})"
                for (left, right), count in counts.most_common(LISTED)
                if count > _LEAST_COUNT
            ]
            heading = f"{column.name}, {' ↔ '.join(scripts)}, {source}"
            lines.append(f"{heading}: {', '.join(edits)}" if edits else heading)
    return {f"spelling {k}" if k > 1 else "spelling": line for k, line in enumerate(lines, 1)}
