import numpy as np
import pytest

from jaxsp.linking.columns.conventions import column_format
from jaxsp.linking.columns.kinds import ColumnFormat, in_format
from jaxsp.linking.model.formulas import NO_RIVAL, best_rivals


def spellings(*columns):
    format, conventions = column_format(columns, range(len(columns)))
    found = zip(columns, conventions, strict=True)
    return format.kind, *([in_format(t, format, way)[0] for t in texts] for texts, way in found)


def test_each_table_has_its_own_conventions():
    numbers = ["1200.5", "1234", "-3"]
    found = spellings(["$1,200.50", "1,234", "-3.0"], ["1.200,5 €", "1.234", "-3"])
    assert found == ("number", numbers, numbers)
    dates = ["2020-03-25", "2020-04-01", "1999-12-02"]
    found = spellings(["25/3/2020", "1.4.20", "2 dec 1999"], ["3/25/20", "4/1/2020", "1999-12-02"])
    assert found == ("date", dates, dates)


def test_codes_are_not_quantities():
    codes = ["2134", "1e5", "7"]
    assert spellings(["02134", "1e5", "007"], codes) == ("code", codes, codes)
    assert in_format("12345678901234567891", ColumnFormat("number"))[0] == "12345678901234567891"


@pytest.mark.parametrize("seed", range(5))
def test_rivals_agree_with_a_search(seed):
    rng = np.random.default_rng(seed)
    pairs = np.unique(np.sort(rng.integers(8, size=(15, 2)), axis=1), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    scores = rng.integers(-3, 3, len(pairs)).astype(float)
    others = ~np.eye(len(pairs), dtype=bool)
    truth = [
        [scores[others[k] & (pairs == record).any(1)].max(initial=NO_RIVAL) for record in pair]
        for k, pair in enumerate(pairs)
    ]
    np.testing.assert_array_equal(best_rivals(pairs, scores), truth)
