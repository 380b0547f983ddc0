"""Translation by sentence length alone: the recipe's four steps, with no string model.

The example is from the statistical NLP book by Riedel and colleagues.
"""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from experiments.support import report
from jaxsp import recipe

ENGLISH = [
    "I ate an apple",
    "I ate a red apple",
    "Yesterday I ate a red apple",
    "Yesterday I ate a red apply with a friend",  # "apply" is in the source
]
GERMAN = [
    "Ich aß einen Apfel",
    "Ich aß einen roten Apfel",
    "Gestern aß ich einen roten Apfel",
    "Gestern aß ich einen roten Apfel mit einem Freund",
]
TRAINING = 2  # sentences


def main() -> None:
    args = report.options(__doc__).parse_args()
    x_lengths, y_lengths = (jnp.array(list(map(len, side))) for side in (ENGLISH, GERMAN))

    def score(theta: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return -jnp.abs(theta * x_lengths[x] - y_lengths[y])

    search = recipe.enumeration(score, jnp.arange(len(GERMAN)))
    train = recipe.Examples(jnp.arange(TRAINING), jnp.arange(TRAINING))
    losses = {
        "zero-one": recipe.zero_one_loss(search),
        "log": recipe.log_loss(search),
        "perceptron": recipe.perceptron_loss(search),
    }
    learner = recipe.grid_search(np.linspace(0, 2, 50))
    theta = learner(recipe.Objective(losses["zero-one"], train), 1.0).params
    print(f"θ = {theta:.4f}")
    tests = range(TRAINING, len(ENGLISH))
    rows = [[ENGLISH[x], GERMAN[search.predict(theta, x)]] for x in tests]
    report.print_table("Test translations", ["English", "predicted"], rows)

    figure = Figure((6.5, 4), layout="constrained")
    axes, grid = figure.subplots(), jnp.linspace(0, 2, 401)
    for name, loss in losses.items():
        axes.plot(grid, jax.vmap(recipe.Objective(loss, train))(grid), label=name)
    axes.axvline(theta, color="grey", linestyle=":", label=f"θ = {theta:.4f}")
    axes.set(title="Training loss", xlabel="θ", ylabel="loss", ylim=(-0.3, 8))
    axes.legend()
    report.save_plot(figure, args.out, "toy_translation")


if __name__ == "__main__":
    main()
