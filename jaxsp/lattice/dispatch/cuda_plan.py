"""How a batch is laid over a GPU's threads, and how much scratch memory that takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Array, Int

from jaxsp.lattice.checked import Checked, batch_shape, one_of
from jaxsp.lattice.dispatch.machine import Machine, machine_of
from jaxsp.lattice.scan.tasks import KernelTask

WARP = 32
# A block has 65,536 registers, which leaves this many threads 255 each, the most that one may use.
MOST_THREADS = 256
# Small blocks wait less at their barriers, but a multiprocessor holds at most 16 on some cards.
USUAL_THREADS = 128
# An H100 has this many. A plan that fills it also fills a smaller card.
MULTIPROCESSORS = 132
# Enough threads to keep such a card busy: about 16 warps on each multiprocessor.
BUSY_THREADS = 2**16
# The most shared memory that a kernel may declare.
SHARED_BYTES = 48 * 1024
# A narrower pass over a band would spend most of its steps starting and ending.
NARROWEST_PASS = 64
# The most columns that one thread sweeps. A gradient with four uses most of its registers.
MOST_COLUMNS = 4
# The most edits and terms that a thread holds, over all its columns. With more, the kernel spills
# more registers and is slow to compile.
MOST_PARTS = 64


class Variant(NamedTuple):
    """What a kernel is compiled for, beside its machine and task."""

    columns: int  # for each thread
    most_threads: int
    rank: int  # of the batch

    def header(self) -> str:
        """The text of plan.h."""
        return "".join(f"constexpr int {k.upper()} = {v};\n" for k, v in self._asdict().items())


class Plan(NamedTuple):
    """One launch.

    Attributes:
        group: The threads that sweep one pair.
        pass_rows: The most rows that one pass sweeps.
        scratch: The floats in the chart, in the edges between passes, and in those edges' flows.
    """

    variant: Variant
    blocks: int
    threads: int
    group: int
    passes: int
    pass_rows: int
    scratch: tuple[int, ...]

    def numbers(self, batch: Checked, operands: Sequence[Array]) -> Int[np.ndarray, " words"]:
        """The end of `Arguments` in basics.cuh."""
        sizes = batch_shape(batch)
        words = [math.prod(sizes), self.group, self.passes, self.pass_rows, sum(batch.shape)]
        words += sizes or (1,)
        for operand in operands:
            shape = operand.shape if sizes else (1, *operand.shape)
            words += [math.prod(shape[self.variant.rank :]), shape[-1]]
            for axis in range(self.variant.rank):
                words.append(0 if shape[axis] == 1 else math.prod(shape[axis + 1 :]))
        return np.array(words, np.int64)


def plan_launch(batch: Checked, job: KernelTask, scratch_bytes: int) -> Plan | None:
    """None if even one block would need more memory than it may have."""
    form, sizes = one_of(batch), batch_shape(batch)
    pairs, machine = math.prod(sizes), machine_of(form, job)
    most_threads = _most_threads(machine)
    if most_threads == 0 or max(pairs, *form.shape) >= 2**30:  # the kernel counts in 32 bits
        return None

    # Fewer columns make a smaller chart, so that more blocks fit in memory at once.
    for columns in _column_counts(form, machine, pairs):
        variant = Variant(columns, most_threads, max(len(sizes), 1))
        block = _one_block(form, machine, job, pairs, variant)
        blocks = math.ceil(pairs / (block.threads // block.group))
        if not any(block.scratch):
            return block._replace(blocks=blocks)
        fitting = scratch_bytes // (4 * sum(block.scratch))
        if fitting >= min(blocks, MULTIPROCESSORS):
            break
    # More blocks than this could not run at once, and would only take memory.
    blocks = min(blocks, fitting, math.ceil(4 * BUSY_THREADS / block.threads))
    scratch = tuple(blocks * floats for floats in block.scratch)
    return block._replace(blocks=blocks, scratch=scratch) if blocks else None


def _one_block(
    form: Checked, machine: Machine, job: KernelTask, pairs: int, variant: Variant
) -> Plan:
    columns, all_columns = variant.columns, form.shape[1] + 1
    passes = math.ceil(all_columns / min(_widest_pass(form), columns * variant.most_threads))
    group = math.ceil(all_columns / (passes * columns))
    # A small batch is spread over as many multiprocessors as it can be.
    filled = min(USUAL_THREADS, variant.most_threads) if pairs * group > BUSY_THREADS else WARP
    threads = WARP * math.ceil(group * max(filled // group, 1) / WARP)

    rows = _pass_rows(form, group * columns)
    sweeps_back, number_size = job.name != "TOTAL", 1 if job.best else 2
    chart = edges = edge_flows = 0
    if sweeps_back:
        chart = threads * (rows + group - 1) * columns * len(form.edits) * number_size
    if passes > 1:
        one_list = threads // group * rows * machine.y_registers
        edges = one_list * (passes if sweeps_back else 2) * number_size
        edge_flows = one_list * 2 if sweeps_back else 0
    return Plan(variant, 1, threads, group, passes, rows, (chart, edges, edge_flows))


def _most_threads(machine: Machine) -> int:
    """As many whole warps as have room in shared memory for two rows' edges, going either way."""
    floats = machine.y_registers + max(machine.y_registers, machine.x_weights)
    return min(MOST_THREADS, SHARED_BYTES // (2 * 4 * floats) // WARP * WARP)


def _column_counts(form: Checked, machine: Machine, pairs: int) -> list[int]:
    """How many columns a thread could sweep, best first.

    With more, a thread reads each row once for more cells, but a pair keeps fewer threads busy.
    """
    wanted = _widest_pass(form) * max(pairs / BUSY_THREADS, 1 / _most_threads(machine))
    counts = [1]
    while counts[0] < min(wanted, MOST_COLUMNS) and 2 * counts[0] * machine.parts <= MOST_PARTS:
        counts.insert(0, 2 * counts[0])
    return counts


def _widest_pass(form: Checked) -> int:
    columns = form.shape[1] + 1
    return columns if form.band is None else min(columns, max(2 * form.band + 1, NARROWEST_PASS))


def _pass_rows(form: Checked, width: int) -> int:
    rows = form.shape[0] + 1
    if form.band is None or form.slanted:  # a slanted band is as steep as the lengths make it
        return rows
    longest_span = max(cast(int, edit.y_span) for edit in form.edits)  # a band allows no marks
    return min(rows, width + 2 * form.band + longest_span)
