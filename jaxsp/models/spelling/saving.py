"""Spellings in the model file, and those that jaxsp ships."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxsp._io import archive
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Calibration, Spellings
from jaxsp.models.spelling.table import EditTable

PRETRAINED = Path(__file__).with_name("pretrained.jaxsp")
KIND = "set of spelling tables"


def members(several: Sequence[Spellings]) -> dict[str, Any]:
    """A table that several of them share is stored once."""
    places: dict[EditTable, int] = {}
    described = []
    for spellings in several:
        tables = [
            [*scripts, places.setdefault(table, len(places))]
            for scripts, table in spellings.tables.items()
        ]
        described.append(vars(spellings) | {"tables": tables})
    return {"spellings": described} | {f"edits/{k}": table.edits for table, k in places.items()}


def read_spellings(saved: Any, count: int) -> list[Spellings]:
    """Undoes `members`. Files before format version 3 have none."""
    if "spellings" not in saved:
        return [NO_SPELLINGS] * count
    table = functools.cache(lambda place: EditTable(saved[f"edits/{place}"]))
    found = []
    for described in (saved["spellings"][k] for k in range(count)):
        tables = {(left, right): table(place) for left, right, place in described["tables"]}
        calibration = Calibration(*map(float, described["calibration"]))
        if not (calibration.slope > 0 and math.isfinite(sum(calibration))):
            raise ValueError("a spelling's calibration is not a rising line")
        learned, romanised = (
            tuple((left, right) for left, right in described[name])
            for name in ("learned", "romanised")
        )
        found.append(Spellings(tables, calibration, learned, tuple(described["sought"]), romanised))
    return found


class Pretrained(NamedTuple):
    """What the shipped file holds.

    Attributes:
        spellings: The tables, calibrated for a matcher.
        linking: The weights from which a link model's column gets its calibration.
    """

    spellings: Spellings
    linking: dict[str, float]


def write_pretrained(path: archive.Path, weights: Pretrained) -> None:
    archive.write_archive(path, KIND, members([weights.spellings]) | {"linking": weights.linking})


@functools.cache
def pretrained() -> Pretrained:
    def build(saved: Any) -> Pretrained:
        return Pretrained(read_spellings(saved, 1)[0], saved["linking"])

    return archive.read_archive(PRETRAINED, [KIND], build)
