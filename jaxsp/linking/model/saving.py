"""A link model in the model file."""

from typing import Any, get_args

from jaxsp import archive, word_weights
from jaxsp.atomic import replacing
from jaxsp.linking.columns.kinds import ColumnFormat, Convention, Kind
from jaxsp.linking.model.link_model import ColumnModel, LinkModel, head_shapes
from jaxsp.text.words import Rarity

_KINDS = ["link model", "dedupe model"]


def read_format(kind: Any, conventions: Any) -> ColumnFormat:
    left, right = conventions
    if kind not in get_args(Kind) or not {left, right} <= {
        None,
        *get_args(get_args(Convention)[0]),
    }:
        raise ValueError("a column's format is not known")
    return ColumnFormat(kind, (left, right))


def save_model(path: archive.Path, model: LinkModel) -> None:
    with replacing(path) as file:
        file.write(model_bytes(model))


def model_bytes(model: LinkModel) -> bytes:
    columns = [
        {"name": c.name, **c.format._asdict(), "corpus": c.words.strings} for c in model.columns
    ]
    contents: dict[str, Any] = {"records": model.records, "columns": columns}
    for k, column in enumerate(model.columns):
        contents |= {f"rarity/{k}": column.words.counts, f"values/{k}": column.value_counts}
    folders = {f"params/crfs/{k}": crf for k, crf in enumerate(model.params["crfs"])}
    for folder, params in (folders | {"params/head": model.params["head"]}).items():
        contents |= {f"{folder}/{name}": array for name, array in params.items()}
    return archive.archive_bytes(_KINDS[model.one_table], contents)


def _build(saved: Any) -> LinkModel | None:
    if saved["kind"] == "matcher":
        return None
    columns = []
    for k, column in enumerate(saved["columns"]):
        counts = saved[f"values/{k}"]
        if counts.ndim != 1 or len(counts).bit_count() != 1:
            raise ValueError(f"column {k} is not described properly")
        words = Rarity(saved[f"rarity/{k}"], column["corpus"])
        # Format version 1 has no conventions.
        found = read_format(column["kind"], column.get("conventions", (None, None)))
        columns.append(ColumnModel(column["name"], found, words, counts))
    folders = (f"params/crfs/{k}" for k in range(len(columns)))
    params = {
        "crfs": [archive.read_params(saved, folder, word_weights.SHAPES) for folder in folders],
        "head": archive.read_params(saved, "params/head", head_shapes(len(columns))),
    }
    return LinkModel(saved["kind"] == _KINDS[1], tuple(columns), int(saved["records"]), params)


def model_from_bytes(data: bytes, name: archive.Path) -> LinkModel:
    return archive.read_archive(name, _KINDS, _build, data)  # type: ignore[return-value]


def load_model(path: archive.Path, names: list[str], one_table: bool = False) -> LinkModel | None:
    """None if the file holds a matcher. The model must suit columns of these names.

    A dedupe model can link, but with ``one_table`` a link model is refused.
    """
    model = archive.read_archive(path, [*_KINDS[one_table:], "matcher"], _build)
    if model is None:
        return None
    own = [column.name for column in model.columns]
    folded, wanted = ([name.casefold() for name in found] for found in (own, names))
    moved = any(name in folded and folded[k] != name for k, name in enumerate(wanted[: len(own)]))
    if len(own) != len(names) or moved:
        raise ValueError(
            f"{path} compares the columns {own}, in that order, but was given {names}. "
            "Columns may be renamed, but not added, dropped or moved."
        )
    return model
