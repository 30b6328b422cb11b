-- Arrays, and conditions on any subset of the columns.
\set schema queries_conditions
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t AS
SELECT nullif(g % 17, 0) AS a, nullif(g % 5, 3)::text AS b, nullif(g % 301, 9)::bigint AS c
FROM generate_series(1, 2500) g;
CREATE INDEX t_i ON t USING pmbtree (a DESC, b NULLS FIRST, c);
INSERT INTO t SELECT * FROM t;
ANALYZE t;

-- Arrays: unsorted, with repeats and NULLs, empty, of another type, several at once.
SELECT condition, matches('t_i', condition) FROM unnest(ARRAY[
    $$a IN (9, 3, NULL, 3, 99)$$, $$a = ANY ('{}')$$, $$a = ANY ('{NULL}')$$,
    $$a = ANY ((SELECT NULL::int[])::int[])$$, $$a = ANY ('{{1,2},{4,3}}')$$,
    $$a = ANY ('{4294967299,5,-4294967291}'::bigint[])$$,
    $$a > ANY ('{15,13,NULL}')$$, $$a <= ANY ('{1,2}'::smallint[])$$, $$a < ANY ('{}')$$,
    $$a IN (1, 2, 3) AND a IN (3, 4, 2)$$, $$a IN (1, 2) AND a = ANY ('{3,4}'::bigint[])$$,
    $$a IN (1, 5, 9) AND a > 1 AND a <= 5$$, $$a IN (1, 2) AND a IS NULL$$,
    $$a = ANY (ARRAY(SELECT generate_series(-5000, 5000, 2)))$$]) condition;

-- Later columns, after an equality, a range, or no condition at all.
SELECT condition, matches('t_i', condition) FROM unnest(ARRAY[
    $$c = 77$$, $$c IS NULL$$, $$c > 298$$, $$c < 2::smallint$$, $$b = '4'$$, $$b IS NULL$$,
    $$b IS NULL AND c BETWEEN 10 AND 20$$, $$b IS NOT NULL AND c = 0$$, $$a = 5 AND c < 30$$,
    $$a IS NULL AND c = 17$$, $$a > 10 AND b = '0'$$, $$a BETWEEN 3 AND 5 AND b < '2' AND c > 250$$,
    $$a IN (2, 7) AND b > '1'$$, $$(a, b) > (15, '2')$$, $$(b, c) <= ('0', 5)$$]) condition;

-- Arrays on later columns.  Before 17 core sorts these, whatever the index.
SELECT condition, bitmap('SELECT * FROM t WHERE ' || condition),
       ordered('SELECT count(*), sum(c) FROM t WHERE ' || condition)
FROM unnest(ARRAY[
    $$c IN (300, 0, 150)$$, $$a IN (1, 16) AND b IN ('4', '0') AND c IN (1, 35, 69, 290)$$,
    $$a > 12 AND b IN ('1', '2') AND c > ANY ('{280,290}')$$]) condition;

-- Skipping works up to the ends of a type's range.
CREATE TABLE ends AS
SELECT a::smallint, b::bigint, c
FROM unnest('{-32768,-32767,0,32766,32767,NULL}'::int[]) a,
     unnest('{-9223372036854775808,9223372036854775807,NULL}'::numeric[]) b,
     generate_series(1, 200) c;
CREATE INDEX ends_i ON ends USING pmbtree (a, b DESC, c);
SELECT matches('ends_i', 'c = 1'), matches('ends_i', 'c >= 200'),
       matches('ends_i', 'a > 32766 AND c = 7'), matches('ends_i', 'a < -40000 AND c = 7');

-- MIN and MAX read one end, past the NULLs.
SELECT regexp_count(plan_of('SELECT min(a), max(a) FROM t'), 'Limit\s+->  Index');
SELECT min(a), max(a) FROM t;
SELECT min(b), max(b) FROM t WHERE a = 3;
SELECT min(c), max(c) FROM t WHERE a = 3 AND b = '1' AND c < 200;

-- A scan seeks.  This class counts the comparisons that it makes.
CREATE SEQUENCE comparisons;
CREATE FUNCTION counting_cmp(int, int) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT AS
    $$BEGIN PERFORM nextval('queries_conditions.comparisons'); RETURN btint4cmp($1, $2); END$$;
CREATE OPERATOR CLASS counting_ops FOR TYPE int USING pmbtree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 counting_cmp(int, int);
CREATE TABLE long AS SELECT g / 10000 AS a, g % 10000 AS b FROM generate_series(0, 29999) g;
CREATE INDEX ON long USING pmbtree (a counting_ops, b counting_ops);
CREATE FUNCTION seeks(condition text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    before CONSTANT bigint := nextval('comparisons');
BEGIN
    PERFORM ordered('SELECT count(*) FROM long WHERE ' || condition);
    RETURN nextval('comparisons') - before BETWEEN 10 AND 3000;
END $$;
SELECT condition, seeks(condition) FROM unnest(ARRAY[
    'a = 2 AND b = 5000', 'b = 5000', 'b > 9990', 'a >= 1 AND b < 5',
    'a IN (0, 2) AND b IN (1, 9000)']) condition;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
