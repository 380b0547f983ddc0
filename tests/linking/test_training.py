import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsp
from jaxsp._optimize import descent
from jaxsp.linking.model import formulas as model
from jaxsp.linking.model import gradients
from tests.conftest import ON


@pytest.mark.parametrize("one_table", [False, True])
def test_the_joint_gradient_agrees_with_finite_differences(tables, monkeypatch, one_table):
    caught, minimise = [], descent.lbfgs

    def catch(objective, start, *_, **__):
        caught.append(objective)
        return minimise(objective, start, 1, 1e-3)

    monkeypatch.setattr(descent, "lbfgs", catch)
    if one_table:
        ids = tables[0]["id"]
        jaxsp.dedupe(tables[0], ["name", "town"], labels=[(ids[0], ids[1], 1), (ids[2], ids[3], 0)])
    else:
        jaxsp.link(*tables[:2], ON, labels=tables[2][:60])
    objective = caught[-1]
    position = np.random.default_rng(0).normal(0, 0.02, objective.stops[-1])
    gradient = objective(position)[1]
    assert len(objective.stops) > 2
    for part in np.split(np.arange(len(position)), objective.stops[:-1]):
        step, norm = np.zeros(len(position)), np.linalg.norm(gradient[part])
        step[part] = 0.003 * gradient[part] / norm
        slope = (objective(position + step)[0] - objective(position - step)[0]) / 0.006
        assert slope == pytest.approx(norm, rel=0.02)


def test_the_chain_rule_by_hand_agrees_with_autodiff(float64):
    rng = np.random.default_rng(0)
    head = {name: rng.normal(size=shape) for name, shape in model.head_shapes(3).items()}
    head["smoothing"] = np.exp(head["smoothing"])
    shapes = [(), (), (), (2,), (len(model.OVERLAPS),), (len(model.CLASHES),), (), (2,)]
    seen = model.Observed(*(rng.random((9, 3, *shape)) for shape in shapes))
    levels = rng.integers(model.LEVELS, size=(9, 3))
    seen = seen._replace(present=seen.present < 0.8, level=levels, count=1 + 5 * seen.count)
    log_odds, slopes = rng.normal(0, 5, (9, 3)), rng.normal(size=9)
    scores, rivals = rng.normal(0, 5, 9), rng.normal(-5, 9, (9, 2))

    def check(found, formula, *arguments):
        truth = jax.jit(lambda *a: jax.vjp(formula, *a)[1](slopes))(*arguments)
        in_head = {name: truth[0][name] for name in found[0]}
        summed = {name: part.sum(axis=0) for name, part in found[0].items()}
        jax.tree.map(np.testing.assert_allclose, (summed, *found[1:]), (in_head, *truth[1:]))

    found = gradients.through_terms(head, log_odds, seen, slopes)
    check(found, lambda *a: model.terms(*a, seen, jnp).scores(jnp), head, log_odds)
    found = gradients.through_context(head, scores, rivals, slopes)
    check(found, lambda *a: model.in_context(*a, jnp), head, scores, rivals)
