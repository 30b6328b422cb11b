-- Scans of one integer column.
\set schema core_scans
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

-- An empty index, then one with a single NULL.
CREATE TABLE e (k int);
CREATE INDEX e_k ON e USING pmbtree (k);
SELECT sound('e_k'), matches('e_k', 'k = 1'), matches('e_k', 'k IS NULL');
INSERT INTO e VALUES (NULL);
SELECT sound('e_k'), matches('e_k', 'k > 1'), matches('e_k', 'k IS NULL');

-- Half of the rows come through the build, and half through inserts.
CREATE TABLE t (s smallint, i int, b bigint);
INSERT INTO t SELECT k, k, k FROM generate_series(1, 600) g, nullif(g * 37 % 401 - 200, 7) k;
INSERT INTO t SELECT 5, 5, 5 FROM generate_series(1, 400);
INSERT INTO t VALUES (32767, 2147483647, 9223372036854775807),
                     (-32768, -2147483648, -9223372036854775808);
CREATE INDEX t_s ON t USING pmbtree (s);
CREATE INDEX t_i ON t USING pmbtree (i);
CREATE INDEX t_b ON t USING pmbtree (b);
INSERT INTO t SELECT * FROM t;
SELECT sound('t_s'), sound('t_i'), sound('t_b');

-- Each width against each, with arguments that the column cannot hold.
SELECT argument, string_agg(matches(('t_' || col)::regclass,
                                    concat_ws(' ', col, op, argument))::text, ' ' ORDER BY c, o)
FROM unnest(ARRAY['5::smallint', '7', '-200::bigint', '32767::smallint', '65541',
                  '-2147483648::bigint', '4294967301', '9223372036854775807',
                  '-9223372036854775808']) WITH ORDINALITY a (argument, a),
     unnest('{s,i,b}'::text[]) WITH ORDINALITY c (col, c),
     unnest('{<,<=,=,>=,>}'::text[]) WITH ORDINALITY o (op, o)
GROUP BY a, argument ORDER BY a;

-- NULLs, and redundant or contradictory conditions.
SELECT condition, matches('t_i', condition) FROM unnest(ARRAY[
    'i IS NULL', 'i IS NOT NULL', 'i IS NULL AND i IS NOT NULL', 'i IS NULL AND i > 0',
    'i IS NOT NULL AND i >= 199', 'i = (SELECT NULL::int)', 'i < (SELECT NULL::bigint)',
    'i > 3 AND i > 5::bigint AND i >= 5::smallint', 'i >= 5 AND i <= 5', 'i >= 5 AND i < 5',
    'i > 9 AND i < 3', 'i = 5 AND i > 4 AND i < 4294967296', 'i = 5 AND i > 5',
    'i = (SELECT 5) AND i = (SELECT 6::bigint)', 'i < 9 AND i <= 9 AND i < 100']) condition;

-- The planner picks each kind of scan by itself.
CREATE TEMP TABLE big AS SELECT g * 7919 % 20011 AS k, g AS v FROM generate_series(1, 20000) g;
CREATE INDEX big_k ON big USING pmbtree (k);
VACUUM ANALYZE big;
EXPLAIN (COSTS OFF) SELECT v FROM big WHERE k = 7;
EXPLAIN (COSTS OFF) SELECT v FROM big WHERE k < 500 ORDER BY k DESC LIMIT 3;
EXPLAIN (COSTS OFF) SELECT v FROM big WHERE k BETWEEN 100 AND 400;
EXPLAIN (COSTS OFF) SELECT k FROM big WHERE k < 500 ORDER BY k;

-- An index-only scan visits the heap only for pages that changed.
SELECT substring(plan_of('SELECT k FROM big WHERE k < 500', 'ANALYZE') FROM 'Heap Fetches: \d+');
DELETE FROM big WHERE k = 9;
INSERT INTO big VALUES (8, 0);
SELECT ordered('SELECT k FROM big WHERE k < 500 ORDER BY k');

-- Two limits of another type at one end, in either order, up and down.
CREATE TABLE limits AS SELECT generate_series(1, 100)::float8 AS i;
CREATE INDEX limits_up ON limits USING pmbtree (i);
CREATE VIEW two_limits AS
SELECT format('i %s %s AND i %s %s', first, a, second, b) AS condition
FROM (VALUES ('>', '>='), ('>=', '>'), ('<', '<='), ('<=', '<')) operators (first, second),
     unnest('{40::real,50::real,60::real}'::text[]) a, unnest('{50::float8,50::real}'::text[]) b;
SELECT sum(matches('limits_up', condition)) FROM two_limits;
DROP INDEX limits_up;
CREATE INDEX limits_down ON limits USING pmbtree (i DESC);
SELECT sum(matches('limits_down', condition)) FROM two_limits;

-- A family that cannot compare the two.
DROP INDEX limits_down;
CREATE OPERATOR CLASS sparse_ops FOR TYPE float8 USING pmbtree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 btfloat8cmp(float8, float8),
    OPERATOR 5 > (float8, real), FUNCTION 1 (float8, real) btfloat84cmp(float8, real);
CREATE INDEX limits_sparse ON limits USING pmbtree (i sparse_ops);
SELECT bitmap(format('SELECT i FROM limits WHERE i > %s::real AND i > %s::real', a, 100 - a))
FROM unnest('{10,90}'::int[]) a;

-- Arrays with many more combinations than there are rows.  Both columns
-- have a fixed width, and one is passed by reference.
CREATE TABLE grid AS SELECT a, md5(b::text)::uuid AS b FROM generate_series(1, 20) a, generate_series(1, 100) b;
CREATE INDEX grid_ab ON grid USING pmbtree (a, b);
VACUUM grid;
SELECT ordered(query), bitmap(query)
FROM format('SELECT a, b FROM grid WHERE a = ANY (%L) AND b = ANY (%L) ORDER BY a',
            ARRAY(SELECT generate_series(1, 200, 2)),
            ARRAY(SELECT md5(b::text) FROM generate_series(100, 199) b)) query;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
