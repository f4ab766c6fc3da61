#!/usr/bin/env python3
"""Checks that Spark reads and bucket-joins the tables that mapjoin writes.

Requires Java and `pip install pyspark`.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from engines import quote_path, run_mapjoin, start_spark
from pyspark.sql import SparkSession

# Each key type, and the Spark expression that derives a key from the integer `n`.
KEY_EXPRESSIONS = {
    "INT": "n * 1000003",
    "BIGINT": "n * 10000000000037",
    "STRING": "concat(repeat('é', pmod(n, 4)), n)",
    "DATE": "date_add(DATE '1970-01-01', int(n * 700))",
    "DECIMAL(9,2)": "n / 4",
    "DECIMAL(30,5)": "CAST(n AS DECIMAL(10, 0)) * 12345678901234567.891",
    "TIMESTAMP": "timestamp_micros(n * 10000000000001)",
}
BUCKET_CLAUSES = "CLUSTERED BY (k) SORTED BY (k) INTO 7 BUCKETS"

CheckResult = tuple[str, bool]


def query_rows(spark: SparkSession, query: str) -> Counter[tuple[str, ...]]:
    """Returns the rows of `query` as strings, because some dates are outside the range of Python's `date`."""
    dataframe = spark.sql(query)
    string_columns = dataframe.select([dataframe[column].cast("string") for column in dataframe.columns])
    return Counter(tuple(row) for row in string_columns.collect())


def check_key_type(spark: SparkSession, binary: Path, directory: Path, key_type: str) -> Iterator[CheckResult]:
    """Spark writes some rows, mapjoin copies them into each format, and Spark reads those."""
    columns = f"(k {key_type}, v INT)"
    location = quote_path(directory / "spark_written")
    create_source = f"CREATE TABLE spark_written {columns} USING parquet {BUCKET_CLAUSES} LOCATION {location}"
    spark.sql(create_source)
    key = f"CAST(if(id % 97 = 0, NULL, {KEY_EXPRESSIONS[key_type]}) AS {key_type})"
    spark.sql(
        f"INSERT INTO spark_written SELECT {key}, int(id) FROM (SELECT id, id * 7 % 1201 - 600 AS n FROM range(3000))"
    )
    formats = {
        "native": f"USING parquet {BUCKET_CLAUSES}",
        "hive": f"{BUCKET_CLAUSES} STORED AS PARQUET",
        "text": f"{BUCKET_CLAUSES} ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' STORED AS TEXTFILE",
    }
    statements = [create_source]
    for name, clauses in formats.items():
        statements.append(f"CREATE TABLE {name} {columns} {clauses}")
        statements += [
            f"INSERT INTO {name} SELECT * FROM spark_written WHERE v % 2 = {remainder}" for remainder in (0, 1)
        ]
    run_mapjoin(binary, directory, statements)

    expected = query_rows(spark, "SELECT * FROM spark_written")
    for name, clauses in formats.items():
        spark.sql(f"CREATE TABLE {name} {columns} {clauses} LOCATION {quote_path(directory / 'warehouse' / name)}")
        yield f"reads {name}", query_rows(spark, f"SELECT * FROM {name}") == expected

    if key_type != "TIMESTAMP":  # Spark ships Hive 2, which reads only INT96.
        spark.conf.set("spark.sql.hive.convertMetastoreParquet", "false")
        # Hive 2's SerDe supports only the Julian calendar.
        date_filter = "WHERE k >= DATE '1600-01-01'" if key_type == "DATE" else ""
        is_equal = query_rows(spark, f"SELECT * FROM hive {date_filter}") == query_rows(
            spark, f"SELECT * FROM spark_written {date_filter}"
        )
        spark.conf.unset("spark.sql.hive.convertMetastoreParquet")
        yield "reads hive with Hive's serde", is_equal

    join_query = "SELECT a.k, a.v, b.v AS w FROM native a FULL JOIN spark_written b ON a.k = b.k"
    spark.conf.set("spark.sql.sources.bucketing.enabled", "true")
    plan = spark.sql(f"EXPLAIN {join_query}").collect()[0][0]
    yield "joins with no shuffle", plan.count("Bucketed: true") == 2 and "Exchange" not in plan
    bucketed_rows = query_rows(spark, join_query)
    spark.conf.set("spark.sql.sources.bucketing.enabled", "false")
    yield (
        "returns the same join rows with bucketing disabled",
        bucketed_rows == query_rows(spark, join_query) and bucketed_rows.total() > 3000,
    )
    for name in ["spark_written", *formats]:
        spark.sql(f"DROP TABLE {name}")


def check_partitions(spark: SparkSession, binary: Path, directory: Path) -> Iterator[CheckResult]:
    """Checks that Spark reads nested columns, and partition values that need escaping."""
    columns = "(a ARRAY<INT>, s STRUCT<x: STRING>, p STRING)"
    create_statement = f"CREATE TABLE parts {columns} USING parquet PARTITIONED BY (p)"
    values = ["a/b", "50%", "x=y z", "é+", "#?"]
    selects = [f"SELECT make_array(1, NULL), named_struct('x', 'y'), '{value}'" for value in values]
    run_mapjoin(binary, directory, [create_statement, f"INSERT INTO parts {' UNION ALL '.join(selects)}"])
    spark.sql(f"{create_statement} LOCATION {quote_path(directory / 'warehouse' / 'parts')}")
    spark.sql("MSCK REPAIR TABLE parts")
    expected = Counter(("[1, null]", "{y}", value) for value in values)
    yield "reads partitions", query_rows(spark, "SELECT * FROM parts") == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the mapjoin shell")
    binary = parser.parse_args().binary
    failure_count = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        spark = start_spark(Path(temporary_directory))
        spark.conf.set("spark.sql.autoBroadcastJoinThreshold", "-1")
        spark.conf.set("spark.sql.shuffle.partitions", "4")
        spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED")
        for case_name in [*KEY_EXPRESSIONS, "partitions"]:
            directory = Path(tempfile.mkdtemp(dir=temporary_directory))
            is_key_type = case_name in KEY_EXPRESSIONS
            results = (
                check_key_type(spark, binary, directory, case_name)
                if is_key_type
                else check_partitions(spark, binary, directory)
            )
            for description, passed in results:
                print(f"{'ok' if passed else 'FAILED':6} {case_name}: Spark {spark.version} {description}", flush=True)
                failure_count += not passed
        spark.stop()
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
