-- The benchmark's tables. `draw(i, salt, n)` is a random number below n, fixed by i, salt and the seed.

-- Small sides.
CREATE TABLE days USING parquet LOCATION '${root}/days' AS
  SELECT CAST(i AS INT) AS day_id, CAST(CAST(i + 15000 AS INT) AS DATE) AS day, CAST(2011 + i / 365 AS INT) AS year FROM range(3650) t(i);
CREATE TABLE shops USING parquet LOCATION '${root}/shops' AS
  SELECT CAST(i AS INT) AS shop_id, 'country ' || draw(i, 1, 30) AS country, CAST(draw(i, 2, 8) AS INT) AS chain_id FROM range(500) t(i);
CREATE TABLE chains USING parquet LOCATION '${root}/chains' AS
  SELECT CAST(i AS INT) AS chain_id, 'chain ' || i AS chain FROM range(8) t(i);
CREATE TABLE products USING parquet LOCATION '${root}/products' AS
  SELECT CAST(i AS INT) AS product_id, draw(i, 3, 4000000000000000) AS barcode, md5('p' || i) AS digest, 'SKU-' || (i * 7) AS sku,
         CAST(i * 13 / 100.0 AS DECIMAL(12, 2)) AS price, to_timestamp_micros(1600000000000000 + i * 61000000) AS listed,
         'the category ' || draw(i, 4, 200) AS category, draw(i, 5, 1000) AS weight
  FROM range(100000) t(i);
CREATE TABLE offers USING parquet LOCATION '${root}/offers' AS
  SELECT draw(i % 40000, 3, 4000000000000000) AS barcode, draw(i, 6, 1000) AS rebate FROM range(120000) t(i);
CREATE TABLE visitors USING parquet LOCATION '${root}/visitors' AS
  SELECT draw(i, 7, 4000000000000000) AS visitor, draw(i, 8, 1000) AS age, 'note ' || draw(i, 9, 1000000) AS note FROM range(${rows} / 10) t(i);
CREATE TABLE hundred USING parquet LOCATION '${root}/hundred' AS
  SELECT i AS k, i % 7 AS v, 'row ' || i AS label FROM range(100) t(i);

-- The large side, with a key of each kind.
CREATE TABLE sales USING parquet LOCATION '${root}/sales' AS
  SELECT CAST(d AS INT) AS day_id, CAST(CAST(d + 15000 AS INT) AS DATE) AS day, CAST(draw(i, 10, 500) AS INT) AS shop_id,
         CAST(p AS INT) AS product_id, CASE WHEN i % 5 > 0 THEN CAST(p AS INT) END AS maybe_product_id,
         draw(p, 3, 4000000000000000) AS barcode, md5('p' || p) AS digest, 'SKU-' || (p * 7) AS sku,
         CAST(p * 13 / 100.0 AS DECIMAL(12, 2)) AS price, to_timestamp_micros(1600000000000000 + p * 61000000) AS listed,
         draw(draw(i, 11, ${rows} / 10), 7, 4000000000000000) AS visitor, draw(i, 12, 1000) AS amount
  FROM (SELECT i, draw(i, 13, 100000) AS p, draw(i, 14, 3650) AS d FROM range(${rows}) t(i));
COPY (SELECT barcode, amount FROM sales) TO '${root}/sales_zstd/' STORED AS PARQUET OPTIONS ('format.compression' 'zstd(3)');
CREATE TABLE sales_zstd (barcode BIGINT, amount BIGINT) USING parquet LOCATION '${root}/sales_zstd';
CREATE TABLE sales_by_day USING parquet PARTITIONED BY (part) LOCATION '${root}/sales_by_day' AS
  SELECT barcode, amount, day_id % 1000 AS part FROM sales;
CREATE TABLE sales_text ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '${root}/sales_text' AS
  SELECT product_id, amount FROM sales;

-- Two large sides, bucketed in several ways.
CREATE VIEW all_users AS SELECT draw(i, 15, 1000000000000000) AS id, draw(i, 16, 1000) AS score, i AS serial FROM range(${rows} / 2) t(i);
CREATE VIEW all_clicks AS SELECT draw(draw(i, 17, ${rows} * 11 / 20), 15, 1000000000000000) AS id, draw(i, 18, 1000) AS dwell FROM range(${rows}) t(i);
CREATE TABLE users USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 16 BUCKETS LOCATION '${root}/users' AS SELECT * FROM all_users;
CREATE TABLE clicks USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 16 BUCKETS LOCATION '${root}/clicks' AS SELECT * FROM all_clicks;
CREATE TABLE users_1 USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 1 BUCKETS LOCATION '${root}/users_1' AS SELECT * FROM all_users;
CREATE TABLE clicks_1 USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 1 BUCKETS LOCATION '${root}/clicks_1' AS SELECT * FROM all_clicks;
CREATE TABLE users_4096 USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 4096 BUCKETS LOCATION '${root}/users_4096' AS SELECT * FROM all_users;
CREATE TABLE clicks_4096 USING parquet CLUSTERED BY (id) SORTED BY (id) INTO 4096 BUCKETS LOCATION '${root}/clicks_4096' AS SELECT * FROM all_clicks;
CREATE TABLE users_unsorted USING parquet CLUSTERED BY (id) SORTED BY (score) INTO 16 BUCKETS LOCATION '${root}/users_unsorted' AS SELECT * FROM all_users;
CREATE TABLE clicks_unsorted USING parquet CLUSTERED BY (id) SORTED BY (dwell) INTO 16 BUCKETS LOCATION '${root}/clicks_unsorted' AS SELECT * FROM all_clicks;
CREATE TABLE users_plain USING parquet LOCATION '${root}/users_plain' AS SELECT * FROM all_users;
CREATE TABLE clicks_plain USING parquet LOCATION '${root}/clicks_plain' AS SELECT * FROM all_clicks;
