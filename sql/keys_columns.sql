-- Several columns, their directions, INCLUDE, expressions and predicates.
\set schema keys_columns
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE source AS
SELECT nullif(g % 7, 0) AS a, nullif(g % 11, 3)::text AS b, nullif(g % 13, 5)::bigint AS c, g
FROM generate_series(1, 700) g;

-- Every direction and place of NULLs, for columns of fixed and variable width.
CREATE FUNCTION try(keys text, conditions text[]) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    found int[];
BEGIN
    CREATE TABLE t AS TABLE source;
    EXECUTE format('CREATE INDEX t_i ON t USING pmbtree (%s)', keys);
    INSERT INTO t TABLE source;
    found := sound('t_i') || ARRAY(SELECT matches('t_i', c) FROM unnest(conditions) c);
    DROP TABLE t;
    RETURN found;
END $$;
SELECT second, try(format('a %s, %s %s', one, second, other), ARRAY[
           'a > 4', 'a <= 2', 'a IS NULL', 'a = 3 AND ' || second || ' < ''4''',
           'a IS NULL AND ' || second || ' >= ''4''', second || ' IS NULL']) AS found, count(*)
FROM unnest('{b,c}'::text[]) second,
     unnest('{ASC,DESC,NULLS FIRST,DESC NULLS LAST}'::text[]) one,
     unnest('{ASC,DESC,NULLS FIRST,DESC NULLS LAST}'::text[]) other
GROUP BY 1, 2 ORDER BY 1;

-- 32 columns, of which only the last tells most rows apart.
SELECT string_agg(format('nullif(g %% 2 + %s, 20) AS c%1$s', i), ', ') AS targets,
       string_agg('c' || i || CASE WHEN i % 3 = 0 THEN ' DESC' ELSE '' END, ', ') AS keys
FROM generate_series(1, 31) i \gset
CREATE TABLE wide AS SELECT :targets, g FROM generate_series(1, 500) g;
CREATE UNIQUE INDEX wide_i ON wide USING pmbtree (:keys, g) NULLS NOT DISTINCT;
INSERT INTO wide SELECT :targets, g FROM generate_series(501, 1000) g;
SELECT sound('wide_i'), matches('wide_i', 'g = 77'), matches('wide_i', 'c20 IS NULL AND g < 9');
SELECT left(error_of('INSERT INTO wide SELECT * FROM wide WHERE g = 600'), 5);
SELECT error_of(format('CREATE INDEX ON wide USING pmbtree (%s, g, g)', :'keys'));

-- 32 columns of a fixed width that add up to a long key.
SELECT string_agg(format('md5((g / %s)::text)::uuid AS c%s', (33 - i) ^ 2, i), ', ') AS targets,
       string_agg('c' || i, ', ') AS keys
FROM generate_series(1, 32) i \gset
CREATE TABLE uuids AS SELECT :targets FROM generate_series(1, 100) g;
CREATE INDEX uuids_i ON uuids USING pmbtree (:keys);
INSERT INTO uuids TABLE uuids;
SELECT sound('uuids_i'), matches('uuids_i', 'c32 = md5(''7'')::uuid');

-- Included columns need no operator class, and come back from the index alone.
CREATE TEMP TABLE covered AS
SELECT g AS k, point(g, -g) AS p, nullif(repeat('x', g % 200), '') AS s, g::name AS n
FROM generate_series(1, 1000) g;
CREATE INDEX ON covered USING pmbtree (k) INCLUDE (p, s, n);
CREATE INDEX ON covered USING pmbtree (n, k);
INSERT INTO covered SELECT -k, p, s, n FROM covered;
VACUUM covered;
SELECT ordered(query), substring(plan_of(query, 'ANALYZE') FROM 'Heap Fetches: \d+')
FROM unnest(ARRAY['SELECT * FROM covered WHERE k BETWEEN -50 AND 50 ORDER BY k',
                  'SELECT n, k FROM covered WHERE n < ''11'' ORDER BY n, k']) query;

-- Expressions, and a partial index that is scanned with no condition at all.
CREATE INDEX source_sum ON source USING pmbtree ((a + c), upper(b) DESC);
CREATE INDEX source_some ON source USING pmbtree (b) WHERE g % 10 = 0;
INSERT INTO source SELECT a, b, c, g + 1 FROM source;
UPDATE source SET g = g + 5 WHERE a = 1;
SELECT sound('source_sum'), matches('source_sum', 'a + c = 9'), sound('source_some');
SELECT ordered('SELECT count(*), sum(g) FROM source WHERE g % 10 = 0'),
       bitmap('SELECT g FROM source WHERE g % 10 = 0');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
