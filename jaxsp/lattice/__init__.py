"""The edit lattice and its inference. Arrays only."""

from jaxsp.lattice.edit import Edit
from jaxsp.lattice.semirings import Semiring
from jaxsp.lattice.terms import Compare, OnX, OnY, Table

__all__ = ["Compare", "Edit", "OnX", "OnY", "Semiring", "Table"]
