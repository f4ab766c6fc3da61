length(uuid())
length(version()) > 0
SELECT k, grouping(k), grouping_id(), count(*) FROM (VALUES (1), (NULL)) AS t(k) GROUP BY k WITH ROLLUP
SELECT * FROM range(1, 7, 2)
SELECT input_file_name()
SELECT explode(array(1, NULL))
SELECT explode_outer(CAST(NULL AS ARRAY<INT>))
SELECT posexplode(map('a', 1))
SELECT posexplode_outer(CAST(array() AS ARRAY<INT>))
SELECT inline(array(struct(1, 'a'), NULL))
SELECT inline_outer(CAST(NULL AS ARRAY<STRUCT<a: INT>>))
SELECT stack(2, 1, 'a', 2)
SELECT s, tinyint(s), smallint(s), int(s), bigint(s), float(s), double(s), decimal(s), boolean(s), string(s), hex(binary(s)), date(s), timestamp(s) FROM (VALUES ('1'), ('300.5'), ('2024-01-02'), (''), (NULL)) AS t(s)
SELECT n, n DIV 2, n BETWEEN 1 AND 2, n IN (1, NULL), NOT n > 1 OR n < 0, n LIKE '_', n ILIKE '-%', CASE WHEN n > 1 THEN 'a' END FROM (VALUES (1), (-3), (NULL)) AS t(n)
current_catalog() IS NULL
current_user() IS NULL
session_user() IS NULL
user() IS NULL
