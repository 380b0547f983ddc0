"""All that scoring needs: for each column an edit CRF, counts and rules, and the head."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from jaxsp.linking.columns import missing
from jaxsp.linking.columns.kinds import ColumnFormat, Kind
from jaxsp.linking.columns.knowledge import Comparison, Knowledge
from jaxsp.linking.columns.records import Records
from jaxsp.linking.columns.swaps import swapped_columns
from jaxsp.linking.model.counts import NO_COUNTS, count_table
from jaxsp.linking.model.formulas import (
    Head,
    Observed,
    Terms,
    best_rivals,
    head_shapes,
    in_context,
    terms,
)
from jaxsp.linking.pairs import Pairs
from jaxsp.models.spelling.evidence import NO_SPELLINGS, Spellings
from jaxsp.models.word_crf.weights import Params
from jaxsp.text.words import Rarity


@dataclasses.dataclass(frozen=True)
class ColumnModel:
    """
    Attributes:
        value_counts: How many things have each value, by its hash, in the steps of `Rarity`.
        initials_counts: The same for initials, to which an acronym might belong.
        placeholders: The hashes of values that are no evidence, in a model from before format 4.
        own_scale: The centre and spread of the user's comparison, if the column has one.
    """

    name: str
    format: ColumnFormat
    words: Rarity
    value_counts: UInt8[np.ndarray, " buckets"]
    initials_counts: UInt8[np.ndarray, " buckets"]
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
        may_swap: False if the user switched swaps off, so that fitting again finds none.
        formula: `formulas.terms`, unless the model was saved with an earlier one.
    """

    one_table: bool
    columns: tuple[ColumnModel, ...]
    records: int
    params: dict[str, Any]
    swappable: tuple[tuple[int, int], ...] = ()
    compare: Mapping[int, Comparison] = dataclasses.field(default_factory=dict)
    may_swap: bool = True
    formula: Callable[[Head, Any, Observed], Terms] = terms

    @property
    def formats(self) -> list[ColumnFormat]:
        return [column.format for column in self.columns]

    @property
    def kinds(self) -> list[Kind]:
        return [column.format.kind for column in self.columns]

    @property
    def spellings(self) -> list[Spellings]:
        return [column.spellings for column in self.columns]

    def terms(self, log_odds: Float[np.ndarray, "pairs columns"], seen: Observed) -> Terms:
        return self.formula(self.params["head"], log_odds, seen)

    def log_odds(self, pairs: Pairs, scores: np.ndarray) -> Float[np.ndarray, " pairs"]:
        """Adjusts distinct pairs' scores for their rivals among those pairs."""
        return in_context(self.params["head"], scores, best_rivals(pairs, scores))

    def for_one_table(self) -> "LinkModel":
        """Drops the rival terms, since within one table a rival may be a further duplicate."""
        return (
            self if self.one_table else dataclasses.replace(self.without_rivals(), one_table=True)
        )

    def without_rivals(self) -> "LinkModel":
        """Scores each pair apart from the others."""
        return self.with_params(margin=[0, 0], rival=[0, 0])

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
        return Knowledge({}, {}, self.swappable, must_agree, self.compare, self.may_swap)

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
            format = format._replace(separator=knowledge.separators.get(k, format.separator))
            must_agree = column.must_agree or k in knowledge.must_agree
            model = model.with_column(k, format=format, must_agree=must_agree)
        swappable, may_swap = self._allowed_swaps(knowledge), self.may_swap and knowledge.may_swap
        model = dataclasses.replace(
            model, swappable=swappable, may_swap=may_swap or bool(swappable)
        )
        return dataclasses.replace(model, compare=knowledge.compare)

    def _allowed_swaps(self, knowledge: Knowledge) -> tuple[tuple[int, int], ...]:
        """Its own and the user's, in the order of the columns' ranks. A rule overrules a swap."""
        if not knowledge.may_swap:
            return ()
        ruled = {k for k, column in enumerate(self.columns) if column.must_agree}
        newly_ruled = set(knowledge.must_agree) - ruled
        ruled |= newly_ruled
        for a, b in knowledge.swappable:
            one, other = self.columns[a], self.columns[b]
            if one.format.kind != other.format.kind:
                raise ValueError(
                    f"Columns that may be swapped must be of one kind, but {one.name!r} is "
                    f"{one.format.kind} and {other.name!r} is {other.format.kind}."
                )
            if ruled & {a, b}:
                message = f"{one.name!r} and {other.name!r} are not swapped, since one must agree."
                warnings.warn(message, stacklevel=2)

        def rank(k: int) -> int:
            return self.columns[k].format.rank

        given = [(a, b) if rank(a) <= rank(b) else (b, a) for a, b in knowledge.swappable]
        given = [pair for pair in given if ruled.isdisjoint(pair)]
        # Only a new rule drops its own, since a model from before format 4 may hold both.
        own = [pair for pair in self.swappable if newly_ruled.isdisjoint(pair)]
        pairs = dict.fromkeys([*own, *given])
        return tuple(sorted(pairs, key=lambda pair: (rank(pair[0]), rank(pair[1]))))

    @property
    def swapped_names(self) -> list[tuple[str, str]]:
        pairs = map(sorted, self.swappable)
        return [(self.columns[a].name, self.columns[b].name) for a, b in pairs]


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
    columns = []
    for k, (name, column) in enumerate(zip(names, records.columns, strict=True)):
        # In one table, a value in a match is in two records.
        ids = records.entries(k, records.right)[0]
        counts = np.bincount(ids, minlength=len(column.strings)) - records.one_table
        words = Rarity.of(column.strings, column.pool)
        scale = (0.0, 1.0) if k in knowledge.compare else None
        tables = count_table(column.hashes[1:], counts[1:]), NO_COUNTS
        columns.append(ColumnModel(name, formats[k], words, *tables, own_scale=scale))
    head = {name: np.zeros(shape, np.float32) for name, shape in head_shapes(len(names)).items()}
    head["smoothing"] += 1
    params = {"crfs": [crf] * len(names), "head": head}
    swappable = tuple(swapped_columns(records))
    model = LinkModel(records.one_table, tuple(columns), len(records.right), params, swappable)
    return model.knowing(knowledge)
