#!/usr/bin/env python3
"""Checks mapjoin against a real Hive metastore, with Spark as the oracle.

Spark creates each kind of table and mapjoin joins them. Then mapjoin writes tables and Spark reads them.
Requires Linux, Java and `pip install pyspark`.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from metastore_server import METASTORE_URI, enter_network_namespace, run_metastore, start_spark
from pyspark.sql import SparkSession

BUCKETS = "CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS"
SERDE = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2"
STORAGE_HANDLER = "org.apache.hadoop.hive.ql.metadata.DefaultStorageHandler"

# The clauses of each unpartitioned table, whose columns are `k` and `v`.
TABLE_CLAUSES = {
    "spark_parquet": f"USING parquet {BUCKETS}",
    "spark_orc": f"USING orc {BUCKETS}",
    "spark_csv": "USING csv OPTIONS (header 'true', sep ';')",
    "spark_json": "USING json",
    "hive_parquet": f"{BUCKETS} STORED AS PARQUET",
    "hive_orc": f"{BUCKETS} STORED AS ORC",
    "hive_text": "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' NULL DEFINED AS 'none' STORED AS TEXTFILE",
    "hive_csv": f"{SERDE}.OpenCSVSerde' WITH SERDEPROPERTIES ('separatorChar' = ';')",
}
SOURCE_ROWS = "SELECT int(id % 23) AS k, concat('v', id) AS v FROM range(60)"
PARTITION_VALUE = "CASE k % 3 WHEN 0 THEN 'a/b c' WHEN 1 THEN '50%=x' END"
TYPED_ROW = """SELECT tinyint(1) AS Tiny, 12.50 AS Amount, DATE '2024-02-29' AS Day, CAST('ab' AS VARCHAR(5)) AS Code,
    TIMESTAMP '2024-02-29 01:02:03' AS At, array(1, 2) AS List, map('a', 3) AS Pairs, named_struct('X', 4) AS Point"""
TYPED_COLUMNS = "tiny, amount, day, code, string(at), list[1], pairs['a'], point.X"

Rows = list[tuple[str, ...]]
CheckResult = tuple[str, object, object]


@dataclass
class Engines:
    spark: SparkSession
    binary: Path
    directory: Path

    def run_spark(self, *statements: str) -> None:
        for statement in statements:
            self.spark.sql(statement)

    def query_spark(self, query: str) -> Rows:
        return sorted(tuple("NULL" if v is None else str(v) for v in row) for row in self.spark.sql(query).collect())

    def query_mapjoin(self, *statements: str) -> Rows:
        """Returns the rows of the last statement, or one row with the error."""
        command = [str(self.binary), "--metastore", METASTORE_URI, "--quiet", "--format", "csv", "-c"]
        command += [*statements[:-1], "SELECT 1 AS last_statement", statements[-1]]
        result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            return [("error", result.stderr.strip())]
        lines = result.stdout.split("last_statement\n1\n")[-1].splitlines(keepends=True)
        return sorted(tuple(value or "NULL" for value in row) for row in csv.reader(lines[1:]))

    def compare_query(self, query: str) -> CheckResult:
        return query, self.query_mapjoin(query), self.query_spark(query)

    def check_output(self, statement: str, expected_text: str) -> CheckResult:
        output = str(self.query_mapjoin(statement))
        return statement, expected_text if expected_text in output else output, expected_text

    def check_write(self, statements: list[str], table: str, expected_query: str) -> Iterator[CheckResult]:
        """Runs `statements` in mapjoin. Both engines must then find the rows of `expected_query` in `table`."""
        expected = self.query_spark(expected_query)
        yield f"{statements[-1]}: mapjoin reads", self.query_mapjoin(*statements, f"SELECT * FROM {table}"), expected
        yield f"{statements[-1]}: Spark reads", self.query_spark(f"SELECT * FROM {table}"), expected


def create_tables(engines: Engines) -> None:
    directory = engines.directory
    engines.run_spark("CREATE DATABASE sales", f"CREATE TABLE source USING parquet AS {SOURCE_ROWS}")
    for name, clauses in TABLE_CLAUSES.items():
        engines.run_spark(
            f"CREATE TABLE sales.{name} (k INT, v STRING) {clauses}", f"INSERT INTO sales.{name} SELECT * FROM source"
        )
    engines.run_spark(
        f"CREATE TABLE typed USING parquet AS {TYPED_ROW}",
        f"CREATE TABLE spark_parts (k INT, v STRING, Part STRING) USING parquet PARTITIONED BY (Part) {BUCKETS}",
        f"INSERT INTO spark_parts SELECT *, {PARTITION_VALUE} FROM source",
        f"CREATE TABLE mixed (k INT, v STRING) PARTITIONED BY (day DATE, hour INT) {TABLE_CLAUSES['hive_text']}",
        "INSERT INTO mixed PARTITION (day = '2024-01-01', hour = 7) SELECT * FROM source WHERE k < 5",
        "ALTER TABLE mixed SET SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe' "
        "WITH SERDEPROPERTIES ('field.delim' = ',')",
        f"ALTER TABLE mixed ADD PARTITION (day = '2024-01-02', hour = -1) LOCATION '{directory}/else where'",
        "INSERT INTO mixed PARTITION (day = '2024-01-02', hour = -1) SELECT * FROM source WHERE k > 20",
        "INSERT INTO mixed PARTITION (day = '2024-01-03', hour = 7) SELECT * FROM source WHERE k = 9",
        f"CREATE EXTERNAL TABLE outside (k INT, v STRING) STORED AS ORC LOCATION '{directory}/outside'",
        "INSERT INTO outside SELECT * FROM source",
        "USE sales",
        'CREATE VIEW totals (key, row_count) AS SELECT k, count(*) AS n FROM hive_orc WHERE v <> "v1" GROUP BY k',
        "CREATE VIEW everything AS SELECT * FROM totals",
        "USE default",
        "CREATE TABLE acid (k INT) CLUSTERED BY (k) INTO 2 BUCKETS STORED AS ORC TBLPROPERTIES ('transactional' = 'true')",
        f"CREATE TABLE handled (k INT) STORED AS ORC TBLPROPERTIES ('storage_handler' = '{STORAGE_HANDLER}')",
    )


def check_reads(engines: Engines) -> Iterator[CheckResult]:
    tables = [f"sales.{name}" for name in TABLE_CLAUSES] + ["spark_parts", "mixed", "outside"]
    for table in tables:
        yield engines.compare_query(f"SELECT a.*, b.v AS other FROM {table} a JOIN sales.spark_orc b ON a.k = b.k")
    for left, right in [("spark_parquet", "spark_orc"), ("hive_parquet", "hive_orc")]:
        join = f"SELECT a.v, b.v AS other FROM sales.{left} a JOIN sales.{right} b ON a.k = b.k"
        yield engines.compare_query(join)
        plan = f"SET hive.auto.convert.join = false; EXPLAIN FORMAT INDENT {join}"
        yield engines.check_output(plan, "Bucket")
    yield engines.compare_query(f"SELECT {TYPED_COLUMNS} FROM typed")
    yield engines.compare_query("SELECT * FROM sales.everything JOIN source ON key = k")
    for condition in ["part = 'a/b c'", "part IN ('50%=x', 'b')", "part IS NULL", "part > '6'"]:
        yield engines.compare_query(f"SELECT * FROM spark_parts WHERE {condition}")
    for condition in ["day = '2024-01-02'", "hour = 7 AND day > '2024-01-01'", "hour < 0 OR day <= '2024-01-01'"]:
        yield engines.compare_query(f"SELECT * FROM mixed WHERE {condition}")
    yield engines.check_output("SHOW TABLES IN sales", "'everything', 'VIEW'")
    yield engines.check_output("SELECT * FROM acid", "transactional")
    yield engines.check_output("SELECT * FROM handled", STORAGE_HANDLER)


def check_inserts(engines: Engines) -> Iterator[CheckResult]:
    for name in TABLE_CLAUSES:
        table = f"sales.{name}"
        statements = [
            f"INSERT OVERWRITE TABLE {table} SELECT * FROM source WHERE k < 9",
            f"INSERT INTO {table} SELECT * FROM source WHERE k > 15",
        ]
        yield from engines.check_write(statements, table, "SELECT * FROM source WHERE k < 9 OR k > 15")
    # Spark reads only the bucket that its hash selects.
    yield engines.compare_query("SELECT * FROM sales.spark_parquet WHERE k = 7")

    engines.run_spark("ANALYZE TABLE spark_parts PARTITION (part) COMPUTE STATISTICS NOSCAN")
    engines.run_spark("ANALYZE TABLE spark_parts COMPUTE STATISTICS FOR ALL COLUMNS")
    statements = [
        "SET spark.sql.sources.partitionOverwriteMode = static",
        "INSERT OVERWRITE TABLE spark_parts SELECT *, if(k < 9, 'a/b c', 'new:1') FROM source WHERE k < 20",
        "INSERT INTO spark_parts SELECT *, NULL FROM source WHERE k >= 20",
    ]
    expected = "SELECT *, CASE WHEN k < 9 THEN 'a/b c' WHEN k < 20 THEN 'new:1' END FROM source"
    yield from engines.check_write(statements, "spark_parts", expected)
    yield engines.compare_query("SHOW PARTITIONS spark_parts")
    for clause in ["", "PARTITION (part = 'a/b c')"]:
        rows = engines.query_spark(f"DESCRIBE EXTENDED spark_parts {clause}")
        yield f"statistics of spark_parts {clause}", [row for row in rows if "Statistics" in row[0]], []

    statements = [
        "INSERT OVERWRITE TABLE mixed PARTITION (day = '2024-01-01', hour = 7) VALUES (1, 'old format')",
        "INSERT OVERWRITE TABLE mixed VALUES (2, 'moved', '2024-01-02', -1), (3, 'new', '2024-01-04', 0)",
        "ALTER TABLE mixed DROP PARTITION (day = '2024-01-03')",
    ]
    expected = """VALUES (1, 'old format', '2024-01-01', 7), (2, 'moved', '2024-01-02', -1),
        (3, 'new', '2024-01-04', 0)"""
    yield from engines.check_write(statements, "mixed", expected)


def check_definitions(engines: Engines) -> Iterator[CheckResult]:
    yield "CREATE DATABASE", engines.query_mapjoin("CREATE DATABASE made"), []
    for name, clauses in TABLE_CLAUSES.items():
        statements = [f"CREATE TABLE made.{name} {clauses} AS SELECT * FROM source"]
        yield from engines.check_write(statements, f"made.{name}", "SELECT * FROM source")
    query = f"SELECT *, {PARTITION_VALUE} AS part FROM source"
    for name, clause in [("spark_parts", "USING parquet"), ("hive_parts", "STORED AS ORC")]:
        statements = [f"CREATE TABLE made.{name} {clause} PARTITIONED BY (part) AS {query}"]
        yield from engines.check_write(statements, f"made.{name}", query)
    yield "a copy", engines.query_mapjoin("CREATE TABLE made.typed USING parquet AS SELECT * FROM typed"), []
    expected = engines.query_spark(f"SELECT {TYPED_COLUMNS} FROM typed")
    yield "the copy's values", engines.query_spark(f"SELECT {TYPED_COLUMNS} FROM made.typed"), expected

    location = engines.directory / "managed/made.db/hive_parts"
    columns = "(k INT, v STRING) PARTITIONED BY (part STRING)"
    statements = [
        f"CREATE EXTERNAL TABLE made.repaired {columns} STORED AS ORC LOCATION '{location}'",
        "MSCK REPAIR TABLE made.repaired",
    ]
    yield from engines.check_write(statements, "made.repaired", query)
    statements = ["USE made", "CREATE VIEW small (a, b) AS SELECT k, v FROM hive_orc WHERE k < 3"]
    yield from engines.check_write(statements, "made.small", "SELECT * FROM source WHERE k < 3")

    yield "DROP", engines.query_mapjoin("DROP VIEW made.small", "DROP TABLE made.repaired"), []
    yield "an external table's files remain", location.exists(), True
    yield "DROP", engines.query_mapjoin("DROP TABLE made.hive_parts"), []
    yield "a managed table's files remain", location.exists(), False
    yield "DROP DATABASE", engines.query_mapjoin("DROP DATABASE made CASCADE"), []
    yield engines.compare_query("SHOW DATABASES")


def report_results(results: Iterator[CheckResult]) -> int:
    """Prints each failed check, and returns their count."""
    check_count = failure_count = 0
    for name, actual, expected in results:
        check_count += 1
        if actual != expected:
            failure_count += 1
            print(f"FAILED: {name}\n  actual:   {actual!s:.600}\n  expected: {expected!s:.600}", flush=True)
    print(f"{check_count - failure_count} of {check_count} checks passed", flush=True)
    return failure_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the mapjoin shell")
    binary = parser.parse_args().binary.resolve()
    enter_network_namespace()
    with tempfile.TemporaryDirectory() as directory_name, run_metastore(Path(directory_name)):
        os.chdir(directory_name)
        with start_spark(Path(directory_name)) as spark:
            engines = Engines(spark, binary, Path(directory_name))
            create_tables(engines)
            checks = [check_reads, check_inserts, check_definitions]
            return min(1, sum(report_results(check(engines)) for check in checks))


if __name__ == "__main__":
    sys.exit(main())
