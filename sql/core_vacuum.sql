-- VACUUM, and what scans and inserts find after it.
\set schema core_vacuum
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t (k int, v int) WITH (autovacuum_enabled = off, vacuum_index_cleanup = on);
INSERT INTO t SELECT g % 10, g FROM generate_series(1, 10000) g;
CREATE INDEX t_k ON t USING pmbtree (k);
CREATE INDEX t_v ON t USING pmbtree (v);
INSERT INTO t SELECT g % 10, g FROM generate_series(10001, 20000) g;

-- Every row of one key: the first, one in the middle, the last.
DELETE FROM t WHERE k IN (0, 4, 9);
VACUUM t;
SELECT k, matches('t_k', 'k = ' || k) FROM unnest('{0,3,4,5,9}'::int[]) k;
SELECT matches('t_k', 'k >= 4'), matches('t_k', 'k <= 4');

-- New rows take the freed TIDs, so a forgotten entry would find one of them.
INSERT INTO t SELECT 100, -g FROM generate_series(1, 6000) g;
INSERT INTO t VALUES (4, 0);
SELECT matches('t_k', 'k = 4'), sound('t_k'), sound('t_v');

-- Likewise for entries that were still in a surrogate buffer, or aborted.
INSERT INTO t SELECT 200 + g, g * 500 FROM generate_series(1, 30) g;
DELETE FROM t WHERE k > 200;
BEGIN;
INSERT INTO t SELECT 300, g FROM generate_series(1, 1000) g;
ROLLBACK;
VACUUM t;
INSERT INTO t SELECT 101, 0 FROM generate_series(1, 1030);
SELECT matches('t_k', 'k > 200'), sound('t_k'), sound('t_v');

-- Nearly everything, then everything.
DELETE FROM t WHERE v % 500 <> 1;
VACUUM t;
SELECT sound('t_k'), sound('t_v');
DELETE FROM t;
VACUUM t;
SELECT sound('t_k'), sound('t_v');
INSERT INTO t SELECT g % 10, g FROM generate_series(1, 5000) g;
SELECT sound('t_k'), sound('t_v');

-- VACUUM counts the entries.  No other session holds back a temporary table's.
CREATE TEMP TABLE counted AS SELECT generate_series(1, 5000) AS k;
CREATE INDEX counted_k ON counted USING pmbtree (k) WHERE k > 1000;
SELECT reltuples FROM pg_class WHERE oid = 'counted_k'::regclass;
INSERT INTO counted SELECT generate_series(5001, 6000);
DELETE FROM counted WHERE k % 2 = 0;
VACUUM counted;
SELECT reltuples FROM pg_class WHERE oid = 'counted_k'::regclass;
SELECT entries FROM pmbtree_stats('counted_k');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
