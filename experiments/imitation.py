"""Learning to search, on Arabic names: one policy trained by likelihood, and by imitation."""

import math
import time

import jax
import numpy as np
import optax
from matplotlib.figure import Figure

from experiments.data import datasets
from experiments.support import metrics, report
from jaxsp import recipe
from jaxsp.models import NeuralTransduction, encode

EPOCHS, BATCH_SIZE = 6, 64
PADDED_LENGTHS = (6, 8, 11, 24)
SPARE_STEPS = 2  # lets a roll-in run past the true output's end
ORACLE_SHARES = (1.0, 0.5, 0.0)


def chunks(model: NeuralTransduction, pairs: list[datasets.Pair]) -> list[recipe.Examples]:
    """Groups the pairs by length, since a roll-in's cost grows with the padding."""
    longest = [max(map(len, pair)) for pair in pairs]
    groups, found = np.searchsorted(PADDED_LENGTHS, longest), []
    for group in np.unique(groups):
        sides = zip(*(pairs[k] for k in np.flatnonzero(groups == group)), strict=True)
        sources, targets = (encode(side, PADDED_LENGTHS[group]) for side in sides)
        found.append(recipe.Examples(sources, jax.vmap(model.tokens)(targets)))
    return found


def losses(model: NeuralTransduction, shares: tuple[float, ...]) -> dict:
    oracle = recipe.edit_distance_oracle(len(model.outputs) + 1)

    def imitation(share: float) -> object:
        def loss(params: dict, x: object, y: jax.Array) -> jax.Array:
            roll_in = recipe.imitation_loss(model.decoder(), oracle, len(y) + SPARE_STEPS, share)
            return roll_in(params, x, y)

        return loss

    imitations = {f"imitation, oracle's share {share:g}": imitation(share) for share in shares}
    return {"likelihood": lambda params, x, y: -model.score(params, x, y), **imitations}


def main() -> None:
    parser = report.options(__doc__)
    parser.add_argument("--split", default="test", choices=["eval", "test"])
    args = parser.parse_args()
    every, epochs, shares = (8, 2, (0.5,)) if args.quick else (1, EPOCHS, ORACLE_SHARES)
    train, test = (datasets.transliteration(split)[::every] for split in ("train", args.split))
    if args.quick:  # one padded length, since each compiles separately
        train = [pair for pair in train if max(map(len, pair)) <= PADDED_LENGTHS[0]]
    model = NeuralTransduction(seed=args.seed).adapt(*zip(*train, strict=True))
    data = chunks(model, train)
    sources, targets = zip(*test, strict=True)
    steps = epochs * sum(math.ceil(chunk.size / BATCH_SIZE) for chunk in data)
    rate = optax.warmup_cosine_decay_schedule(1e-4, 1e-2, steps // 20, steps, 1e-4)
    optimizer = optax.chain(optax.clip_by_global_norm(2.0 * BATCH_SIZE), optax.adamw(rate))
    greedy = recipe.greedy_search(model.score, model.decoder(), max(PADDED_LENGTHS))
    decode, encoded = jax.jit(jax.vmap(greedy.predict, (None, 0))), encode(sources)

    def error_rates(params: dict) -> tuple[float, float]:
        outputs = decode(params, encoded).tolist()
        spelt = ["".join(model.outputs[token - 1] for token in row if token) for row in outputs]
        return metrics.error_rates(spelt, targets)

    figure, rows = Figure((6.5, 4), layout="constrained"), []
    axes = figure.subplots()
    for name, loss in losses(model, shares).items():
        learner, visited = recipe.minibatch(optimizer, epochs, BATCH_SIZE, args.seed), []
        start = time.perf_counter()
        objective = recipe.Objective(loss, data)
        learner(objective, model.init(), lambda params, _, kept=visited: kept.append(params))
        seconds, rates = time.perf_counter() - start, np.array(list(map(error_rates, visited)))
        rows.append([name, *(f"{rate:.1%}" for rate in rates[-1]), f"{seconds:.0f}"])
        axes.plot(np.arange(1, len(rates) + 1), 100 * rates[:, 0], marker=".", label=name)
    header = ["training", "character error", "word error", "seconds to train"]
    report.print_table(f"{len(test):,} {args.split} names, by greedy search", header, rows)
    axes.set(title="Arabic names in English", xlabel="epoch", ylabel="character error, %")
    axes.legend()
    report.save_plot(figure, args.out, "imitation")


if __name__ == "__main__":
    main()
