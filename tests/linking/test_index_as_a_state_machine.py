"""Seeded sequences of changes, saves and kills, against a plain model in memory.

The things are so unlike that the right clusters are known, apart from how labels split them.
"""

import copy
import dataclasses
import json
import random
import signal
import string
import subprocess
import sys

import networkx as nx
import pytest

from jaxsp import Index, Linker

THINGS, STEPS = 12, 70
OTHER_PROCESS = """
import json, os, signal, sys, jaxsp
index = jaxsp.Index.load(sys.argv[1])
try:
    index.add(json.loads(sys.argv[2]))
except BlockingIOError:
    sys.exit(3)
if sys.argv[3] == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
index.save(sys.argv[1])
"""


def _things(count):
    rng = random.Random(0)

    def words(number):
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(number))

    return [{"name": words(3), "town": words(2), "thing": k} for k in range(count)]


EVERY_THING = _things(100)


def written(thing, rng):
    """As it is, or with a letter lost."""
    row, at = EVERY_THING[thing], rng.choice([3, 11, 19, 99])
    return row | {"name": row["name"][:at] + row["name"][at + 1 :]}


@pytest.fixture(scope="module")
def linker():
    rng = random.Random(0)
    return Linker(["name", "town"]).fit([written(k % 100, rng) for k in range(250)])


@dataclasses.dataclass
class State:
    rows: dict = dataclasses.field(default_factory=dict)  # by id
    labels: dict = dataclasses.field(default_factory=dict)  # by pair of ids

    def groups(self, with_things):
        graph = nx.Graph([pair for pair, label in self.labels.items() if label])
        graph.add_nodes_from(self.rows)
        if with_things:
            graph.add_edges_from((name, row["thing"]) for name, row in self.rows.items())
        return [group & self.rows.keys() for group in nx.connected_components(graph)]

    def has_non_match_within(self, group):
        return any(not label and set(pair) <= group for pair, label in self.labels.items())


class Machine:
    def __init__(self, linker, path, seed):
        self.rng, self.path, self.state, self.ids = random.Random(seed), path, State(), 0
        first = self.new_rows(15)
        self.state.rows = {row["id"]: row for row in first}
        linker.index(first).save(path)
        self.index, self.saved = Index.load(path), copy.deepcopy(self.state)
        self.is_writing, self.mirror, self.live, self.seen = False, {}, set(), None

    def row(self, name):
        note = self.rng.choice(["a", "b", None])
        return {"id": name, **written(self.rng.randrange(THINGS), self.rng), "note": note}

    def new_rows(self, count):
        self.ids += count
        return [self.row(f"r{k:03}") for k in range(self.ids - count, self.ids)]

    def some(self, count):
        return sorted(self.rng.sample(sorted(self.state.rows), count))

    def store(self, method, rows):
        before = self.state.rows.copy()
        results = method(rows)
        self.state.rows |= {row["id"]: row for row in rows}
        self.is_writing = True
        now = self.clusters()
        for row, result in zip(rows, results, strict=True):
            assert (result["id"], result["cluster_id"]) == (row["id"], now[row["id"]]["cluster_id"])
            assert (result["status"] == "unchanged") == (before.get(row["id"]) == row)

    def add(self):
        self.store(self.index.add, self.new_rows(self.rng.randint(1, 4)))

    def update(self):
        self.store(self.index.update, list(map(self.row, self.some(2))))

    def upsert(self):
        same, changed = self.some(2)
        self.store(self.index.upsert, [self.row(changed), *self.new_rows(1), self.state.rows[same]])

    def remove(self):
        if len(self.state.rows) > 8:
            self.index.remove(gone := self.some(2))
            self.state.rows = {k: row for k, row in self.state.rows.items() if k not in gone}
            labels = self.state.labels.items()
            self.state.labels = {pair: x for pair, x in labels if set(gone).isdisjoint(pair)}
            self.is_writing = True

    def label(self):
        group = sorted(self.rng.choice(self.state.groups(with_things=True)))
        within = len(group) > 1 and self.rng.random() < 0.7
        pair = tuple(sorted(self.rng.sample(group, 2)) if within else self.some(2))
        after = State(self.state.rows, self.state.labels | {pair: self.rng.randint(0, 1)})
        if any(map(after.has_non_match_within, after.groups(with_things=False))):
            with pytest.raises(ValueError, match="contradict"):
                self.index.label([(*pair, after.labels[pair])])
        else:
            self.index.label([(*pair, after.labels[pair])])
            self.state, self.is_writing = after, True

    def withdraw(self):
        if self.state.labels:
            self.index.withdraw([pair := self.rng.choice(sorted(self.state.labels))])
            del self.state.labels[pair]
            self.is_writing = True

    def save(self):
        self.index.save(self.path)
        self.saved, self.is_writing = copy.deepcopy(self.state), False

    def reopen(self):
        self.index.close()
        self.index, self.state = Index.load(self.path), copy.deepcopy(self.saved)
        if self.is_writing:  # the mirror has followed changes that are now undone
            self.mirror, self.live, self.seen, self.is_writing = {}, set(), None, False

    def other_process(self, ending="save"):
        if self.rng.random() < 0.7:
            self.save()
        rows = self.new_rows(2)
        command = [sys.executable, "-c", OTHER_PROCESS, self.path, json.dumps(rows), ending]
        status = subprocess.run(command).returncode
        assert status == (3 if self.is_writing else -signal.SIGKILL if ending == "kill" else 0)
        if status == 0:
            self.state.rows |= {row["id"]: row for row in rows}
            self.saved = copy.deepcopy(self.state)

    def kill(self):
        self.other_process("kill")

    def clusters(self):
        return {row["id"]: row for row in self.index.clusters()}

    def follow_the_feed(self):
        for line in self.index.changes(self.seen, by_row=True):
            change, old = line.pop("change"), line.pop("old_cluster_id")
            del line["revision"]
            if change == "new cluster":
                self.live.add(line["cluster_id"])
            elif change == "deleted cluster":
                self.live.remove(old)
            elif change == "removed":
                del self.mirror[line["id"]]
            else:
                assert self.mirror.get(line["id"], {}).get("cluster_id") == old
                self.mirror[line["id"]] = line
        self.seen = self.index.revision

    def check(self):
        found, state = self.clusters(), self.state
        for row in found.values():
            del row["cluster_size"]
        self.follow_the_feed()
        assert self.mirror == found and self.live == {row["cluster_id"] for row in found.values()}
        cluster = {name: row.pop("cluster_id") for name, row in found.items()}
        assert found == state.rows
        stored = {(x["left_id"], x["right_id"]): x["label"] for x in self.index.labels()}
        assert stored == state.labels
        assert all((cluster[a] == cluster[b]) == label for (a, b), label in state.labels.items())
        for group in state.groups(with_things=True):
            ids = {cluster[name] for name in group}
            assert {name for name in cluster if cluster[name] in ids} == group
            assert len(ids) == 1 or state.has_non_match_within(group)
        (name,) = self.some(1)
        matches = self.index.search(state.rows[name], top=None, screening=True)
        assert cluster[name] in {match["cluster_id"] for match in matches}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(1, 5))]
)
def test_it_agrees_with_a_plain_model(linker, tmp_path, seed):
    machine = Machine(linker, tmp_path / "index", seed)
    usual = "add add update upsert remove label label label withdraw save save reopen".split()
    steps = [*machine.rng.choices(usual, k=STEPS), "other_process", "other_process", "kill"]
    for step in machine.rng.sample(steps, len(steps)):
        getattr(machine, step)()
        machine.check()
