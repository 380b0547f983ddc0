"""Families of dates, numbers, phones and codes, each against the value that it was written from."""

import datetime
import random

import pandas as pd
import phonenumbers
import pytest

import jaxsp
from jaxsp.linking.columns.column import sample_of
from jaxsp.linking.columns.conventions import column_format
from jaxsp.linking.columns.kinds import ColumnFormat, in_format
from jaxsp.text.symbols import normalize_all
from tests.linking.planted import LEFT

DAYS = [datetime.date.fromisoformat(text) for text in LEFT["born"]]
ISO = list(map(str, DAYS))


def read(*columns):
    format, conventions = column_format(list(map(sample_of, columns)), range(len(columns)))
    found = zip(map(normalize_all, columns), conventions, strict=True)
    return format, *([in_format(text, format, way)[0] for text in texts] for texts, way in found)


def agreeing(left, right, **options):
    """The pairs of rows whose values are equal, as a rule sees them."""
    tables = (
        pd.DataFrame({"a": cells, "name": side}) for cells, side in [(left, "x"), (right, "y")]
    )
    links = jaxsp.link(*tables, "name", same_if="a", top=None, threshold=1, **options)
    return set(zip(links["left_id"], links["right_id"], strict=True))


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%b %d,%Y",
            "%B %d, %Y",
            "%a, %d %b %Y",
            "%A %d %B %Y",
            "%d%b%Y",
            "%Y %b %d",
            "%Y年%m月%d日",
        ),
        *("%Y-%m-%d 00:00:00 UTC", "%Y-%m-%dT00:00:00+05:30", "%a %b %d 00:00:00 EST %Y"),
        *("%a, %d %b %Y 00:00:00 -0800", "%a %d/%m/%Y", "%m/%d/%Y 12:00 AM"),
        *("%d %m %Y", "\u200f%d/%m/%Y", "%d/%m/%y", "%m-%d-%y", "%d-%b-%y", "%b %d,%y"),
    ],
)
def test_a_date_is_the_one_written(form):
    format, found, _ = read([day.strftime(form) for day in DAYS], ISO)
    assert format.kind == "date" and found == ISO


@pytest.mark.parametrize("text", ["mar 25", "march 1987", "sat, 1 feb", "12 may road", "1.2.3"])
def test_no_part_of_a_date_is_filled_in(text):
    assert in_format(text, ColumnFormat("date"))[0] == text


@pytest.mark.parametrize("years", [range(1912, 1999), range(1931, 2025), range(2015, 2060)])
def test_the_century_is_that_of_the_other_values(years):
    days = [datetime.date(year, 2, 20) for year in years]
    whole = [*map(str, days), "1900-01-01", "9999-12-31"]
    assert read([day.strftime("%d/%m/%y") for day in days], whole)[1] == whole[:-2]


@pytest.mark.parametrize("whole", ["2024-03-14", "1931-03-14"])
def test_one_whole_year_does_not_move_the_century_far(whole):
    found = read(["25/06/85", "13/01/45", "13/01/05", whole])[1]
    assert [date[:4] for date in found[:3]] == ["1985", "1945", "2005"]


@pytest.mark.parametrize("form", ["202401{0:02}-{0:04}", "2024-01-{0:02}-05", "2019-2837{0:02}"])
def test_a_serial_number_after_a_date_is_a_code(form):
    assert read([form.format(k) for k in range(1, 29)])[0].kind == "code"


def test_an_index_keeps_its_century_and_region(tmp_path):
    rows = pd.DataFrame({"born": ["1939-02-21", "1975-06-01"], "tel": ["+7 912 345-67-89", ""]})
    jaxsp.Linker(["born"], same_if=["born", "tel"]).fit_index(rows).save(tmp_path / "index")
    with jaxsp.Index.load(tmp_path / "index") as index:
        for query in ({"born": "21/02/39", "tel": ""}, {"born": "", "tel": "8 (912) 345-67-89"}):
            assert [(row["id"], row["probability"]) for row in index.search(query)] == [(0, 1)]


def test_in_a_column_of_both_orders_either_counts():
    rng = random.Random(0)
    mixed = [day.strftime(rng.choice(["%d/%m/%Y", "%m/%d/%Y"])) for day in DAYS]
    with pytest.warns(UserWarning, match="both day-first and month-first"):
        assert agreeing(mixed, ISO) >= {(k, k) for k in range(len(ISO))}
    for option in ("must_agree", "block"):
        with pytest.warns(UserWarning, match="counts as either"):
            links = jaxsp.link(LEFT.assign(born=mixed), LEFT, ["last", "born"], **{option: "born"})
        assert (links["left_id"] == links["right_id"]).sum() == len(LEFT)


def test_mixed_queries_do_not_change_an_indexs_blocks():
    index = jaxsp.Linker("name", block="born").fit_index(LEFT[["name", "born"]])
    written = [day.strftime("%d/%m/%Y") for day in DAYS]
    queries = LEFT[["name"]].assign(born=["12/25/1950", *written[1:]])
    with pytest.warns(UserWarning, match="is read day first"):
        assert len(index.search(queries)) >= len(LEFT) - 1


def test_dates_that_show_no_order_get_a_warning():
    with pytest.warns(UserWarning, match="'03/04/1987' is read month first"):
        assert agreeing(["03/04/1987"], ["1987-04-03", "1987-03-04"]) == {(0, 1)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("convention", "left", "right"),
    [
        ("day first", ["03/04/1987", "12/25/2001"], ["1987-04-03", "1987-03-04"]),
        ("day first:month first", ["03/04/1987"], ["04/03/1987", "03/04/1987"]),
        ("Day first, years to 1999", ["03/04/10"], ["1910-04-03", "2010-04-03"]),
        ("decimal comma", ["1.234"], ["1234", "1,234"]),
        ("hu", ["06 1 472 5091"], ["+36 1 472 5091", "+36 61 472 5091"]),
    ],
)
def test_a_convention_can_be_stated(convention, left, right):
    assert agreeing(left, right, conventions={"a": convention}) == {(0, 0)}


def test_a_stated_convention_is_reported_and_saved(tmp_path, capsys):
    left, right = [{"a": "03/04/1987"}, {"a": "12/25/2001"}], [{"a": "1987-04-03"}]
    saving = {"save_model": tmp_path / "model", "verbose": True}
    jaxsp.link(left, right, "a", conventions={"a": "day first, years to 2010"}, **saving)
    assert "a (date: day first, two-digit years to 2010)" in capsys.readouterr().err
    links = jaxsp.link(left, right, "a", model=tmp_path / "model", must_agree="a", threshold=0)
    assert [row["left_id"] for row in links] == [0]


@pytest.mark.parametrize("text", ["UK", "day first, GB", "day first:decimal comma", "", None])
def test_an_unknown_convention_is_refused(text):
    with pytest.raises(ValueError, match="convention"):
        agreeing(["1"], ["1"], conventions={"a": text})


@pytest.mark.parametrize(
    "form",
    [
        "({})",
        "{}-",
        "−{}",
        "– {}",
        "(${})",
        "\u200e-{} ₪",
        "- £{}",
        "-{} zł",
        "$({})",
        "{}- €",
        "({}) EUR",
    ],
)
def test_a_negative_amount(form):
    amounts = [300, 0.5, 1200.25, 7_000_000]
    format, found = read([form.format(f"{amount:,.2f}") for amount in amounts])
    assert format.kind == "number" and list(map(float, found)) == [-amount for amount in amounts]


@pytest.mark.parametrize("region", ["GB", "US", "AU", "RU", "IN", "IT", "ZA", "HU", "BR", "CN"])
def test_a_phone_is_the_same_at_home_and_from_abroad(region):
    numbers = [phonenumbers.example_number(region) for _ in range(20)]
    for k, number in enumerate(numbers):
        number.national_number += 7 * k
    forms = phonenumbers.PhoneNumberFormat.NATIONAL, phonenumbers.PhoneNumberFormat.INTERNATIONAL
    format, *found = read(
        *([phonenumbers.format_number(n, form) for n in numbers] for form in forms)
    )
    assert (format.kind, format.region) == ("phone", region)
    assert found == [[str(number.national_number) for number in numbers]] * 2


@pytest.mark.parametrize("region", [None, "US", "GB", "FR"])
def test_no_digit_of_a_british_phone_is_lost(region):
    for area in range(113, 119):
        for text in (f"0{area} 496 0123", f"0{area} 496 0123 (home)", f"{area}4960123.0"):
            assert in_format(text, ColumnFormat("phone", region=region))[0] == f"{area}4960123"


def test_a_region_is_found_from_national_numbers_alone():
    assert read([f"0113 496 0{k}" for k in range(100, 130)])[0].region == "GB"


@pytest.mark.parametrize("form", ["{:.5E}", "{:.2e}"])
@pytest.mark.parametrize("rounded", [5, 40])
def test_a_rounded_barcode_is_missing(form, rounded):
    codes = [5012345000000 + 1009 * k for k in range(40)]
    cells = [form.format(code) if k < rounded else str(code) for k, code in enumerate(codes)]
    table = pd.DataFrame({"name": LEFT["name"][:40], "barcode": cells})
    with pytest.warns(UserWarning, match="'barcode'.* rounded"):
        found = jaxsp.dedupe(table, ["name", "barcode"], same_if="barcode", same_if_limit=100)
    assert found["cluster_size"].max() == 1


def test_a_quantity_may_have_an_exponent():
    assert read(["6.02E+23", "1.5e+12", "12.5", "300"])[0].kind == "number"
    assert agreeing(["5.1E+12"], ["5100000000000"], kinds={"a": "number"}) == {(0, 0)}


def test_an_earlier_model_reads_values_as_it_did():
    for kind, text in [("date", "2020-02-01 00:00:00 utc"), ("number", "(300.00)")]:
        assert in_format(text, ColumnFormat(kind, legacy=True))[0] == text
    assert in_format("0113 496 0123", ColumnFormat("phone", legacy=True))[0] == "960123"


@pytest.mark.parametrize("zero", "０٠۰०")
def test_digits_of_any_script(zero):
    digits = {ord("0") + k: ord(zero) + k for k in range(10)}
    for texts in (ISO, ["1200.5", "-3"], ["a1207", "b33"]):
        assert read([text.translate(digits) for text in texts])[1] == texts
