-- Plans: each query runs on twin tables, indexed by pmbtree and by btree.
CREATE SCHEMA planner_pmbtree;
CREATE SCHEMA planner_btree;
SET search_path = planner_pmbtree;
SET max_parallel_workers_per_gather = 0;

CREATE PROCEDURE on_both(ddl text) LANGUAGE plpgsql
SET search_path = planner_pmbtree AS $$
BEGIN
    EXECUTE replace(ddl, '$am', 'pmbtree');
    SET LOCAL search_path = planner_btree;
    EXECUTE replace(ddl, '$am', 'btree');
END $$;

CREATE FUNCTION lines(am text, query text) RETURNS text[] LANGUAGE plpgsql
SET search_path = planner_pmbtree AS $$
DECLARE
    line text;
    result text[] := '{}';
BEGIN
    PERFORM set_config('search_path', 'planner_' || am, true);
    FOR line IN EXECUTE query LOOP
        result := result || line;
    END LOOP;
    RETURN result;
END $$;

CREATE FUNCTION plan(am text, query text) RETURNS text[] LANGUAGE sql
    RETURN lines(am, 'EXPLAIN (COSTS OFF) ' || query);
CREATE FUNCTION estimate(am text, query text) RETURNS text LANGUAGE sql
    RETURN substring((lines(am, 'EXPLAIN ' || query))[1] FROM 'rows=(\d+)');
CREATE FUNCTION answer(am text, query text) RETURNS text[] LANGUAGE sql
    RETURN lines(am, format('SELECT q::text FROM (%s) q ORDER BY 1', query));

-- pmbtree's plan, then how it compares.
CREATE FUNCTION compare(query text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT unnest(plan('pmbtree', query))
    UNION ALL
    SELECT format('%s rows; as btree: rows %s, estimate %s, plan %s',
                  cardinality(answer('pmbtree', query)),
                  answer('pmbtree', query) = answer('btree', query),
                  estimate('pmbtree', query) = estimate('btree', query),
                  plan('pmbtree', query) = plan('btree', query))
$$;

CALL on_both($$
    CREATE TABLE t WITH (autovacuum_enabled = off) AS
    SELECT g AS id, g / 20 AS a, g % 20 AS b, g % 64 AS tenant,
           md5(g::text) AS s, md5(g::text)::char(32) AS c,
           inet '10.0.0.0' + g AS ip,
           CASE WHEN g % 1000 < 2 THEN g % 2 = 0 END AS flag
    FROM generate_series(1, 10000) g;
    CREATE UNIQUE INDEX t_id ON t USING $am (id);
    CREATE INDEX t_a_b ON t USING $am (a, b);
    CREATE INDEX t_tenant ON t USING $am (tenant, a, id);
    CREATE INDEX t_s ON t USING $am (s text_pattern_ops);
    CREATE INDEX t_c ON t USING $am (c bpchar_pattern_ops);
    CREATE INDEX t_ip ON t USING $am (ip);
    CREATE INDEX t_flag ON t USING $am (flag, id);
    CREATE TABLE few AS SELECT g * 100 AS x, g AS y FROM generate_series(1, 3) g;
    CREATE TABLE p (a int, b int, s text) PARTITION BY HASH (b);
    CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO p SELECT a, b, s FROM t;
    CREATE INDEX ON p USING $am (a, b);
    CREATE INDEX ON p USING $am (s text_pattern_ops);
    ANALYZE t, few, p$$);
\pset format unaligned
\pset tuples_only on

-- The index is chosen unprompted, and only where it helps.
SELECT compare('SELECT * FROM t WHERE id = 7');
SELECT compare('SELECT * FROM t WHERE id BETWEEN 100 AND 900 ORDER BY id DESC');
SELECT compare('SELECT * FROM t WHERE id > 10');
SELECT compare('SELECT * FROM t WHERE id IN (5, 500, 5000) ORDER BY id');
SELECT compare('SELECT * FROM t WHERE id = 7 OR a = 9');
SELECT compare('SELECT id FROM few JOIN t ON id = x');

-- Uniqueness removes a join, and the index supplies the largest value.
SELECT compare('SELECT y FROM few LEFT JOIN t ON id = x');
CALL on_both('INSERT INTO t (id, a, b) SELECT g, -1, g FROM generate_series(10001, 10050) g');
SELECT compare('SELECT * FROM t WHERE id > 10000');

-- Keyset pagination: the index takes the whole comparison.
SELECT compare('SELECT * FROM t WHERE (a, b) > (300, 17) ORDER BY a, b LIMIT 5');
SELECT compare('SELECT * FROM t WHERE (a, b) <= (300, 2) ORDER BY a DESC, b DESC LIMIT 5');
SELECT compare('SELECT * FROM t WHERE (300::bigint, 17) < (a, b) ORDER BY a, b LIMIT 5');
SELECT compare('SELECT * FROM t WHERE (a, b) >= (7, 18) AND (a, b) < (8, 2) ORDER BY a, b LIMIT 9');
SELECT compare('SELECT * FROM t WHERE (a, b) > (498, NULL)');
SELECT compare('SELECT * FROM t WHERE (a, b, s) > (499, 17, ''8'') ORDER BY a, b');
SELECT compare('SELECT * FROM t WHERE (a, b) > (499, 17) OR id = 3');
SELECT compare('SELECT * FROM t WHERE tenant = 1 AND (a, id) > (115, 2305)
                ORDER BY a, id LIMIT 5');
SELECT compare('SELECT n.* FROM few, LATERAL (SELECT * FROM t WHERE (a, b) > (x, y)
                ORDER BY a, b LIMIT 2) n');
SELECT compare('SELECT id FROM few JOIN t ON (a, b) > (x, y) AND a = x');
SELECT compare('SELECT * FROM p WHERE (a, b) > (300, 17) ORDER BY a, b LIMIT 5');

SET plan_cache_mode = force_generic_plan;
PREPARE page(int, int) AS SELECT a, b FROM t WHERE (a, b) > ($1, $2) ORDER BY a, b LIMIT 3;
EXPLAIN (COSTS OFF) EXECUTE page(300, 17);
EXECUTE page(300, 17);
EXECUTE page(NULL, 17);
RESET plan_cache_mode;

-- Prefixes and subnets.
SELECT compare($$SELECT * FROM t WHERE s LIKE 'abc%'$$);
SELECT compare($$SELECT * FROM t WHERE s ~ '^abc.*f'$$);
SELECT compare($$SELECT * FROM t WHERE starts_with(s, 'abc')$$);
SELECT compare($$SELECT * FROM t WHERE c LIKE 'abc%'$$);
SELECT compare($$SELECT * FROM t WHERE s LIKE '%abc'$$);
SELECT compare($$SELECT * FROM p WHERE s LIKE 'abc%'$$);
SELECT compare($$SELECT * FROM t WHERE ip << '10.0.3.0/28'$$);
PREPARE prefix(text) AS SELECT s FROM t WHERE s LIKE $1;
EXPLAIN (COSTS OFF) EXECUTE prefix('abc%');

-- A bare boolean is an equality, also for the order of the next column.
SELECT compare('SELECT * FROM t WHERE flag ORDER BY id LIMIT 3');
SELECT compare('SELECT * FROM t WHERE NOT flag');
SET enable_bitmapscan = off;
SELECT compare('SELECT * FROM t WHERE flag IS TRUE');
SELECT compare('SELECT * FROM t WHERE flag IS FALSE');
RESET enable_bitmapscan;

SET client_min_messages = warning;
DROP SCHEMA planner_pmbtree, planner_btree CASCADE;
