"""Sharded training beside one device, and Spark beside a local run, on generated people."""

import concurrent.futures
import contextlib
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
from matplotlib.figure import Figure
from pyspark.sql import DataFrame, SparkSession

import jaxsp
import jaxsp.spark
from experiments.benchmarks.cluster import EXECUTORS, local_cluster
from experiments.data.people import ON, generated_people
from experiments.data.tables import pairs_in_clusters
from experiments.support import report

DEVICES, STEPS = 3, 10
KEYS = ["left_id", "right_id"]


def sharded_training(count: int, seed: int) -> jaxsp.Matcher:
    left, right, truth = generated_people(count, seed)
    labels = np.arange(count) % 2
    others = right["name"].take(np.where(labels, truth, np.roll(truth, 1)))
    pairs, rows, fitted = pa.table([left["name"], others], ["left", "right"]), [], []
    for devices in (1, jax.device_count()):
        with jaxsp.sharded() if devices > 1 else contextlib.nullcontext():
            matcher = jaxsp.Matcher(learner=jaxsp.recipe.lbfgs(STEPS)).fit(pairs, labels)
            fitted.append(matcher.predict_proba(pairs))
        difference = np.abs(fitted[-1] - fitted[0]).max()
        rows.append([devices, f"{matcher.losses_[-1]:.4f}", f"{difference:.1e}"])
    header = ["devices", f"objective after {STEPS} steps", "largest difference in probability"]
    report.print_table(f"Training on {count:,} pairs", header, rows)
    return matcher


@contextlib.contextmanager
def measured() -> Iterator[dict[str, float]]:
    """Seconds, and the peak gigabytes of the largest Python worker and the largest executor."""
    found, done = {"pyspark.daemon": 0.0, "CoarseGrainedExecutorBackend": 0.0}, threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    command = " ".join(process.cmdline())
                    for name in filter(command.__contains__, found):
                        found[name] = max(found[name], process.memory_info().rss / 1e9)

    start = time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(watch)
        try:
            yield found
        finally:
            done.set()
    found["seconds"] = time.perf_counter() - start


def _stored(spark: SparkSession, table: pa.Table, folder: Path) -> DataFrame:
    folder.mkdir()
    for k, rows in enumerate(np.array_split(np.arange(len(table)), EXECUTORS)):
        pyarrow.parquet.write_table(table.take(rows), folder / f"{k}.parquet")
    return spark.read.parquet(str(folder))


def spark_beside_local(spark: SparkSession, rows: int, seed: int, folder: Path) -> list[list]:
    """For each job: its name, its size, what was measured, and how it agrees with a local run."""
    folder.mkdir()
    ids, matcher = pa.array(np.arange(rows)), jaxsp.Matcher.load(folder.parent / "matcher")
    left, right = (table.append_column("id", ids) for table in generated_people(rows, seed)[:2])
    chosen = np.random.default_rng(seed).integers(rows, size=(2, 20 * rows))
    pairs = pa.table({"left": left["name"].take(chosen[0]), "right": right["name"].take(chosen[1])})
    stored = [_stored(spark, t, folder / str(k)) for k, t in enumerate((left, right, pairs))]

    with measured() as scoring:
        jaxsp.spark.score(stored[2], folder.parent / "matcher").write.parquet(
            str(folder / "scored")
        )
    scored = pyarrow.parquet.read_table(folder / "scored")
    truth = matcher.predict_proba(scored.select(["left", "right"]))[:, 1]
    gap = np.abs(scored["probability"].to_numpy() - truth).max()

    model = folder / "model"
    local = jaxsp.link(left, right, ON, save_model=model).to_pandas()
    with measured() as linking:
        links = jaxsp.spark.link(*stored[:2], ON, model=model)
    both = local.merge(links.select(*KEYS, "probability").toPandas(), on=KEYS)
    links.unpersist()
    gaps = np.abs(both["probability_x"] - both["probability_y"])
    agreement = f"{len(both) / len(local):.2%} of links; {np.mean(gaps < 1e-3):.2%} within 0.001"
    return [
        ["score pairs", len(pairs), scoring, f"probabilities within {gap:.0e}"],
        ["link rows", rows, linking, agreement],
        dedupe_beside_local(spark, left, right, folder),
    ]


def dedupe_beside_local(spark: SparkSession, left: pa.Table, right: pa.Table, folder: Path) -> list:
    """On both tables, end to end."""
    table = pa.concat_tables([left, right]).select(ON)
    table, model = table.append_column("id", pa.array(np.arange(len(table)))), folder / "dedupe"
    local = jaxsp.dedupe(table, ON, save_model=model).to_pandas()
    stored = _stored(spark, table, folder / "both")
    with measured() as found:
        clusters = jaxsp.spark.dedupe(stored, ON, model=model)
    theirs = clusters.select("id", "cluster_id").toPandas()
    clusters.unpersist()
    ours, theirs = (pairs_in_clusters(run["id"], run["cluster_id"]) for run in (local, theirs))
    agreement = f"{len(ours & theirs) / len(ours | theirs):.2%} of the pairs in either's clusters"
    return ["dedupe rows", len(table), found, agreement]


def main() -> None:
    args = report.options(__doc__).parse_args()
    jax.config.update("jax_num_cpu_devices", DEVICES)
    matcher = sharded_training(500 if args.quick else 5000, args.seed)
    sizes = (200,) if args.quick else (200, 2500, 20_000, 100_000)
    with tempfile.TemporaryDirectory() as name, local_cluster(folder := Path(name)) as spark:
        matcher.save(folder / "matcher")
        runs = [spark_beside_local(spark, n, args.seed, folder / str(n)) for n in sizes]
    # The first size of a full run only starts the workers.
    jobs = sorted((job for run in runs[-3:] for job in run), key=lambda job: job[0])
    rows = [
        [
            *(job, f"{size:,}", f"{found['seconds']:.1f}"),
            f"{size / found['seconds'] / EXECUTORS:,.0f}",
            *(f"{gigabytes:.2f}" for gigabytes in list(found.values())[:2]),
            agreement,
        ]
        for job, size, found, agreement in jobs
    ]
    header = ["", "size", "seconds", "a second, each worker", "Python GB", "JVM GB", "beside local"]
    report.print_table(f"Spark, {EXECUTORS} executors of one core", header, rows)
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "size", "ylabel": "seconds", "title": "Spark"})
    for name in dict.fromkeys(job[0] for job in jobs):
        points = [(size, found["seconds"]) for job, size, found, _ in jobs if job == name]
        axes.loglog(*zip(*points, strict=True), "o-", label=name)
    axes.legend()
    report.save_plot(figure, args.out, "scale")


if __name__ == "__main__":
    main()
