import json
import pickle

import numpy as np
import pytest

from jaxsp import Matcher, Transducer


@pytest.fixture
def saved(matcher, tmp_path):
    matcher.save(tmp_path / "model.jaxsp")
    return tmp_path / "model.jaxsp"


def rewrite(path, arrays=(), **changes):
    with np.load(path) as archive:
        members = dict(archive)
    header = json.dumps(json.loads(members["header"].tobytes()) | changes)
    with path.open("wb") as file:
        np.savez(
            file, **members | {"header": np.frombuffer(header.encode(), np.uint8)} | dict(arrays)
        )


def test_a_loaded_matcher_is_whole(matcher, saved, companies):
    loaded, pairs = Matcher.load(saved), companies[1][0]
    assert (loaded.get_params(), loaded.model_) == (matcher.get_params(), matcher.model_)
    np.testing.assert_array_equal(loaded.predict_proba(pairs), matcher.predict_proba(pairs))


def test_foreign_newer_and_other_files_are_named(saved):
    with pytest.raises(ValueError, match="holds a matcher, not a transducer"):
        Transducer.load(saved)
    rewrite(saved, version=99)
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        Matcher.load(saved)
    for content in (b"", b"left,right\n", pickle.dumps([1])):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a jaxsp model file"):
            Matcher.load(saved)


def test_damage_is_an_error_or_harmless(matcher, saved):
    content, rng = saved.read_bytes(), np.random.default_rng(0)
    refused = 0
    for place in rng.integers(4, len(content), 30):
        flipped = content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            saved.write_bytes(damaged)
            try:
                np.testing.assert_equal(Matcher.load(saved).params_, matcher.params_)
            except ValueError as error:
                refused += 1
                assert (
                    "damaged" in str(error)
                    or "not a jaxsp model" in str(error)
                    or "limit" in str(error)
                )
    assert refused > 40


def test_a_pickle_inside_is_never_run(saved, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    rewrite(saved, {"params/final": np.array([Payload()])})
    with pytest.raises(ValueError, match="damaged"):
        Matcher.load(saved)
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_old_file(matcher, saved, monkeypatch):
    def fail(file, **arrays):
        file.write(b"partial")
        raise OSError("disk full")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez_compressed", fail)
    with pytest.raises(OSError, match="disk full"):
        matcher.save(saved)
    assert (list(saved.parent.iterdir()), saved.read_bytes()) == ([saved], before)
