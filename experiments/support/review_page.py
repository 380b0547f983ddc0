"""Reads the questions from a review page."""

import json
import re
from pathlib import Path

import numpy as np


def asked_pairs(page: Path) -> np.ndarray:
    """The row numbers of the pairs that the page asks about, in the order asked."""
    found = re.search(r'id="excerpt"[^>]*>(.*?)</script>', page.read_text("utf-8"), re.DOTALL)
    excerpt = json.loads(found[1])
    ids = np.array([int(row["id"]) for row in excerpt["rows"]])
    return ids[[excerpt["pairs"][k][0] for k in excerpt["questions"]]]
