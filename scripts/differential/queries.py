"""Random queries whose result is the same in every correct engine.

A LIMIT, and a window function that depends on row positions, sorts by all columns, so that rows
that tie are identical.
"""

import random
from dataclasses import dataclass
from typing import Literal

from tables import SCHEMAS, STRINGS

TypeCategory = Literal["integer", "string", "fraction"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
JOIN_TYPES = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
FRAMES = [
    "",
    " ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
    " ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
]
RANGE_FRAMES = [
    " RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING",
    " RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    " RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING",
]


@dataclass(frozen=True)
class Expression:
    """An expression, or a reference to a column."""

    sql: str
    category: TypeCategory


@dataclass
class Scope:
    columns: list[Expression]
    outer_columns: list[Expression]
    # The remaining subquery nesting depth.
    depth: int


@dataclass
class Query:
    sql: str
    columns: list[Expression]
    is_ordered: bool = False
    # The query for DuckDB, if its semantics of `sql` differ from the SQL standard.
    duckdb_sql: str | None = None


def get_type_category(data_type: str) -> TypeCategory:
    return "string" if data_type == "VARCHAR" else "integer" if data_type.endswith("INT") else "fraction"


class QueryGenerator:
    def __init__(self, rng: random.Random) -> None:
        self.random = rng
        self.alias_count = 0

    def sample_bool(self, probability: float) -> bool:
        return self.random.random() < probability

    def create_alias(self) -> str:
        self.alias_count += 1
        return f"a{self.alias_count}"

    def create_literal(self, category: TypeCategory) -> str:
        if category == "string":
            return self.random.choice(STRINGS)
        return (
            str(self.random.randint(0, 4))
            if category == "integer"
            else f"CAST({self.random.randint(0, 6) / 2} AS DOUBLE)"
        )

    def choose_column(self, columns: list[Expression], category: TypeCategory) -> str:
        candidates = [column.sql for column in columns if column.category == category]
        return self.random.choice(candidates) if candidates else self.create_literal(category)

    def choose_category(self, columns: list[Expression]) -> TypeCategory:
        return self.random.choice(columns).category if self.sample_bool(0.5) else "integer"

    def create_expression(self, scope: Scope, category: TypeCategory) -> str:
        column = self.choose_column(scope.columns, category)
        if self.sample_bool(0.7):
            return column
        choice = self.random.randrange(8)
        if choice == 0:
            return self.create_literal(category)
        if choice == 1:
            return f"coalesce({column}, {self.create_expression(scope, category)})"
        if choice == 2:
            return f"CASE WHEN {self.create_predicate(scope)} THEN {column} ELSE {self.create_literal(category)} END"
        if choice == 3 and scope.depth > 0:
            return self.create_scalar_subquery(scope, category)
        if choice == 4 and scope.outer_columns:
            return f"coalesce({column}, {self.choose_column(scope.outer_columns, category)})"
        if category == "string":
            return f"nullif({column}, {self.create_literal(category)})"
        if choice == 5 and category == "integer":
            return f"TRY_CAST({self.choose_column(scope.columns, 'string')} AS INT)"
        return f"({column} {self.random.choice('+-')} {self.create_expression(scope, category)})"

    def create_comparison(self, left_columns: list[Expression], right_columns: list[Expression]) -> str:
        """Compares one column from each list. The operator is usually `=`, and the types may differ."""
        category = self.choose_category(left_columns)
        left, right = self.choose_column(left_columns, category), self.choose_column(right_columns, category)
        if category == "fraction" and self.sample_bool(0.5):
            right = self.choose_column(right_columns, "integer")
        elif category == "integer" and self.sample_bool(0.2):
            left = self.random.choice([f"CAST({left} AS DOUBLE)", f"CAST({left} AS DECIMAL(12,2))", f"({left} % 2)"])
        elif category == "string" and self.sample_bool(0.2):
            right = f"CAST({self.choose_column(right_columns, 'integer')} AS VARCHAR)"
        operator = "=" if self.sample_bool(0.6) else self.random.choice([*COMPARISONS, "IS NOT DISTINCT FROM"])
        return f"({left} {operator} {right})"

    def create_predicate(self, scope: Scope) -> str:
        category = self.choose_category(scope.columns)
        choice = self.random.randrange(12)
        if choice < 3 and scope.depth > 0:
            return self.create_subquery_predicate(scope, category)
        if choice == 3:
            operator = self.random.choice(["AND", "OR"])
            return f"({self.create_predicate(scope)} {operator} {self.create_predicate(scope)})"
        if choice == 4:
            form = self.random.choice(["(NOT {})", "({} IS NULL)", "({} IS NOT TRUE)"])
            return form.format(self.create_predicate(scope))
        value = self.create_expression(scope, category)
        if choice == 5:
            return f"({value} IS {self.random.choice(['', 'NOT '])}NULL)"
        if choice == 6:
            items = [self.create_literal(category) for _ in range(self.random.randint(1, 4))] + [
                "NULL"
            ] * self.sample_bool(0.2)
            return f"({value} {self.random.choice(['', 'NOT '])}IN ({', '.join(items)}))"
        other = self.create_literal(category) if self.sample_bool(0.6) else self.create_expression(scope, category)
        return f"({value} {self.random.choice(COMPARISONS)} {other})"

    def create_subquery(self, scope: Scope, categories: list[TypeCategory], is_single_row: bool = False) -> str:
        outer_columns = scope.columns + scope.outer_columns if self.sample_bool(0.8) else []
        return self.create_query(outer_columns, scope.depth - 1, categories, is_single_row).sql

    def create_scalar_subquery(self, scope: Scope, category: TypeCategory) -> str:
        return f"({self.create_subquery(scope, [category], is_single_row=True)})"

    def create_subquery_predicate(self, scope: Scope, category: TypeCategory) -> str:
        negation, value = self.random.choice(["", "NOT "]), self.choose_column(scope.columns, category)
        choice = self.random.randrange(6)
        if choice < 2:
            return f"({negation}EXISTS ({self.create_subquery(scope, [category])}))"
        if choice < 4:
            return f"({value} {negation}IN ({self.create_subquery(scope, [category])}))"
        operator = self.random.choice(COMPARISONS)
        if choice == 4:
            return (
                f"({value} {operator} {self.random.choice(['ANY', 'ALL'])} ({self.create_subquery(scope, [category])}))"
            )
        return f"({value} {operator} {self.create_scalar_subquery(scope, category)})"

    def create_relation(
        self, outer_columns: list[Expression], depth: int, is_derived: bool
    ) -> tuple[str, str, list[Expression]]:
        """Returns the item of a FROM clause, its alias and its unqualified columns."""
        alias = self.create_alias()
        if is_derived:
            query = self.create_query(outer_columns, depth - 1)
            return f"({query.sql}) {alias}", alias, query.columns
        name = self.random.choice(list(SCHEMAS))
        return (
            f"{name} {alias}",
            alias,
            [Expression(column, get_type_category(data_type)) for column, data_type in SCHEMAS[name].items()],
        )

    def create_using_join(self, depth: int) -> tuple[str, list[Expression]]:
        """Joins the three tables, or two of them, with the keys visible unqualified."""
        sql, visible_columns = "", dict[str, Expression]()
        qualified_columns: list[Expression] = []
        for name in self.random.sample(list(SCHEMAS), 3 if depth > 0 and self.sample_bool(0.4) else 2):
            alias = self.create_alias()
            columns = {
                column: Expression(column, get_type_category(data_type)) for column, data_type in SCHEMAS[name].items()
            }
            join_type, keys = (
                self.random.choice(JOIN_TYPES),
                [column for column in visible_columns if column in columns],
            )
            if not sql:
                sql = f"{name} {alias}"
            elif self.sample_bool(0.4):
                sql += f" NATURAL {join_type} {name} {alias}"
            else:
                sql += f" {join_type} {name} {alias} USING ({', '.join(keys)})"
            visible_columns = {key: columns[key] for key in keys} | visible_columns | columns
            qualified_columns.append(Expression(f"{alias}.k", "integer"))
        return sql, list(visible_columns.values()) + qualified_columns

    def create_from(self, outer_columns: list[Expression], depth: int) -> tuple[str, list[Expression]]:
        if not outer_columns and self.sample_bool(0.12):
            return self.create_using_join(depth)
        sql, columns = "", list[Expression]()
        for _ in range(self.random.choice([1, 1, 1, 2, 2, 3] if depth > 0 else [1, 1, 1, 2])):
            is_lateral = bool(sql) and depth > 0 and self.sample_bool(0.25)
            is_derived = is_lateral or (depth > 0 and self.sample_bool(0.35))
            relation, alias, relation_columns = self.create_relation(
                outer_columns + columns * is_lateral, depth, is_derived
            )
            relation_columns = [Expression(f"{alias}.{column.sql}", column.category) for column in relation_columns]
            if not sql:
                sql = relation
            elif is_lateral:
                sql += f" {self.random.choice(['JOIN', 'LEFT JOIN'])} LATERAL {relation} ON true"
            else:
                condition = self.create_comparison(columns, relation_columns)
                if self.sample_bool(0.3):
                    condition += f" AND {self.create_predicate(Scope(columns + relation_columns, [], 0))}"
                sql += f" {self.random.choice(JOIN_TYPES)} {relation} ON {condition}"
            columns += relation_columns
        return sql, columns

    def create_aggregate(self, scope: Scope, category: TypeCategory, is_window: bool = False) -> str:
        candidate_columns = [column for column in scope.columns if column.category == category]
        value = self.random.choice(candidate_columns).sql if candidate_columns else self.create_literal(category)
        functions = ["min({})", "max({})"] + ["sum({})"] * (category != "string")
        if category == "integer":
            functions += ["count(*)", "count(*)", "count({})"] + ["count(DISTINCT {})"] * (not is_window)
        call = self.random.choice(functions).format(value)
        if self.sample_bool(0.1):
            call += f" FILTER (WHERE {self.create_predicate(Scope(scope.columns, [], 0))})"
        return call

    def create_ordering(self, keys: list[str]) -> str:
        shuffled = self.random.sample(keys, len(keys))
        directions = ["ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"]
        return "ORDER BY " + ", ".join(f"{key} {self.random.choice(directions)}" for key in shuffled)

    def create_window(self, scope: Scope, category: TypeCategory, total_ordering: str) -> str:
        partition = f"PARTITION BY {self.random.choice(scope.columns).sql} " * self.sample_bool(0.6)
        partial_ordering = self.create_ordering([self.random.choice(scope.columns).sql])
        value = self.choose_column(scope.columns, category)
        choice = self.random.randrange(5)
        if choice == 0 and category == "integer":
            return f"{self.random.choice(['rank', 'dense_rank'])}() OVER ({partition}{partial_ordering})"
        if choice == 1 and category == "integer":
            return f"row_number() OVER ({partition}{total_ordering})"
        if choice == 2:
            return f"{self.random.choice(['lag', 'lead', 'first_value'])}({value}) OVER ({partition}{total_ordering})"
        orderings = ["", partial_ordering, total_ordering + self.random.choice(FRAMES)]
        if keys := [column.sql for column in scope.columns if column.category == "integer"]:
            orderings.append(self.create_ordering([self.random.choice(keys)]) + self.random.choice(RANGE_FRAMES))
        ordering = self.random.choice(orderings)
        return f"{self.create_aggregate(scope, category, is_window=True)} OVER ({partition}{ordering})"

    def create_grouping(
        self, scope: Scope, categories: list[TypeCategory], is_single_row: bool
    ) -> tuple[list[str], str]:
        """Returns the select items, and the GROUP BY and HAVING clauses."""
        keys = (
            []
            if is_single_row
            else self.random.sample(scope.columns, min(self.random.randint(0, 2), len(scope.columns)))
        )
        # In a grouping set, DuckDB treats a USING key and its qualified column as different keys.
        if any(key.sql == "k" for key in keys):
            keys = [key for key in keys if not key.sql.endswith(".k")]
        names = ", ".join(key.sql for key in keys)
        forms = ["{0}"] * 6 + ["ROLLUP ({0})", "CUBE ({0})", "GROUPING SETS (({0}), ({1}), ())"]
        clauses = f" GROUP BY {self.random.choice(forms).format(names, keys[-1].sql)}" if keys else ""
        items = [
            self.choose_column(keys, category)
            if keys and self.sample_bool(0.6)
            else self.create_aggregate(scope, category)
            for category in categories
        ]
        if self.sample_bool(0.25):
            operand = self.choose_column(scope.outer_columns, "integer")
            clauses += f" HAVING {self.create_aggregate(scope, 'integer')} {self.random.choice(COMPARISONS)} {operand}"
        return items, clauses

    def create_select(
        self, outer_columns: list[Expression], depth: int, categories: list[TypeCategory], is_single_row: bool
    ) -> str:
        source, columns = self.create_from(outer_columns, depth)
        scope = Scope(columns, outer_columns, depth)
        conditions = [
            self.create_predicate(scope) for _ in range(self.random.choice([0, 0, 1, 1, 2] if depth else [0, 0, 1]))
        ]
        if outer_columns:
            conditions += [
                self.create_comparison(columns, outer_columns) for _ in range(self.random.choice([0, 1, 1, 1, 2]))
            ]
        clauses = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        if is_single_row or self.sample_bool(0.3):
            items, grouping = self.create_grouping(scope, categories, is_single_row)
            clauses += grouping
        else:
            items = [self.create_expression(scope, category) for category in categories]
            if self.sample_bool(0.2):
                index = self.random.randrange(len(categories))
                ordering = self.create_ordering([column.sql for column in columns])
                items[index] = self.create_window(scope, categories[index], ordering)
        select_list = ", ".join(f"{item} AS c{index}" for index, item in enumerate(items))
        return f"SELECT {'DISTINCT ' * self.sample_bool(0.15)}{select_list} FROM {source}{clauses}"

    def create_query(
        self,
        outer_columns: list[Expression],
        depth: int,
        categories: list[TypeCategory] | None = None,
        is_single_row: bool = False,
    ) -> Query:
        if categories is None:
            choices: list[TypeCategory] = ["integer", "integer", "integer", "integer", "string", "fraction"]
            categories = self.random.choices(choices, k=self.random.randint(1, 3))
        # An unqualified name would resolve to a column of the subquery.
        outer_columns = [column for column in outer_columns if "." in column.sql]
        is_aggregate = is_single_row and self.sample_bool(0.75)
        sql = self.create_select(outer_columns, depth, categories, is_aggregate)
        if not is_aggregate and self.sample_bool(0.15):
            operator = self.random.choice(["UNION", "EXCEPT", "INTERSECT"]) + " ALL" * self.sample_bool(0.6)
            sql += f" {operator} {self.create_select(outer_columns, max(depth - 1, 0), categories, False)}"
        query = Query(sql, [Expression(f"c{index}", category) for index, category in enumerate(categories)])
        ordering = self.create_ordering([column.sql for column in query.columns])
        offset = f" OFFSET {self.random.randint(1, 2)}" * self.sample_bool(0.4)
        if is_single_row and not is_aggregate:
            query.sql += f" {ordering} LIMIT 1{offset}"
        elif self.sample_bool(0.25):
            query.sql += f" {ordering}" + f" LIMIT {self.random.randint(1, 5)}" * self.sample_bool(0.7) + offset
            query.is_ordered = True
        return query

    def create_repeated_cte(self) -> Query:
        """Reads one CTE several times, each time with other filters and columns."""
        source, columns = self.create_from([], 0)
        scope = Scope(columns, [], 0)
        key, other_key = self.choose_column(columns, "integer"), self.random.choice(columns)
        definition = self.random.choice(
            [
                (f"SELECT {key} AS c0, {self.create_aggregate(scope, 'integer')} AS c1,"
                f" {other_key.sql} AS c2 FROM {source} GROUP BY 1, 3"),
                self.create_query([], 1, ["integer", "integer", other_key.category]).sql,
            ]
        )
        cte_columns = [Expression("c0", "integer"), Expression("c1", "integer"), Expression("c2", other_key.category)]

        def create_reader() -> str:
            condition = f" WHERE {self.create_predicate(Scope(cte_columns, [], 0))}" * self.sample_bool(0.7)
            return f"SELECT {self.choose_column(cte_columns, 'integer')} AS c0 FROM repeated{condition}"

        first, second, third = create_reader(), create_reader(), create_reader()
        body = self.random.choice(
            [
                f"{first} UNION ALL {second} UNION ALL {third}",
                f"SELECT x.c0, y.c0 AS c1 FROM ({first}) x {self.random.choice(JOIN_TYPES)} ({second}) y ON x.c0 = y.c0",
                f"SELECT x.c0 FROM ({first}) x WHERE x.c0 < (SELECT max(y.c0) FROM ({second}) y)",
            ]
        )
        return Query(f"WITH repeated AS ({definition}) {body}", [])

    def create_sibling_aggregates(self) -> Query:
        """Computes ungrouped aggregates of one FROM clause under different filters."""
        source, columns = self.create_from([], 0)
        scope = Scope(columns, [], 0)
        subqueries = [
            f"(SELECT {self.create_aggregate(scope, self.choose_category(columns))} AS c{index}"
            f" FROM {source} WHERE {self.create_predicate(scope)})"
            for index in range(self.random.randint(2, 4))
        ]
        items = ", ".join(f"{subquery} AS s{index}" for index, subquery in enumerate(subqueries))
        return Query(self.random.choice([f"SELECT {items}", f"SELECT * FROM {items}"]), [])

    def create_grouping_sets(self) -> Query:
        """Selects `grouping()` and several aggregates over ROLLUP, CUBE or GROUPING SETS."""
        source, columns = self.create_from([], 0)
        scope = Scope(columns, [], 0)
        qualified_columns = [column.sql for column in columns if "." in column.sql]
        first, second = self.random.sample(qualified_columns, 2)
        form = self.random.choice(["ROLLUP ({0}, {1})", "CUBE ({0}, {1})", "GROUPING SETS (({0}, {1}), ({1}), ())"])
        items = [first, second, f"grouping({first})", f"grouping({second})"]
        items += [self.create_aggregate(scope, self.choose_category(columns)) for _ in range(2)]
        items.append(f"avg({self.choose_column(columns, 'integer')})")
        select_list = ", ".join(f"{item} AS c{index}" for index, item in enumerate(items))
        condition = f" WHERE {self.create_predicate(scope)}" * self.sample_bool(0.5)
        return Query(f"SELECT {select_list} FROM {source}{condition} GROUP BY {form.format(first, second)}", [])

    def create_statement(self) -> Query:
        self.alias_count = 0
        if self.sample_bool(0.15):
            generators = [self.create_repeated_cte, self.create_sibling_aggregates, self.create_grouping_sets]
            return self.random.choice(generators)()
        if self.sample_bool(0.02):
            source, columns = self.create_using_join(1)
            names = ", ".join(column.sql for column in columns if "." not in column.sql)
            return Query(f"SELECT * FROM {source}", [], duckdb_sql=f"SELECT {names} FROM {source}")
        return self.create_query([], self.random.choice([0, 1, 1, 1, 2]))
