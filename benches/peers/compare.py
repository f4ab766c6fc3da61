"""Times TPC-H, TPC-DS or joins over ORC on mapjoin and on other engines, and checks mapjoin's rows."""

import argparse
import math
import re
import sys
from pathlib import Path
from statistics import geometric_mean

from runners import PEERS, Measurement, Rows, Runner, run_mapjoin
from suites import SUITE_NAMES, Suite, load_suite


def normalize_value(value: object) -> tuple[str, float]:
    """Returns the text of `value`, or its number, in a form that is the same for every engine."""
    text = "" if value is None else str(value).strip()
    return ("number", float(text)) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", text, re.IGNORECASE) else (text, 0.0)


def are_rows_equal(actual: Rows, expected: Rows) -> bool:
    """Ignores the row order, and the last digits in which the engines' decimal divisions differ."""
    left, right = (
        [value for row in sorted([normalize_value(value) for value in row] for row in rows) for value in row]
        for rows in (actual, expected)
    )
    return len(left) == len(right) and all(
        a[0] == b[0] and math.isclose(a[1], b[1], rel_tol=1e-9, abs_tol=1e-4) for a, b in zip(left, right, strict=True)
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITE_NAMES)
    parser.add_argument("--binary", type=Path, required=True, help="the mapjoin shell")
    parser.add_argument("--data-directory", type=Path, required=True, help="where the tables are generated")
    parser.add_argument("--datafusion-orc", type=Path, help="the datafusion_orc binary, a peer of the orc suite")
    parser.add_argument("--scale-factor", type=float, default=1)
    parser.add_argument("--run-count", type=int, default=3)
    parser.add_argument("--queries", default="", help="a regular expression that selects queries by name")
    return parser.parse_args()


def load_suite_and_peers(arguments: argparse.Namespace) -> tuple[Suite, dict[str, Runner]]:
    root = arguments.data_directory.resolve()
    if arguments.suite != "orc":
        return load_suite(arguments.suite, arguments.scale_factor, arguments.binary.resolve(), root), PEERS
    # Only this suite needs pyspark and Java.
    from orc_suite import load_orc_suite

    return load_orc_suite(arguments.scale_factor, root, arguments.datafusion_orc)


def main() -> int:
    arguments = parse_arguments()
    binary, run_count = arguments.binary.resolve(), arguments.run_count
    suite, runners = load_suite_and_peers(arguments)
    print(f"{'ms':6}" + "".join(f"{name:>12}" for name in [*runners, "mapjoin", "speed-up"]))
    speedups, wrong_queries = [], []
    for name, sql in suite.queries.items():
        if not re.search(arguments.queries, name):
            continue
        peers: dict[str, Measurement] = {}
        for peer, run_peer in runners.items():
            try:
                peers[peer] = run_peer(suite, sql, run_count)
            except Exception as error:  # noqa: BLE001, since DataFusion raises plain exceptions
                print(f"{peer} cannot run {name}: {str(error).splitlines()[0]}", file=sys.stderr)
        mapjoin = run_mapjoin(binary, suite, sql, run_count)
        if not any(are_rows_equal(mapjoin.rows, measurement.rows) for measurement in peers.values()):
            wrong_queries.append(name)
        speedups.append(min(measurement.seconds for measurement in peers.values()) / max(mapjoin.seconds, 0.001))
        times = [f"{peers[peer].seconds * 1000:12.0f}" if peer in peers else f"{'-':>12}" for peer in runners]
        print(f"{name:6}{''.join(times)}{mapjoin.seconds * 1000:12.0f}{speedups[-1]:12.2f}", flush=True)
    print(f"speed-up over the fastest peer: geometric mean {geometric_mean(speedups):.2f}, worst {min(speedups):.2f}")
    if wrong_queries:
        print("rows differ from those of every peer:", *wrong_queries)
    return int(bool(wrong_queries))


if __name__ == "__main__":
    sys.exit(main())
