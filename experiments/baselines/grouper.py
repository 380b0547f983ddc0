"""A script that links generated people by string_grouper: LEFT RIGHT OUTPUT MIN_SIMILARITY."""

import sys

import pandas as pd
import string_grouper

if __name__ == "__main__":
    *paths, output, least = sys.argv[1:]
    tables = (pd.read_csv(path, keep_default_na=False) for path in paths)
    left, right = (t["name"] + " " + t["address"] + " " + t["city"] for t in tables)
    best = string_grouper.match_most_similar(right, left, min_similarity=float(least))
    found = best["most_similar_index"].dropna().astype(int)
    found.rename("right_id").rename_axis("left_id").to_csv(output)
