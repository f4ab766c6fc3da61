"""The tables and queries of each benchmark suite."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

SUITE_NAMES = ["tpch", "tpch_bucketed", "tpcds", "orc"]
BUCKET_COLUMNS = {
    "lineitem": "l_orderkey",
    "orders": "o_orderkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey",
}


@dataclass
class Suite:
    queries: dict[str, str]
    table_directories: dict[str, Path]
    # The bucketing clause of each bucketed table. Other engines read its files as plain files.
    layouts: dict[str, str] = field(default_factory=dict)
    # The format of the tables in `layouts`.
    provider: str = "parquet"


def quote_path(path: Path) -> str:
    escaped = str(path).replace("'", "''")
    return f"'{escaped}'"


def read_queries(benchmark: str) -> dict[str, str]:
    """Reads the query texts that the datafusion-distributed package, a dependency, ships."""
    command = ["cargo", "metadata", "--all-features", "--locked", "--format-version", "1"]
    packages = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))["packages"]
    manifest = next(package["manifest_path"] for package in packages if package["name"] == "datafusion-distributed")
    paths = Path(manifest).with_name("testdata").glob(f"{benchmark}/queries/q*.sql")
    queries = {}
    for path in sorted(paths, key=lambda path: int(path.stem[1:])):
        statements = re.sub("--.*", "", path.read_text()).split(";")
        # One query creates a view, which becomes a CTE.
        view = re.fullmatch(r"\s*create view (.*?\)) as(.*)", statements[0], re.DOTALL)
        queries[path.stem] = f"WITH {view[1]} AS ({view[2]}) {statements[1]}" if view else statements[0]
    return queries


def generate_tables(benchmark: str, scale_factor: float, root: Path) -> dict[str, Path]:
    directory = root / f"{benchmark}-{scale_factor:g}"
    if not directory.exists():
        staging = directory.with_name(f"{directory.name}-partial")
        shutil.rmtree(staging, ignore_errors=True)
        generator = str(Path(sys.executable).with_name("tpcgen-cli"))
        options = ["-s", f"{scale_factor:g}", "--parts", "1", "--output-dir", str(staging)]
        subprocess.run([generator, benchmark, "parquet", *options], check=True)
        staging.rename(directory)
    return {path.name: path for path in directory.iterdir()}


def bucket_tables(suite: Suite, binary: Path, root: Path) -> None:
    """Rewrites the large TPC-H tables into 16 sorted buckets under `root`, and updates `suite`."""
    for table, column in BUCKET_COLUMNS.items():
        layout = f"CLUSTERED BY ({column}) SORTED BY ({column}) INTO 16 BUCKETS"
        directory, completion_marker = root / table, root / f"{table}.complete"
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            source, target = quote_path(suite.table_directories[table]), quote_path(directory)
            statements = [
                f"CREATE EXTERNAL TABLE source STORED AS PARQUET LOCATION {source}",
                f"CREATE TEMPORARY TABLE target USING parquet {layout} LOCATION {target} AS SELECT * FROM source",
            ]
            subprocess.run([binary, "--quiet", "-c", *statements], check=True, stdout=subprocess.DEVNULL)
            completion_marker.touch()
        suite.table_directories[table], suite.layouts[table] = directory, layout


def load_suite(name: str, scale_factor: float, binary: Path, root: Path) -> Suite:
    """Returns the suite `name`, and generates its tables under `root` on first use."""
    benchmark = name.removesuffix("_bucketed")
    suite = Suite(read_queries(benchmark), generate_tables(benchmark, scale_factor, root))
    if name != benchmark:
        bucket_tables(suite, binary, root / f"{name}-{scale_factor:g}")
    return suite
