"""Joins over ORC files that Spark writes, and the peers that can read them."""

import csv
import shutil
import subprocess
from functools import partial
from pathlib import Path

from engines import start_spark
from pyspark.sql import SparkSession
from runners import Measurement, Runner, time_query
from suites import Suite, quote_path

ORDER_COUNT = 20_000_000
BUCKET_CLAUSE = "CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 16 BUCKETS"

QUERIES = {
    "map": """SELECT p.category, count(*), sum(o.amount)
        FROM orders o JOIN products p ON o.product_id = p.product_id GROUP BY p.category""",
    "large": """SELECT c.segment, count(*), sum(o.quantity)
        FROM orders o JOIN customers c ON o.customer_id = c.customer_id GROUP BY c.segment""",
    "star": """SELECT o.status, p.category, sum(o.amount)
        FROM orders o JOIN customers c ON o.customer_id = c.customer_id JOIN products p ON o.product_id = p.product_id
        WHERE c.segment = 'segment 1' AND p.price < 20 GROUP BY o.status, p.category""",
    "range": """SELECT c.segment, count(*), sum(o.amount)
        FROM orders o JOIN customers c ON o.customer_id = c.customer_id
        WHERE o.order_date BETWEEN DATE '2022-03-01' AND DATE '2022-03-31' GROUP BY c.segment""",
    "semi": """SELECT count(*), max(c.name) FROM customers c
        WHERE c.customer_id IN (SELECT customer_id FROM orders WHERE status = 'returned' AND quantity > 8)""",
    "merge": """SELECT c.segment, count(*), sum(o.amount)
        FROM bucketed_orders o JOIN bucketed_customers c ON o.customer_id = c.customer_id GROUP BY c.segment""",
}


def list_table_queries(order_count: int) -> dict[str, str]:
    customer_count = order_count // 20
    return {
        "orders": f"""SELECT id AS order_id, pmod(xxhash64(id, 1), {customer_count}) AS customer_id,
            pmod(hash(id, 2), 20000) AS product_id, pmod(hash(id, 3), 10) + 1 AS quantity,
            CAST(pmod(hash(id, 4), 100000) / 100 AS DECIMAL(12, 2)) AS amount,
            date_add(DATE '2020-01-01', CAST(id * 1500 DIV {order_count} AS INT)) AS order_date,
            element_at(array('new', 'paid', 'shipped', 'returned'), pmod(hash(id, 5), 4) + 1) AS status
            FROM range({order_count})""",
        "customers": f"""SELECT id AS customer_id, concat('customer ', id) AS name,
            concat('segment ', pmod(hash(id), 5)) AS segment FROM range({customer_count})""",
        "products": """SELECT CAST(id AS INT) AS product_id, concat('category ', id % 25) AS category,
            CAST(pmod(hash(id), 100) AS DOUBLE) AS price FROM range(20000)""",
        "bucketed_orders": "SELECT /*+ REPARTITION(16, customer_id) */ * FROM orders",
        "bucketed_customers": "SELECT /*+ REPARTITION(16, customer_id) */ * FROM customers",
    }


def declare_tables(spark: SparkSession, order_count: int, root: Path) -> Suite:
    """Declares the tables in Spark, and writes those that are not yet under `root`."""
    suite = Suite(QUERIES, {}, provider="orc")
    for table, query in list_table_queries(order_count).items():
        directory, layout = root / table, BUCKET_CLAUSE if table.startswith("bucketed") else ""
        clauses = f"USING orc {layout} LOCATION {quote_path(directory)}"
        spark.sql(f"DROP TABLE IF EXISTS {table}")
        if (directory / "_SUCCESS").exists():
            spark.sql(f"CREATE TABLE {table} ({spark.sql(query).schema.toDDL().replace(' NOT NULL', '')}) {clauses}")
        else:
            shutil.rmtree(directory, ignore_errors=True)
            spark.sql(f"CREATE TABLE {table} {clauses} AS {query}")
        suite.table_directories[table], suite.layouts[table] = directory, layout
    return suite


def run_spark(spark: SparkSession, _suite: Suite, sql: str, run_count: int) -> Measurement:
    """Adds a run, in which the JVM compiles the query's code."""
    return time_query(lambda: spark.sql(sql).collect(), run_count + 1)


def run_datafusion_orc(binary: Path, suite: Suite, sql: str, run_count: int) -> Measurement:
    tables = [f"{table}={directory}/" for table, directory in suite.table_directories.items()]
    seconds, *lines = subprocess.check_output([str(binary), str(run_count), sql, *tables], text=True).splitlines()
    return Measurement(float(seconds), list(csv.reader(lines)))


def load_orc_suite(scale_factor: float, root: Path, datafusion_orc: Path | None) -> tuple[Suite, dict[str, Runner]]:
    """Returns the suite and its peers. `datafusion_orc` is the binary of the package beside this file."""
    directory = root / f"orc-{scale_factor:g}"
    directory.mkdir(parents=True, exist_ok=True)
    spark = start_spark(directory)
    peers: dict[str, Runner] = {"spark": partial(run_spark, spark)}
    if datafusion_orc:
        peers["datafusion"] = partial(run_datafusion_orc, datafusion_orc.resolve())
    return declare_tables(spark, int(ORDER_COUNT * scale_factor), directory), peers
