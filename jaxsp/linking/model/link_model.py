"""All that scoring needs: for each column an edit CRF, counts and rules, and the head."""

import dataclasses
import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8

from jaxsp.linking.columns import kinds, missing
from jaxsp.linking.columns.kinds import ColumnFormat, Kind
from jaxsp.linking.columns.knowledge import Comparison, Knowledge
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.values import Column
from jaxsp.linking.model.formulas import best_rivals, head_shapes, in_context
from jaxsp.linking.pairs import Pairs
from jaxsp.linking.tables.headers import listed
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Spellings
from jaxsp.models.word_crf.weights import Params
from jaxsp.text.words import COUNT_STEPS, Rarity, count_steps, table_size

# A placeholder is a value, such as 1900-01-01, that fills gaps in a column of mostly rare values.
_PLACEHOLDER_RECORDS = 10  # it is in at least this many records,
_PLACEHOLDER_LEAD = 4  # and in this many times as many as the next value,
_FEW_RECORDS = 4  # while the other values are in at most this many on average
_MOST_PLACEHOLDERS = 3


@dataclasses.dataclass(frozen=True)
class ColumnModel:
    """
    Attributes:
        value_counts: By a value's hash, in the steps of `Rarity`.
        placeholders: The hashes of values that are no evidence.
        own_scale: The centre and spread of the user's comparison, if the column has one.
    """

    name: str
    format: ColumnFormat
    words: Rarity
    value_counts: UInt8[np.ndarray, " buckets"]
    placeholders: tuple[int, ...] = ()
    must_agree: bool = False
    own_scale: tuple[float, float] | None = None
    spellings: Spellings = NO_SPELLINGS


@dataclasses.dataclass(frozen=True)
class LinkModel:
    """A pair's score depends on this and on no other row.

    Attributes:
        records: How many were counted for rarity.
        params: "crfs", with one set of weights for each column, and "head".
        swappable: Pairs of columns whose values may be in each other's place.
        compare: The user's comparisons. They are code, so no file holds them.
    """

    one_table: bool
    columns: tuple[ColumnModel, ...]
    records: int
    params: dict[str, Any]
    swappable: tuple[tuple[int, int], ...] = ()
    compare: Mapping[int, Comparison] = dataclasses.field(default_factory=dict)

    @property
    def kinds(self) -> list[Kind]:
        return [column.format.kind for column in self.columns]

    @property
    def spellings(self) -> list[Spellings]:
        return [column.spellings for column in self.columns]

    def rarity(self, k: int, hashes: np.ndarray) -> np.ndarray:
        counts = self.columns[k].value_counts
        # A value in a match is in two rows at least, so two counts as fully rare. A table of under
        # 32 records counts as one of 32, since it shows too little to call a value common.
        doublings = np.maximum(counts[hashes & len(counts) - 1] / COUNT_STEPS - 1, 0)
        return 1 - doublings / np.log2(max(self.records / 2, 16))

    def log_odds(self, pairs: Pairs, scores: np.ndarray) -> Float[np.ndarray, " pairs"]:
        """Adjusts distinct pairs' scores for their rivals among those pairs."""
        return in_context(self.params["head"], scores, best_rivals(pairs, scores))

    def for_one_table(self) -> "LinkModel":
        """Drops the rival terms, since within one table a rival may be a further duplicate."""
        if self.one_table:
            return self
        return dataclasses.replace(self.with_params(margin=[0, 0], rival=[0, 0]), one_table=True)

    def with_params(self, crfs: Sequence[Params] = (), **head: Any) -> "LinkModel":
        """With other CRFs, or with some of the head's parameters changed."""
        changed = {name: np.asarray(value, np.float32) for name, value in head.items()}
        params = {"crfs": crfs or self.params["crfs"], "head": self.params["head"] | changed}
        return dataclasses.replace(self, params=params)

    def with_column(self, k: int, **changes: Any) -> "LinkModel":
        column = dataclasses.replace(self.columns[k], **changes)
        return dataclasses.replace(
            self, columns=(*self.columns[:k], column, *self.columns[k + 1 :])
        )

    @property
    def knowledge(self) -> Knowledge:
        """The rules and comparisons to carry over when the model is fitted again."""
        must_agree = [k for k, column in enumerate(self.columns) if column.must_agree]
        return Knowledge(swappable=self.swappable, must_agree=must_agree, compare=self.compare)

    def knowing(self, knowledge: Knowledge) -> "LinkModel":
        """Adds the user's rules. Kinds and comparisons must be those that it was fitted with."""
        model = self
        for k, column in enumerate(self.columns):
            where, kind = f"The model's column {column.name!r}", column.format.kind
            if knowledge.kinds.get(k, kind) != kind:
                raise ValueError(f"{where} is of the kind {kind!r}. Fit anew to change that.")
            if column.own_scale and k not in knowledge.compare:
                raise ValueError(f"{where} has a comparison of your own. Give it again.")
            if k in knowledge.compare and not column.own_scale:
                raise ValueError(f"{where} has no weight for a comparison. Fit anew with it.")
            format = missing.with_markers(column.format, knowledge.missing.get(k, ()))
            must_agree = column.must_agree or k in knowledge.must_agree
            model = model.with_column(k, format=format, must_agree=must_agree)
        swappable = tuple(dict.fromkeys([*self.swappable, *knowledge.swappable]))
        for a, b in swappable:
            one, other = self.columns[a], self.columns[b]
            if one.format.kind != other.format.kind:
                raise ValueError(
                    f"Columns that may be swapped must be of one kind, but {one.name!r} is "
                    f"{one.format.kind} and {other.name!r} is {other.format.kind}."
                )
        return dataclasses.replace(model, swappable=swappable, compare=knowledge.compare)


def _placeholders(name: str, column: Column, ids: Int[np.ndarray, " records"]) -> tuple[int, ...]:
    counts = np.bincount(ids, minlength=len(column.strings))[1:]
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    for size in range(min(_MOST_PLACEHOLDERS, len(order) - _PLACEHOLDER_RECORDS), 0, -1):
        least, rest = counts[order[size - 1]], counts[order[size:]]
        leads = least >= max(_PLACEHOLDER_RECORDS, _PLACEHOLDER_LEAD * rest[0])
        if leads and rest.mean() <= _FEW_RECORDS:
            values = listed(column.strings[1 + k] for k in order[:size])
            message = (
                f"In column {name!r}, {values} is far commoner than the rest, so is no evidence."
            )
            warnings.warn(message, stacklevel=2)
            return tuple(column.hashes[1 + order[:size]].tolist())
    return ()


def _swapped_columns(records: Records) -> list[tuple[int, int]]:
    """Pairs of columns of words in which some record has another's two values the other way."""
    found, worded = [], [k for k, c in enumerate(records.columns) if c.kind in kinds.WORDS]
    for a, b in itertools.combinations(worded, 2):
        one, other = (records.columns[k].hashes[records.values[:, k]] for k in (a, b))
        usable = (one != other) & (one > 0) & (other > 0) & np.isin(one, records.columns[b].hashes)
        keys = one.astype(np.int64) << 32 | other
        exchanged = other[usable].astype(np.int64) << 32 | one[usable]
        if records.columns[a].kind == records.columns[b].kind and np.isin(exchanged, keys).any():
            found.append((a, b))
    return found


def counted_model(
    records: Records,
    names: list[str],
    formats: Sequence[ColumnFormat],
    crf: Params,
    knowledge: Knowledge,
) -> LinkModel:
    """Counts from the tables, the same CRF in every column, and a head that is yet to be set.

    Value frequencies are counted in the right table only, so repeated queries do not lower rarity.
    """
    rows = np.maximum(np.bincount(records.of_row[-1], minlength=len(records)), 1)
    columns = []
    for k, (name, column) in enumerate(zip(names, records.columns, strict=True)):
        ids, size = records.values[:, k], table_size(len(column.strings))
        counts = np.bincount(column.hashes[ids] & size - 1, rows * (ids > 0), size)
        words = Rarity.of(column.strings, column.pool)
        scale = (0.0, 1.0) if k in knowledge.compare else None
        steps, placeholders = count_steps(counts), _placeholders(name, column, ids)
        columns.append(ColumnModel(name, formats[k], words, steps, placeholders, own_scale=scale))
    head = {name: np.zeros(shape, np.float32) for name, shape in head_shapes(len(names)).items()}
    params = {"crfs": [crf] * len(names), "head": head}
    swappable = tuple(_swapped_columns(records))
    model = LinkModel(records.one_table, tuple(columns), int(rows.sum()), params, swappable)
    return model.knowing(knowledge)
