"""Pretrains the weights that turn facts about a table into the link model's parameters, its head.

The objective is the log loss of candidate pairs, with every table counting about equally, plus a
Gaussian prior. Each round is fitted in turn, on the estimates that the round before it gives.

The constants from GENERATED_WEIGHT on were chosen on the development tables that
docs/experiments.md lists, so those tables' scores are optimistic.
"""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from experiments.pretraining.compared_tables import Compared
from jaxsp import recipe
from jaxsp.linking.model import formulas, prior
from jaxsp.linking.model.formulas import NO_RIVAL, Observed
from jaxsp.linking.model.prior import Facts, Weights, head_from
from jaxsp.linking.pairs import pair_keys
from jaxsp.linking.training.examples import TrainingPairs
from jaxsp.linking.training.objective import competing_pairs
from jaxsp.matching.comparers import CLASHES, MISSING_LOG_ODDS

EXAMPLES, PAIRS = 600, 2048  # for each table: the pairs in the loss, and those plus their rivals
COLUMNS = (1, 3, 6)  # tables are padded to one of these numbers
MOST_WEIGHT = 30  # caps a sampled pair's weight, so that a few draws cannot decide the fit
GENERATED_WEIGHT = 0.5  # of a generated table in the loss, where a real one has 1
# The standard deviations of the noise added to a round's log-odds, and to the CRF's. Both err more
# on a new table than on the training tables, and the noise teaches the next step to allow for that.
ERROR, CRF_ERROR = 1.0, 1.0
# The prior's mean for the constant fact: its weight in every table, and its extra weight in a table
# of one column.
CENTRE = {"agree": (-1, 9), "agree if rare": (6, 0), "disagree": (3, 6), "beyond caps": (-3, 0)}
CENTRE |= {"bias": (-5, 5), "rival": (-1, 0), "sibling": (-4, 0), "saturation": (-3, 0)}
# Only clustering uses this weight, so training leaves it. Larger values over-merge Cora's clusters.
CENTRE |= {"size": (0.2, 0)}
# The prior's width for the constant fact.
WIDTH = dict.fromkeys(prior.SHAPES, 10.0) | {"gain": 0.5, "beyond caps": 1.5, "rival": 2.5}
WIDTH |= {"shift": 5.0, "near": 5.0, "margin": 5.0, "disagree": 4.0}
WIDTH |= {"saturation": 2.0, "sibling": 3.0, "clash": 3.0}
# Factors on that width: for other facts, for the special cases, and a further one for both at once.
OF_FACTS, OF_CASES, OF_BOTH = 0.45, 1.0, 0.5
# The estimated facts that each of a column's parameters may depend on. Few, to keep the fit stable.
ESTIMATES = {
    "sibling": (
        "matches seen",
        "conflicts in matches",
        "numbers differ in matches",
        "words replaced in matches",
    ),
    "agree": ("agreement in near misses", "cosine in near misses", "log-odds in near misses"),
    "disagree": ("matches seen", "conflicts in matches", "log-odds in matches"),
    "clash": ("matches seen", "numbers differ in matches", "words replaced in matches"),
}
# Added after fitting to a sibling's log-odds, when the numbers in a table's only column differ.
# Without it, Fund II and Fund III are at even odds, and a false link is the worse mistake there.
NUMBERED_SIBLINGS = 0.7
ESTIMATED = prior.COLUMN_FACTS[prior.COLUMN_FACTS.index("matches seen") :]
_STEP = 0.2  # prior widths in one unit of L-BFGS's position. It suits the curvature of the loss


def _with_crf_errors(table: Compared, rng: np.random.Generator) -> Compared:
    """Adds noise to a generated table's log-odds, since the CRF was pretrained on similar text."""
    if table.source is not None:
        return table
    log_odds = table.sample.log_odds
    differ = ~table.sample.seen.equal
    errors = rng.normal(0, CRF_ERROR, log_odds.shape[1]).astype(np.float32)
    return table._replace(sample=table.sample._replace(log_odds=log_odds + differ * errors))


class _Padded(NamedTuple):
    """One table's examples, in fixed shapes. ``examples`` and ``rivals`` index its pairs."""

    facts: Facts
    log_odds: jax.Array
    seen: Observed
    examples: jax.Array
    rivals: jax.Array
    labels: jax.Array
    weights: jax.Array


def _padded(table: Compared, facts: Facts, scores: np.ndarray, in_context: np.ndarray) -> _Padded:
    """Draws examples by priority sampling, which favours true pairs and high-scoring ones."""
    _, pairs, log_odds, seen = table.sample
    stands_for = np.minimum(table.stands_for, MOST_WEIGHT)
    chances = np.clip(expit(in_context + 2) * stands_for + table.labels, 0.05, 1)
    # A cluster's pairs grow as the square of its size, so large clusters' pairs get lower weights.
    true = table.labels * stands_for
    partners = np.maximum(np.bincount(pairs.ravel(), true.repeat(2)), 1)[pairs].mean(axis=1)
    worth = stands_for * (partners**-0.5 if table.one_table else 1)
    keys = np.random.default_rng(0).random(len(pairs)) / chances
    order = np.flatnonzero(scores > MISSING_LOG_ODDS)
    order = order[np.argsort(keys[order])]
    for count in range(EXAMPLES, 0, -100):
        drawn = order[:count]
        cut = keys[order[count]] if count < len(order) else np.inf
        weights = worth[drawn] / np.minimum(cut * chances[drawn], 1)
        examples = TrainingPairs(pairs[drawn], table.labels[drawn], weights, drawn < 0)
        used, competing = competing_pairs(examples, pairs, scores)
        if len(used) < PAIRS:
            break
    rows = np.searchsorted(pair_keys(pairs), pair_keys(used))
    width = next(width for width in COLUMNS if width >= log_odds.shape[1])

    def padded(array: np.ndarray, *sizes: int) -> np.ndarray:
        missing = [(0, size - length) for size, length in zip(sizes, array.shape, strict=False)]
        return np.pad(array, missing + [(0, 0)] * (array.ndim - len(sizes)))

    scale = (1 if table.source else GENERATED_WEIGHT) / (worth @ table.labels + 30)
    return _Padded(
        facts._replace(of_columns=padded(facts.of_columns, width)),
        padded(log_odds[rows], PAIRS, width),
        Observed(*(padded(part[rows], PAIRS, width) for part in seen)),
        *(padded(part, EXAMPLES) for part in competing._replace(weights=scale * weights)),
    )


def _centre() -> Weights:
    weights = {name: np.zeros(shape, np.float32) for name, shape in prior.SHAPES.items()}
    for name, (always, single) in CENTRE.items():
        weights[name][0, 0], weights[name][2, 0] = always, single
    # By Bayes' rule, the odds grow with the share of rows that have a partner, and a conflict
    # counts for more the rarer it is in matches. Facts hold such rates as half their log-odds.
    weights["bias"][0, prior.TABLE_FACTS.index("rows with a partner")] = 1
    weights["disagree"][0, prior.COLUMN_FACTS.index("conflicts in matches")] = -2
    for k, name in enumerate(CLASHES):
        weights["sibling"][0, prior.COLUMN_FACTS.index(f"{name} in matches"), k] = -2
    weights["sibling"][0, prior.COLUMN_FACTS.index("conflicts in matches"), -1] = -2
    return weights


def _weights_at(position: Weights) -> Weights:
    """A position holds each weight's distance from the prior's mean, scaled by its width."""
    found = {}
    for name, centre in _centre().items():
        width = np.full(centre.shape, _STEP * WIDTH[name], np.float32)
        width[1:] *= OF_CASES
        width[:, 1:] *= OF_FACTS
        if name in formulas.COLUMN_SHAPES:
            for fact in set(ESTIMATED) - set(ESTIMATES.get(name, ())):
                width[:, prior.COLUMN_FACTS.index(fact)] = 0
        width[1:, 1:] *= OF_BOTH
        found[name] = centre + width * position[name]
    return found


def _loss(position: Weights, table: _Padded, _: jax.Array) -> jax.Array:
    head = head_from(_weights_at(position), table.facts, jnp)
    scores = jnp.append(formulas.pair_score(head, table.log_odds, table.seen, jnp), NO_RIVAL)
    best_rivals = scores[table.rivals].max(axis=2)
    log_odds = formulas.in_context(head, scores[table.examples], best_rivals, jnp)
    return table.weights @ (jax.nn.softplus(log_odds) - table.labels * log_odds)


def _chunks(tables: list[Compared], padded: list[_Padded], held_out: set[str]) -> list:
    """Stacks the tables of each width.

    Held-out tables stay in with a weight of zero, so that every fold runs the same compiled code.
    """
    chunks = []
    for width in COLUMNS:
        if rows := [k for k, table in enumerate(padded) if table.log_odds.shape[1] == width]:
            stacked = jax.tree.map(lambda *parts: np.stack(parts), *(padded[k] for k in rows))
            counts = np.array([tables[k].source not in held_out for k in rows], np.float32)
            chunks.append(jax.device_put(recipe.Examples(stacked, counts, counts)))
    return chunks


def pretrain_links(tables: list[Compared], held_out: set[str], steps: int) -> list[Weights]:
    """Each round's weights, fitted to the tables whose source is not held out."""
    rng = np.random.default_rng(0)
    tables = [_with_crf_errors(table, rng) for table in tables if table.are_candidates.sum() > 1]
    rounds, position = [], jax.tree.map(np.zeros_like, _centre())
    facts = [table.counted for table in tables]
    scored = [table.scored(_centre(), table.counted) for table in tables]
    for _ in range(prior.ROUNDS):
        if rounds:
            scored = [t.scored(rounds[-1], known) for t, known in zip(tables, facts, strict=True)]
            errors = rng.normal(0, ERROR, len(tables))
            facts = [
                table.estimated(scores + error, log_odds + error)
                for table, (scores, log_odds), error in zip(tables, scored, errors, strict=True)
            ]
        padded = [_padded(t, known, *s) for t, known, s in zip(tables, facts, scored, strict=True)]
        chunks = _chunks(tables, padded, held_out)
        objective = recipe.Objective(_loss, chunks, recipe.gaussian_prior(1 / _STEP))
        position, _, stop = recipe.lbfgs(steps, 1e-4)(objective, position)
        if stop is recipe.Stop.NOT_FINITE:
            raise ArithmeticError(f"Pretraining failed: {stop.value}.")
        rounds.append(jax.tree.map(np.array, _weights_at(position)))
    rounds[-1]["sibling"][2, 0, CLASHES.index("numbers differ")] += NUMBERED_SIBLINGS
    return rounds


def save_prior(matcher: Path, rounds: list[Weights], path: Path) -> None:
    """Writes a copy of the saved matcher, with these link weights added."""
    with np.load(matcher) as saved:
        members = dict(saved) | prior.members(rounds)
    with path.open("wb") as file:
        np.savez_compressed(file, **members)
