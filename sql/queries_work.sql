-- How much of the index a scan reads, by its counters.
\set schema queries_work
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;

-- A query's rows, which are the heap's, and whether it stayed within so many
-- descents and leaves.  Its index must leave the executor nothing to filter.
CREATE FUNCTION within(index regclass, query text, max_descents int, max_leaves int) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    nrows CONSTANT int := ordered(query);
    counters CONSTANT text := 'SELECT ARRAY[pg_stat_get_xact_numscans($1), leaf_reads]
                               FROM pg_stat_pmbtree WHERE indexrelid = $1';
    before bigint[];
    after bigint[];
    scan refcursor;
BEGIN
    ASSERT plan_of(query) !~ 'Filter|Sort', plan_of(query);
    OPEN scan FOR EXECUTE query;
    EXECUTE counters INTO before USING index;
    MOVE FORWARD ALL IN scan;
    CLOSE scan;
    EXECUTE counters INTO after USING index;
    IF after[1] - before[1] > max_descents OR after[2] - before[2] NOT BETWEEN sign(nrows) AND max_leaves THEN
        RETURN format('%s descents, %s leaves', after[1] - before[1], after[2] - before[2]);
    END IF;
    RETURN nrows || ' rows';
END $$;

-- Each value of a fills some forty leaves.
CREATE TABLE t (a int, b int, c int) WITH (autovacuum_enabled = off);
CREATE INDEX t_i ON t USING pmbtree (a, b) WITH (t_split = 64);
INSERT INTO t SELECT g % 5, g, g % 3 FROM generate_series(1, 10000) g ORDER BY hashint4(g);
INSERT INTO t SELECT g % 5, NULL FROM generate_series(1, 1000) g;
VACUUM ANALYZE t;

-- A row comparison positions the scan on all its columns, and ends it there.
SELECT condition, within('t_i', 'SELECT a, b FROM t WHERE ' || condition, 2, 4) FROM unnest(ARRAY[
    '(a, b) > (2, 9000) ORDER BY a, b LIMIT 20', '(a, b) < (2, 1000) ORDER BY a DESC, b DESC LIMIT 20',
    '(2::bigint, 9000::smallint) <= (a, b) ORDER BY a, b LIMIT 20', 'a = 2 AND (a, b) > (2, 9000) ORDER BY b LIMIT 20',
    '(a, b) > (2, 5000) AND (a, b) <= (2, 5100) ORDER BY a, b', '(a, b) > (2, 9990) ORDER BY a, b LIMIT 20',
    '(a, b) > (2, NULL) ORDER BY a, b LIMIT 20', '(a, b) > (NULL, 1) ORDER BY a, b',
    'a IN (1, 2, 3) AND (a, b) > (2, 9000) ORDER BY a, b LIMIT 20',
    'a = 2 AND b IN (2, 502, 1002, 1502, 9002) AND (a, b) > (2, 9000) ORDER BY b']) condition;

-- The conditions on a column are intersected first.
SELECT condition, within('t_i', 'SELECT a, b FROM t WHERE ' || condition || ' LIMIT 10', 1, 3) FROM unnest(ARRAY[
    'a IN (1, 2, 3, 4) AND a > 3 ORDER BY a, b', 'a IN (1, 2, 3, 4) AND a < 2 ORDER BY a DESC, b DESC',
    'a IN (0, 1, 2, 4) AND a IN (4, 5, 6) ORDER BY a, b']) condition;
SELECT condition, within('t_i', 'SELECT a, b FROM t WHERE ' || condition, 0, 0) FROM unnest(ARRAY[
    'a = 3 AND a > 3', 'a = 3 AND a IN (4, 5)', 'a IN (1, 2) AND a IS NULL', 'b > 5 AND b < 3',
    'b IS NULL AND b IS NOT NULL', 'a > 5000000000 AND a < 4000000000']) condition;

-- Lists on a later column keep the order, in both directions.
SELECT condition, within('t_i', 'SELECT a, b FROM t WHERE ' || condition, 9, 9) FROM unnest(ARRAY[
    'a < 2 AND b IN (1001, 3000, 3001) ORDER BY a, b', 'a < 2 AND b IN (1001, 3000, 3001) ORDER BY a DESC, b DESC',
    'a IN (1, 3) AND b = ANY (ARRAY(SELECT generate_series(5000, 5100))) ORDER BY a, b']) condition;

-- With columns in opposite directions, the ties that match come first.
DROP INDEX t_i;
CREATE INDEX t_i ON t USING pmbtree (a, b DESC, c) WITH (t_split = 64);
SELECT condition, within('t_i', 'SELECT a, b FROM t WHERE ' || condition, 3, 5) FROM unnest(ARRAY[
    '(a, b) > (4, 9900) ORDER BY a, b DESC', '(a, b) < (0, 100) ORDER BY a, b DESC',
    '(a, b, c) >= (4, 9904, 2) ORDER BY a DESC, b']) condition;

-- A list reads each leaf once, goes from leaf to leaf while its values are close,
-- and passes over those that lie between two keys.
CREATE TABLE u (k int, n int, s jsonb) WITH (autovacuum_enabled = off);
CREATE INDEX u_k ON u USING pmbtree (k);
CREATE INDEX u_n ON u USING pmbtree (n, k);
CREATE INDEX u_s ON u USING pmbtree (s);
INSERT INTO u SELECT g + g / 5000 * 100000, g, to_jsonb(g) FROM generate_series(1, 9999) g ORDER BY hashint4(g);
VACUUM ANALYZE u;
SELECT label, direction, within(index, format('SELECT %s FROM u WHERE %s ORDER BY 1 %s', target, condition, direction), descents, leaves)
FROM (VALUES
    ('adjacent', 'u_k'::regclass, 'k', 'k = ANY (ARRAY(SELECT generate_series(1001, 2000)))', 2, 9),
    ('every tenth', 'u_k', 'k', 'k = ANY (ARRAY(SELECT generate_series(1001, 2000, 10)))', 2, 9),
    ('far apart', 'u_k', 'k', 'k IN (1, 3000, 109000)', 3, 3),
    ('absent', 'u_k', 'k', 'k = ANY (ARRAY(SELECT generate_series(6000, 9000)))', 1, 2),
    ('first of two', 'u_n', 'n', 'n = ANY (ARRAY(SELECT generate_series(1001, 2000)))', 2, 11),
    ('both of two', 'u_n', 'n', 'n = ANY (ARRAY(SELECT generate_series(1, 60))) AND k = ANY (ARRAY(SELECT generate_series(1, 900)))', 1, 2),
    ('unencoded', 'u_s', 's', $$s = ANY (ARRAY(SELECT to_jsonb(g) FROM generate_series(1001, 2000) g))$$, 2, 11)
) cases (label, index, target, condition, descents, leaves), unnest('{ASC,DESC}'::text[]) direction;

-- A short scan and a bitmap scan leave a leaf unordered.  Here the first eight
-- bytes of the keys tie, so that ordering a whole leaf would get its order cached.
CREATE TABLE v (a uuid, b int) WITH (autovacuum_enabled = off);
CREATE INDEX v_i ON v USING pmbtree (a, b);
INSERT INTO v SELECT md5((g % 2)::text)::uuid, g FROM generate_series(1, 240) g ORDER BY hashint4(g);
CREATE VIEW order_hits AS SELECT order_hits FROM pg_stat_pmbtree WHERE indexrelname = 'v_i';
SELECT bitmap('SELECT * FROM v WHERE a >= md5(''1'')::uuid') FROM generate_series(1, 2);
SELECT ordered('SELECT * FROM v ORDER BY a, b LIMIT 3') FROM generate_series(1, 2);
TABLE order_hits;
SELECT ordered('SELECT * FROM v ORDER BY a, b') FROM generate_series(1, 2);
SELECT order_hits > 0 FROM order_hits;

-- A short scan takes posting lists whole, so it can hint them.
CREATE TEMP TABLE w WITH (autovacuum_enabled = off) AS SELECT g / 100 AS k FROM generate_series(0, 999) g;
CREATE INDEX w_i ON w USING pmbtree (k);
CREATE FUNCTION heap_fetches(query text) RETURNS text LANGUAGE sql
    RETURN substring(plan_of(query, 'ANALYZE') FROM 'Heap Fetches: (\d+)');
DELETE FROM w WHERE k < 3 OR k > 7;
SELECT heap_fetches(format('SELECT %s(k) FROM w', extreme)) FROM unnest('{min,min,max,max}'::text[]) extreme;

-- More combinations of lists than can be numbered.
CREATE TABLE x AS SELECT g % 3 AS a, g % 5 AS b, g % 7 AS c, g % 11 AS d, g % 13 AS e, g AS f FROM generate_series(1, 2000) g;
CREATE INDEX ON x USING pmbtree (a, b, c, d, e, f);
SELECT ordered(format('SELECT * FROM x WHERE a = ANY (%1$L) AND b = ANY (%1$L) AND c = ANY (%1$L) AND d = ANY (%1$L)
                       AND e = ANY (%1$L) AND f = ANY (%1$L) ORDER BY a %2$s, b %2$s, c %2$s, d %2$s, e %2$s',
                      ARRAY(SELECT generate_series(0, 4000, 2)), direction))
FROM unnest('{ASC,DESC}'::text[]) direction;

-- EXPLAIN shows a row comparison as it was written, also after the query has run.
SELECT regexp_substr(plan_of(query, options), 'Index Cond: [^\n]*')
FROM unnest(ARRAY['SELECT a FROM t WHERE (a, b) > (4, 9990)',
                  'SELECT a FROM generate_series(1, 2) g JOIN t ON (a, b) > (g + 3, g)']) query,
     unnest(ARRAY['COSTS OFF', 'ANALYZE']) options;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
