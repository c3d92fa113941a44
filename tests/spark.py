"""A real local Spark. Import the fixture, and mark the test with `@pytest.mark.xdist_group("spark")`."""

import os
import shutil
import sys
from functools import cache

import pytest


@cache  # each module that imports the fixture gets a copy of it
def _session(folder):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        (pytest.fail if os.environ.get("PRICING_REQUIRE_PARTS") else pytest.skip)("Spark needs Java")
    return _session(tmp_path_factory.getbasetemp())
