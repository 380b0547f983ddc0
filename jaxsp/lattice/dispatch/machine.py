"""Describes the form of a lattice to the C++ compiler. form.h declares the records written here."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxsp.csrc.build import Headers
from jaxsp.lattice.checked import Checked
from jaxsp.lattice.edit import Span
from jaxsp.lattice.scan.tasks import KernelTask
from jaxsp.lattice.terms import Compare, OnX, OnY, Probe, Table

_KINDS = {OnX: "ON_X", OnY: "ON_Y", Compare: "COMPARE", Table: "TABLE", Probe: "TABLE"}
_AXES = {"x": "X", "y": "Y", "table": "NO_AXIS"}


class Machine(NamedTuple):
    """A lattice's form as the kernels see it."""

    header: str  # the text of machine.h
    y_registers: int  # the values that pass from one column to the next
    x_weights: int  # the weights at one position of x
    parts: int  # the edits and terms


def _braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def machine_of(lattice: Checked, task: KernelTask) -> Machine:
    """The result depends on no size, so one library serves every shape.

    Operands are the edges of the lattice's band, if it has one, and then its leaves.
    """
    used: collections.Counter[str] = collections.Counter()
    wanted, given = iter(task.wanted), iter(task.given)
    banded = lattice.band is not None
    used["arguments"] = 2 * banded + len(jax.tree.leaves(lattice))
    operands: list[str] = []

    def take(what: str, count: int = 1) -> int:
        used[what] += count
        return used[what] - count

    def operand(role: str, axis: str, slot: int, least: int = 0, weight: bool = False) -> None:
        result = 1 + take("results") if weight and next(wanted, False) else -1
        direction = take("arguments") if weight and next(given, False) else -1
        operands.append(_braced([role, _AXES[axis], slot, least, result, direction]))

    def span(extent: Span, axis: str) -> str:
        if isinstance(extent, int):
            return _braced([extent, 0, take(f"{axis} registers", extent)])
        operand("MARKS", axis, slot := take(f"{axis} codes"))
        return _braced(["BETWEEN_MARKS", slot, take(f"{axis} registers")])

    for _ in range(2 * banded):
        operand("CODE", "x", take("x codes"))
    edits: list[str] = []
    terms: list[str] = []
    for index, edit in enumerate(lattice.edits):
        spans = {"x": edit.x_span, "y": edit.y_span}
        least = {axis: extent if isinstance(extent, int) else 1 for axis, extent in spans.items()}
        described = [span(extent, axis) for axis, extent in spans.items()]
        edits.append(_braced([*described, len(terms), len(edit.weights)]))
        for term in edit.weights:
            terms.append(_braced([_KINDS[type(term)], index, len(operands)]))
            for field in dataclasses.fields(term):
                axis, weight = field.metadata["axis"], field.metadata["weight"]
                if axis == "table":
                    role, slot = "ZEROS" if isinstance(term, Probe) else "IN_PLACE", take("tables")
                else:
                    role = "WEIGHT" if weight else "CODE"
                    slot = take(f"{axis} {'weights' if weight else 'codes'}")
                operand(role, axis, slot, least.get(axis, 0), weight)
    for weight in (True, True, True, False):  # transitions, initial, final, lengths
        operand("IN_PLACE", "table", 0, weight=weight)

    def size(axis: str, what: str) -> int:
        return max(used[f"{axis} {what}"], 1)  # C++ has no empty arrays

    def per_axis(what: str) -> str:
        return _braced(size(axis, what) for axis in "xy")

    def lists(rows: Iterable[Sequence[int]]) -> str:
        return _braced(_braced([len(row), _braced(row)]) for row in rows)

    header = f"""\
using Input = {"double" if lattice.initial.dtype == np.float64 else "float"};
constexpr bool BANDED = {int(banded)};
constexpr int STATES = {lattice.states}, TERM_COUNT = {len(terms)}, TABLES = {used["tables"]};
constexpr int WEIGHT_SLOTS[] = {per_axis("weights")}, CODE_SLOTS[] = {per_axis("codes")};
constexpr int REGISTERS[] = {per_axis("registers")};
constexpr Operand OPERANDS[] = {_braced(operands)};
constexpr Edit EDITS[] = {_braced(edits)};
constexpr int TARGETS[] = {_braced(edit.target for edit in lattice.edits)};
constexpr Term TERMS[TERM_COUNT + 1] = {_braced(terms)};
struct List {{ int size, at[{max(lattice.states, len(edits))}]; }};
constexpr List SOURCES[] = {lists(map(lattice.sources, lattice.edits))};
constexpr List ENTERING[] = {lists(map(lattice.entering, range(lattice.states)))};
"""
    return Machine(header, size("y", "registers"), size("x", "weights"), len(edits) + len(terms))


def describe_machine(lattice: Checked, task: KernelTask) -> str:
    return machine_of(lattice, task).header


def describe(lattice: Checked, task: KernelTask) -> Headers:
    """The headers that a kernel is compiled with."""
    chosen = f"constexpr Task TASK = {task.name};\nconstexpr bool BEST = {int(task.best)};\n"
    return ("machine.h", describe_machine(lattice, task)), ("task.h", chosen)
