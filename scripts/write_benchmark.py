#!/usr/bin/env python3
"""Times mapjoin and Spark's bucketBy as they write one Parquet table into 16 sorted buckets.

The times exclude each engine's startup, and Spark is warmed up first. Requires Java and
`pip install pyspark`.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from engines import parse_last_elapsed_seconds, quote_path, run_mapjoin, start_spark
from pyspark.sql import DataFrame

BUCKET_COUNT = 16


def generate_source(binary: Path, directory: Path, row_count: int) -> None:
    """Writes `row_count` unsorted payments to `directory`/source, about four per account."""
    account = f"(i * 2654435761 % 4294967291 % {max(row_count // 4, 1)}) * 219902"
    select = (
        f"SELECT {account} AS account, CAST(i * 48271 % 2147483647 % 10000 AS INT) AS amount, "
        "CAST(CAST(18000 + i * 16807 % 2147483647 % 1500 AS INT) AS DATE) AS day, "
        f"concat('region ', i * 69621 % 2147483647 % 50) AS region FROM generate_series(1, {row_count}) AS g(i)"
    )
    run_mapjoin(binary, directory, [f"COPY ({select}) TO 'source/' STORED AS PARQUET OPTIONS (compression snappy)"])


def time_mapjoin(binary: Path, directory: Path, row_count: int, *flags: str) -> float:
    source = f"CREATE EXTERNAL TABLE source STORED AS PARQUET LOCATION {quote_path(directory / 'source')}"
    bucket_clauses = f"CLUSTERED BY (account) SORTED BY (account) INTO {BUCKET_COUNT} BUCKETS"
    write = f"CREATE TABLE t USING parquet {bucket_clauses} AS SELECT * FROM source"
    seconds = parse_last_elapsed_seconds(run_mapjoin(binary, directory, [source, write], *flags))
    report = [line.split(",") for line in run_mapjoin(binary, directory, ["CHECK TABLE t"]).splitlines()]
    valid_file_row_counts = [int(fields[-3]) for fields in report if fields[-2:] == ["ok", ""]]
    if (len(valid_file_row_counts), sum(valid_file_row_counts)) != (BUCKET_COUNT, row_count):
        raise SystemExit(
            f"mapjoin wrote {sum(valid_file_row_counts)} rows in {len(valid_file_row_counts)} valid files, "
            f"expected {row_count} in {BUCKET_COUNT}"
        )
    shutil.rmtree(directory / "warehouse")
    return seconds


def time_spark(source: DataFrame) -> float:
    start = time.perf_counter()
    source.write.mode("overwrite").bucketBy(BUCKET_COUNT, "account").sortBy("account").saveAsTable("t")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of the mapjoin shell")
    parser.add_argument("--rows", dest="row_count", type=int, default=20_000_000)
    parser.add_argument("--runs", dest="run_count", type=int, default=2, help="the minimum time is reported")
    arguments = parser.parse_args()
    binary, row_count, runs = arguments.binary, arguments.row_count, range(arguments.run_count)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        generate_source(binary, directory, row_count)
        seconds = {
            "mapjoin": min(time_mapjoin(binary, directory, row_count) for _ in runs),
            "mapjoin -m 256m": min(time_mapjoin(binary, directory, row_count, "-m", "256m") for _ in runs),
        }
        spark = start_spark(directory)
        source = spark.read.parquet(str(directory / "source"))
        time_spark(source.sample(0.05))
        # Spark writes one file per bucket and task, or one per bucket after `repartition`.
        seconds[f"Spark {spark.version}"] = min(time_spark(source) for _ in runs)
        shuffled = source.repartition(BUCKET_COUNT, "account")
        seconds[f"Spark {spark.version}, repartitioned"] = min(time_spark(shuffled) for _ in runs)
        spark.stop()
    min_spark_seconds = min(
        elapsed_seconds for engine, elapsed_seconds in seconds.items() if engine.startswith("Spark")
    )
    for engine, elapsed_seconds in seconds.items():
        print(f"{engine:28} {elapsed_seconds:6.2f} s {min_spark_seconds / elapsed_seconds:5.1f}x")


if __name__ == "__main__":
    main()
