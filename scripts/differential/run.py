#!/usr/bin/env python3
"""Runs random queries in the mapjoin shell and in DuckDB, and compares the rows.

Each seed determines its tables, settings and queries. A seed on which DuckDB crashes is reported as
skipped. The exit status is 1 if a result differs, if a query fails with an error that
docs/correctness.md does not list, or if every seed is skipped.
"""

import argparse
import csv
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from decimal import Decimal
from functools import partial
from pathlib import Path
from subprocess import PIPE

import duckdb
from queries import Query, QueryGenerator
from tables import Database, create_database

QUERIES_PER_SEED = 100
TIMEOUT_SECONDS = 120
SEPARATOR_QUERY = "SELECT 0 AS end_of_result"
UNSUPPORTED_QUERY_MESSAGES = ["rows can differ between evaluations"]
FAILURE_OUTCOMES = ("wrong", "error")

Rows = list[tuple[str, ...]]


def normalize_value(value: object) -> str:
    text = "" if value is None else str(value)
    return f"{Decimal(text).normalize() + 0:f}" if text[-1:].isdigit() else text


def normalize_rows(rows: list[list[object]], query: Query) -> Rows:
    normalized = [tuple(map(normalize_value, row)) for row in rows]
    return normalized if query.is_ordered else sorted(normalized)


def run_mapjoin(binary: Path, database: Database, queries: list[Query]) -> list[Rows | str]:
    """Returns the rows or the error message of each query. The shell stops at an error, and is restarted."""
    results: list[Rows | str] = []
    while pending := queries[len(results) :]:
        statements = [*database.mapjoin_statements, SEPARATOR_QUERY]
        for query in pending:
            statements += [query.sql, SEPARATOR_QUERY]
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "script.sql").write_text(";\n".join(statements))
            command = [str(binary), "--dialect", "datafusion", "--quiet", "--format", "csv", "--file", "script.sql"]
            with subprocess.Popen(command, cwd=directory, stdout=PIPE, stderr=PIPE, text=True) as process:
                try:
                    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()
                    stdout, stderr = process.communicate()[0], f"no result in {TIMEOUT_SECONDS} seconds"
        outputs = stdout.split("end_of_result\n0\n")
        if len(outputs) == 1:
            raise RuntimeError(f"the tables could not be created: {stderr}")
        for output, query in zip(outputs[1:-1], pending, strict=False):
            results.append(normalize_rows([list(row) for row in csv.reader(output.splitlines()[1:])], query))
        if process.returncode != 0:
            results.append(stderr.strip())
    return results


def run_duckdb(connection: duckdb.DuckDBPyConnection, query: Query) -> Rows | None:
    try:
        return normalize_rows(
            [list(row) for row in connection.execute(query.duckdb_sql or query.sql).fetchall()], query
        )
    except duckdb.Error:
        return None


def connect_duckdb(database: Database, is_optimized: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    for statement in database.duckdb_statements + ["PRAGMA disable_optimizer"] * (not is_optimized):
        connection.execute(statement)
    return connection


def check_seed(binary: Path, seed: int) -> list[tuple[str, str]]:
    """Returns the outcome of each query, with a report."""
    rng = random.Random(seed)
    database = create_database(rng)
    query_generator = QueryGenerator(rng)
    connection = connect_duckdb(database, is_optimized=True)
    cases: list[tuple[Query, Rows]] = []
    while len(cases) < QUERIES_PER_SEED:
        query = query_generator.create_statement()
        if (rows := run_duckdb(connection, query)) is not None:
            cases.append((query, rows))
        else:
            # An internal error invalidates the connection.
            connection = connect_duckdb(database, is_optimized=True)
    outcomes = []
    for (query, expected), actual in zip(
        cases, run_mapjoin(binary, database, [case[0] for case in cases]), strict=True
    ):
        if actual == expected:
            outcome = "same"
        elif isinstance(actual, str):
            outcome = "refused" if any(message in actual for message in UNSUPPORTED_QUERY_MESSAGES) else "error"
        elif actual == run_duckdb(connect_duckdb(database, is_optimized=False), query):
            outcome = "same as DuckDB without its optimizer"
        else:
            outcome = "wrong"
        outcomes.append((outcome, f"seed {seed}: {query.sql}\n  expected: {expected[:20]}\n  actual:   {actual[:600]}"))
    return outcomes


def check_seed_in_subprocess(binary: Path, seed: int) -> list[tuple[str, str]] | None:
    """Runs `check_seed` in a new process. Returns None if the process dies, as on a segfault in DuckDB.

    A crash of the shell is an "error" outcome instead, because the shell is a separate process.
    """
    with ProcessPoolExecutor(max_workers=1, mp_context=multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(check_seed, binary, seed).result()
        except BrokenProcessPool:
            return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the mapjoin shell")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seed-count", type=int, default=10, help=f"each seed has {QUERIES_PER_SEED} queries")
    parser.add_argument("--print-tables", action="store_true", help="print the first seed's tables and exit")
    arguments = parser.parse_args()
    if arguments.print_tables:
        print(*create_database(random.Random(arguments.first_seed)).mapjoin_statements, "", sep=";\n")
        return 0
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seed_count)
    counts = Counter[str]()
    skipped_seed_count = 0
    with ThreadPoolExecutor(max_workers=os.cpu_count()) as pool:
        results = pool.map(partial(check_seed_in_subprocess, arguments.binary.resolve()), seeds)
        for seed, outcomes in zip(seeds, results, strict=True):
            if outcomes is None:
                skipped_seed_count += 1
                print(f"skipped, seed {seed}: the process that runs DuckDB crashed", flush=True)
                continue
            for outcome, report in outcomes:
                counts[outcome] += 1
                if outcome in FAILURE_OUTCOMES:
                    print(f"{outcome}, {report}", flush=True)
    summary = [f"{count} {outcome}" for outcome, count in counts.most_common()]
    if skipped_seed_count:
        summary.append(f"{skipped_seed_count} of {len(seeds)} seeds skipped")
    print(", ".join(summary))
    return int(not counts or any(counts[failure] for failure in FAILURE_OUTCOMES))


if __name__ == "__main__":
    sys.exit(main())
