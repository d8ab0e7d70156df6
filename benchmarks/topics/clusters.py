"""Spark beside its own evaluator, and the size of the states that a cluster sends."""

import os
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import cloudpickle
import numpy as np

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section
from benchmarks.topics.scoring import binary_data, regression_data

SPARK = "Spark's `RegressionEvaluator`"


@contextmanager
def local_spark():
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with (
        patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable),
        SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session,
    ):
        yield session


@section
def spark(settings):
    """A cached frame of {rows} rows in Spark `local[2]`. Only lossmith gives intervals."""
    from pyspark.ml.evaluation import RegressionEvaluator

    with local_spark() as session:
        numbers = session.range(settings.rows, numPartitions=2)
        frame = numbers.selectExpr("40 + 20 * randn(0) as y")
        frame = frame.selectExpr("y", "y + 5 * randn(1) as p").cache()

        def ours(names):
            return [row.value for row in ls.evaluate("y", "p", names, data=frame).rows]

        def theirs(names):
            evaluator = RegressionEvaluator(labelCol="y", predictionCol="p")
            return [evaluator.setMetricName(name).evaluate(frame) for name in names]

        for names in (["rmse"], ["mae", "mse", "rmse", "r2"]):
            calls = {OURS: lambda n=names: ours(n), SPARK: lambda n=names: theirs(n)}
            yield Timing(", ".join(names), race(calls, settings.rounds))


@dataclass(frozen=True)
class Size:
    work: str
    size: int

    HEADER = ("State", "Pickled size")

    def lines(self):
        yield self.work, f"{self.size / 1000:,.1f} kB"


@section
def states(settings):
    """The state of one partition of 100,000 rows, with intervals."""
    rows = 100_000
    numbers, scores, label = regression_data(rows), binary_data(rows), np.arange(rows) % 1000

    def size(metrics, data, details=False, **others):
        running = ls.Accumulator(metrics, details=details)
        running.update(*data, **others)
        return len(cloudpickle.dumps(running))

    yield Size("regression preset", size("regression", numbers))
    yield Size("the same, `by=` 1,000 groups", size("regression", numbers, by=label))
    yield Size("the same, `cluster=` 1,000 clusters", size("regression", numbers, cluster=label))
    yield Size("the same, `details=True`", size("regression", numbers, details=True))
    yield Size("`log_loss`, `brier`, `accuracy`", size(["log_loss", "brier", "accuracy"], scores))
    yield Size("`roc_auc`", size("roc_auc", scores))
