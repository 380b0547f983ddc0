"""A compiled program is never reused for another class, however alike their fields are."""

import dataclasses
import importlib
import itertools
import pkgutil

import jax
import jax.numpy as jnp

import jaxsp
from jaxsp._runtime.pytrees import pytree_dataclass


def dataclasses_in(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        members = vars(importlib.import_module(module.name)).values()
        yield from (m for m in members if isinstance(m, type) and dataclasses.is_dataclass(m))


def filled_with_zeros(cls):
    node = object.__new__(cls)
    for field in dataclasses.fields(cls):
        object.__setattr__(node, field.name, 0)
    return node


def test_no_two_classes_have_equal_tree_structures():
    packages = map(importlib.import_module, ("jaxsp.lattice", "jaxsp.structures"))
    classes = {cls for package in packages for cls in dataclasses_in(package)}
    # An edit flattens itself, and needs real fields for that.
    pytrees = filter(jax.tree_util.is_tree_node, classes - {jaxsp.lattice.Edit})
    structures = [jax.tree.structure(filled_with_zeros(cls)) for cls in pytrees]
    assert len(structures) > 15
    assert not [pair for pair in itertools.combinations(structures, 2) if pair[0] == pair[1]]


def test_jit_traces_each_of_many_alike_classes():
    """With JAX's own registration, dozens of these get an earlier class's trace."""
    traced = []
    function = jax.jit(lambda node: traced.append(type(node)))
    classes = [pytree_dataclass(dataclasses.make_dataclass("Node", ["x"])) for _ in range(400)]
    for cls in classes:
        function.trace(cls(0.0))
    assert traced == classes


def test_leaves_keep_their_names_and_options_stay_static():
    tree = jaxsp.DependencyTree(jnp.zeros((3, 3)), 2, projective=True, single_root=False)
    leaves, structure = jax.tree.flatten_with_path(tree)
    assert [jax.tree_util.keystr(path) for path, _ in leaves] == [".scores", ".length"]
    rebuilt = structure.unflatten(["scores", "length"])
    assert dataclasses.astuple(rebuilt) == ("scores", "length", True, False)
