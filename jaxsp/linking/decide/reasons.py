"""What each column, its rarity and the rivals add to a pair's log-odds."""

import numpy as np
from jaxtyping import Float

from jaxsp.linking.compare.comparisons import Comparisons, broken_rules
from jaxsp.linking.compare.scored import Scored, fired_rules, raised_by_rules
from jaxsp.linking.model.formulas import NO_RIVAL, best_rivals, in_context
from jaxsp.linking.model.link_model import LinkModel
from jaxsp.linking.pairs import Pairs, distinct_pairs, places_among

Reasons = dict[str, Float[np.ndarray, " pairs"]]

_FEWEST_ROWS = 32  # that a common value is in, since in a tiny table every value is rare


def reasons(
    model: LinkModel, comparisons: Comparisons, pairs: Pairs, rivals: Float[np.ndarray, "pairs 2"]
) -> Reasons:
    """The log-odds of pairs of records, and then named parts that add up to them.

    A column's part is what it would add if its value were in every row. Its rarity adds the rest.
    Last come marks of the pairs in which two columns were taken as swapped.
    """
    distinct, places = distinct_pairs(pairs)
    head, scores = model.params["head"], comparisons.scores(model, distinct)[places].astype(float)
    log_odds, seen = comparisons.evidence(model, distinct)
    terms = model.terms(log_odds, seen)
    everywhere = seen._replace(count=np.maximum(seen.count, max(model.records, _FEWEST_ROWS)))
    whole, if_common = terms.evidence[places], model.terms(log_odds, everywhere).evidence[places]
    # A broken rule or the sibling ceiling lowers the score. Charge that to the columns at fault.
    broken = broken_rules(model, log_odds, seen)
    causes = np.where(np.any(broken, axis=1, keepdims=True), broken, terms.sibling_odds)
    shares = (causes / np.maximum(causes.sum(axis=1, keepdims=True), 1e-30))[places]
    taken = (scores - terms.baseline - whole.sum(axis=1))[:, None] * shares
    whole, if_common = whole + taken, if_common + taken
    total = in_context(head, scores, rivals)
    fired = fired_rules(comparisons.records, pairs, scores)
    found = {"log_odds": raised_by_rules(total, fired), "from_baseline": scores - whole.sum(axis=1)}
    for k, column in enumerate(model.columns):
        # Two compared columns can share a name, and one can be called "rivals".
        name = f"from_{column.name}"
        name += f"_{k + 1}" if {name, f"{name}_rarity"} & {*found, "from_rivals"} else ""
        found |= {name: if_common[:, k], f"{name}_rarity": whole[:, k] - if_common[:, k]}
    first_fired = fired & (np.cumsum(fired, axis=1) == 1)
    for rule, fires in zip(comparisons.records.rules.names, first_fired.T, strict=True):
        found[f"from_same_if_{rule}"] = (found["log_odds"] - total) * fires
    found["from_rivals"] = total - scores
    for (one, other), swapped in zip(
        model.swapped_names, comparisons.swapped(distinct).T, strict=True
    ):
        found[f"swapped_{one}_{other}"] = swapped[places]
    return found


def reasons_among(scored: Scored, pairs: Pairs) -> Reasons:
    """For any pairs of records, whose rivals are the scored candidates."""
    best, others = np.full(len(scored.records), NO_RIVAL), scored.pairs[:, 0] != scored.pairs[:, 1]
    for side in scored.pairs[others].T:
        np.maximum.at(best, side, scored.scores[others])
    rivals, places = best[pairs], places_among(pairs, scored.pairs)
    rivals[places >= 0] = best_rivals(scored.pairs, scored.scores)[places[places >= 0]]
    return reasons(scored.model, scored.comparisons, pairs, rivals)
