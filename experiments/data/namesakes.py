"""A generated table of people with common names and a birth date, so that many agree by chance."""

import datetime
import random
import string

import pandas as pd

from experiments.data.table_suite import Job

FIRST_NAMES, SURNAMES, COPIES = 150, 100, 0.1
_ONSETS = "b br c ch d f g gr h j k l m n p r s sh st t v w z".split()
_VOWELS = "a a e e i o u ie ou".split()
_ENDINGS = "n r s l son ton ley ck ra na".split()


def namesakes(rows: int, seed: int = 0) -> Job:
    """A tenth of the rows are copies of others, each with one slip in a name or a digit."""
    rng = random.Random(seed)

    def names(count: int) -> list[str]:
        found: dict[str, None] = {}
        while len(found) < count:
            syllables = (
                rng.choice(_ONSETS) + rng.choice(_VOWELS) for _ in range(rng.randint(1, 2))
            )
            found["".join(syllables) + rng.choice(_ENDINGS)] = None
        return list(found)

    def slipped(text: str) -> str:
        k = rng.choice([k for k, character in enumerate(text) if character != "-"])
        if text[k].isdigit():
            return text[:k] + rng.choice(string.digits.replace(text[k], "")) + text[k + 1 :]
        letter = rng.choice(string.ascii_lowercase.replace(text[k], ""))
        return text[:k] + rng.choice(["", letter, text[k] + letter]) + text[k + 1 :]

    def drawn(pool: list[str]) -> str:
        """The commonest name is in about a tenth of the rows."""
        return pool[int(len(pool) * rng.random() ** 2)]

    firsts, lasts, people = names(FIRST_NAMES), names(SURNAMES), []
    for _ in range(rows - int(COPIES * rows)):
        born = datetime.date(1935, 1, 1) + datetime.timedelta(rng.randrange(25_000))
        people.append([drawn(firsts), drawn(lasts), str(born)])
    copied = rng.sample(range(len(people)), rows - len(people))
    copies = [list(people[k]) for k in copied]
    for copy in copies:
        column = rng.randrange(len(copy))
        copy[column] = slipped(copy[column])
    table = pd.DataFrame(people + copies, columns=["first_name", "surname", "dob"])
    return Job.of([table], [[*range(len(people)), *copied]])
