"""Runs a local Spark session and the mapjoin shell, for the scripts that compare them."""

import re
import subprocess
from pathlib import Path

from pyspark.sql import SparkSession


def start_spark(directory: Path) -> SparkSession:
    """Starts Spark on all cores, bound to the loopback address, with its files in `directory`."""
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.memory", "8g")
        .config("spark.driver.extraJavaOptions", f"-Duser.timezone=UTC -Dderby.system.home={directory}")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.warehouse.dir", str(directory / "spark"))
        .enableHiveSupport()
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    return spark


def run_mapjoin(binary: Path, directory: Path, statements: list[str], *flags: str) -> str:
    """Runs the shell in `directory`, and returns its standard output."""
    command = [str(binary.resolve()), *flags, "--format", "csv", "-c", *statements]
    return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True).stdout


def parse_last_elapsed_seconds(output: str) -> float:
    """Returns the elapsed time of the last statement in the shell's `output`."""
    return float(re.findall(r"Elapsed ([\d.]+) seconds", output)[-1])


def quote_path(path: Path) -> str:
    """Formats `path` as a string literal for Spark SQL and HiveQL."""
    escaped = str(path).replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"
