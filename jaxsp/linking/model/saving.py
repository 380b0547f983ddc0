"""A link model in the model file."""

from typing import Any, get_args

from jaxsp._io import archive
from jaxsp._io.atomic import replacing
from jaxsp.linking.columns.dates import LAST_YEAR
from jaxsp.linking.columns.kinds import ColumnFormat, Convention, Kind
from jaxsp.linking.columns.phones import is_region
from jaxsp.linking.model import legacy
from jaxsp.linking.model.counts import NO_COUNTS
from jaxsp.linking.model.formulas import head_shapes, terms
from jaxsp.linking.model.link_model import ColumnModel, LinkModel
from jaxsp.models.spelling import saving as spelling_file
from jaxsp.models.spelling.evidence import Spellings
from jaxsp.models.word_crf import weights as word_weights
from jaxsp.text.words import Rarity

_KINDS = ["link model", "dedupe model"]
_COLUMN_IN_VERSION_1 = {
    "legacy": True,
    "rank": 0,
    "separator": "",
    "stated": False,
    "last_year": LAST_YEAR,
    "region": "",
    "conventions": (None, None),
    "missing": (),
    "placeholders": (),
    "must_agree": False,
    "own_scale": None,
}


def read_format(
    kind: Any,
    conventions: Any,
    missing: Any,
    is_legacy: Any = True,
    rank: Any = 0,
    separator: Any = "",
    stated: Any = False,
    last_year: Any = LAST_YEAR,
    region: Any = "",
) -> ColumnFormat:
    """Files from before format 4 have only the first three."""
    left, right = conventions
    known = {None, *get_args(get_args(Convention)[0])}
    if kind not in get_args(Kind) or not {left, right} <= known:
        raise ValueError("a column's format is not known")
    if region and not is_region(str(region)):
        raise ValueError("a column's region is not known")
    return ColumnFormat(
        kind,
        (left, right),
        tuple(map(str, missing)),
        bool(is_legacy),
        int(rank),
        str(separator),
        bool(stated),
        int(last_year or LAST_YEAR) if kind == "date" else None,
        str(region or "") if kind == "phone" else None,
    )


def save_model(path: archive.Path, model: LinkModel) -> None:
    with replacing(path) as file:
        file.write(model_bytes(model))


def model_bytes(model: LinkModel) -> bytes:
    columns = [
        {"name": c.name, **c.format._asdict(), "corpus": c.words.strings}
        | {name: getattr(c, name) for name in ("placeholders", "must_agree", "own_scale")}
        for c in model.columns
    ]
    contents: dict[str, Any] = {"records": model.records, "columns": columns}
    contents |= {"swappable": model.swappable, "may swap": model.may_swap}
    contents |= spelling_file.members(model.spellings)
    for k, column in enumerate(model.columns):
        contents |= {f"rarity/{k}": column.words.counts, f"values/{k}": column.value_counts}
        contents[f"initials/{k}"] = column.initials_counts
    folders = {f"params/crfs/{k}": crf for k, crf in enumerate(model.params["crfs"])}
    folders["params/head"] = model.params["head"]
    if isinstance(model.formula, legacy.OldFormula):
        contents["old formula"] = True
        # Indexing one table drops the rival terms of a model that was fitted on two.
        rivals = {name: model.params["head"][name] for name in ("margin", "rival")}
        folders["params/head"] = model.formula.saved | rivals
    for folder, params in folders.items():
        contents |= {f"{folder}/{name}": array for name, array in params.items()}
    return archive.archive_bytes(_KINDS[model.one_table], contents)


def _read_column(saved: Any, k: int, spellings: Spellings) -> ColumnModel:
    column, counts = _COLUMN_IN_VERSION_1 | saved["columns"][k], saved[f"values/{k}"]
    initials = saved.get(f"initials/{k}", NO_COUNTS)
    if any(table.ndim != 1 or len(table).bit_count() != 1 for table in (counts, initials)):
        raise ValueError(f"column {k} is not described properly")
    centre, spread = column["own_scale"] or (0, 0)
    return ColumnModel(
        column["name"],
        read_format(*(column[name] for name in ColumnFormat._fields)),
        Rarity(saved[f"rarity/{k}"], column["corpus"]),
        counts,
        initials,
        tuple(map(int, column["placeholders"])),
        bool(column["must_agree"]),
        (float(centre), float(spread)) if spread else None,
        spellings,
    )


def _build(saved: Any) -> LinkModel | None:
    if saved["kind"] == "matcher":
        return None
    places = range(len(saved["columns"]))
    spellings = spelling_file.read_spellings(saved, len(places))
    columns = tuple(_read_column(saved, k, spellings[k]) for k in places)
    formula: Any = terms
    if saved["version"] < 4 or saved.get("old formula"):
        head, formula = legacy.read_formula(saved, len(places))
    else:
        head = archive.read_params(saved, "params/head", head_shapes(len(places)))
    crfs = [word_weights.read_weights(saved, f"params/crfs/{k}") for k in places]
    swappable = tuple((places[a], places[b]) for a, b in saved.get("swappable", ()))
    one_table, records = saved["kind"] == _KINDS[1], int(saved["records"])
    params = {"crfs": crfs, "head": head}
    may_swap = bool(saved.get("may swap", True))
    return LinkModel(one_table, columns, records, params, swappable, {}, may_swap, formula)


def model_from_bytes(data: bytes, name: archive.Path) -> LinkModel:
    return archive.read_archive(name, _KINDS, _build, data)  # type: ignore[return-value]


def load_model(path: archive.Path, names: list[str], one_table: bool = False) -> LinkModel | None:
    """None if the file holds a matcher. The model must suit columns of these names.

    A dedupe model can link, but with ``one_table`` a link model is refused.
    """
    model = archive.read_archive(path, [*_KINDS[one_table:], "matcher"], _build)
    if model is None:
        return None
    saved = [column.name for column in model.columns]
    folded = [name.casefold() for name in saved]
    wanted = [name.casefold() for name in names]
    moved = any(new != old and new in folded for old, new in zip(folded, wanted, strict=False))
    if len(saved) != len(names) or moved:
        raise ValueError(
            f"{path} compares the columns {saved}, in that order, but was given {names}. "
            "Columns may be renamed, but not added, dropped or moved."
        )
    return model
