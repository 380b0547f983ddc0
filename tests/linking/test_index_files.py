"""No saved row is lost, and no erased one is kept, whatever happens to the file."""

import datetime
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pandas as pd
import polars as pl
import pytest

from jaxsp import Index, Linker
from jaxsp.linking.index.sqlite_file import address_of

ROWS = [{"id": "1", "name": "acme tools"}, {"id": "2", "name": "zed bakery"}]
DAY = datetime.datetime(2020, 1, 2)


@pytest.fixture(scope="module")
def linker():
    return Linker("name").fit(ROWS)


@pytest.fixture
def path(linker, tmp_path):
    linker.index(ROWS).save(tmp_path / "index")
    return tmp_path / "index"


def row(name):
    return {"id": name, "name": name}


def ids(path):
    with Index.load(path) as index:
        return [found["id"] for found in index.clusters()]


def add_and_save(path, name):
    with Index.load(path) as index:
        index.add(row(name))
        index.save(path)


def python(program, *arguments):
    command = [sys.executable, "-c", f"import os, signal, sys, jaxsp\n{program}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("was_loaded", [False, True])
def test_a_save_does_not_undo_what_another_saved_since(linker, path, was_loaded):
    index = Index.load(path) if was_loaded else linker.index(ROWS)
    for target in (path, path.with_name("other"), path, path.with_name("other")):
        index.save(target)
    add_and_save(path, "theirs")
    index.add(row("ours"))
    for write in (index.save, index.backup):
        with pytest.raises(OSError, match="changed or replaced"):
            write(path)
    index.save(path.with_name("other"))
    assert (ids(path)[2:], ids(path.with_name("other"))[2:]) == (["theirs"], ["ours"])


def test_copying_the_file_does_not_let_a_second_writer_in(path):
    with Index.load(path) as index:
        index.add(row("ours"))
        shutil.copy(path, path.with_name("copy"))
        program = "index = jaxsp.Index.load(sys.argv[1]); index.remove('1')"
        assert "Another writer" in python(program, path).stderr
        index.backup(path.with_name("backup"))
        assert ids(path) == ["1", "2"]
        index.save(path)
    assert ids(path) == ids(path.with_name("backup")) == ["1", "2", "ours"]


def test_a_relative_path_goes_on_meaning_the_file_that_was_loaded(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    index = Index.load("index")
    index.add(row("ours"))
    (elsewhere := path.with_name("elsewhere")).mkdir()
    monkeypatch.chdir(elsewhere)
    index.save("index")
    assert ids(path) == ["1", "2", "ours"] and not os.listdir(elsewhere)


@pytest.mark.parametrize("replace", [os.replace, shutil.copy])
def test_an_open_index_follows_a_file_that_is_replaced(path, replace):
    other = path.with_name("other")
    reader, writer = Index.load(path), Index.load(path)
    Linker("town").fit_index([{"id": "9", "town": "ely"}]).save(other)
    replace(other, path)
    assert reader.search({"town": "ely"})[0]["id"] == "9"
    writer.add({"id": "10", "town": "bath"})
    Linker("town").fit_index([{"id": "11", "town": "ely"}]).save(other)
    replace(other, path)
    with pytest.raises(OSError, match="changed or replaced"):
        writer.save(path)
    writer.close()
    assert ids(path) == ["11"]


def test_an_open_index_takes_the_model_of_a_refit(path):
    def probability(index):
        return index.search({"name": "acme tool"})[0]["probability"]

    reader, writer = Index.load(path), Index.load(path)
    before = probability(reader)
    writer.add([row(f"acme {k}x") for k in range(60)])
    writer.refit()
    writer.save(path)
    assert probability(reader) == probability(writer) != pytest.approx(before)


def test_a_deleted_file_is_named_and_can_be_saved_again(path):
    index = Index.load(path)
    path.unlink()
    with pytest.raises(FileNotFoundError, match="moved or deleted"):
        index.add(row("ours"))
    index.save(path)
    assert ids(path) == ["1", "2"]


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        (DAY, 45376),
        (7, DAY),
        (7, True),
        (DAY, DAY.replace(tzinfo=datetime.UTC)),
        (7, []),
        (DAY, []),
    ],
)
def test_a_cell_that_would_change_its_meaning_is_refused(linker, stored, given):
    index = linker.index([ROWS[0] | {"cell": stored}])
    with pytest.raises(ValueError, match=r"Column 'cell' holds .* but the index has"):
        index.add(ROWS[1] | {"cell": given})
    assert [found["cell"] for found in index.clusters()] == [stored]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cells", [(7, 1.5), (1.5, 7), (["a"], []), ([], ["a"]), ([], []), (None, DAY), (7, None)]
)
def test_a_cell_is_kept_as_given(linker, cells):
    index = linker.index([ROWS[0] | {"cell": cells[0]}])
    index.add(ROWS[1] | {"cell": cells[1]})
    assert tuple(found["cell"] for found in index.clusters()) == cells


@pytest.mark.parametrize(
    ("cells", "kept"),
    [((2**60 + 1, 1.5), [str(2**60 + 1), "1.5"]), (("a", []), [["a"], []]), (("a", 7), ["a", "7"])],
)
def test_a_change_of_type_is_announced(linker, cells, kept):
    index = linker.index([ROWS[0] | {"cell": cells[0]}])
    with pytest.warns(UserWarning, match="all are kept as"):
        index.add(ROWS[1] | {"cell": cells[1]})
    assert [found["cell"] for found in index.clusters()] == kept


@pytest.mark.parametrize("table", [list, pd.DataFrame])
def test_a_number_among_dates_does_not_become_one(linker, table):
    index = linker.index(table([ROWS[0] | {"cell": DAY}, ROWS[1] | {"cell": 45376}]))
    assert pd.DataFrame(index.clusters())["cell"].tolist() == ["2020-01-02", "45376"]


@pytest.mark.parametrize("erased", [0, 255, 256, 299])
def test_an_erased_row_leaves_no_text(linker, tmp_path, erased):
    secrets = [f"secret{k:04}z" for k in range(300)]
    table = pl.DataFrame({"name": secrets}).with_columns(
        tags=pl.concat_list("name").cast(pl.List(pl.Categorical)),
        nested=pl.struct(pl.col("name").cast(pl.Categorical)),
    )
    linker.index(table).save(path := tmp_path / "index")
    with Index.load(path) as index:
        index.remove(erased)
        index.save(path)
        assert index.clusters()["tags"].to_list() == [[s] for s in secrets if s != secrets[erased]]
    assert secrets[erased].encode() not in path.read_bytes()


def test_it_opens_after_analyze(path):
    with sqlite3.connect(path) as connection:
        connection.execute("ANALYZE")
    add_and_save(path, "ours")
    assert ids(path) == ["1", "2", "ours"]


@pytest.mark.parametrize(
    ("place", "address"),
    [
        (PureWindowsPath(r"\\server\share\a b"), "file:////server/share/a%20b"),
        (PureWindowsPath(r"C:\data\index"), "file:///C:/data/index"),
        (PurePosixPath("/data/what?#"), "file:///data/what%3F%23"),
    ],
)
def test_sqlite_is_given_no_host(place, address):
    assert address_of(place) == address + "?mode=rw"


def test_an_id_with_a_nul_is_refused(linker, path):
    for change in (linker.index, Index.load(path).add):
        with pytest.raises(ValueError, match="cannot hold a NUL"):
            change([row("1\0x")])
    with pytest.raises(ValueError, match="is not in the index"):
        Index.load(path).remove("1\0x")


NO_ROOM = """
import resource
index = jaxsp.Index.load(sys.argv[1])
index.add([{"id": f"n{k}", "name": f"firm {k**3}"} for k in range(300)])
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]), resource.RLIM_INFINITY))
for target in (sys.argv[1] + "2", sys.argv[1], sys.argv[1]):
    try:
        index.save(target)
    except (OSError, ValueError) as error:
        print(error)
"""


def test_a_full_disk_is_named_and_no_later_save_pretends_to_work(path):
    whole, changes, again = python(NO_ROOM, path).stdout.splitlines()
    assert "disk is full" in whole and "index2" in whole and "undone" not in whole
    assert "disk is full" in changes and "changes were undone" in changes and "undone" in again
    assert ids(path) == ["1", "2"] and os.listdir(path.parent) == ["index"]


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_during_a_save_leaves_no_partial_file(tmp_path, stop):
    program = f"""
signal.signal({int(stop)}, signal.SIG_DFL)
from jaxsp._io.atomic import replacing
with replacing(sys.argv[1]):
    signal.raise_signal({int(stop)})
"""
    assert python(program, tmp_path / "index").returncode == -stop and not os.listdir(tmp_path)


def test_a_backup_that_has_since_been_changed_is_not_overwritten(path):
    copy = path.with_name("copy")
    with Index.load(path) as index:
        index.backup(copy)
        add_and_save(copy, "theirs")
        for write in (index.save, index.backup):
            with pytest.raises(OSError, match="changed or replaced"):
                write(copy)
    assert ids(copy)[2:] == ["theirs"]


def test_an_open_index_follows_a_backup_that_is_restored_after_a_refit(path):
    with Index.load(path) as index:
        index.backup(path.with_name("copy"))
        before = index.search({"name": "acme tool"})
        index.add([row(f"acme tools {k}") for k in range(9)])
        index.refit()
        index.save(path)
        os.replace(path.with_name("copy"), path)
        assert index.search({"name": "acme tool"}) == before


def test_leaving_a_block_warns_of_changes_that_were_not_saved(path):
    with pytest.warns(UserWarning, match="were discarded"), Index.load(path) as index:
        index.remove("1")
    assert ids(path) == ["1", "2"]
