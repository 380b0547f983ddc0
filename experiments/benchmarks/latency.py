"""A script that takes SEED, and prints the milliseconds of small calls of predict_proba."""

import json
import random
import sys

import numpy as np

import jaxsp
from experiments.data import datasets
from experiments.support.timing import seconds_for

CALLS, MOST_PAIRS, LONGEST = 300, 100, 80

if __name__ == "__main__":
    rng, text = random.Random(int(sys.argv[1])), " ".join(datasets.restaurant("name").strings)
    matcher = jaxsp.Matcher.pretrained()

    def call(pairs: int, shortest: int, longest: int) -> float:
        def string() -> str:
            start = rng.randrange(len(text) - longest)
            return text[start : start + rng.randint(shortest, longest)]

        batch = [(string(), string()) for _ in range(pairs)]
        return 1000 * seconds_for(matcher.predict_proba, batch)

    first = call(1, 24, 24)
    mixed = [call(rng.randint(1, MOST_PAIRS), 1, rng.randint(1, LONGEST)) for _ in range(CALLS)]
    mixed.append(call(MOST_PAIRS, LONGEST, LONGEST))
    slowest = f"slowest of {len(mixed)} later calls, of up to 100 pairs of up to 80 characters"
    found = {
        "the first call": first,
        slowest: max(mixed),
        "one pair of 24 characters, median": np.median([call(1, 24, 24) for _ in range(CALLS)]),
    }
    print(json.dumps(found))
