import os
import subprocess
import sys

import pytest

from tests.conftest import EXAMPLES, needs_library

PROGRAM = """
import csv, multiprocessing, sys
import jaxsp
from jaxsp._runtime import cpus

cpus._allowed = lambda: 2  # so that the search starts threads on any machine
rows = list(csv.DictReader(open(sys.argv[1], encoding="utf-8")))
index = jaxsp.Linker("name").fit_index(rows)


def work():
    return jaxsp.dedupe(rows, "name"), index.search(rows)


in_parent = work()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work).get(timeout=120) == in_parent
"""


@needs_library
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_after_a_search_gets_the_same_answers():
    subprocess.run([sys.executable, "-c", PROGRAM, EXAMPLES / "suppliers.csv"], check=True)
