"""The pretrained weights that turn facts about a table into its head.

Each parameter of the head is a weighted sum of facts. In the first round they are those that need
no scores, such as a column's kind. The second adds estimates that rest on the first. Each fact has
a weight that always counts, one for deduplication, and one for a table of a single column.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxsp._io import archive
from jaxsp.linking.model.formulas import COLUMN_SHAPES, TABLE_SHAPES, Head
from jaxsp.models.word_crf import weights as word_weights

ROUNDS = 2
LONE_CAP = 6.0  # the least log-odds of full agreement on a rare value, if there is one column
COLUMN_FACTS = (
    *("constant", "distinctness", "length", "other columns", "date", "quantity", "code", "place"),
    *("matches seen", "conflicts in matches"),
    *("log-odds in matches", "agreement in near misses", "cosine in near misses"),
    *("log-odds in near misses", "numbers differ in matches", "words replaced in matches"),
)
TABLE_FACTS = (
    *("constant", "columns", "distinctness", "length", "rows seen", "rows with a partner"),
    *("cluster size", "left rivals", "right rivals", "doubt", "best scores", "near misses"),
    *("rows like near misses", "leads", "worst quarter", "best near misses"),
)
_CASES = 3
SHAPES = {name: (_CASES, len(COLUMN_FACTS), *shape) for name, shape in COLUMN_SHAPES.items()}
SHAPES |= {name: (_CASES, len(TABLE_FACTS), *shape) for name, shape in TABLE_SHAPES.items()}

Weights = dict[str, Any]  # of one round


class Facts(NamedTuple):
    of_columns: Float[Any, "columns facts"]
    of_table: Float[Any, " facts"]
    cases: Float[Any, " cases"]  # 1, whether it is one table, and whether it has one column


class Prior(NamedTuple):
    crf: word_weights.Params
    rounds: list[Weights]


def head_from(weights: Weights, facts: Facts, xp: Any = np) -> Head:
    def weighted(name: str, of: Any) -> Any:
        return xp.tensordot(of, xp.tensordot(facts.cases, weights[name], 1), 1)

    head = {name: weighted(name, facts.of_columns) for name in COLUMN_SHAPES}
    head |= {name: weighted(name, facts.of_table) for name in TABLE_SHAPES}
    # These are kept positive: rarity and nearness count for a match, and a clash against it.
    for name in ("agree if rare", "near", "clash"):
        head[name] = xp.logaddexp(head[name], 0)
    single = facts.cases[2]
    head["saturation"] = (1 - single) * xp.exp(head["saturation"])
    # With one column, the cap must be high enough to tell a match from a near miss.
    least = (LONE_CAP - head["bias"]) / xp.exp(head["gain"]) - head["agree if rare"]
    head["agree"] = xp.where(single, xp.logaddexp(head["agree"], least), head["agree"])
    # A rival never helps. In one table neither side is the left, and a strong rival may be a
    # further duplicate, so only the bounded lead over it counts.
    one_table, margin = facts.cases[1], xp.logaddexp(head["margin"], 0)
    head["margin"] = xp.where(one_table, margin.mean(), margin)
    head["rival"] = (1 - one_table) * xp.logaddexp(head["rival"], 0)
    # The ceiling is on the log-odds of a pair with no rival, which gains the whole margin.
    head["sibling"] = head["sibling"] + head["margin"].sum()
    return head


def members(rounds: list[Weights]) -> dict[str, np.ndarray]:
    """The weights as arrays, named as in a saved matcher."""
    return {
        f"linking/{k}/{name}": np.asarray(array, np.float32)
        for k, weights in enumerate(rounds)
        for name, array in weights.items()
    }


def read_prior(path: archive.Path) -> Prior:
    """From a saved matcher, or "pretrained". A matcher with no rounds gets the pretrained ones."""

    def build(saved: Any) -> list[Weights]:
        count = ROUNDS * ("linking/0/bias" in saved)
        return [archive.read_params(saved, f"linking/{k}", SHAPES) for k in range(count)]

    crf = word_weights.saved_weights(path)
    rounds = [] if path == "pretrained" else archive.read_archive(path, ["matcher"], build)
    return Prior(crf, rounds or archive.read_archive(word_weights.PRETRAINED, ["matcher"], build))
