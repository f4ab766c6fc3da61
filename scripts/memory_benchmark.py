#!/usr/bin/env python3
"""Times joins under a memory limit, and measures the shell's peak resident memory.

Usage: scripts/memory_benchmark.py target/release/mapjoin [directory]

If `directory` is given, the tables persist in it for the next run.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

LIMIT_MB = 32
# Two integers, and a string of 32 bytes with its view.
ROW_BYTES = 64
RUN_COUNT = 2
BUCKET_CLAUSES = "CLUSTERED BY (k) SORTED BY (k) INTO 16 BUCKETS"
DISABLE_MERGE_JOIN = "SET hive.optimize.bucketmapjoin.sortedmerge=false;"
STRATEGIES = {
    "map": f"{DISABLE_MERGE_JOIN} SET hive.optimize.bucketmapjoin=false;",
    "bucket map": DISABLE_MERGE_JOIN,
    "merge": "",
}


class Measurement(NamedTuple):
    result_row: str
    seconds: float
    peak_mb: float


def measure_script(shell_command: list[str], script: str) -> Measurement:
    """Returns the last statement's single row and elapsed time, and the process's peak resident memory."""
    command = [*shell_command, "--format", "csv", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{output}\nfailed: {script}")
    result_row, seconds = re.findall(r"(.*)\n\d+ row.*\nElapsed ([\d.]+)", output)[-1]
    rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    return Measurement(result_row, float(seconds), usage.ru_maxrss * rss_unit_bytes / 2**20)


def measure_best_run(shell_command: list[str], script: str) -> Measurement:
    measurements = [measure_script(shell_command, script) for _ in range(RUN_COUNT)]
    fastest = min(measurements, key=lambda measurement: measurement.seconds)
    return fastest._replace(peak_mb=max(measurement.peak_mb for measurement in measurements))


def create_tables(shell_command: list[str], limit_multiple: int) -> None:
    """Creates a build table of `limit_multiple` times `LIMIT_MB`, and a probe table with the same row count."""
    row_count = limit_multiple * LIMIT_MB * 2**20 // ROW_BYTES
    key = "value * 2654435761 % 1000000000039"
    string_column = "lpad(CAST(value AS STRING), 32, 'x') AS s"
    for name, columns in [("build", f"value AS v, {string_column}"), ("probe", "value AS v")]:
        measure_script(
            [*shell_command, "-m", "1g"],
            f"CREATE TABLE IF NOT EXISTS {name}_{limit_multiple} USING parquet {BUCKET_CLAUSES} "
            f"AS SELECT {key} AS k, {columns} FROM range({row_count}); SELECT 1",
        )


def main(binary: str, directory: str) -> None:
    shell_command = [binary, "--warehouse", str(Path(directory) / "warehouse")]
    print(f"{'join':12}{'build':>6}{'no limit':>22}{f'-m {LIMIT_MB}m':>22}{'ratio':>8}")
    for limit_multiple in (10, 100):
        create_tables(shell_command, limit_multiple)
        query = (
            "SELECT /*+ MAPJOIN(b) */ count(*), sum(b.v + p.v), max(b.s) "
            f"FROM build_{limit_multiple} b JOIN probe_{limit_multiple} p ON b.k = p.k"
        )
        for name, settings in STRATEGIES.items():
            unlimited = measure_best_run(shell_command, settings + query)
            limited = measure_best_run([*shell_command, "-m", f"{LIMIT_MB}m"], settings + query)
            if unlimited.result_row != limited.result_row:
                sys.exit(
                    f"results differ: {limited.result_row} with the memory limit, {unlimited.result_row} without it"
                )
            cells = [
                f"{measurement.seconds:10.2f} s{measurement.peak_mb:7.0f} MB" for measurement in (unlimited, limited)
            ]
            ratio = limited.seconds / unlimited.seconds
            print(f"{name:12}{limit_multiple:5}x{''.join(cells)}{ratio:8.2f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], [*sys.argv, temporary_directory][2])
