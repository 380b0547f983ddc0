"""A Spark cluster on this machine: separate executor processes, all bound to loopback."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

EXECUTORS = 2


def local_cluster(folder: Path, more_settings: dict[str, object] | None = None) -> SparkSession:
    """It keeps its files in ``folder``."""
    os.environ.update(
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
        JAX_COMPILATION_CACHE_DIR=str(folder / "xla"),
    )
    settings = {
        "spark.master": f"local-cluster[{EXECUTORS},1,2048]",
        "spark.executor.memory": "2g",
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": str(folder),
        "spark.sql.shuffle.partitions": 2 * EXECUTORS,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map=settings | (more_settings or {})).getOrCreate()
