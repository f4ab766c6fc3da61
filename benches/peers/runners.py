"""Runs one query on each engine, with its default settings."""

import csv
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import datafusion
import duckdb
import polars
from suites import Suite, quote_path

Rows = Sequence[Sequence[object]]


@dataclass
class Measurement:
    # The shortest of all runs, from the query text to the last row.
    seconds: float
    rows: Rows


Runner = Callable[[Suite, str, int], Measurement]


def time_query(execute: Callable[[], Rows], run_count: int) -> Measurement:
    measurements = []
    for _ in range(run_count):
        start = time.perf_counter()
        rows = execute()
        measurements.append(Measurement(time.perf_counter() - start, rows))
    return min(measurements, key=lambda measurement: measurement.seconds)


def run_datafusion(suite: Suite, sql: str, run_count: int) -> Measurement:
    context = datafusion.SessionContext()
    for table, directory in suite.table_directories.items():
        context.register_parquet(table, directory)

    def fetch_rows() -> Rows:
        batches = context.sql(sql).collect()
        return [row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True)]

    return time_query(fetch_rows, run_count)


def run_duckdb(suite: Suite, sql: str, run_count: int) -> Measurement:
    with duckdb.connect() as connection:
        for table, directory in suite.table_directories.items():
            connection.read_parquet(str(directory / "*.parquet")).create_view(table)
        return time_query(lambda: connection.execute(sql).fetchall(), run_count)


def run_polars(suite: Suite, sql: str, run_count: int) -> Measurement:
    frames = {table: polars.scan_parquet(path / "*.parquet") for table, path in suite.table_directories.items()}
    context = polars.SQLContext(frames)
    return time_query(lambda: context.execute(sql).collect(engine="streaming").rows(), run_count)


def run_mapjoin(binary: Path, suite: Suite, sql: str, run_count: int) -> Measurement:
    statements = [
        f"CREATE TABLE {table} USING {suite.provider} {suite.layouts[table]} LOCATION {quote_path(directory)}"
        if table in suite.layouts
        else f"CREATE EXTERNAL TABLE {table} STORED AS PARQUET LOCATION {quote_path(directory)}"
        for table, directory in suite.table_directories.items()
    ]
    with tempfile.TemporaryDirectory() as working_directory:
        command = [str(binary), "--format", "csv", "-c", *statements, *[sql.strip()] * run_count]
        output = subprocess.check_output(command, cwd=working_directory, text=True)
    results = re.findall(r"(?s)\s*(.*?)\d+ row\(s\) fetched\.\s*Elapsed ([\d.]+) seconds\.", output)[-run_count:]
    rows = list(csv.reader(results[-1][0].splitlines()[1:]))
    return Measurement(min(float(seconds) for _, seconds in results), rows)


PEERS: dict[str, Runner] = {"datafusion": run_datafusion, "duckdb": run_duckdb, "polars": run_polars}
