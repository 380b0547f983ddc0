"""The link model of formats 1 to 3, so that a saved one answers as it did. Only loading uses it."""

import dataclasses
from typing import Any

import numpy as np

from jaxsp._io import archive
from jaxsp.linking.model.formulas import (
    ENTRIES,
    Head,
    Observed,
    Terms,
    head_shapes,
    softplus,
    weighted,
)

_OVERLAPS, _CLASHES = 4, 2
_OF_COLUMNS = {
    **dict.fromkeys(("shift", "agree", "agree if rare", "disagree", "gain", "beyond caps"), ()),
    **{"near": (2,), "overlap": (_OVERLAPS,), "clash": (_CLASHES,), "sibling": (_CLASHES + 1,)},
    "own": (),
}
_OF_TABLE = {"bias": (), "margin": (2,), "rival": (2,), "saturation": (), "size": ()}
# Format 1 is the same model with these values.
_ADDED = dict.fromkeys(("overlap", "clash", "own", "saturation", "size"), 0.0) | {"sibling": -80.0}


@dataclasses.dataclass(frozen=True)
class OldFormula:
    """Stands in for `formulas.terms`. ``saved`` is the head as it is in the file."""

    saved: Head
    records: int

    def __call__(self, _: Head, log_odds: np.ndarray, seen: Observed) -> Terms:
        head, (containment, replaced) = self.saved, np.moveaxis(seen.retired, 2, 0)
        overlaps = np.insert(seen.overlaps[..., :3], 1, containment, axis=2)
        clashes = np.stack([seen.clashes[..., 0], replaced], axis=2)
        doublings = np.maximum(np.log2(seen.count) - 1, 0)
        rarity = 1 - doublings / np.log2(max(self.records / 2, 16))
        agreed = log_odds + head["shift"] + weighted(overlaps, head["overlap"])
        cap = softplus(head["agree"] + head["agree if rare"] * rarity)
        floor = softplus(head["disagree"])
        clipped = softplus(agreed + floor) - softplus(agreed - cap) - floor
        evidence = np.exp(head["gain"]) * (clipped + np.exp(head["beyond caps"]) * agreed)
        evidence += weighted(seen.nearness, head["near"]) - weighted(clashes, head["clash"])
        evidence = (evidence + head["own"] * seen.custom) * seen.present
        saturation = 1 + head["saturation"] * np.maximum(evidence, 0).sum(axis=1, keepdims=True)
        signs = np.concatenate([clashes, np.exp(-2 * softplus(log_odds))[..., None]], axis=2)
        siblings = weighted(signs, np.exp(head["sibling"])) * seen.present
        return Terms(
            head["bias"], np.where(evidence > 0, evidence / saturation, evidence), siblings
        )


def read_formula(saved: Any, columns: int) -> tuple[Head, OldFormula]:
    """Also gives today's nearest head, for rivals, clusters and the choice of questions."""
    shapes = {name: (columns, *shape) for name, shape in _OF_COLUMNS.items()} | _OF_TABLE
    added = _ADDED if saved["version"] == 1 else {}
    lacking = {name: np.full(shapes.pop(name), value, "f") for name, value in added.items()}
    old = archive.read_params(saved, "params/head", shapes) | lacking
    head = {name: np.zeros(shape, np.float32) for name, shape in head_shapes(columns).items()}
    head |= {
        name: old[name] for name in head if name in old and old[name].shape == head[name].shape
    }
    head |= {"cap": old["agree"] + old["agree if rare"], "floor": old["disagree"]}
    head["overlap"] = old["overlap"][:, [0, 2, 3, 3]] * np.array([1, 1, 1, 0], "f")
    head["merge"][ENTRIES["merge"].index("ratio of sizes")] = old["size"]
    head["sibling"] = np.full((columns, len(ENTRIES["sibling"])), -80, np.float32)
    head["trust"], head["smoothing"] = head["trust"] - 40, head["smoothing"] + 1
    return head, OldFormula(old, int(saved["records"]))
