-- Storage parameters, and requests that must be refused.
\set schema core_options
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t (k int, p point);

-- The extremes of each parameter give a working index.
CREATE FUNCTION try(options text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    DROP INDEX IF EXISTS t_k;
    TRUNCATE t;
    INSERT INTO t SELECT hashint4(g) % 1000 FROM generate_series(1, 2000) g;
    EXECUTE format('CREATE INDEX t_k ON t USING pmbtree (k) WITH (%s)', options);
    INSERT INTO t SELECT hashint4(g) % 9000 FROM generate_series(1, 4000) g;
    RETURN sound('t_k');
END $$ SET client_min_messages = warning;
SELECT options, try(options) FROM unnest(ARRAY[
    't_node = 1', 't_node = 64', 't_split = 4', 't_split = 320', 'fillfactor = 10',
    'fillfactor = 100', 'deduplicate_items = off']) options;

-- They can change while the index is in use.
ALTER INDEX t_k SET (t_node = 2, t_split = 8);
INSERT INTO t SELECT generate_series(1, 1000);
ALTER INDEX t_k RESET (t_split, deduplicate_items);
INSERT INTO t SELECT generate_series(1, 1000);
SELECT reloptions, sound('t_k') FROM pg_class WHERE oid = 't_k'::regclass;

SELECT error_of(format('ALTER INDEX t_k SET (%s)', options)) FROM unnest(ARRAY[
    't_node = 0', 't_node = 65', 't_split = 3', 't_split = 321', 't_split = many',
    'fillfactor = 9', 'fillfactor = 101', 'deduplicate_items = 2', 'buffering = on']) options;

-- fillfactor sets how full a build leaves the leaves.
CREATE INDEX t_full ON t USING pmbtree (k) WITH (fillfactor = 100);
CREATE INDEX t_half ON t USING pmbtree (k) WITH (fillfactor = 50);
SELECT round(half.leaves::numeric / whole.leaves)
FROM pmbtree_stats('t_half') half, pmbtree_stats('t_full') whole;

-- Entries that share a leaf only as a posting list stay one when it is rewritten.
CREATE TABLE same AS SELECT g, repeat('x', 100) AS k FROM generate_series(1, 2000) g;
CREATE INDEX same_k ON same USING pmbtree (k);
ALTER INDEX same_k SET (deduplicate_items = off, t_split = 4);
DELETE FROM same WHERE g % 100 = 0;
VACUUM (INDEX_CLEANUP ON) same;
INSERT INTO same SELECT g, repeat('x', 100) FROM generate_series(1, 40) g;
SELECT sound('same_k');

-- A type with no order.
CREATE INDEX ON t USING pmbtree (p);

-- The functions take only a pmbtree index that has storage.
CREATE INDEX t_btree ON t (k);
CREATE TABLE parent (k int) PARTITION BY RANGE (k);
CREATE INDEX parent_k ON parent USING pmbtree (k);
SELECT target, string_agg(left(error_of(format('SELECT %s(%L)', f, target)), 5), ' ')
FROM unnest('{t,t_btree,parent_k}'::text[]) target,
     unnest('{pmbtree_check,pmbtree_flush,pmbtree_stats}'::text[]) f
GROUP BY target ORDER BY target;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
