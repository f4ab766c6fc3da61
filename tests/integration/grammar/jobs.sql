-- Each job is followed by its sorted rows in Spark 4.3.0 with spark.sql.ansi.enabled=false.
CREATE DATABASE IF NOT EXISTS etl COMMENT 'jobs';
USE etl;
CREATE TABLE customers (id INT, name STRING, country STRING, tags STRING) STORED AS PARQUET;
INSERT INTO TABLE customers VALUES (1, 'Ada', 'DE', 'new,vip'), (2, 'Bo', 'FR', 'vip'), (3, 'Cy', 'DE', NULL), (4, 'Di', NULL, '');
CREATE TABLE orders (order_id INT, customer_id INT, amount DECIMAL(10,2), status STRING) PARTITIONED BY (dt STRING) STORED AS PARQUET;
SET hive.exec.dynamic.partition.mode=nonstrict;
INSERT INTO orders PARTITION (dt) VALUES (10, 1, 5.50, 'paid', '2024-03-01'), (11, 1, 20, 'open', '2024-03-02'), (12, 2, 7.25, 'paid', '2024-03-02'), (13, 1, 1, 'paid', '2024-03-03'), (14, 9, NULL, 'void', '2024-03-05');
SELECT count(*) FROM etl.orders;
--> 5

CREATE TABLE tag_counts STORED AS PARQUET AS SELECT tag, count(DISTINCT id, country) users FROM customers LATERAL VIEW OUTER explode(split(tags, ',')) t AS tag GROUP BY tag;
SELECT * FROM tag_counts;
--> NULL|1
--> new|1
--> vip|2
--> |0

CREATE TABLE word_counts (word STRING, n BIGINT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t';
FROM (SELECT explode(split(lower(tags), '\\W')) AS word FROM customers) w INSERT OVERWRITE TABLE word_counts SELECT word, count(1) WHERE word != '' GROUP BY word ORDER BY word;
SELECT * FROM word_counts;
--> new|1
--> vip|2

CREATE TABLE status_by_day USING parquet AS SELECT * FROM (SELECT dt, status, amount FROM orders) PIVOT (sum(amount) FOR status IN ("paid", "open" AS pending));
SELECT dt, nvl(paid, 0) + nvl(pending, 0) FROM status_by_day;
--> 2024-03-01|5.50
--> 2024-03-02|27.25
--> 2024-03-03|1.00
--> 2024-03-05|0.00

SELECT dt, metric, value FROM status_by_day LATERAL VIEW explode(map('paid', paid, 'pending', pending)) m AS metric, value WHERE value IS NOT NULL;
--> 2024-03-01|paid|5.50
--> 2024-03-02|paid|7.25
--> 2024-03-02|pending|20.00
--> 2024-03-03|paid|1.00

SET hivevar:first_day=2024-03-01;
WITH days AS (SELECT date_add('${first_day}', pos) AS dt FROM (SELECT posexplode(split(space(datediff('2024-03-05', '${first_day}')), ' ')) AS (pos, blank)) p) SELECT days.dt, count(o.order_id) FROM days LEFT OUTER JOIN orders o ON o.dt = days.dt GROUP BY days.dt;
--> 2024-03-01|1
--> 2024-03-02|2
--> 2024-03-03|1
--> 2024-03-04|0
--> 2024-03-05|1

SELECT customer_id, min(dt) AS streak_start, count(*) AS days FROM (SELECT customer_id, dt, date_sub(dt, row_number() OVER (DISTRIBUTE BY customer_id SORT BY dt)) AS streak FROM orders) s GROUP BY customer_id, streak HAVING days >= 2;
--> 1|2024-03-01|3

SELECT customer_id, concat_ws('>', collect_list(status)) path FROM (SELECT * FROM orders DISTRIBUTE BY customer_id SORT BY customer_id, dt DESC) o GROUP BY customer_id;
--> 1|paid>open>paid
--> 2|paid
--> 9|void

CREATE TABLE order_cube (country STRING, status STRING, amount DECIMAL(18,2)) PARTITIONED BY (level INT) STORED AS PARQUET;
INSERT OVERWRITE TABLE order_cube PARTITION (level) SELECT if(grouping(c.country) = 1, 'all', c.country) country, status, sum(amount) amount, GROUPING__ID FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY c.country, status WITH ROLLUP HAVING amount > 7 DISTRIBUTE BY GROUPING__ID;
SELECT * FROM order_cube;
--> DE|NULL|26.50|1
--> DE|open|20.00|0
--> FR|NULL|7.25|1
--> FR|paid|7.25|0
--> all|NULL|33.75|3

CREATE TABLE paid_orders LIKE orders;
CREATE TABLE order_counts (status STRING, n BIGINT) PARTITIONED BY (dt STRING) STORED AS PARQUET;
FROM orders o LEFT SEMI JOIN customers c ON o.customer_id = c.id INSERT OVERWRITE TABLE paid_orders PARTITION (dt) SELECT o.* WHERE status = 'paid' INSERT OVERWRITE TABLE order_counts PARTITION (dt = 'all') SELECT status, count(*) GROUP BY status;
SELECT 'paid', order_id FROM paid_orders UNION ALL SELECT status, n FROM order_counts;
--> open|1
--> paid|10
--> paid|12
--> paid|13
--> paid|3

CREATE TABLE customer_history (id INT, country STRING, start_date STRING, end_date STRING) STORED AS PARQUET;
INSERT INTO customer_history VALUES (1, 'AT', '2020-01-01', '9999-12-31'), (2, 'FR', '2020-01-01', '9999-12-31');
CREATE TEMPORARY VIEW changed AS SELECT id, country FROM customers MINUS SELECT id, country FROM customer_history;
CREATE TABLE next_history LIKE customer_history;
INSERT OVERWRITE TABLE next_history SELECT * FROM (SELECT h.id, h.country, h.start_date, if(c.id IS NULL, h.end_date, '2024-02-29') end_date FROM customer_history h LEFT JOIN changed c ON h.id = c.id UNION ALL SELECT id, country, '2024-03-01', '9999-12-31' FROM changed) merged;
SELECT * FROM next_history;
--> 1|AT|2020-01-01|2024-02-29
--> 1|DE|2024-03-01|9999-12-31
--> 2|FR|2020-01-01|9999-12-31
--> 3|DE|2024-03-01|9999-12-31
--> 4|NULL|2024-03-01|9999-12-31

CACHE TABLE revenue AS SELECT customer_id, sum(amount) revenue, count(*) n, revenue / n AS average FROM orders GROUP BY 1;
CACHE TABLE customers;
CREATE TABLE top_customers USING parquet AS SELECT /*+ BROADCAST(c), COALESCE(1) */ c.name, CAST(r.average AS DECIMAL(10,2)) average FROM revenue r, customers c WHERE r.customer_id = c.id ORDER BY r.revenue DESC LIMIT 1;
UNCACHE TABLE customers;
SELECT * FROM top_customers;
--> Ada|8.83

CREATE TABLE raw_events (line STRING);
INSERT INTO raw_events VALUES ('{"user":1,"items":"a:1;b:2","meta":{"os":"ios"}}'), ('{"user":2}');
SELECT j.`user`, os, sku, CAST(quantity AS INT) + 1 FROM raw_events LATERAL VIEW json_tuple(line, 'user', 'items', 'meta') j AS `user`, items, meta LATERAL VIEW json_tuple(j.meta, 'os') m AS os LATERAL VIEW OUTER explode(str_to_map(items, ';', ':')) i AS sku, quantity;
--> 1|ios|a|2
--> 1|ios|b|3
--> 2|NULL|NULL|NULL

SELECT * FROM orders WHERE (customer_id, dt) IN (SELECT customer_id, max(dt) FROM orders GROUP BY customer_id);
--> 12|2|7.25|paid|2024-03-02
--> 13|1|1.00|paid|2024-03-03
--> 14|9|NULL|void|2024-03-05

SELECT id, latest.status FROM customers c JOIN (SELECT customer_id, max(struct(dt, status)) latest FROM orders GROUP BY customer_id) l ON c.id = l.customer_id;
--> 1|paid
--> 2|paid

SELECT id, latest.* FROM customers c JOIN (SELECT customer_id, max(named_struct('dt', dt, 'status', status)) latest FROM orders GROUP BY customer_id) l ON c.id = l.customer_id;
--> 1|2024-03-03|paid
--> 2|2024-03-02|paid

SELECT nvl(o.amount, 0) amount, upper(o.status) status FROM orders o ORDER BY o.amount DESC, o.status LIMIT 2;
--> 20.00|OPEN
--> 7.25|PAID

ANALYZE TABLE orders PARTITION (dt = '2024-03-01') COMPUTE STATISTICS NOSCAN;
ANALYZE TABLE customers COMPUTE STATISTICS FOR COLUMNS id, name;
REFRESH TABLE orders;
SELECT stack(3, 'rows', count(*), 'keys', count(DISTINCT order_id), 'null amounts', sum(if(amount IS NULL, 1, 0))) AS (check_name, result) FROM orders;
--> keys|5
--> null amounts|1
--> rows|5

WITH paid AS (SELECT * FROM orders WHERE status = 'paid') SELECT * FROM (WITH paid AS (SELECT * FROM paid WHERE amount > 2) SELECT paid.order_id FROM paid) large;
--> 10
--> 12

CREATE OR REPLACE TEMPORARY VIEW rates (currency, rate) AS VALUES ('EUR', 1.10), ('USD', 1.00);
CREATE OR REPLACE TEMP VIEW factors AS VALUES (2), (3);
SELECT currency, sum(amount * rate * col1) FROM orders CROSS JOIN rates CROSS JOIN factors GROUP BY ALL;
--> EUR|185.6250
--> USD|168.7500

CREATE TABLE audit (source STRING, n BIGINT, note STRING) USING parquet;
INSERT INTO audit (n, source) SELECT count(*), 'orders' FROM orders;
WITH c AS (SELECT count(*) n FROM customers) INSERT INTO TABLE audit SELECT 'customers', n, NULL FROM c;
INSERT INTO audit VALUES ('none', 0, 'empty');
SELECT * FROM audit;
--> customers|4|NULL
--> none|0|empty
--> orders|5|NULL

SELECT dt, sum(sum(amount)) OVER w AS running, lag(dt) OVER w previous FROM orders GROUP BY dt WINDOW w AS (ORDER BY dt);
--> 2024-03-01|5.50|NULL
--> 2024-03-02|32.75|2024-03-01
--> 2024-03-03|33.75|2024-03-02
--> 2024-03-05|33.75|2024-03-03

CREATE TABLE snapshot STORED AS PARQUET SELECT coalesce(c.id, o.customer_id) id, count(o.order_id) AS `order count` FROM customers c FULL OUTER JOIN orders o ON c.id = o.customer_id GROUP BY coalesce(c.id, o.customer_id);
USE default;
SELECT s.id, `order count`, col1 FROM etl.snapshot s JOIN factors ON id = col1;
--> 2|1|2
--> 3|0|3
