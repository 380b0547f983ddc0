"""Imports a package's public names on first use, since JAX and scikit-learn each take seconds."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_getattr(package: str, names_in: Mapping[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A package's ``__getattr__``. ``names_in`` lists the names that each module of jaxsp gives."""
    module_of = {name: f"jaxsp.{module}" for module, names in names_in.items() for name in names}

    def load(name: str) -> Any:
        if name in module_of:
            value = getattr(importlib.import_module(module_of[name]), name)
        elif name in sys.modules[package].__all__:
            value = importlib.import_module(f"{package}.{name}")
        else:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, value)
        return value

    return load
