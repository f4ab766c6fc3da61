#!/usr/bin/env python3
"""Compares the functions of the mapjoin shell's hive dialect with Spark's, with ANSI mode off.

Each line of cases/FAMILY.sql is an expression or a query. Its types and its rows, as strings and in
any order, must be Spark's. An error in the shell is reported as a refusal. The exit status is 1 if a
result differs, if the shell crashes, or if both engines have a function that no case compares.

Requires Java and `pip install pyspark`.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

CASES_DIRECTORY = Path(__file__).parent / "cases"
EXPRESSIONS_PER_QUERY = 32
END_MARKER = '{"end_of_result":0}'
# Spark lists these as functions, but they need no parentheses.
KEYWORDS = {"and", "between", "case", "div", "ilike", "in", "like", "not", "or", "when"}

Row = list[str | None]


class Result(NamedTuple):
    types: list[str]
    rows: list[Row]


# A result, or an error message.
Outcome = Result | str
RunQuery = Callable[[str], Outcome]


def is_query(case: str) -> bool:
    return case.upper().startswith(("SELECT ", "WITH "))


def read_cases(path: Path) -> list[str]:
    return [line for line in path.read_text().split("\n") if line.strip() and not line.startswith("--")]


def connect_spark(directory: Path) -> RunQuery:
    sys.path.append(str(Path(__file__).parent.parent))
    from engines import start_spark
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    spark = start_spark(directory)
    spark.conf.set("spark.sql.ansi.enabled", "false")
    spark.conf.set("spark.sql.shuffle.partitions", "1")

    def run_query(query: str) -> Outcome:
        try:
            frame = spark.sql(query)
            names = [f"c{index}" for index in range(len(frame.columns))]
            rows = frame.toDF(*names).selectExpr(*(f"CAST({name} AS STRING)" for name in names)).collect()
            return Result([field.dataType.simpleString() for field in frame.schema], [list(row) for row in rows])
        except (PySparkException, Py4JError) as error:
            return str(error)

    return run_query


def evaluate_expressions(run_spark: RunQuery, expressions: list[str]) -> list[Outcome]:
    """Evaluates many expressions in one query, which it halves until it isolates each error."""
    if len(expressions) <= EXPRESSIONS_PER_QUERY:
        outcome = run_spark("SELECT " + ", ".join(expressions))
        if len(expressions) == 1:
            return [outcome]
        if isinstance(outcome, Result):
            return [Result([name], [[value]]) for name, value in zip(outcome.types, outcome.rows[0], strict=True)]
    middle = len(expressions) // 2
    return evaluate_expressions(run_spark, expressions[:middle]) + evaluate_expressions(run_spark, expressions[middle:])


def evaluate_in_spark(run_spark: RunQuery, cases: list[str]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for are_queries, group in groupby(cases, is_query):
        members = list(group)
        outcomes += map(run_spark, members) if are_queries else evaluate_expressions(run_spark, members)
    return outcomes


def run_shell(binary: Path, queries: list[str]) -> list[list[str]]:
    """Returns the output lines of each query. The shell continues after an error in its standard input."""
    script = "".join(f"{query};\nSELECT 0 AS end_of_result;\n" for query in queries)
    with tempfile.TemporaryDirectory() as directory:
        process = subprocess.run(
            [binary.resolve(), "--quiet", "--dialect", "hive", "--format", "nd-json"],
            cwd=directory,
            input=script.encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    *outputs, rest = process.stdout.decode().split(END_MARKER)
    if len(outputs) != len(queries):
        sys.exit(f"The shell stopped at: {queries[len(outputs)]}\n{rest}")
    return [[line for line in output.split("\n") if line] for output in outputs]


def create_shell_query(case: str, expected: Outcome) -> str:
    """Selects each column of `case` as a string, and the name of its type."""
    query = case if is_query(case) else f"SELECT {case}"
    if isinstance(expected, str):
        return query
    names = [f"c{index}" for index in range(len(expected.types))]
    columns = [f"CAST({name} AS STRING) AS {name}" for name in names]
    for name, type_name in zip(names, expected.types, strict=True):
        # Arrow's interval types do not record their first and last fields.
        columns.append(f"'{type_name}'" if type_name.startswith("interval") else f"typeof({name})")
        columns[-1] += f" AS type_{name}"
    return f"SELECT {', '.join(columns)} FROM ({query}) AS result({', '.join(names)})"


def compare_case(expected: Outcome, lines: list[str]) -> tuple[str, str]:
    """Returns the category of the shell's output `lines`, and its explanation."""
    message = next((line for line in lines if not line.startswith(("{", "Note: "))), None)
    if any("panicked" in line for line in lines):
        return "crashed", " ".join(lines)
    if isinstance(expected, str):
        return ("both fail", "") if message else ("only Spark fails", expected.split("\n")[0][:120])
    if message:
        return "refused", message
    records = [json.loads(line) for line in lines]
    indices = range(len(expected.types))
    rows = Counter(tuple(record.get(f"c{index}") for index in indices) for record in records)
    expected_rows = Counter(map(tuple, expected.rows))
    if rows != expected_rows:
        return "wrong", f"expected {list(expected_rows - rows)[:3]}, found {list(rows - expected_rows)[:3]}"
    types = [records[0][f"type_c{index}"] for index in indices] if records else expected.types
    if types != expected.types:
        return "wrong", f"expected the types {expected.types}, found {types}"
    return "equal", ""


def list_shared_names(run_spark: RunQuery, binary: Path) -> list[str]:
    """Returns the names of Spark's functions that the shell does not report as unknown."""
    outcome = run_spark("SHOW FUNCTIONS")
    if isinstance(outcome, str):
        sys.exit(outcome)
    names = [name for [name] in outcome.rows if name and name.isidentifier()]
    outputs = run_shell(binary, [f"SELECT {name}(1)" for name in names])
    return [name for name, lines in zip(names, outputs, strict=True) if "Invalid function" not in "".join(lines)]


def is_compared(name: str, text: str) -> bool:
    return re.search(rf"\b{name}\b" if name in KEYWORDS else rf"\b{name}\s*\(", text, re.IGNORECASE) is not None


def compare_engines(run_spark: RunQuery, binary: Path, families: list[str]) -> bool:
    """Runs the cases of `families`, or all cases and the coverage check. Returns whether all pass."""
    paths = [CASES_DIRECTORY / f"{family}.sql" for family in families] or sorted(CASES_DIRECTORY.glob("*.sql"))
    category_counts: Counter[str] = Counter()
    compared_cases = []
    for path in paths:
        cases = read_cases(path)
        expected = evaluate_in_spark(run_spark, cases)
        outputs = run_shell(binary, list(map(create_shell_query, cases, expected)))
        for case, outcome, lines in zip(cases, expected, outputs, strict=True):
            category, explanation = compare_case(outcome, lines)
            category_counts[category] += 1
            if category != "only Spark fails":
                compared_cases.append(case)
            if explanation:
                print(f"{category} ({path.stem}): {case[:200]}\n    {explanation}")
    if not families:
        names = list_shared_names(run_spark, binary)
        print(f"Both engines have {len(names)} functions: {' '.join(names)}")
        text = "\n".join(compared_cases)
        for name in names:
            if not is_compared(name, text):
                category_counts["not compared"] += 1
                print(f"not compared: {name}")
    print(", ".join(f"{count} {category}" for category, count in category_counts.most_common()))
    return not any(category_counts[category] for category in ("wrong", "crashed", "not compared"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the mapjoin shell")
    parser.add_argument("families", nargs="*", help="run only these files of cases, such as strings")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        passed = compare_engines(connect_spark(Path(directory)), arguments.binary, arguments.families)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
