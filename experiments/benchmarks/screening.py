"""What `Matcher.extract` saves and misses by screening, beside sweeping every pair."""

import argparse
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import jaxsp
from experiments.data import tables
from experiments.support import report
from jaxsp.matching.native_comparer import NativeComparer

TITLES = ("Hospital", "Museum", "FootballLeagueSeason", "Amphibian")


def _problems() -> Iterator[tuple[str, list[str], list[str]]]:
    """Each set's name, queries and choices."""
    for name, (folder, on) in tables.GIVEN.items():
        left, right = (tables.read(f"{folder}/table{side}.csv") for side in "AB")
        yield name, list(left[on[0]]), list(right[on[0]])
    for name in TITLES:
        left, right = (tables.read(f"autofj/{name}/{side}.csv") for side in ("right", "left"))
        yield name, list(left["title"]), list(right["title"])


def _both_ways(call: Callable) -> tuple[list, list[str]]:
    """Results with every sweep and with screening; then both times and the share of sweeps."""
    results, times, sweeps, sweep = [], [], [], NativeComparer.similarities
    for screening in (mock.patch.object(NativeComparer, "outline", lambda *_: None), None):
        counting = mock.patch.object(
            NativeComparer, "similarities", autospec=True, side_effect=sweep
        )
        with screening or contextlib.nullcontext(), counting as counted:
            start = time.perf_counter()
            results.append(call())
            times.append(f"{time.perf_counter() - start:.1f}")
        sweeps.append(sum(len(one.args[2]) for one in counted.call_args_list))
    return results, [*times, f"{sweeps[1] / sweeps[0]:.0%}"]


def measure_screening(args: argparse.Namespace, folder: Path) -> None:
    rows = []
    for name, queries, choices in _problems():
        matcher = jaxsp.Matcher.pretrained(queries + choices)
        best, costs = _both_ways(functools.partial(matcher.extract, queries[:200], choices))
        exact, screened = map(_chosen_pairs, best)
        rows.append([name, *costs, f"{len(exact - screened)} of {len(exact):,}"])
        if args.quick:
            break
    header = ["", "seconds, all swept", "screened", "sweeps made", "best five missed"]
    report.print_table("Screening in extract, 200 queries", header, rows)


def _chosen_pairs(extracted: list) -> set[tuple[int, int]]:
    return {(query, choice.position) for query, row in enumerate(extracted) for choice in row}
