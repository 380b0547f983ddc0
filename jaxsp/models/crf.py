"""The edit CRF of McCallum, Bellare and Pereira (2005)."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jaxsp.lattice import Edit
from jaxsp.lattice.structure import Lattice
from jaxsp.models.base import Cost, Discriminative, table_costs, with_alphabet
from jaxsp.models.edits import BUILT_IN_EDITS, DEFAULT_EDITS, EditRule
from jaxsp.models.features import BUILT_IN_FEATURES, DEFAULT_FEATURES, Feature
from jaxsp.models.merging import merge_terms
from jaxsp.models.side import KINDS, Side, symbol_names
from jaxsp.text.encoding import Pool, Text, word_ids
from jaxsp.text.symbols import Symbols

LEXICON_SIZE = 20
NON_MATCH_SHRINK = 0.5
# `per_character` keeps the score of a pair this long, and at most doubles a shorter one's.
NEUTRAL_LENGTH = 12
_GAP_STATES = ("both", "x", "y")


class _Arc(NamedTuple):
    """An edit between particular states, with separate feature weights."""

    rule: EditRule
    target: int
    source: int | None


@dataclasses.dataclass(frozen=True)
class CRF(Discriminative):
    """Two state machines of the same form, one for matches and one for non-matches.

    Attributes:
        edits: Names of built-in edits, or `EditRule` objects.
        features: Names of built-in features, or `Feature` objects.
        states: What each side remembers. "gap" has three states, by whether the last edit consumed
            both strings, x or y. "edit" has one for each edit. A number gives that many hidden
            states, any of which any edit can enter.
        order: With 1, feature weights depend on the edit and the state entered, and each
            transition has a bias. With 2, feature weights depend on the state left as well.
        lexicon: The words for lexicon edits and features. None leaves it to `adapt`.
        alphabet: The characters that get separate weights. None leaves it to `adapt`.
        per_character: Whether each side's score is multiplied by 24 / (n + m + 12). Without that,
            log-odds grow with length, so lengths that training did not see get extreme scores.
            None means no, as in the paper, except that `Matcher.fit` turns it on.

    >>> from jaxsp.models import encode
    >>> crf = CRF()
    >>> bool(crf.log_odds(crf.init(), (encode("boston"), encode("bostom"))) > 0)
    True
    """

    edits: Sequence[str | EditRule] = DEFAULT_EDITS
    features: Sequence[str | Feature] = DEFAULT_FEATURES
    states: int | Literal["gap", "edit"] = "gap"
    order: int = 1
    lexicon: Sequence[str] | None = None
    alphabet: Symbols | None = None
    per_character: bool | None = None

    def __post_init__(self) -> None:
        for name in ("edits", "features", "lexicon"):
            value = getattr(self, name)
            if isinstance(value, str):
                raise ValueError(f"{name} must be a list, not the single string {value!r}.")
            object.__setattr__(self, name, None if value is None else tuple(value))
        is_count = isinstance(self.states, int) and self.states > 0
        if not is_count and self.states not in ("gap", "edit"):
            raise ValueError(f"states must be 'gap', 'edit' or a positive number: {self.states!r}.")
        if self.order not in (1, 2):
            raise ValueError(f"order must be 1 or 2, not {self.order!r}.")
        if not {"delete", "insert"} <= {rule.name for rule in self._rules}:
            raise ValueError("edits must include 'delete' and 'insert', so that any pair aligns.")
        known = {*BUILT_IN_EDITS, *(rule.name for rule in self._rules)}
        for feature in self._features:
            if unknown := sorted(set(feature.edits or ()) - known):
                raise ValueError(f"Feature {feature.name!r} names unknown edits: {unknown}.")
        word_ids(self.lexicon or ())

    def adapt(self, strings: Sequence[Symbols]) -> Self:
        lexicon = self.lexicon
        if lexicon is None:
            lexicon = Pool(strings).frequent_words(LEXICON_SIZE)
        return with_alphabet(dataclasses.replace(self, lexicon=lexicon), strings)

    def init(self) -> PyTree:
        """Hand-set weights. The non-match side is the match side moved towards zero.

        Each array's first axis is the label. ``params["features"][name]`` then has one weight for
        each arc that the feature applies to, and ``params["transitions"]`` is [state, arc].
        """
        sizes = {"symbols": len(self.alphabet or "") + KINDS, "words": len(self.lexicon or ()) + 1}
        features = {
            feature.name: np.full(
                (len(arcs), *(sizes.get(size, size) for size in feature.shape)),  # type: ignore[arg-type]
                feature.start,
            )
            for feature in self._features
            if (arcs := self._arcs_of(feature))
        }
        transitions = np.tile([arc.rule.start for arc in self._arcs], (self._state_count, 1))
        if isinstance(self.states, int) and self.states > 1:
            # Noise breaks the symmetry: hidden states with equal weights would get equal updates.
            noise = np.random.default_rng(0).normal(scale=0.3, size=transitions.shape)
            transitions += noise - np.log(self.states)
        match = {
            "features": features,
            "transitions": transitions,
            "final": np.zeros(len(transitions)),
        }
        return jax.tree.map(lambda w: jnp.asarray(np.stack([NON_MATCH_SHRINK * w, w])), match)

    def lattice(self, params: PyTree, x: Text, y: Text, label: Int[Array, ""] | int) -> Lattice:
        weights = jax.tree.map(lambda array: jnp.where(label, array[1], array[0]), params)
        left, right = Side.pair(x, y, self.alphabet or "", self.lexicon or ())
        bare = {rule.name: rule.build(left, right) for rule in self._rules}
        terms = [list(bare[arc.rule.name].weights) for arc in self._arcs]
        for feature in self._features:
            for row, index in enumerate(self._arcs_of(feature)):
                score = feature.score(weights["features"][feature.name][row], left, right)
                terms[index].extend(score if isinstance(score, tuple) else [score])
        edits = tuple(
            Edit(
                bare[arc.rule.name].x_span,
                bare[arc.rule.name].y_span,
                merge_terms(arc_terms),
                arc.target,
                None if arc.source is None else (arc.source,),
            )
            for arc, arc_terms in zip(self._arcs, terms, strict=True)
        )
        return Lattice(
            edits,
            (left.size, right.size),
            weights["transitions"],
            final=weights["final"],
            lengths=(x.length, y.length),
        )

    def scale(self, params: PyTree, pair: Any) -> Float[ArrayLike, ""]:
        if not self.per_character:
            return 1.0
        return 2 * NEUTRAL_LENGTH / (pair[0].length + pair[1].length + NEUTRAL_LENGTH)

    def score(
        self,
        params: PyTree,
        pair: tuple[Text, Text],
        label: Int[Array, ""] | int,
        viterbi: bool = False,
    ) -> Float[Array, ""]:
        return super().score(params, pair, label, viterbi) * self.scale(params, pair)

    def edit_names(self, exchanged: bool = False) -> tuple[str, ...]:
        return tuple((exchanged and arc.rule.mirror) or arc.rule.name for arc in self._arcs)

    def costs(self, params: PyTree) -> list[Cost]:
        """The non-match side's weights minus the match side's."""
        gain = jax.tree.map(lambda both: np.asarray(both[1] - both[0]), params)
        names = {"symbols": symbol_names(self.alphabet), "words": [*(self.lexicon or ()), "other"]}
        rows = [
            Cost(arc.rule.name, f"state {state} to {arc.target}", "", "", -float(weight))
            for arc, column in zip(self._arcs, gain["transitions"].T, strict=True)
            for state, weight in enumerate(column)
            if arc.source in (None, state)
        ]
        for feature in self._features:
            for row, index in enumerate(self._arcs_of(feature)):
                arc, weights = self._arcs[index], gain["features"][feature.name][row]
                name = feature.name
                name += f", to state {arc.target}" if isinstance(self.states, int) else ""
                name += "" if arc.source is None else f", from state {arc.source}"
                is_square = len(feature.shape) in (1, 2) and len(set(feature.shape)) == 1
                if is_square and feature.shape[0] in names:
                    rows += table_costs(arc.rule.name, name, names[str(feature.shape[0])], weights)
                else:
                    for place, weight in np.ndenumerate(weights):
                        label = f"{name} {list(place)}" if place else name
                        rows.append(Cost(arc.rule.name, label, "", "", -float(weight)))
        return rows

    @cached_property
    def _rules(self) -> list[EditRule]:
        return _resolve("edit", self.edits, BUILT_IN_EDITS)

    @cached_property
    def _features(self) -> list[Feature]:
        return _resolve("feature", self.features, BUILT_IN_FEATURES)

    @property
    def _state_count(self) -> int:
        if isinstance(self.states, int):
            return self.states
        return len(_GAP_STATES if self.states == "gap" else self._rules)

    @cached_property
    def _arcs(self) -> list[_Arc]:
        def targets(index: int, rule: EditRule) -> Sequence[int]:
            if isinstance(self.states, int):
                return range(self.states)
            return [_GAP_STATES.index(rule.consumes) if self.states == "gap" else index]

        sources = [None] if self.order == 1 else range(self._state_count)
        return [
            _Arc(rule, target, source)
            for index, rule in enumerate(self._rules)
            for target in targets(index, rule)
            for source in sources
        ]

    def _arcs_of(self, feature: Feature) -> list[int]:
        names = feature.edits
        return [k for k, arc in enumerate(self._arcs) if names is None or arc.rule.name in names]

    def __getstate__(self) -> dict[str, Any]:
        # The cached properties hold built-in lambdas, which cannot be pickled.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _resolve(what: str, items: Sequence[Any], built_in: Mapping[str, Any]) -> list[Any]:
    for item in items:
        if isinstance(item, str) and item not in built_in:
            raise ValueError(f"Unknown {what} {item!r}. Built in: {', '.join(built_in)}.")
    resolved = [built_in[item] if isinstance(item, str) else item for item in items]
    names = [item.name for item in resolved]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"Each {what} needs a different name, but these repeat: {repeated}.")
    return resolved
