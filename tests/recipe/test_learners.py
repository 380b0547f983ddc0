import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression

from jaxsp import recipe
from jaxsp._optimize import descent
from jaxsp.recipe import Examples, Objective, Stop

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
Y = (X @ [1, -2, 0.5] + RNG.logistic(size=90) > 0).astype(int)
WEIGHTS = RNG.integers(0, 3, 90).astype(float)
SEARCH = recipe.enumeration(lambda params, x, y: y * (x @ params["w"]), np.arange(2))
LOSS = recipe.log_loss(SEARCH)
CHUNKS = [Examples(X[part], Y[part], WEIGHTS[part]) for part in (slice(50), slice(50, None))]


@pytest.fixture
def short_memory(monkeypatch):
    """Traced L-BFGS unrolls its memory, so a short one compiles faster. The docs use all 20."""
    monkeypatch.setattr(descent, "REMEMBERED", 3)


@pytest.mark.parametrize(
    "learner",
    [
        recipe.lbfgs(tolerance=1e-7),
        recipe.bfgs(),
        recipe.em(SEARCH),
        recipe.em(SEARCH, m_step=recipe.bfgs(max_steps=1)),
        recipe.minibatch(optax.adam(optax.cosine_decay_schedule(0.1, 700)), 100, batch_size=16),
    ],
    ids=["lbfgs", "bfgs", "em", "em with bfgs", "adam"],
)
def test_weighted_chunks_with_a_prior_reach_scikit_learns_optimum(learner):
    seen = []
    objective = Objective(LOSS, CHUNKS, recipe.gaussian_prior(2.0))
    result = learner(objective, {"w": np.zeros(3)}, lambda params, loss: seen.append(loss))
    peer = LogisticRegression(C=2.0**2 / 2, fit_intercept=False, tol=1e-8).fit(X, Y, WEIGHTS)
    np.testing.assert_allclose(result.params["w"], peer.coef_[0], atol=0.02)
    assert result.losses[0] == pytest.approx(WEIGHTS.sum() * np.log(2))
    assert seen == result.losses[1:].tolist()


@pytest.mark.parametrize(
    "learner",
    [
        recipe.lbfgs(tolerance=1e-7),
        pytest.param(recipe.bfgs(), marks=pytest.mark.slow),
        recipe.em(SEARCH),
        recipe.minibatch(optax.adam(optax.cosine_decay_schedule(0.1, 700)), 100, batch_size=16),
    ],
    ids=["lbfgs", "bfgs", "em", "adam"],
)
def test_bootstrap_fits_are_one_jitted_call(learner, short_memory):
    def fit(weights, sigma):
        chunks = [
            Examples(X[part], Y[part], weights[part]) for part in (slice(50), slice(50, None))
        ]
        return learner(Objective(LOSS, chunks, recipe.gaussian_prior(sigma)), {"w": np.zeros(3)})

    resampled, sigmas = np.random.default_rng(0).poisson(1.0, (3, 90)) * 1.0, np.array([1.0, 2, 3])
    results = jax.device_get(jax.jit(jax.vmap(fit))(resampled, sigmas))
    for found, weights, sigma in zip(results.params["w"], resampled, sigmas, strict=True):
        peer = LogisticRegression(C=sigma**2 / 2, fit_intercept=False, tol=1e-8).fit(X, Y, weights)
        np.testing.assert_allclose(found, peer.coef_[0], atol=0.03)
    np.testing.assert_allclose(results.losses[:, 0], resampled.sum(axis=1) * np.log(2), 1e-5)
    assert (results.converged | (results.stop == Stop.MAX_STEPS.code)).all()


def test_traced_learners_stop_for_separate_reasons_and_refuse_callbacks(short_memory):
    objective = of_function(lambda p: p - jnp.log(p))
    fit = jax.jit(jax.vmap(lambda start: recipe.lbfgs(50)(objective, start)))
    results = jax.device_get(fit(np.array([-1.0, 3.0])))
    assert [list(Stop)[code] for code in results.stop] == [Stop.NOT_FINITE, Stop.SMALL_GRADIENT]
    assert results.converged.tolist() == [False, True] and np.isnan(results.losses[1, -1])
    grid = recipe.grid_search(np.array([-1, 4, 1, 2.0]))
    assert jax.jit(lambda: grid(objective, None))().params == 1
    with pytest.raises(ValueError, match="no checkpoint and no on_step"):
        jax.jit(lambda start: recipe.lbfgs()(objective, start, print))(3.0)


def test_each_device_can_fit_separate_data(short_memory):
    def fit(y):
        squares = Objective(lambda mean, x, y: (mean - y) ** 2, Examples(None, y))
        return recipe.lbfgs()(squares, 0.0).params[None]

    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("x",))
    spread = jax.shard_map(fit, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    np.testing.assert_allclose(jax.jit(spread)(np.array([1.0, 3, 10, 20])), [2, 15], 1e-4)


def test_minibatch_keeps_what_was_best_on_validation():
    # Each epoch takes a tenth of the way to 10: 1, 1.9, 2.71, 3.44, 4.10, 4.69.
    learner = recipe.minibatch(optax.sgd(0.05), 50, validation=lambda p: abs(p - 3.3), patience=2)
    for run in (learner, jax.jit(learner, static_argnums=0)):
        result = run(of_function(lambda p: (p - 10) ** 2), 0.0)
        assert float(result.params) == pytest.approx(3.439) and result.converged
        assert np.isfinite(result.losses).sum() == 7


def test_the_e_step_can_be_jitted():
    objective, params = Objective(LOSS, CHUNKS), {"w": np.ones(3)}
    touching = jax.jit(lambda params: recipe.em_surrogate(SEARCH, objective, params)(params))
    np.testing.assert_allclose(touching(params), objective(params), rtol=1e-5)


def test_log_loss_warns_of_a_search_with_nothing_to_sum():
    search = recipe.dynamic_program(lambda w, x, y: w * y, lambda w, x: 1)
    with pytest.warns(UserWarning, match="Give dynamic_program a log_partition"):
        assert recipe.log_loss(search)(1.0, None, 1) == 0


def of_function(function):
    return Objective(lambda params, x, y: function(params), Examples(None, np.zeros(1)))


@pytest.mark.parametrize("learner", [recipe.lbfgs(tolerance=1e-9), recipe.bfgs(max_steps=30)])
def test_rosenbrock(learner, float64):
    objective = of_function(lambda p: 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2)
    result = learner(objective, np.array([-1.2, 1]))
    np.testing.assert_allclose(result.params, 1, atol=1e-3)
    assert result.converged and (np.diff(result.losses) < 0).all()


def test_learners_say_why_they_stopped():
    short = recipe.lbfgs(max_steps=1)(Objective(LOSS, CHUNKS), {"w": np.zeros(3)})
    assert (short.stop, short.converged, len(short.losses)) == (Stop.MAX_STEPS, False, 2)
    assert recipe.lbfgs()(of_function(jnp.log), -1.0).stop is Stop.NOT_FINITE
    uphill = of_function(lambda p: 2 * jax.lax.stop_gradient(p) - p)
    assert recipe.lbfgs()(uphill, 1.0).stop is Stop.LINE_SEARCH_FAILED
    diverged = recipe.minibatch(optax.sgd(10.0), 50)(of_function(lambda p: p**4), 3.0)
    assert diverged.stop is Stop.NOT_FINITE and np.isfinite(diverged.params)


def test_grid_search_keeps_the_first_minimum():
    objective = of_function(lambda p: jnp.floor(jnp.sqrt(p)))
    result = recipe.grid_search(np.array([-1, 4, 2, 1.0]))(objective, None)
    assert (result.params, result.stop) == (2, Stop.GRID_DONE)
