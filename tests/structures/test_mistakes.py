import numpy as np
import pytest

import jaxsp
from jaxsp import Chain, DependencyTree, Grammar, SemiMarkov, SpanTree

Z = np.zeros
CHAIN, TREE = Chain(Z((3, 2)), Z((2, 2))), DependencyTree(Z((3, 3)))


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (Chain(Z((3, 2)), Z((2, 2)), mask=[1, 0]), r"mask should have shape \(3,\)"),
        (Chain(Z((3, 2)), Z((2, 2)), initial=Z(3)), r"initial should have shape \(2,\)"),
        (SemiMarkov(Z((4, 3, 2, 2)), Z((2, 2))), "jax.vmap"),
        (SemiMarkov(Z((4, 3, 2)), Z((3, 3))), "transitions should have shape"),
        (SpanTree(Z((3, 4, 2))), r"scores\[n, n, labels\]"),
        (Grammar(Z((3, 1)), Z((1, 3, 3)), Z(1)), "3 symbols"),
        (DependencyTree(Z((3, 3)), 4), "length 4 does not fit"),
        (DependencyTree(Z((3, 3)), 2.0), "one integer"),
    ],
)
def test_a_malformed_structure_is_named(structure, message):
    with pytest.raises(ValueError, match=message):
        jaxsp.log_partition(structure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxsp.log_probability(TREE, [0, 1]), r"heads of int32\[3\]"),
        (lambda: jaxsp.log_probability(SemiMarkov(Z((3, 1, 2)), Z((2, 2))), Z(3)), "tags, starts"),
        (lambda: jaxsp.constrain(CHAIN, [{0}, {2}, -1]), "choices are 0 to 1"),
        (lambda: jaxsp.constrain(CHAIN, Z((2, 3), bool)), r"shape \(3, 2\)"),
        (
            lambda: jaxsp.kl_divergence(TREE, DependencyTree(Z((3, 3)), single_root=False)),
            "options",
        ),
    ],
)
def test_a_malformed_path_or_constraint_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
