"""Makes dataclasses into pytrees."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar

import jax

Class = TypeVar("Class", bound=type)


def pytree_dataclass(cls: Class) -> Class:
    """Registers a dataclass. Fields with ``metadata={"static": True}`` are not leaves.

    JAX's own ``register_dataclass`` gives equal tree structures to two classes whose fields are
    alike (JAX 0.10.2). Their hashes differ, but the cache of ``jit`` does not always notice: for
    about one pair of classes in fifty, depending on the process, it runs the other's program.
    """
    fields = dataclasses.fields(cls)
    static = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in static]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children = [getattr(node, name) for name in traced]
        return children, tuple(getattr(node, name) for name in static)

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, constants = flatten(node)
        return list(zip(keys, children, strict=True)), constants

    def unflatten(constants: tuple[Any, ...], children: Iterable[Any]) -> Any:
        return cls(**dict(zip(static + traced, (*constants, *children), strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    return cls
