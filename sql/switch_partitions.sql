-- REINDEX (METHOD ...) on a partitioned index.
CREATE SCHEMA switch_partitions;
SET search_path = switch_partitions, public;
\pset format unaligned
\pset tuples_only on

CREATE VIEW indexes AS
SELECT relname, amname, reloptions, inhparent::regclass, indisvalid, indisready,
       ARRAY(SELECT deptype::text || ' ' || refobjid::regclass FROM pg_depend
             WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('P', 'S') ORDER BY 1)
FROM pg_class c JOIN pg_index ON indexrelid = c.oid JOIN pg_am a ON a.oid = relam LEFT JOIN pg_inherits ON inhrelid = c.oid
WHERE relnamespace = 'switch_partitions'::regnamespace ORDER BY relname;

-- Two levels, a partition with other column numbers, one with no partitions, and a foreign one.
CREATE FOREIGN DATA WRAPPER switch_wrapper;
CREATE SERVER switch_server FOREIGN DATA WRAPPER switch_wrapper;
CREATE TABLE p (k int, part int) PARTITION BY LIST (part);
CREATE TABLE p1 (part int, k int);
ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2) PARTITION BY HASH (k);
CREATE TABLE p2a PARTITION OF p2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3) PARTITION BY HASH (k);
CREATE FOREIGN TABLE p4 PARTITION OF p FOR VALUES IN (4) SERVER switch_server;
INSERT INTO p SELECT g, 1 + g % 2 FROM generate_series(1, 100) g;
CREATE INDEX i ON p (k) WITH (fillfactor = 60);
ALTER INDEX p1_k_idx SET (fillfactor = 50);
TABLE indexes;

REINDEX (METHOD pmbtree) INDEX p2a_k_idx;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX p2_k_idx;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX i;
TABLE indexes;
SELECT pmbtree_check(x, true), (pmbtree_stats(x)).entries FROM unnest('{p1_k_idx, p2a_k_idx}'::regclass[]) x;

CREATE TABLE p5 PARTITION OF p FOR VALUES IN (5);
BEGIN;
REINDEX (METHOD btree) INDEX i;
TABLE indexes;
ROLLBACK;
SELECT DISTINCT amname FROM indexes;
REINDEX (METHOD btree, CONCURRENTLY) TABLE p;
SELECT amname, count(*) FROM indexes GROUP BY 1;
DROP INDEX i;
TABLE indexes;

-- An index that lacks partitions stays invalid, and can be completed afterwards.
DROP TABLE p2, p3;
DROP FOREIGN TABLE p4;
CREATE INDEX i ON ONLY p (k);
CREATE INDEX i1 ON p1 (k);
ALTER INDEX i ATTACH PARTITION i1;
REINDEX (METHOD pmbtree) INDEX i;
TABLE indexes;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX i;
TABLE indexes;
CREATE INDEX i5 ON p5 USING pmbtree (k);
ALTER INDEX i ATTACH PARTITION i5;
TABLE indexes;

SET client_min_messages = warning;
DROP SCHEMA switch_partitions CASCADE;
DROP FOREIGN DATA WRAPPER switch_wrapper CASCADE;
