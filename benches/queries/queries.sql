-- map/star
SELECT count(*), sum(amount) FROM sales JOIN days USING (day_id) JOIN shops USING (shop_id) WHERE year = 2015 AND country < 'country 2';
-- map/star_grouped
SELECT category, country, sum(amount) FROM sales JOIN products USING (product_id) JOIN shops USING (shop_id) GROUP BY category, country;
-- map/snowflake
SELECT country, sum(amount) FROM sales JOIN shops USING (shop_id) JOIN chains USING (chain_id) WHERE chain = 'chain 3' GROUP BY country;
-- map/sparse_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (barcode);
-- map/large_build
SELECT count(*), sum(amount + age) FROM sales JOIN visitors USING (visitor);
-- map/nullable_key
SELECT count(weight), sum(amount) FROM sales s LEFT JOIN products p ON maybe_product_id = p.product_id;
-- map/decimal_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (price);
-- map/date_key
SELECT year, sum(amount) FROM sales JOIN days USING (day) GROUP BY year;
-- map/timestamp_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (listed);
-- map/short_text_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (sku);
-- map/long_text_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (digest);
-- map/mixed_key
SELECT count(*), sum(amount + weight) FROM sales JOIN products USING (sku, barcode);
-- map/many_to_many
SELECT count(*), sum(amount + rebate) FROM sales JOIN offers USING (barcode);
-- map/exists_with_condition
SELECT count(*), sum(amount) FROM sales s WHERE EXISTS (SELECT 1 FROM offers o WHERE o.barcode = s.barcode AND rebate < amount);
-- map/full_outer
SELECT count(*), sum(amount), sum(rebate) FROM sales s FULL JOIN offers o ON s.barcode = o.barcode;
-- map/like_filter
SELECT count(*), sum(amount) FROM sales JOIN visitors USING (visitor) WHERE note LIKE '%777%';
-- map/top_k
SELECT amount, weight, s.visitor FROM sales s JOIN products USING (product_id) ORDER BY amount DESC, weight, s.visitor LIMIT 10;
-- map/first_rows
SELECT count(*) FROM (SELECT amount, category FROM sales JOIN products USING (product_id) LIMIT 10);
-- map/two_large_sides
SELECT count(*), sum(dwell + score) FROM clicks_plain JOIN users_plain USING (id);
-- output/wide_rows
SELECT s.*, p.category, p.weight, p.sku AS product_sku FROM sales s JOIN products p USING (product_id);
-- output/to_caller
SELECT id, dwell, score FROM clicks JOIN users USING (id);
-- output/to_file
COPY (SELECT amount, category, weight FROM sales JOIN products USING (product_id)) TO '${root}/output.parquet';
-- files/zstd
SELECT count(*), sum(amount + weight) FROM sales_zstd JOIN products USING (barcode);
-- files/text
SELECT count(*), sum(amount + weight) FROM sales_text JOIN products USING (product_id);
-- files/thousand_partitions
SELECT count(*), sum(amount + weight) FROM sales_by_day JOIN products USING (barcode);
-- bucket/merge
SELECT count(*), sum(dwell + score) FROM clicks JOIN users USING (id);
-- bucket/merge_full_outer
SELECT count(*), sum(dwell), sum(score) FROM clicks c FULL JOIN users u ON c.id = u.id;
-- bucket/merge_filtered
SELECT count(*), sum(dwell) FROM clicks JOIN users USING (id) WHERE score < 5;
-- bucket/grouped_by_key
SELECT count(*), max(total) FROM (SELECT id, sum(dwell + score) AS total FROM clicks JOIN users USING (id) GROUP BY id);
-- bucket/unsorted
SELECT count(*), sum(dwell + score) FROM clicks_unsorted JOIN users_unsorted USING (id);
-- bucket/one_bucket
SELECT count(*), sum(dwell + score) FROM clicks_1 JOIN users_1 USING (id);
-- bucket/4096_buckets
SELECT count(*), sum(dwell + score) FROM clicks_4096 JOIN users_4096 USING (id);
-- partitions/map_1
SET datafusion.execution.target_partitions = 1; SELECT category, sum(amount) FROM sales JOIN products USING (barcode) GROUP BY category;
-- partitions/map_32
SET datafusion.execution.target_partitions = 32; SELECT category, sum(amount) FROM sales JOIN products USING (barcode) GROUP BY category;
-- partitions/merge_1
SET datafusion.execution.target_partitions = 1; SELECT count(*), sum(dwell + score) FROM clicks JOIN users USING (id);
-- partitions/merge_32
SET datafusion.execution.target_partitions = 32; SELECT count(*), sum(dwell + score) FROM clicks JOIN users USING (id);
-- tiny/stock_table
CREATE EXTERNAL TABLE h STORED AS PARQUET LOCATION '${root}/hundred/'; SELECT a.label, b.v FROM h a JOIN h b USING (k);
-- tiny/in_memory
CREATE TABLE h AS SELECT value AS k, value % 7 AS v FROM range(100); SELECT a.k, b.v FROM h a JOIN h b USING (k);
-- tiny/join
SELECT a.label, b.v FROM hundred a JOIN hundred b USING (k);
-- tiny/chain_grouped
SELECT c.label, count(*) FROM hundred a JOIN hundred b ON a.v = b.k JOIN hundred c ON b.v = c.k WHERE a.k > 10 GROUP BY c.label;
