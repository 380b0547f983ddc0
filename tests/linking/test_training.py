import jax
import numpy as np
import pytest

import jaxsp
from jaxsp import recipe
from tests.conftest import ON


@pytest.mark.slow
def test_the_joint_gradient_agrees_with_finite_differences(tables, monkeypatch):
    caught = []

    def catch(objective, params, on_step):
        caught.append((objective, jax.device_get(params)))
        return recipe.Result(params, np.zeros(1), recipe.Stop.MAX_STEPS)

    monkeypatch.setattr(recipe, "lbfgs", lambda *_: catch)
    jaxsp.link(*tables[:2], ON, labels=tables[2][:60])
    objective, params = caught[-1]
    gradient = objective.value_and_gradient(params)[1]
    for part in ("crfs", "head"):
        norm = np.sqrt(sum(np.sum(g**2) for g in jax.tree.leaves(gradient[part])))
        down, up = (
            objective.value_and_gradient(
                params
                | {part: jax.tree.map(lambda p, g, h=h: p + h * g, params[part], gradient[part])}
            )[0]
            for h in (-0.003 / norm, 0.003 / norm)
        )
        assert (up - down) / 0.006 == pytest.approx(norm, rel=0.02)
