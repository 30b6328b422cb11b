-- Kinds of table, and commands that rebuild their indexes.
\set schema definitions_tables
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t AS SELECT g * 7919 % 3001 AS k, g::text AS s FROM generate_series(1, 3000) g;
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k DESC);

-- Each command is followed by a write, which must reach the new index.
CREATE FUNCTION write_and_check() RETURNS int LANGUAGE sql AS $$
    INSERT INTO t SELECT max(k) + 1 FROM t;
    SELECT sound('t_k');
$$;
REINDEX INDEX t_k;
SELECT write_and_check();
REINDEX TABLE CONCURRENTLY t;
SELECT write_and_check();
VACUUM FULL t;
SELECT write_and_check();
ALTER TABLE t ALTER k TYPE bigint;
SELECT write_and_check();
ALTER TABLE t ALTER k TYPE numeric USING k / 2.0;
SELECT write_and_check();
ALTER TABLE t ADD r float8 DEFAULT random();
SELECT write_and_check();
ALTER TABLE t SET UNLOGGED;
SELECT write_and_check();
ALTER TABLE t SET LOGGED;
SELECT write_and_check();

-- A change of type that needs no rewrite gives the old files to a new index.
CREATE TABLE v AS SELECT g::varchar(9) AS s FROM generate_series(1, 1000) g;
CREATE INDEX v_s ON v USING pmbtree (s);
INSERT INTO v VALUES ('before');
SELECT pg_relation_filenode('v_s') AS filenode \gset
ALTER TABLE v ALTER s TYPE text;
INSERT INTO v VALUES ('after');
SELECT pg_relation_filenode('v_s') = :filenode, sound('v_s');

-- CLUSTER puts the heap in the index's order, whatever the planner's settings.
\set misplaced 'SELECT count(*) FROM (SELECT k > lag(k) OVER (ORDER BY ctid) FROM t) v (up) WHERE up'
CLUSTER t USING t_k;
:misplaced;
SELECT write_and_check();
SET enable_indexscan = off;
CLUSTER t;
RESET enable_indexscan;
:misplaced;

CREATE INDEX CONCURRENTLY t_s ON t USING pmbtree (s);
SELECT sound('t_s');
DROP INDEX CONCURRENTLY t_s;

-- A concurrent build that fails leaves an invalid index, which can be rebuilt.
INSERT INTO t VALUES (-1, '1');
CREATE UNIQUE INDEX CONCURRENTLY t_s ON t USING pmbtree (s);
DELETE FROM t WHERE k = -1;
VACUUM t;
REINDEX INDEX t_s;
SELECT sound('t_s');

CREATE UNLOGGED TABLE copy (LIKE t INCLUDING INDEXES);
INSERT INTO copy TABLE t;
SELECT pg_get_indexdef('copy_k_idx'::regclass), sound('copy_k_idx');

CREATE MATERIALIZED VIEW mv AS SELECT k FROM t WITH NO DATA;
CREATE INDEX mv_k ON mv USING pmbtree (k);
REFRESH MATERIALIZED VIEW mv;
DELETE FROM t WHERE k > 1000;
SELECT sound('mv_k');
REFRESH MATERIALIZED VIEW mv;
SELECT sound('mv_k');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
