"""Small calls of predict_proba in one process: SEED. It prints milliseconds."""

import json
import random
import sys
import time

import numpy as np

import jaxsp
from experiments.data import datasets

CALLS, MOST_PAIRS, LONGEST = 300, 100, 80

if __name__ == "__main__":
    rng, text = random.Random(int(sys.argv[1])), " ".join(datasets.restaurant("name").strings)
    matcher = jaxsp.Matcher.pretrained()

    def call(pairs: int, shortest: int, longest: int) -> float:
        def string() -> str:
            start = rng.randrange(len(text) - longest)
            return text[start : start + rng.randint(shortest, longest)]

        batch = [(string(), string()) for _ in range(pairs)]
        start = time.perf_counter()
        matcher.predict_proba(batch)
        return 1000 * (time.perf_counter() - start)

    first = call(1, 24, 24)
    mixed = [call(rng.randint(1, MOST_PAIRS), 1, rng.randint(1, LONGEST)) for _ in range(CALLS)]
    mixed.append(call(MOST_PAIRS, LONGEST, LONGEST))
    found = {
        "the first call": first,
        f"slowest of {len(mixed)} later calls, of up to 100 pairs of up to 80 characters": max(
            mixed
        ),
        "one pair of 24 characters, median": np.median([call(1, 24, 24) for _ in range(CALLS)]),
    }
    print(json.dumps(found))
