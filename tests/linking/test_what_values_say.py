"""Families of pairs that one word, unit or part of a date keeps apart or brings together."""

import pandas as pd
import pytest

import jaxsp
from jaxsp.linking.columns.amounts import with_standard_amounts
from tests.linking.families import Inventor, probabilities

POINTS = ["North", "South", "East", "West"]
SCALES = [("g", "kg"), ("ml", "L"), ("mm", "m"), ("mg", "g"), ("MB", "GB")]


def product(rng):
    return f"{rng.words(2)} {rng.choice([100, 250, 330, 750])} {rng.choice(SCALES)[0]}"


def two_compass_points(rng):
    number, street = rng.randint(1, 300), rng.street()
    return [f"{number} {point} {street}" for point in rng.sample(POINTS, 2)]


def compass_point_added(rng):
    address = rng.address()
    return address, f"{address} {rng.choice(POINTS)}"


def compass_point_shortened(rng):
    number, street, point = rng.randint(1, 300), rng.street(), rng.choice(POINTS)
    return f"{number} {point} {street}", f"{number} {point[0]} {street}"


def funds_of_two_regions(rng):
    fund = rng.fund()
    return [f"{fund} {point}" for point in rng.sample(POINTS, 2)]


def funds_of_two_numbers(rng):
    fund = rng.fund()
    return [f"{fund} {numeral}" for numeral in rng.sample(["II", "III", "IV", "VII", "XII"], 2)]


def numeral_added(rng):
    fund = rng.fund()
    return fund, f"{fund} {rng.choice(['II', 'III', 'IV', '2'])}"


def two_units(rng):
    name, number = rng.words(2), rng.choice([5, 20, 500])
    return [f"{name} {number} {unit}" for unit in rng.choice(SCALES)]


def one_amount_in_two_units(rng):
    name, number, (small, large) = rng.words(2), rng.choice([0.5, 1, 1.5, 2]), rng.choice(SCALES)
    return f"{name} {number} {large}", f"{name} {int(1000 * number)}{small}"


def acronym(rng):
    words = rng.words(rng.randint(4, 5)).split()
    initials = rng.choice(["", "."]).join(word[0] for word in words).upper()
    words.insert(rng.randint(1, 3), rng.choice(["", "", "of"]))
    return initials, " ".join(words)


@pytest.mark.parametrize("one_table", [False, True])
@pytest.mark.parametrize(
    ("ordinary", "family"),
    [
        (Inventor.address, two_compass_points),
        (Inventor.address, compass_point_added),
        (Inventor.fund, funds_of_two_regions),
        (Inventor.fund, funds_of_two_numbers),
        (product, two_units),
    ],
)
def test_apart(ordinary, family, one_table):
    assert probabilities(ordinary, family, one_table).max() < 0.5


@pytest.mark.parametrize("one_table", [False, True])
@pytest.mark.parametrize(
    ("ordinary", "family"),
    [
        (Inventor.address, compass_point_shortened),
        (product, one_amount_in_two_units),
        (Inventor.fund, acronym),
    ],
)
def test_together(ordinary, family, one_table):
    assert probabilities(ordinary, family, one_table).min() > 0.5


@pytest.mark.parametrize("one_table", [False, True])
def test_an_added_numeral_is_in_doubt(one_table):
    found = probabilities(Inventor.fund, numeral_added, one_table)
    assert found.max() < 0.9 and found.median() > 0.05


def test_an_acronym_of_two_names_is_linked_to_neither_with_confidence():
    rng = Inventor(1)
    pairs = [acronym(rng) for _ in range(30)]
    others = [
        " ".join(word[0] + rng.word() for word in name.split() if word != "of") for _, name in pairs
    ]
    funds = [rng.fund() for _ in range(400)]
    left = pd.DataFrame(
        {"name": [short for short, _ in pairs] + list(map(rng.slipped, funds[:200]))}
    )
    right = pd.DataFrame({"name": [name for _, name in pairs] + others + funds})
    assert jaxsp.link(left, right, "name", threshold=0)["probability"][:30].median() < 0.5


def test_an_acronym_of_a_common_value_does_not_part_its_rows():
    venues = [acronym(Inventor(seed)) for seed in range(3)]

    def paper(rng):
        return rng.words(4), rng.choice(venues)[1]

    def abbreviated(rng):
        title, (short, long) = rng.words(4), rng.choice(venues)
        return (title, short), (title, long)

    assert probabilities(paper, abbreviated).min() > 0.5


@pytest.mark.parametrize("stem", ["Store", "Vodakix Depot No."])
def test_a_numbered_series_is_all_apart(stem):
    table = pd.DataFrame({"name": [f"{stem} {k}" for k in range(2000)]})
    assert jaxsp.dedupe(table, "name")["cluster_size"].max() == 1


@pytest.mark.parametrize(
    "text",
    ["AB-12 g", "1/2 l", "12 Mill Lane", "5 M's", "room 4 g-wing", "0g", "v2.5.1 mb", "1 000 ml"],
)
def test_what_is_no_amount_stays(text):
    assert with_standard_amounts(text) == text


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("1l", ["1.000 ml", "1,000\N{NO-BREAK SPACE}mL", "100  cl", "1,0 Litre"]),
        ("750ml", ["75 cl", "0.75 l", "0,750 l", "750 mls"]),
        ("1.024gb", ["1024 MB", "1.024 GB"]),
        ("1.125oz", ["1.125 oz"]),
        ("6x1l", ["6x1000ml", "6x1 L"]),
        ("1200m", ["1200 M", "1.2 km"]),
        ("1.25kg", ["1.250 kg", "1250g", "1.250 g"]),
    ],
)
def test_one_amount_has_one_spelling(expected, spellings):
    assert set(map(with_standard_amounts, spellings)) == {expected}


def test_eight_digits_may_end_in_the_year():
    left = pd.DataFrame({"born": ["25031984", "30121990", "01021984"]})
    right = pd.DataFrame({"born": ["1984-03-25", "1990-12-30", "1984-02-01", "1984-01-02"]})
    links = jaxsp.link(left, right, "born", kinds={"born": "date"}, threshold=0)
    assert links["right_id"].tolist() == [0, 1, 2]


def person(rng):
    return rng.words(2), rng.day()


@pytest.mark.parametrize("layout", ["{0}-{1}-{2}", "{0}{1}{2}", "{2}/{1}/{0}"])
def test_a_slip_that_makes_a_date_impossible(layout):
    def written(name, day):
        return name, layout.format(*day.split("-"))

    def pair(rng):
        name, day = person(rng)
        return written(name, day), written(name, f"{day[:8]}{rng.choice('456789')}{day[9]}")

    assert probabilities(lambda rng: written(*person(rng)), pair).min() > 0.5


def test_day_and_month_exchanged_count_for_more_than_another_day_of_that_year():
    def with_parts(change):
        def pair(rng):
            name, year, (month, day, *others) = (
                rng.words(2),
                rng.randint(1940, 1999),
                rng.sample(range(1, 13), 4),
            )
            second = change(month, day, others)
            return (name, f"{year}-{month:02}-{day:02}"), (
                name,
                "{}-{:02}-{:02}".format(year, *second),
            )

        return probabilities(person, pair).mean()

    assert with_parts(lambda month, day, _: (day, month)) > with_parts(lambda *parts: parts[2])
