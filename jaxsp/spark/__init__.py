"""Scoring and linking of Spark data frames, with a trained model. Needs ``jaxsp[spark]``."""

import importlib.util

if importlib.util.find_spec("pyspark") is None:
    raise ImportError("jaxsp.spark needs PySpark. Install jaxsp with its extra: jaxsp[spark].")

from jaxsp.spark.joins import link
from jaxsp.spark.pairs import score

__all__ = ["link", "score"]
