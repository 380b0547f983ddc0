"""A weighted context-free grammar in Chomsky normal form, over one sentence."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsp._runtime.pytrees import pytree_dataclass
from jaxsp.lattice import inference, restrictions
from jaxsp.lattice.semirings import MAX
from jaxsp.lattice.structure import Structure
from jaxsp.structures import checks
from jaxsp.structures.algebra import Algebra, Values, concatenate, where
from jaxsp.structures.chart import Chart, jit_on_any_mesh
from jaxsp.structures.cky import TreeChart, allowed_spans, cky, is_span
from jaxsp.structures.plain_floats import Rescaled, if_tight, log, product, rescaled
from jaxsp.structures.widths import by_width


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class Grammar(Structure):
    """Log-weights for every parse of a sentence. With log-probabilities it is a PCFG.

    The first ``len(rules)`` symbols can branch, and the last ``emissions.shape[1]`` can write a
    word. So nonterminals may be followed by separate preterminals, or every symbol may do both.
    Its `marginals` are [first, last, symbol], and its paths are `Bracketing`.

    Attributes:
        emissions: The log-weight of each preterminal's writing each word of the sentence.
        rules: ``rules[A, B, C]`` is the log-weight of A → B C.
        root: The log-weight of each of the first symbols at the root.
        length: The true number of words. Entries past it are ignored. None means all.
        spans: A further log-weight for each [first, last, symbol]. None means zeros.

    >>> import jax.numpy as jnp, jaxsp
    >>> half = jnp.log(0.5)  # S → S S, or S → a
    >>> grammar = jaxsp.Grammar(jnp.full((3, 1), half), jnp.full((1, 1, 1), half), jnp.zeros(1))
    >>> print(f"{jnp.exp(jaxsp.log_partition(grammar)):.4f}")  # two parses of "aaa", each 1/32
    0.0625
    """

    emissions: Float[Array, "n preterminals"]
    rules: Float[Array, "nonterminals symbols symbols"]
    root: Float[Array, " roots"]
    length: Int[ArrayLike, ""] | None = None
    _: dataclasses.KW_ONLY
    spans: Float[Array, "n n symbols"] | None = None


def _upper_bound(chart: Chart, slack: Array, *weights: Array) -> Float[Array, ""]:
    """The inside pass by matrix products, with one scale for each span."""
    spans, rules, root = by_width(Values(weights[0])), rescaled(weights[1], (1, 2)), weights[2]
    parents, symbols, _ = rules.shares.shape

    def combine(left: Values, right: Values, row: Values) -> Values:
        splits = rescaled(left.arrays.scale + right.arrays.scale, 0)
        weighted = left.arrays.shares * splits.shares[:, :, None]
        children = product("sib,sic->ibc", weighted, right.arrays.shares)
        logs = log(product("ibc,abc->ia", children, rules.shares) + slack)
        shares, scale = rescaled(logs + rules.scale + row.arrays[:, :parents])
        shares = jnp.pad(shares, ((0, 0), (0, symbols - parents)))
        return Values(Rescaled(shares, scale + splits.scale))

    words, zero = (
        Values(rescaled(spans.arrays[0])),
        Values(Rescaled(jnp.array(0), jnp.array(-np.inf))),
    )
    shares, scale = cky(Algebra(MAX, chart), words, spans, combine, zero)[chart.length - 1].arrays
    tops = rescaled(root)
    total = log(jnp.sum(shares * tops.shares) + slack) + scale + tops.scale
    return jnp.where(chart.length > 0, total, -np.inf)


@pytree_dataclass
@dataclasses.dataclass(frozen=True)
class _GrammarChart(TreeChart):
    """Its weights are the spans, with the emissions on their diagonal, the rules and the root."""

    shortcuts = (functools.partial(if_tight, _upper_bound),)

    def inside(self, algebra: Algebra, *weights: Values) -> Values:
        spans, rules, root = by_width(weights[0]), weights[1], weights[2]
        parents, symbols, _ = self.weights[1].shape
        by_children = rules.flattened(1).swapaxes(0, 1)

        def expand(_: None, parts: tuple[Values, Values]) -> tuple[None, Values]:
            left, right = parts
            children = algebra.sum(algebra.times(left[:, :, None], right[:, None])).flattened()
            return None, algebra.through(children, by_children)

        def combine(left: Values, right: Values, row: Values) -> Values:
            # One span at a time, since its terms are as many as the rules.
            parts = left.swapaxes(0, 1), right.swapaxes(0, 1)
            _, inside = algebra.scan(expand, None, parts, recompute=True)
            others = algebra.zeros(inside.size(0), symbols - parents)
            return algebra.weigh(concatenate([inside, others], axis=1), row)

        sentences = cky(algebra, spans[0], spans, combine, algebra.zeros(), stages=1)
        total = algebra.sum(algebra.weigh(sentences[self.length - 1], root))
        return where(self.length > 0, total, algebra.zeros())

    def score(self, *path: Array) -> Float[Array, ""]:
        (labels,), (_, rules, root) = path, self.weights
        firsts, lasts = jnp.indices(labels.shape, sparse=True)
        present = (labels >= 0) & is_span(self.kept)
        # A span's left child is the next shorter span with the same first word.
        shorter = jax.lax.cummax(jnp.where(present, lasts, 0), axis=1)
        splits = jnp.roll(shorter, 1, axis=1)
        children = labels[firsts, splits], labels.at[splits + 1, lasts].get(mode="clip")
        used = rules.at[labels, *children].get(mode="fill", fill_value=-np.inf)
        score = jnp.sum(used, where=present & (firsts < lasts))
        score += root.at[labels[0, self.length - 1]].get(mode="clip")
        spans = super().score(labels)
        return jnp.where((spans == -np.inf) | (self.length == 0), -np.inf, spans + score)


@inference.check_structure.register(Grammar)
def _check(grammar: Grammar) -> Chart:
    given = grammar.emissions, grammar.rules, grammar.root
    emissions, rules, root, spans = checks.as_log_weights(
        *given, 0 if grammar.spans is None else grammar.spans
    )
    checks.require_axes("emissions", emissions, "n", "preterminals")
    checks.require_axes("rules", rules, "nonterminals", "symbols", "symbols")
    checks.require_axes("root", root, "nonterminals")
    (n, preterminals), (parents, symbols, _) = emissions.shape, rules.shape
    if not max(parents, preterminals, len(root)) <= symbols <= parents + preterminals:
        raise ValueError(
            f"The rules have {symbols} symbols, which cannot be {parents} that branch, "
            f"{preterminals} that write words and {len(root)} at the root."
        )
    if grammar.spans is not None:
        checks.require_shape("spans", spans, (n, n, symbols))
    return _chart(emissions, rules, root, spans, checks.check_length(grammar.length, n))


@jit_on_any_mesh
def _chart(emissions: Array, rules: Array, root: Array, spans: Array, length: Array) -> Chart:
    (n, preterminals), symbols = emissions.shape, rules.shape[1]
    kept, fits = checks.kept_positions(length, n)
    words = jnp.pad(emissions, ((0, 0), (symbols - preterminals, 0)), constant_values=-np.inf)
    spans += jnp.where(jnp.eye(n, dtype=bool)[:, :, None], words, 0)
    root = jnp.pad(root, (0, symbols - len(root)), constant_values=-np.inf)
    return _GrammarChart((jnp.where(is_span(kept)[:, :, None], spans, 0), rules, root), kept, fits)


@restrictions.constrained.register(Grammar)
def _constrained(grammar: Grammar, known: Any, edits: Any) -> Grammar:
    chart = _check(grammar)
    spans = jnp.zeros_like(chart.weights[0]) if grammar.spans is None else grammar.spans
    return dataclasses.replace(grammar, spans=checks.only_where(allowed_spans(known, chart), spans))
