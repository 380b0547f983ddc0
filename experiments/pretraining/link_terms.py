"""Which facts each parameter of the link model may depend on, and the prior on those weights.

`make experiment NAME=link_terms` measures what each fact and term gains on held-out tables.
"""

from jaxsp.linking.columns.statements import SIGNS
from jaxsp.linking.model.prior import Weights

Term = tuple[str, str]  # a parameter and a fact


def _terms(facts: dict[str, str]) -> list[Term]:
    """Every parameter that is named also has a constant."""
    return [
        (parameter, fact)
        for parameter, names in facts.items()
        for fact in ("constant", *filter(None, names.split(", ")))
    ]


_SIGNS = [f"sibling: {sign}" for sign in SIGNS if sign != "acronym"]
_ALWAYS = dict.fromkeys(("shift", "gain", "cap", "margin", "rival: left", "sibling: conflict"), "")
_ALWAYS |= dict.fromkeys(("overlap: cosine", "overlap: words covered", *_SIGNS), "")

# For each width of table, the terms of the first round and of the second.
TERMS = {
    "one column": [
        _terms(_ALWAYS | {"bias": "rows, few rows", "margin": "one table"}),
        _terms(
            _ALWAYS
            | dict.fromkeys(_SIGNS, "length")
            | {
                "shift": "one table",
                "overlap: cosine": "one table, length",
                "overlap: words covered": "one table, length",
                "overlap: one slip": "one table, length",
                "overlap: acronym": "",
                "cap": "one table, rows, few rows, cosine in near misses",
                "beyond caps": "",
                "gain": "one table, length, rows, doubt, cosine in near misses, "
                "conflicts in matches, rows with a partner",
                "bias": "length, rows, few rows, cluster size, left rivals, right rivals, doubt, "
                "leads, worst quarter, cosine in near misses, conflicts in matches, near misses, "
                "numbers differ in matches, log-odds in matches, rows with a partner",
                "sibling: conflict": "one table, length, few rows, cosine in near misses, "
                "conflicts in matches, rows with a partner",
                "sibling: numbers differ": "cosine in near misses, rows with a partner",
                "margin": "one table, cluster size, left rivals, right rivals, doubt, leads, "
                "worst quarter, cosine in near misses, rows with a partner",
                "rival: left": "left rivals, worst quarter",
            }
        ),
    ],
    "several columns": [
        _terms(
            _ALWAYS
            | {
                "shift": "length, one table",
                "gain": "length",
                "cap": "words",
                "cap if common": "",
                "floor": "length, words",
                "near": "",
                "bias": "columns, rows, few rows",
                "sibling: nothing alike": "whole names",
            }
        ),
        _terms(
            _ALWAYS
            | dict.fromkeys(_SIGNS, "other columns")
            | {
                "shift": "length, other columns, one table",
                "overlap: acronym": "",
                "cap": "words, other columns, quantity, uniqueness, few rows",
                "cap if common": "",
                "floor": "length, words, other columns, quantity",
                "beyond caps": "",
                "gain": "length, words, other columns, quantity, conflicts in matches",
                "near": "quantity",
                "bias": "one table, columns, rows, few rows, rows with a partner, left rivals, "
                "right rivals, doubt, near misses, beyond slips",
                "trust": "columns, near misses, counted doubt, beyond slips, few rows",
                "sibling: conflict": "one table, length, words, counted doubt, beyond slips, "
                "counted conflict, few rows",
                "sibling: nothing alike": "whole names, other columns, counted conflict, "
                "beyond slips",
                "margin": "one table, left rivals, right rivals",
                "rival: left": "counted doubt",
            }
        ),
    ],
}

# The prior's mean for each constant. It is zero for most other weights.
_CONSTANTS = {"gain": -0.7, "cap": 9, "floor": 5, "beyond caps": -3, "bias": -3, "trust": -1}
_CONSTANTS |= {"overlap: cosine": 8, "overlap: words covered": 10, "overlap: acronym": 12}
_CONSTANTS |= {"sibling: conflict": -2}
CENTRE: Weights = {parameter: {"constant": value} for parameter, value in _CONSTANTS.items()}
# By Bayes' rule, siblings explain unlike names the better, the less often matches have them.
CENTRE["sibling: nothing alike"] = {"whole names": 2, "counted conflict": -2}
# Its width for a fact's weight, and how many times wider it is for a constant. Held-out loss was
# higher with half these widths, and no lower with twice them.
WIDTH = dict.fromkeys(("bias", "cap", "sibling", "overlap", "trust"), 3.0)
WIDTH |= dict.fromkeys(("shift", "floor", "margin", "rival", "near"), 2.0)
WIDTH |= {"gain": 0.3, "beyond caps": 0.4, "cap if common": 1.0}
OF_CONSTANTS = 8

# The weights of a merge of clusters are from a grid search for F1. The training tables favour more
# for the best link and less for the gap, but with those, one cluster took in most of Cora's rows.
MERGES: dict[str, Weights] = {
    width: {
        f"merge: {name}": {"constant": weight}
        for name, weight in zip(("best link", "ratio of sizes", "gap"), weights, strict=True)
    }
    for width, weights in {
        "one column": (0.35, 0.45, 0.75),
        "several columns": (0.4, 0.45, 0.3),
    }.items()
}
