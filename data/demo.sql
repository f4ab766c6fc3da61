-- The three joins. Run it from the repository's root: mapjoin -f data/demo.sql
-- The tables are TEMPORARY, so nothing is left behind.

CREATE TEMPORARY TABLE regions USING parquet
AS SELECT * FROM 'data/regions.csv';

CREATE TEMPORARY TABLE customers USING parquet
CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 4 BUCKETS
AS SELECT * FROM 'data/customers.csv';

CREATE TEMPORARY TABLE orders USING parquet
CLUSTERED BY (customer_id) INTO 8 BUCKETS
AS SELECT * FROM 'data/orders.csv';

CREATE TEMPORARY TABLE sorted_orders USING parquet
CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 8 BUCKETS
AS SELECT * FROM 'data/orders.csv';

-- MapJoinExec: any two tables. One side is built once, and the other is not shuffled.
EXPLAIN SELECT region, plan FROM customers JOIN regions USING (region_id);

-- BucketMapJoinExec: both tables are bucketed on the key, so each build is one small bucket.
EXPLAIN SELECT plan, cents FROM orders JOIN customers USING (customer_id);

-- SortMergeBucketJoinExec: both are sorted on it too, so nothing is built at all.
EXPLAIN SELECT plan, cents FROM sorted_orders JOIN customers USING (customer_id);

SELECT region, count(*) AS orders, sum(cents) AS cents
FROM sorted_orders JOIN customers USING (customer_id) JOIN regions USING (region_id)
GROUP BY region ORDER BY region;
