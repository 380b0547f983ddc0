"""What skipping the sweep saves and costs, beside the same calls with every pair swept."""

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import pandas as pd

import jaxsp
from experiments.data import tables
from experiments.support import report
from jaxsp.matching.native_comparer import NativeComparer

TITLES = ("Hospital", "Museum", "FootballLeagueSeason", "Amphibian")
IDS = ["left_id", "right_id"]


def _problems() -> Iterator[tuple[str, list[pd.DataFrame], list[str], pd.DataFrame]]:
    for name, (folder, on) in tables.GIVEN.items():
        pairs = pd.concat(tables.given_split(folder, part) for part in ("train", "valid", "test"))
        both = [tables.read(f"{folder}/table{side}.csv") for side in "AB"]
        yield name, both, on, pairs.query("label == '1'")[IDS].drop_duplicates()
    for name in TITLES:
        *both, truth = (tables.read(f"autofj/{name}/{t}.csv") for t in ("right", "left", "gt"))
        yield name, both, ["title"], truth[["id_r", "id_l"]].set_axis(IDS, axis=1)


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
    linked, extracted = [], []
    for name, both, on, truth in _problems():
        links, costs = _both_ways(lambda: jaxsp.link(*both, on))  # noqa: B023
        f1 = [f"{2 * len(found.merge(truth)) / (len(found) + len(truth)):.4f}" for found in links]
        shared = links[0].merge(links[1], on=IDS)
        moved = (shared["probability_x"] - shared["probability_y"]).abs().max()
        linked.append([name, *costs, *f1, f"{moved:.4f}"])

        queries, choices = (list(table[on[0]]) for table in both)
        matcher = jaxsp.Matcher.pretrained(queries + choices)
        best, costs = _both_ways(lambda: matcher.extract(queries[:200], choices))  # noqa: B023
        exact, found = ({(k, c.position) for k, row in enumerate(b) for c in row} for b in best)
        extracted.append([name, *costs, f"{len(exact - found)} of {len(exact):,}"])
        if args.quick:
            break
    header = ["", "seconds, all swept", "screened", "sweeps made"]
    more = ["F1, all swept", "screened", "largest change of probability"]
    report.print_table("Screening in link, with no labels", [*header, *more], linked)
    report.print_table(
        "Screening in extract, 200 queries", [*header, "best five missed"], extracted
    )
