-- Spark SQL that writes the files in this directory, one for each table. Run it in a JVM whose time
-- zone is UTC, except for the last table.
CREATE TEMPORARY VIEW source AS SELECT
  id,
  IF(id % 7 = 0, NULL, id % 3 = 0) AS flag,
  CAST(id DIV 5 % 200 - 100 AS TINYINT) AS tiny,
  CAST(IF(id % 97 = 0, 1000000 + id, id * 7919 % 101 - 50) AS INT) AS skewed,
  CAST(IF(id BETWEEN 900 AND 3100, NULL, 9000 - id * id DIV 1000) AS INT) AS sparse,
  CAST(id % 8 AS DOUBLE) AS ratio,
  CAST((id DIV 10 - 100) * 0.25 AS DECIMAL(9,2)) AS price,
  CAST(id % 4 * 100000000000000000000 + 0.5 AS DECIMAL(30,4)) AS wide,
  IF(id % 11 = 0, NULL, concat('k', id DIV 500 * 2)) AS category,
  IF(id % 13 = 0, NULL, concat('é', id)) AS label,
  date_add(DATE '2020-01-01', CAST(id DIV 10 AS INT)) AS day,
  timestamp_micros(1577836800000000 + id * 60000000 + id % 2 * 250) AS at,
  IF(id % 5 = 0, NULL, slice(array(id % 3, NULL, 7), 1, CAST(id % 4 AS INT))) AS items,
  IF(id % 6 = 0, NULL, map('m', id % 2)) AS pairs,
  IF(id % 9 = 0, NULL, named_struct('x', IF(id % 2 = 0, NULL, id % 5), 'y', 'z')) AS point
FROM range(0, 5000, 1, 1);

CREATE TABLE indexed USING orc OPTIONS (compression 'zlib', orc.compress.size 2048,
  orc.row.index.stride 1000, orc.stripe.row.count 3000, orc.rows.between.memory.checks 1000,
  orc.bloom.filter.columns 'skewed,category', orc.bloom.filter.fpp '0.2') AS SELECT * FROM source;
CREATE TABLE version_0_11 USING orc OPTIONS (compression 'none', orc.write.format '0.11',
  orc.row.index.stride 1000) AS SELECT * FROM source WHERE id < 1100;
CREATE TABLE snappy USING orc OPTIONS (compression 'snappy') AS SELECT * FROM source WHERE id < 100;
CREATE TABLE zstd USING orc OPTIONS (compression 'zstd') AS SELECT * FROM source WHERE id < 100;
CREATE TABLE lz4 USING orc OPTIONS (compression 'lz4') AS SELECT * FROM source WHERE id < 100;
CREATE TABLE lzo USING orc OPTIONS (compression 'lzo') AS SELECT * FROM source WHERE id < 100;

CREATE TEMPORARY VIEW times AS SELECT /*+ COALESCE(1) */ CAST(text AS DATE) AS day, CAST(text AS TIMESTAMP) AS at
FROM VALUES ('0001-01-01 00:00:00'), ('1500-03-01 12:00:00'), ('1850-06-01 01:02:03.5'),
  ('1969-12-31 12:00:00.25'), ('2024-01-15 08:00:00'), ('2024-07-15 08:00:00.123456'),
  ('9999-12-31 23:59:59') AS texts(text);
CREATE TABLE times_utc USING orc AS SELECT * FROM times;
-- With -Duser.timezone=America/New_York. This file has the same values, from the ORC library alone.
CREATE TABLE times_new_york USING orc AS SELECT * FROM times;
