"""A link model in the model file."""

from typing import Any, get_args

from jaxsp import archive, word_weights
from jaxsp.linking.kinds import Kind
from jaxsp.linking.model import ColumnModel, LinkModel, head_shapes
from jaxsp.text.words import Rarity

_KINDS = ["link model", "dedupe model"]


def save_model(path: archive.Path, model: LinkModel) -> None:
    columns = [{"name": c.name, "kind": c.kind, "corpus": c.words.strings} for c in model.columns]
    contents: dict[str, Any] = {"records": model.records, "columns": columns}
    for k, column in enumerate(model.columns):
        contents |= {f"rarity/{k}": column.words.counts, f"values/{k}": column.value_counts}
    folders = {f"params/crfs/{k}": crf for k, crf in enumerate(model.params["crfs"])}
    for folder, params in (folders | {"params/head": model.params["head"]}).items():
        contents |= {f"{folder}/{name}": array for name, array in params.items()}
    archive.write_archive(path, _KINDS[model.one_table], contents)


def _build(saved: Any) -> LinkModel | None:
    if saved["kind"] == "matcher":
        return None
    columns = []
    for k, column in enumerate(saved["columns"]):
        counts = saved[f"values/{k}"]
        if column["kind"] not in get_args(Kind) or counts.ndim != 1 or len(counts).bit_count() != 1:
            raise ValueError(f"column {k} is not described properly")
        words = Rarity(saved[f"rarity/{k}"], column["corpus"])
        columns.append(ColumnModel(column["name"], column["kind"], words, counts))
    folders = (f"params/crfs/{k}" for k in range(len(columns)))
    params = {
        "crfs": [archive.read_params(saved, folder, word_weights.SHAPES) for folder in folders],
        "head": archive.read_params(saved, "params/head", head_shapes(len(columns))),
    }
    return LinkModel(saved["kind"] == _KINDS[1], tuple(columns), int(saved["records"]), params)


def read_model(path: archive.Path, one_table: bool) -> LinkModel | None:
    """None if the file holds a matcher."""
    return archive.read_archive(path, [_KINDS[one_table], "matcher"], _build)


def load_model(path: archive.Path, one_table: bool, names: list[str]) -> LinkModel | None:
    """`read_model`, if the model suits columns of these names."""
    model = read_model(path, one_table)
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
