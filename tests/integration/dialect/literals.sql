-- Each query is followed by its sorted rows in Spark 4.3.0 with spark.sql.ansi.enabled=false.
SELECT string('it''s');
--> it's

SELECT string("a""b");
--> a"b

SELECT string('a' 'b' "c");
--> abc

SELECT string('\%\_\101\u00e9\U0001F600\ud83d\ude00\z');
--> \%\_Aé😀😀z

SELECT string(r'\n\');
--> \n\

SELECT string('a\;b');
--> a;b

SELECT string("it's");
--> it's

SELECT string('say "x"');
--> say "x"

SELECT string('a\\b');
--> a\b

SELECT string(length('\t\n\0\Z'));
--> 4

SELECT string(1.0);
--> 1.0

SELECT string(0.00);
--> 0.00

SELECT string(0.012);
--> 0.012

SELECT string(100.);
--> 100

SELECT string(.5);
--> 0.5

SELECT string(1e2);
--> 100.0

SELECT string(1.5BD);
--> 1.5

SELECT string(1e2BD);
--> 100

SELECT string(12345678901234567890);
--> 12345678901234567890

SELECT string(-2147483648);
--> -2147483648

SELECT string(2147483648);
--> 2147483648

SELECT string(1F);
--> 1.0

SELECT string(1Y);
--> 1

SELECT string(1s);
--> 1

SELECT string(1l);
--> 1

SELECT string(1d);
--> 1.0

SELECT string(-1.5);
--> -1.5

SELECT string(- -1);
--> 1

SELECT string(-(-2147483648));
--> -2147483648

SELECT string(2147483647 + 1);
--> -2147483648

SELECT string(1 - -1);
--> 2

SELECT string(!true);
--> false

SELECT string(!(1 > 2));
--> true

SELECT string(! 1 = 2);
--> true

SELECT string(1 == 1);
--> true

SELECT string(1 != 2);
--> true

SELECT string(NULL <=> NULL);
--> true

SELECT string(1 IS DISTINCT FROM '1');
--> false

SELECT string(5 ^ 3);
--> 6

SELECT string(1 + 2 || 3);
--> 33

SELECT string(1 || 2 * 3);
--> 16

SELECT string(1 | 2 ^ 3 & 4);
--> 3

SELECT string(~1 * 2);
--> -4

SELECT string(7 DIV 2 * 2);
--> 6

SELECT string(-7 % 3);
--> -1

SELECT string(true = 1);
--> true

SELECT string('true' = true);
--> true

SELECT string(NULL + NULL);
--> NULL

SELECT string(-'1');
--> -1.0

SELECT string(NULL / 2);
--> NULL

SELECT string('abc' LIKE ANY ('a%', 'x'));
--> true

SELECT string('abc' LIKE ALL ('a%', '%x'));
--> false

SELECT string('abc' NOT LIKE ANY ('a%', NULL));
--> NULL

SELECT string('abc' NOT LIKE ALL ('x', 'y'));
--> true

SELECT string('a_b' LIKE 'a\_b');
--> true

SELECT string('axb' LIKE 'a\_b');
--> false

SELECT string('a%' LIKE 'a/%' ESCAPE '/');
--> true

SELECT string('a\\b' LIKE 'a\\b' ESCAPE '/');
--> true

SELECT string('ABC' ILIKE 'a%');
--> true

SELECT string('abc' RLIKE '^a');
--> true

SELECT string('abc' NOT REGEXP 'b');
--> false

SELECT string(12 RLIKE '\\d+');
--> true

SELECT string('a\nb' LIKE 'a_b');
--> true

SELECT string('a%' LIKE 'a\%' ESCAPE '\\');
--> true

SELECT string(array(1, 2)[0]);
--> 1

SELECT string(array(1, 2)[2]);
--> NULL

SELECT string(array(1, 2)[-1]);
--> NULL

SELECT string(array(1, 2)[NULL]);
--> NULL

SELECT string(map('a', 1)['a']);
--> 1

SELECT string(map(1, 2)['1']);
--> 2

SELECT string(map(1L, 2)[1]);
--> 2

SELECT string(map('a', 1)['b']);
--> NULL

SELECT string(array(array(1), array(2, 3))[1][1]);
--> 3

SELECT string(named_struct('X', 1).x);
--> 1

SELECT string(array(named_struct('a', 5))[0].a);
--> 5

SELECT string(struct(1, 'a').col2);
--> a

SELECT string((1, 2) IN ((1, 2), (3, 4)));
--> true

SELECT string((1, 2) = (1, 2));
--> true

SELECT string(array(1, 1.5));
--> [1.0, 1.5]

SELECT string(array(1, 'a'));
--> [1, a]

SELECT string(array(1) < array(2L));
--> true

SELECT string(transform(array(1, 2), x -> x / 2));
--> [0.5, 1.0]

SELECT string(filter(array(1, 2), x -> x > '1'));
--> [2]

SELECT string(exists(array(1), x -> x = 1));
--> true

SELECT string(CAST(array(1, NULL) AS ARRAY<STRING>));
--> [1, null]

SELECT string(map(1, NULL, 2, 'a'));
--> {1 -> null, 2 -> a}

SELECT string(named_struct('a', NULL, 'b', 1.5D));
--> {null, 1.5}

SELECT string(CAST(array('1', 'x') AS ARRAY<INT>));
--> [1, null]

SELECT string(CAST(map('1', '2.5') AS MAP<STRING, DOUBLE>));
--> {1 -> 2.5}

SELECT string(CAST(named_struct('a', 1) AS STRUCT<b: STRING>).b);
--> 1

SELECT string(CAST(NULL AS ARRAY<ARRAY<INT>>));
--> NULL

SELECT string(array());
--> []

SELECT string(CAST('abc' AS VARCHAR(2)));
--> abc

SELECT string(CAST('a' AS CHAR(3)));
--> a

SELECT string(CAST('2.5' AS DECIMAL));
--> 3

SELECT string(CAST('abc' AS BINARY));
--> abc

SELECT string('12'::int);
--> 12

SELECT string(int('12'));
--> 12

SELECT string(string(1e21));
--> 1.0E21

SELECT string(date('2024-03-01'));
--> 2024-03-01

SELECT string(timestamp(0));
--> 1970-01-01 00:00:00

SELECT string(decimal(1.5));
--> 2

SELECT string(boolean(2));
--> true

SELECT string(CAST(1 AS LONG));
--> 1

SELECT string(0.00000001);
--> 1E-8

SELECT string(4.9e-324);
--> 4.9E-324

SELECT string(trim(' a '));
--> a

SELECT string(trim(BOTH FROM ' a '));
--> a

SELECT string(trim(LEADING '0' FROM 100));
--> 100

SELECT string(trim(TRAILING '0' FROM 100));
--> 1

SELECT string(trim('x', 'xax'));
--> a

SELECT string(substring(12345 FROM 2 FOR 2));
--> 23

SELECT string(substr('abc', -2));
--> bc

SELECT string(position('b' IN 'abc'));
--> 2

SELECT string(position('b', 'abc'));
--> 2

SELECT string(overlay('abc' PLACING 'x' FROM 2));
--> axc

SELECT string(length(1.50));
--> 4

SELECT string(concat(1.0D, DATE '2024-01-01'));
--> 1.02024-01-01

SELECT string(INTERVAL 1 DAY);
--> INTERVAL '1' DAY

SELECT string(INTERVAL '1-2' YEAR TO MONTH);
--> INTERVAL '1-2' YEAR TO MONTH

SELECT string(INTERVAL '-1 02:03:04' DAY TO SECOND);
--> INTERVAL '-1 02:03:04' DAY TO SECOND

SELECT string(INTERVAL 1 DAY * 1.5);
--> INTERVAL '1 12:00:00' DAY TO SECOND

SELECT string(INTERVAL 1 DAY / 2);
--> INTERVAL '0 12:00:00' DAY TO SECOND

SELECT string(CAST(DATE '2020-01-05' - DATE '2020-01-01' AS INT));
--> 4

SELECT string(INTERVAL 1 DAY > INTERVAL 23 HOURS);
--> true

SELECT string(TIMESTAMP '2020-01-02 00:00:00' - TIMESTAMP '2020-01-01 00:00:00' > INTERVAL 30 MINUTES);
--> true

SELECT string('2020-01-05' - DATE '2020-01-01');
--> INTERVAL '4' DAY

SELECT string(-(TIMESTAMP '2020-01-02 00:00:00' - TIMESTAMP '2020-01-01 00:00:00'));
--> INTERVAL '-1 00:00:00' DAY TO SECOND

SELECT string('01' IN (SELECT 1));
--> false

SELECT string(1 IN (SELECT 1.0));
--> true

SELECT string((SELECT 1) + '1');
--> 2.0

SELECT string('10' BETWEEN 9 AND '2');
--> true

SELECT string(CASE '01' WHEN 1 THEN 1 END);
--> 1

SELECT string(1.5 / CAST(3 AS INT));
--> 0.500000000000

SELECT string(1.5 * 1Y);
--> 1.5

SELECT string(1.5 / 3L);
--> 0.500000
