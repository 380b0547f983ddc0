"""Row ids, and tables of pairs of them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jaxsp._io.inputs import RowError, read_labels
from jaxsp.linking.pairs import Pairs, distinct_pairs
from jaxsp.linking.tables.cells import cell_text
from jaxsp.linking.tables.frames import Frame
from jaxsp.linking.tables.headers import listed

Decision = Literal["take out", "split", "join", "confirm"]

PAIR_COLUMNS = ("left_id", "right_id")
WITHDRAWN = -1  # the label "withdraw"
SOURCE_MARK = "\x1f"  # between a row's source and its id


class Ids(NamedTuple):
    frame: Frame
    position: int | None  # of the column of ids; None if rows are numbered from zero
    texts: pa.Array
    with_sources: bool = False  # then each text begins with the row's source
    of_an_index: bool = False  # which keeps its labels until they are withdrawn

    def column(self) -> Any:
        numbered = self.position is None
        return np.arange(len(self.frame)) if numbered else self.frame.column(self.position or 0)

    def order(self) -> Int[np.ndarray, " rows"]:
        """The rows by id. Whole numbers go by size, and other ids as text."""
        are_numbers = pc.all(pc.match_substring_regex(self.texts, r"^-?\d{1,38}$")).as_py()
        keys = {"size": pc.cast(self.texts, pa.decimal128(38))} if are_numbers else {}
        keys["text"] = self.texts
        order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
        return order.to_numpy().astype(np.int32)


class Labels(NamedTuple):
    """Pairs of row numbers.

    Attributes:
        only_matches: Whether no row's other candidates are matches.
        decisions: For each pair, the name of the decision about clusters that it is part of, or "".
    """

    rows: Pairs
    labels: Int[np.ndarray, " pairs"]
    only_matches: bool = False
    decisions: np.ndarray | None = None

    @property
    def decision_names(self) -> np.ndarray:
        return np.full(len(self.rows), "", object) if self.decisions is None else self.decisions

    def take(self, places: np.ndarray) -> "Labels":
        decisions = self.decision_names[places]
        return Labels(self.rows[places], self.labels[places], self.only_matches, decisions)


NO_LABELS = Labels(np.zeros((0, 2), np.int32), np.zeros(0, np.int32))


def _stripped(texts: Sequence[str]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))


def read_ids(frame: Frame, name: Any) -> Ids:
    """With no name, a column "id" if there is one. With the name "", row numbers."""
    if name == "" or (name is None and not frame.has("id")):
        return Ids(frame, None, pa.array(np.arange(len(frame))).cast(pa.large_string()))
    name = "id" if name is None else name
    texts = _stripped(frame.texts(name))
    advice = "Name another column of ids, or '' to number the rows."
    if (blank := pc.index(texts, "").as_py()) >= 0:
        raise ValueError(f"{frame.where(blank)}: the id in column {name!r} is blank. {advice}")
    first = pc.index_in(texts, texts).to_numpy()
    if len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        row = int(repeats[0])
        earlier = frame.where(int(first[row])).removeprefix(f"{frame.name}, ")
        raise ValueError(
            f"{frame.where(row)}: the id {texts[row].as_py()!r} in column {name!r} is repeated "
            f"from {earlier}. {advice}"
        )
    return Ids(frame, frame.position(name), texts)


def as_frame(pairs: Any, name: str) -> Frame:
    is_list = isinstance(pairs, list | tuple | np.ndarray)
    if not is_list or (len(pairs) and isinstance(pairs[0], Mapping)):
        return Frame.of(pairs, name)
    widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else 0 for row in pairs} or {2}
    if widths not in ({2}, {3}, {4}, {5}):
        raise ValueError(
            f"{name} must be rows of (left_id, right_id) or (left_id, right_id, label). In an "
            "index of several tables, each id follows its source."
        )
    width = widths.pop()
    ids = PAIR_COLUMNS if width < 4 else ("left_source", "left_id", "right_source", "right_id")
    names = (*ids, "label")[:width]
    columns = [
        pa.array([cell_text(row[k]) for row in pairs], pa.string()) for k in range(len(names))
    ]
    return Frame(pa.table(columns, names), name)


def id_texts(frame: Frame, column: str, with_sources: bool) -> list[pa.Array]:
    """The ids as written, and without the ' that output for spreadsheets puts before "-a"."""
    written = _stripped(frame.texts(column))
    found = [written, pc.replace_substring_regex(written, r"^'([=+@-])", r"\1")]
    if not with_sources:
        return found
    sources = _stripped(frame.texts(column.removesuffix("id") + "source"))
    mark = pa.scalar(SOURCE_MARK, pa.large_string())
    return [pc.binary_join_element_wise(sources, ids, mark) for ids in found]


def shown_id(text: str) -> str:
    return " of source ".join(map(repr, text.split(SOURCE_MARK, 1)[::-1]))


def rows_of(pairs: Frame, column: str, ids: Ids) -> np.ndarray:
    spellings = id_texts(pairs, column, ids.with_sources)
    rows = pc.coalesce(*(pc.index_in(wanted, ids.texts) for wanted in spellings))
    if rows.null_count:
        row = pc.index(rows.is_null(), True).as_py()
        problem = f"{pairs.where(row)}: {column} {shown_id(spellings[0][row].as_py())} is not in"
        if not len(ids.frame):
            raise ValueError(f"{problem} {ids.frame.name}.")
        kind = "row numbers" if ids.position is None else "ids"
        raise ValueError(
            f"{problem} {ids.frame.name}, whose {len(ids.texts):,} {kind} begin "
            f"{listed(ids.texts[:3].to_pylist())}."
        )
    return rows.to_numpy()


def ids_without_a_table(texts: Sequence[str], name: str, with_sources: bool) -> Ids:
    return Ids(Frame(pa.table({}), name), None, pa.array(texts, pa.large_string()), with_sources)


def read_id_pairs(pairs: Any, name: str, ids: Sequence[Ids]) -> Pairs:
    frame = as_frame(pairs, name)
    sides = zip(PAIR_COLUMNS, (ids[0], ids[-1]), strict=True)
    rows = np.stack([rows_of(frame, column, known) for column, known in sides], axis=1)
    return np.sort(rows, axis=1) if len(ids) == 1 else rows


def read_id_labels(pairs: Any, name: str, ids: Sequence[Ids]) -> Labels:
    found = read_labels_and_withdrawals(pairs, name, ids)
    return found.take(found.labels != WITHDRAWN)


def read_labels_and_withdrawals(pairs: Any, name: str, ids: Sequence[Ids]) -> Labels:
    """Each pair comes once for each decision that it is part of."""
    if pairs is None:
        return NO_LABELS
    frame = as_frame(pairs, name)
    rows, labelled = read_id_pairs(frame, name, ids), frame.has("label")
    if not labelled and len(frame.columns) > 2 + 2 * ids[0].with_sources:
        raise ValueError(
            f"{frame.name} has no column 'label', but has {listed(frame.columns)}. Call the labels "
            "'label', or keep only left_id and right_id if every row is a match."
        )
    labels = _answers(frame) if labelled else np.ones(len(rows), np.int32)
    decisions = np.full(len(rows), "", object)
    if len(ids) == 1 and frame.has("decision"):
        # A column of that name may also be the user's own.
        kinds = tuple(f"{kind} " for kind in get_args(Decision))
        names = (text.strip() for text in frame.texts("decision"))
        decisions[:] = [text if text.startswith(kinds) else "" for text in names]
    pair = 2 * distinct_pairs(rows)[1] + (labels == WITHDRAWN)
    _, firsts, places = np.unique(pair, return_index=True, return_inverse=True)
    if len(clashes := np.flatnonzero(labels != labels[firsts][places])):
        raise ValueError(
            f"{frame.where(int(clashes[0]))}: an earlier row gives this pair the other label."
        )
    decision = np.unique(decisions.astype(str), return_inverse=True)[1]
    kept = np.unique(places.astype(np.int64) << 32 | decision, return_index=True)[1]
    # In one table, a label that pairs a row with itself says nothing.
    kept = kept[(rows[kept, 0] != rows[kept, 1]) | (len(ids) == 2)]
    return Labels(rows.astype(np.int32), labels, not labelled, decisions).take(kept)


def _answers(frame: Frame) -> Int[np.ndarray, " pairs"]:
    texts = np.array(frame.texts("label"), object)
    withdrawn = np.array([text.strip().lower() == "withdraw" for text in texts], bool)
    try:
        labels = read_labels(np.where(withdrawn, "0", texts), len(texts))[0]
    except RowError as error:
        raise ValueError(f"{frame.where(error.row)}: {error.problem}") from None
    return np.where(withdrawn, np.int32(WITHDRAWN), labels)
