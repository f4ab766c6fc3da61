-- Each query is followed by its sorted rows in Spark 4.3.0 with spark.sql.ansi.enabled=false.
CREATE TEMPORARY VIEW t AS SELECT * FROM VALUES (1, 1, 'x'), (1, 2, 'y'), (2, 2, 'x'), (2, 2, 'x'), (3, NULL, NULL) t(a, b, s);
CREATE TEMPORARY VIEW c AS SELECT 1 AS id, array(10, 20) AS xs, map('p', 1, 'q', NULL) AS m, array(named_struct('sku', 'A', 'unitCount', 2), NULL) AS items UNION ALL SELECT 2, array(30, NULL), map('r', 3), array(named_struct('sku', 'B', 'unitCount', 1)) UNION ALL SELECT 3, array_remove(array(1), 1), NULL, NULL UNION ALL SELECT 4, NULL, NULL, NULL;
SELECT id, x FROM c LATERAL VIEW explode(xs) e AS x;
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL

SELECT id, e.x FROM c LATERAL VIEW OUTER explode(c.xs) e AS x;
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL
--> 3|NULL
--> 4|NULL

SELECT id, col FROM c LATERAL VIEW explode_outer(xs) e;
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL
--> 3|NULL
--> 4|NULL

SELECT id, X FROM c LATERAL VIEW explode(XS) AS X WHERE x > 10 AND id < 3;
--> 1|20
--> 2|30

SELECT id, x FROM c LATERAL VIEW explode(xs) e x;
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL

SELECT id, e.* FROM c LATERAL VIEW OUTER posexplode(xs) e;
--> 1|0|10
--> 1|1|20
--> 2|0|30
--> 2|1|NULL
--> 3|NULL|NULL
--> 4|NULL|NULL

SELECT id, pos, key, value FROM c LATERAL VIEW OUTER posexplode(m) e;
--> 1|0|p|1
--> 1|1|q|NULL
--> 2|0|r|3
--> 3|NULL|NULL|NULL
--> 4|NULL|NULL|NULL

SELECT id, k, v FROM c LATERAL VIEW explode(m) e AS k, v WHERE v IS NOT NULL;
--> 1|p|1
--> 2|r|3

SELECT id, sku, unitCount FROM c LATERAL VIEW OUTER inline(items) e;
--> 1|A|2
--> 1|NULL|NULL
--> 2|B|1
--> 3|NULL|NULL
--> 4|NULL|NULL

SELECT id, i.sku FROM c LATERAL VIEW explode(items) e AS i WHERE i.unitCount = 2;
--> 1|A

SELECT id, x, k FROM c LATERAL VIEW explode(xs) e AS x LATERAL VIEW OUTER explode(m) f AS k, v;
--> 1|10|p
--> 1|10|q
--> 1|20|p
--> 1|20|q
--> 2|30|r
--> 2|NULL|r

SELECT y FROM (SELECT array(array(1, 2), array(3)) AS xs) n LATERAL VIEW explode(xs) e AS x LATERAL VIEW explode(x) f AS y;
--> 1
--> 2
--> 3

SELECT e.xs FROM c LATERAL VIEW explode(xs) e AS xs;
--> 10
--> 20
--> 30
--> NULL

SELECT t.a, u.a, count(*) FROM t LEFT JOIN t u ON t.a = u.a + 1 LATERAL VIEW explode(array(1, 2)) e AS x GROUP BY t.a, u.a;
--> 1|NULL|4
--> 2|1|8
--> 3|2|4

SELECT a, id, x FROM t, c LATERAL VIEW explode(array(a, id)) e AS x WHERE a = 3 AND id = 4;
--> 3|4|3
--> 3|4|4

SELECT a, x FROM t JOIN (SELECT id AS a, xs FROM c) d USING (a) LATERAL VIEW explode(xs) e AS x WHERE b = 1;
--> 1|10
--> 1|20

SELECT * FROM (SELECT 1 AS k) LATERAL VIEW explode(array(5, 6)) e AS x;
--> 1|5
--> 1|6

SELECT id, count(x), sum(x) FROM c LATERAL VIEW OUTER explode(xs) e AS x GROUP BY id;
--> 1|2|30
--> 2|1|30
--> 3|0|NULL
--> 4|0|NULL

SELECT id FROM c WHERE EXISTS (SELECT 1 FROM t LATERAL VIEW explode(array(a, 4)) e AS x WHERE x = c.id AND b = 1);
--> 1
--> 4

SELECT explode(array(1, 2));
--> 1
--> 2

SELECT id, explode(xs) AS xs FROM c WHERE xs IS NOT NULL;
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL

SELECT id, posexplode_outer(xs) AS (i, x) FROM c;
--> 1|0|10
--> 1|1|20
--> 2|0|30
--> 2|1|NULL
--> 3|NULL|NULL
--> 4|NULL|NULL

SELECT explode(m) FROM c;
--> p|1
--> q|NULL
--> r|3

SELECT inline(items) FROM c;
--> A|2
--> B|1
--> NULL|NULL

SELECT *, explode(array(a, 7)) FROM t WHERE a = 3;
--> 3|NULL|NULL|3
--> 3|NULL|NULL|7

SELECT explode(array(1, 2)) AS x, explode(array(3, 4)) AS y;
--> 1|3
--> 1|4
--> 2|3
--> 2|4

SELECT explode(array(1, 2)) AS x, x + 1;
--> 1|2
--> 2|3

SELECT DISTINCT explode(array(a, b)) FROM t;
--> 1
--> 2
--> 3
--> NULL

SELECT explode(array(1, 2)) AS x, count(*) OVER () FROM t WHERE a = 1;
--> 1|4
--> 1|4
--> 2|4
--> 2|4

SELECT a, explode(array(min(b), count(*))) AS x FROM t GROUP BY a;
--> 1|1
--> 1|2
--> 2|2
--> 2|2
--> 3|1
--> 3|NULL

SELECT explode(xs) AS x FROM c ORDER BY id DESC, x DESC LIMIT 1;
--> 30

SELECT col FROM (SELECT explode(xs) FROM c) e WHERE col > 10;
--> 20
--> 30

SELECT * FROM explode(array(1, 2));
--> 1
--> 2

SELECT a, p, x FROM t JOIN posexplode(array(2, 3)) e(p, x) ON a = x;
--> 2|0|2
--> 2|0|2
--> 3|1|3

SELECT id, x FROM c, LATERAL explode(xs) e(x);
--> 1|10
--> 1|20
--> 2|30
--> 2|NULL

SELECT id, x FROM c LEFT JOIN LATERAL explode(xs) e(x) ON x > 10;
--> 1|20
--> 2|30
--> 3|NULL
--> 4|NULL

SELECT stack(2, 1, 'a', 3);
--> 1|a
--> 3|NULL

SELECT stack(3, 1);
--> 1
--> NULL
--> NULL

SELECT a, k, v FROM t LATERAL VIEW stack(2, 'a', a, 'b', b) e AS k, v WHERE s = 'y';
--> 1|a|1
--> 1|b|2

SELECT stack(2, NULL, 'a', 2, NULL) AS (k, v);
--> 2|NULL
--> NULL|a

SELECT p, q FROM VALUES ('{"a":1,"b.c":[2]}'), ('broken'), (NULL) j(line) LATERAL VIEW json_tuple(line, 'a', 'b.c') e AS p, q;
--> 1|[2]
--> NULL|NULL
--> NULL|NULL

SELECT c1 FROM (SELECT json_tuple('{"a":1,"b":"x"}', 'a', 'b')) j;
--> x

SELECT * FROM t PIVOT (count(*) FOR s IN ('x', 'y', NULL));
--> 1|1|1|NULL|NULL
--> 1|2|NULL|1|NULL
--> 2|2|2|NULL|NULL
--> 3|NULL|NULL|NULL|1

SELECT a, Jan, y FROM t PIVOT (sum(B) FOR S IN ('x' AS jan, 'y')) p;
--> 1|1|2
--> 2|4|NULL
--> 3|NULL|NULL

SELECT * FROM t PIVOT (count(b) n, max(s) m FOR a IN (1, 2, 9 AS z));
--> 2|y|2|x|0|NULL

SELECT `1_n`, `2_total`, z_n FROM (SELECT a, b FROM t) PIVOT (count(b) AS n, sum(b) AS total FOR a IN (1, '2', 9 AS z));
--> 2|4|NULL

SELECT * FROM t PIVOT (count(DISTINCT b) FOR (a, s) IN ((1, 'x'), (2, 'x') AS second));
--> 1|1

SELECT * FROM VALUES ('01', 1), ('1', 2) v(g, n) PIVOT (coalesce(sum(n), 0) FOR g IN (1, 5));
--> 2|NULL

SELECT p.a, x, id FROM (SELECT * FROM t PIVOT (sum(b) FOR s IN ('x'))) p JOIN c ON p.a = c.id;
--> 1|1|1
--> 2|4|2
--> 3|NULL|3

SELECT * FROM t UNPIVOT (v FOR name IN (A, b AS `Second`));
--> NULL|A|3
--> x|A|1
--> x|A|2
--> x|A|2
--> x|Second|1
--> x|Second|2
--> x|Second|2
--> y|A|1
--> y|Second|2

SELECT name, v FROM t UNPIVOT INCLUDE NULLS (v FOR name IN (a, t.b)) u WHERE s IS NULL;
--> a|3
--> b|NULL

SELECT * FROM VALUES ('a', 1, NULL, 2, 3), ('b', NULL, NULL, 1, 1) v(g, p, q, r, s) UNPIVOT ((x, y) FOR n IN ((p, q), (r, s) AS z));
--> a|p_q|1|NULL
--> a|z|2|3
--> b|z|1|1

SELECT * FROM VALUES (1, 5000000000) v(p, q) UNPIVOT (x FOR n IN (p, q));
--> p|1
--> q|5000000000

SELECT a, b, grouping__id, grouping_id(), grouping(a) FROM t GROUP BY b, a GROUPING SETS ((a), (a, b), ());
--> 1|1|0|0|0
--> 1|2|0|0|0
--> 1|NULL|2|2|0
--> 2|2|0|0|0
--> 2|NULL|2|2|0
--> 3|NULL|0|0|0
--> 3|NULL|2|2|0
--> NULL|NULL|3|3|1

SELECT a, b, GROUPING__ID, count(*) FROM t GROUP BY a, b GROUPING SETS (a, ());
--> 1|NULL|1|2
--> 2|NULL|1|2
--> 3|NULL|1|1
--> NULL|NULL|3|5

SELECT a, b, grouping__id FROM t GROUP BY GROUPING SETS ((b), (t.a, t.b));
--> 1|1|0
--> 1|2|0
--> 2|2|0
--> 3|NULL|0
--> NULL|1|1
--> NULL|2|1
--> NULL|NULL|1

SELECT a, b, s, grouping__id FROM t WHERE a = 2 GROUP BY ROLLUP (a, b), s;
--> 2|2|x|0
--> 2|NULL|x|2
--> NULL|NULL|x|6

SELECT a, s, grouping_id(a, s), count(*) FROM t GROUP BY a, s WITH CUBE HAVING grouping__id > 1;
--> NULL|NULL|2|1
--> NULL|NULL|3|5
--> NULL|x|2|3
--> NULL|y|2|1

SELECT a + 1 AS k, grouping__id AS level, count(*) FROM t GROUP BY k WITH ROLLUP ORDER BY level DESC LIMIT 1;
--> NULL|1|5

SELECT a, s, count(*) FROM t GROUP BY ROLLUP (1, 2);
--> 1|NULL|2
--> 1|x|1
--> 1|y|1
--> 2|NULL|2
--> 2|x|2
--> 3|NULL|1
--> 3|NULL|1
--> NULL|NULL|5

SELECT count(DISTINCT a, b), count(DISTINCT a, s), count(DISTINCT a), count(a, b) FROM t;
--> 3|3|3|4

SELECT a, count(DISTINCT b, s) FROM t GROUP BY a HAVING count(DISTINCT b, s) < 2;
--> 2|1
--> 3|0

SELECT a, b, rank() OVER (DISTRIBUTE BY a SORT BY b DESC), sum(b) OVER (CLUSTER BY a) FROM t;
--> 1|1|2|3
--> 1|2|1|3
--> 2|2|1|4
--> 2|2|1|4
--> 3|NULL|1|NULL

SELECT a, b, rank() OVER w FROM t WINDOW w AS (PARTITION BY a SORT BY b);
--> 1|1|1
--> 1|2|2
--> 2|2|1
--> 2|2|1
--> 3|NULL|1

SELECT a, count(*) FROM t GROUP BY a HAVING count(*) > 1 DISTRIBUTE BY a SORT BY a LIMIT 9;
--> 1|2
--> 2|2

(SELECT a FROM t WHERE a = 3) CLUSTER BY a;
--> 3

SELECT * FROM VALUES 1, -2, NULL AS v(a);
--> -2
--> 1
--> NULL

SELECT v.col1, w.col2 FROM VALUES (1, 2) v JOIN VALUES (1, 3), (2, 4) w ON v.col1 = w.col1;
--> 1|3

SELECT a, col1 FROM VALUES 'p', 'q' v, t WHERE a = 3;
--> 3|p
--> 3|q

WITH v AS (VALUES (1, 'a')) SELECT col2 FROM v;
--> a

SELECT a FROM t MINUS SELECT 1;
--> 2
--> 3

SELECT a + 1 AS a, a + 1 AS p, p * 2 AS q, q - p FROM t WHERE b = 1;
--> 2|2|4|2

SELECT a, sum(b) AS total, total * 2 AS doubled FROM t GROUP BY a HAVING doubled > 6;
--> 2|4|8

SELECT named_struct('f', a).f AS p, array(p, 5)[1] AS q, p + q FROM t WHERE b = 1;
--> 1|5|6

SELECT a, sum(b) AS b FROM t GROUP BY a HAVING b > 3;
--> 2|4

SELECT a, sum(b) AS b FROM t GROUP BY a HAVING sum(b) > 3;
--> 2|4

SELECT a + 1 AS a FROM t GROUP BY a HAVING a > 2;
--> 4

SELECT a + 1 AS a, count(*) FROM t GROUP BY a + 1 HAVING a > 3;
--> 4|1

SELECT a, count(b) AS n FROM t GROUP BY a ORDER BY count(b) LIMIT 1;
--> 3|0

SELECT a FROM (SELECT a, b FROM t WHERE b > 0 ORDER BY b DESC, a DESC) o LIMIT 2;
--> 2
--> 2

SELECT sku, a FROM (SELECT i.sku, CAST(a AS STRING) FROM (SELECT named_struct('sku', s) AS i, a FROM t) n) o WHERE a = '1';
--> x|1
--> y|1

SELECT * FROM t WHERE (a, b) IN (SELECT b, b FROM t);
--> 1|1|x
--> 2|2|x
--> 2|2|x

SELECT * FROM t WHERE (a, b) NOT IN (SELECT 1, 1 UNION ALL SELECT 3, 7);
--> 1|2|y
--> 2|2|x
--> 2|2|x

SELECT a, b, (a, b) IN (SELECT 1, 1 UNION ALL SELECT 3, 7) FROM t;
--> 1|1|true
--> 1|2|false
--> 2|2|false
--> 2|2|false
--> 3|NULL|false

SELECT x.a, y.a, z.id FROM t x, t y RIGHT JOIN c z ON x.a = z.id AND y.a = 3 WHERE z.id > 2;
--> 3|3|3
--> NULL|NULL|4

FROM c LATERAL VIEW explode(xs) e AS x SELECT id, x WHERE x > 10;
--> 1|20
--> 2|30

SELECT top, start.output FROM (SELECT 1 top, 2 output) start;
--> 1|2

SELECT a, concat_ws(',', collect_list(CAST(b AS STRING))) FROM (SELECT a, b FROM t DISTRIBUTE BY a SORT BY a, b DESC) o GROUP BY a;
--> 1|2,1
--> 2|2,2
--> 3|

WITH o AS (SELECT s FROM t ORDER BY b DESC, s DESC) SELECT concat_ws(',', collect_list(s)), first(s) FROM o;
--> y,x,x,x|y
