"""Small random structures, and all their paths, found from the definitions alone."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from jaxsp import Chain, DependencyTree, Grammar, SemiMarkov, SpanTree

N = 5


class Path(NamedTuple):
    arrays: tuple  # as `log_probability` takes them, after the score
    parts: list  # its indices in the marginals
    score: float


def padded(values, fill):
    return np.array([*values, *[fill] * (N - len(values))])


def chain(draw, length, per_position=False):
    emissions, transitions = draw(N, 3), draw(*[N - 1] * per_position, 3, 3)
    mask = np.array([per_position, True, False, True, True])
    emissions[length:] = emissions[~mask] = np.nan
    if per_position:
        transitions[max(length - 1, 0) :] = transitions[1] = np.nan
    return Chain(emissions, transitions, length, mask=mask, initial=draw(3), final=draw(3))


def taggings(chain):
    kept = [k for k in range(chain.length) if chain.mask[k]]
    moves = np.broadcast_to(chain.transitions, (N - 1, 3, 3))
    for tags in itertools.product(range(3), repeat=len(kept)):
        parts = list(zip(kept, tags, strict=True))
        score = sum(chain.emissions[part] for part in parts)
        score += sum(moves[k - 1, a, b] for (_, a), (k, b) in itertools.pairwise(parts))
        score += chain.initial[tags[0]] + chain.final[tags[-1]] if tags else 0
        yield Path((np.array([dict(parts).get(k, -1) for k in range(N)]),), parts, score)


def semi_markov(draw, length):
    scores = draw(N, 3, 2)
    scores[np.add.outer(range(N), range(3)) >= length] = np.nan
    return SemiMarkov(scores, draw(2, 2), length)


def segmentations(structure):
    def cuts(start):
        if start == structure.length:
            yield []
        for extra, tag in itertools.product(range(min(3, structure.length - start)), range(2)):
            yield from ([(start, extra, tag), *rest] for rest in cuts(start + extra + 1))

    for parts in cuts(0):
        score = sum(structure.scores[part] for part in parts)
        score += sum(structure.transitions[a[2], b[2]] for a, b in itertools.pairwise(parts))
        tags = [tag for _, extra, tag in parts for _ in range(extra + 1)]
        starts = np.isin(range(N), [start for start, *_ in parts])
        yield Path((padded(tags, -1), starts), parts, score)


def over_spans(scores, length):
    first, last = np.indices((N, N))
    scores[(last < first) | (last >= length)] = np.nan
    return scores


def span_tree(draw, length):
    return SpanTree(over_spans(draw(N, N, 2), length), length)


def bracketing(parts, score):
    labels = np.full((N, N), -1)
    for first, last, label in parts:
        labels[first, last] = label
    return Path((labels,), parts, score)


def span_trees(tree):
    def shapes(first, last):
        if first >= last:
            yield [(first, last)] * (first == last)
        for split in range(first, last):
            for left, right in itertools.product(shapes(first, split), shapes(split + 1, last)):
                yield [(first, last), *left, *right]

    for spans in shapes(0, tree.length - 1):
        for labels in itertools.product(range(2), repeat=len(spans)):
            parts = [(*span, label) for span, label in zip(spans, labels, strict=True)]
            yield bracketing(parts, sum(tree.scores[part] for part in parts))


def grammar(draw, length):
    """Symbol 0 only branches, 2 only writes words, and 1 does both."""
    emissions = draw(N, 2)
    emissions[length:] = np.nan
    spans = over_spans(draw(N, N, 3), length)
    return Grammar(emissions, draw(2, 3, 3), draw(2), length, spans=spans)


def parses(grammar):
    @functools.cache
    def derivations(first, last, symbol):
        own, score = (first, last, symbol), grammar.spans[first, last, symbol]
        if first == last:
            return [([own], score + grammar.emissions[first, symbol - 1])] if symbol else []
        return [
            ([own, *left, *right], score + grammar.rules[symbol, b, c] + of_left + of_right)
            for split in (range(first, last) if symbol < 2 else ())
            for b, c in itertools.product(range(3), repeat=2)
            for left, of_left in derivations(first, split, b)
            for right, of_right in derivations(split + 1, last, c)
        ]

    for symbol in range(2):
        for parts, score in derivations(0, grammar.length - 1, symbol):
            yield bracketing(parts, score + grammar.root[symbol])


def dependency_tree(draw, length, **options):
    scores = draw(N, N)
    scores[length:] = scores[:, length:] = scores[:, 0] = scores[range(N), range(N)] = np.nan
    return DependencyTree(scores, length, **options)


def dependency_trees(tree):
    words = range(1, tree.length)
    for chosen in itertools.product(range(tree.length), repeat=len(words)):
        heads = [-1, *chosen]

        def ancestors(word, heads=heads):
            return [word := heads[word] if word else 0 for _ in heads]

        if any(ancestors(word)[-1] for word in words):
            continue
        if tree.single_root and chosen.count(0) > 1:
            continue
        # An arc is projective if its head dominates every word that it passes over.
        if tree.projective and not all(
            heads[word] in ancestors(between)
            for word in words
            for between in range(min(word, heads[word]) + 1, max(word, heads[word]))
        ):
            continue
        parts = [(heads[word], word) for word in words]
        yield Path((padded(heads, -1),), parts, sum(tree.scores[part] for part in parts))


def dependencies(projective, single_root):
    make = functools.partial(dependency_tree, projective=projective, single_root=single_root)
    return make, dependency_trees


KINDS = {
    "chain": (chain, taggings),
    "chain by position": (functools.partial(chain, per_position=True), taggings),
    "semi-Markov": (semi_markov, segmentations),
    "span tree": (span_tree, span_trees),
    "grammar": (grammar, parses),
    "projective": dependencies(True, True),
    "projective forest": dependencies(True, False),
    "spanning": dependencies(False, True),
    "spanning forest": dependencies(False, False),
}


def random_structure(kind, seed, length=N, scale=1.0, forbid=0.0):
    """Its padding is NaN."""
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return np.where(rng.random(shape) < forbid, -np.inf, scale * rng.normal(size=shape))

    return KINDS[kind][0](draw, length)


def all_paths(kind, structure):
    return [path for path in KINDS[kind][1](structure) if path.score > -np.inf]


def uses_of(paths, shape):
    """For each path, the marginals that it alone would have."""
    uses = np.zeros((len(paths), *shape))
    for used, path in zip(uses, paths, strict=True):
        for part in path.parts:
            used[part] = 1
    return uses


def key_of(arrays):
    return tuple(np.asarray(array, int).tobytes() for array in arrays)
