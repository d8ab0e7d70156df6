"""Real engines on the loopback address. Each makes a frame from a list of pandas partitions."""

import shutil
import sys
import warnings
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    """These take longest, so they go first, and no worker is left with them at the end."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def session(request):
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        stop = pytest.fail if request.config.getoption("--require-frameworks") else pytest.skip
        stop("Spark needs Java.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        options = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",  # starts sooner
        }
        with warnings.catch_warnings(action="ignore"):
            session = sql.SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
        yield session
        session.stop()


@pytest.fixture
def dask(client):
    import dask.dataframe as dd

    return lambda parts: dd.from_map(lambda k: parts[k], range(len(parts)), meta=parts[0][:0])


@pytest.fixture
def spark(session):
    import pandas as pd
    import pyarrow as pa
    from pyspark.sql.pandas.types import from_arrow_schema

    def spread(parts):
        schema = pa.Schema.from_pandas(pd.concat(parts), preserve_index=False)
        tables = [pa.Table.from_pandas(part, schema, preserve_index=False) for part in parts]
        names = [f"c{at}" for at in range(len(schema))]
        tables = [table.rename_columns(names) for table in tables]

        def read(batches):
            for batch in batches:
                yield from tables[batch["id"][0].as_py()].to_batches()

        numbers = session.range(len(parts), numPartitions=len(parts))
        return numbers.mapInArrow(read, from_arrow_schema(tables[0].schema)).toDF(*schema.names)

    return spread


@pytest.fixture(params=["dask", "spark"])
def spread(request):
    return request.getfixturevalue(request.param)
