"""Scoring, linking and deduplication on Spark, with a trained model. Needs ``jaxsp[spark]``."""

import importlib.util

if importlib.util.find_spec("pyspark") is None:
    raise ImportError("jaxsp.spark needs PySpark. Install jaxsp with its extra: jaxsp[spark].")

from jaxsp.spark.joins import dedupe, link
from jaxsp.spark.pairs import score

__all__ = ["dedupe", "link", "score"]
