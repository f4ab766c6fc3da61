"""Random small tables, and the statements that create them in each engine."""

import random
from dataclasses import dataclass

# Column names repeat between tables, so that USING and NATURAL have keys.
SCHEMAS: dict[str, dict[str, str]] = {
    "t": {"k": "INT", "g": "INT", "v": "INT", "s": "VARCHAR"},
    "u": {"k": "INT", "g": "BIGINT", "w": "INT", "r": "VARCHAR"},
    "x": {"k": "BIGINT", "s": "VARCHAR", "d": "DECIMAL(5,1)", "f": "DOUBLE"},
}
STRINGS = ["'a'", "'b'", "'c'", "'1'", "'2'"]
STORAGE_CLAUSES = [
    "USING parquet",
    "USING parquet CLUSTERED BY (k) INTO 2 BUCKETS",
    "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS",
    "CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS STORED AS PARQUET",
]
SETTINGS = [
    [],
    [],
    ["datafusion.execution.batch_size = 3"],
    ["hive.mapjoin.smalltable.filesize = 1"],
    ["hive.auto.convert.join = false"],
    ["mapjoin.enabled = false"],
]


@dataclass
class Database:
    """The same tables, as statements for each engine."""

    mapjoin_statements: list[str]
    duckdb_statements: list[str]


def create_literal(rng: random.Random, data_type: str) -> str:
    if rng.random() < 0.15:
        return "NULL"
    if data_type == "VARCHAR":
        return rng.choice(STRINGS)
    if data_type in ("INT", "BIGINT"):
        return str(rng.randint(-1, 4))
    return str(rng.randint(-2, 8) / 2)


def create_database(rng: random.Random) -> Database:
    settings = [f"datafusion.execution.target_partitions = {rng.choice([1, 2, 4])}", *rng.choice(SETTINGS)]
    database = Database([f"SET {setting}" for setting in settings], [])
    for name, schema in SCHEMAS.items():
        columns = ", ".join(f"{column} {data_type}" for column, data_type in schema.items())
        row_count = rng.choice([0, 1, 5, 6, 7, 8, 9, 10, 11, 12])
        rows = [
            f"({', '.join(create_literal(rng, data_type) for data_type in schema.values())})" for _ in range(row_count)
        ]
        row_batches = [rows[: row_count // 2], rows[row_count // 2 :]]
        inserts = [f"INSERT INTO {name} VALUES {', '.join(row_batch)}" for row_batch in row_batches if row_batch]
        database.duckdb_statements += [f"CREATE TABLE {name} ({columns})", *inserts]
        storage = rng.choice(["memory", "listing", *STORAGE_CLAUSES])
        if storage == "listing":
            create_statement = f"CREATE EXTERNAL TABLE {name} ({columns}) STORED AS PARQUET LOCATION '{name}/' OPTIONS ('pruning' 'true')"
        elif storage == "memory":
            create_statement = f"CREATE TABLE {name} ({columns})"
        else:
            create_statement = f"CREATE TABLE {name} ({columns}) {storage}"
        database.mapjoin_statements += [create_statement, *inserts]
    return database
