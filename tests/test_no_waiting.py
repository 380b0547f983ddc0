"""What a call does not do: compile, import, encode or compare again. Nothing here is timed."""

import collections
import contextlib
import os
import random
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxsp
from jaxsp._runtime import cpus
from jaxsp.models.word_crf.native import NativePool
from jaxsp.text.words import WordPool
from tests.conftest import EXAMPLES, ON, needs_library


@contextlib.contextmanager
def compilations():
    seen = []

    def note(event, _, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def random_pairs(rng, most, longest):
    def text():
        return "".join(rng.choices("abcde ", k=rng.randint(1, longest)))

    return [(text(), text()) for _ in range(rng.randint(1, most))]


@needs_library
def test_the_default_model_compiles_nothing(companies, tables, tmp_path):
    with compilations() as seen:
        jaxsp.Matcher().fit(*companies[0]).save(tmp_path / "model")
        matcher = jaxsp.Matcher.load(tmp_path / "model")
        matcher.predict_proba(random_pairs(random.Random(0), 100, 300))
        matcher.explain("acme ltd", "acme")
        jaxsp.link(*tables[:2], ON, labels=tables[2][:20], report=tmp_path / "page.html")
    assert seen == []


def test_a_jax_model_compiles_a_few_shapes_for_any_number_of_calls():
    rng, matcher = random.Random(0), jaxsp.Matcher("levenshtein")
    matcher.fit([("a", "a"), ("a", "b")], [1, 0])
    with compilations() as seen:
        for _ in range(60):
            matcher.predict_proba(random_pairs(rng, 100, rng.randint(1, 80)))
    assert 1 <= len(seen) <= 4  # one for each size from 16 to 128


@needs_library
def test_linking_encodes_each_string_once_and_sweeps_each_pair_once(tables, monkeypatch):
    pools, swept = [], collections.Counter()
    encode, sweep = WordPool.__init__, NativePool.totals

    def encoding(pool, strings):
        pools.append(strings)
        encode(pool, strings)

    def sweeping(native, weights, ids, *rest):
        swept.update((id(native.pool), *pair) for pair in ids.tolist())
        return sweep(native, weights, ids, *rest)

    monkeypatch.setattr(WordPool, "__init__", encoding)
    monkeypatch.setattr(NativePool, "totals", sweeping)
    jaxsp.link(*tables[:2], "name")
    assert len(pools) == 1 and len(set(pools[0])) == len(pools[0])
    assert 0 < sum(swept.values()) <= 1.02 * len(swept)  # two records can share a value


@needs_library
def test_extract_spares_sweeps_and_keeps_the_answers(tables, monkeypatch):
    counts, sweep = [0], NativePool.totals

    def counting(native, weights, ids, *rest):
        counts[-1] += len(ids)
        return sweep(native, weights, ids, *rest)

    monkeypatch.setattr(NativePool, "totals", counting)
    matcher, queries, choices = jaxsp.Matcher.pretrained(), tables[0]["name"], tables[1]["name"]
    truth = matcher.cdist(queries, choices)
    counts.append(0)
    best = [found[0].probability for found in matcher.extract(queries, choices, limit=1)]
    np.testing.assert_allclose(best, truth.max(axis=1), rtol=1e-4)
    assert counts[-1] < 0.5 * truth.size


def command(*arguments, **environment):
    """Its messages, with a line for each module that it imported."""
    line = [sys.executable, "-X", "importtime", "-m", "jaxsp", *map(str, arguments)]
    done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stderr


def imported(*arguments):
    return {line.split("|")[-1].strip() for line in command(*arguments).splitlines()}


def test_help_imports_nothing_heavy():
    assert not imported("link", "--help") & {"jax", "numpy", "pyarrow", "sklearn"}


@needs_library
def test_linking_imports_no_jax():
    found = imported("dedupe", EXAMPLES / "suppliers.csv", "--on", "name")
    assert "numpy" in found and not found & {"jax", "optax", "sklearn", "matplotlib"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")
def test_damaged_compiled_programs_are_rebuilt(tmp_path):
    jaxsp.Matcher("levenshtein").fit([("a", "a"), ("a", "b")], [1, 0]).save(tmp_path / "model")
    line = "score", EXAMPLES / "test.csv", "--model", tmp_path / "model"
    settings = {"XDG_CACHE_HOME": str(tmp_path), "JAXSP_SWEEP": "scan"}
    command(*line, **settings)
    entries = list((tmp_path / "jaxsp" / "xla").glob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(b"damaged")
    assert "warning:" not in command(*line, **settings)
    assert all(entry.stat().st_size > 100 for entry in entries)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_threads_obey_the_cpu_limit(monkeypatch):
    program = """
import os
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
from jaxsp._runtime.cpus import thread_limit
assert thread_limit() == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    monkeypatch.setenv(cpus.XLA_LIMIT, "1")
    assert cpus.thread_limit() == 1
