-- REINDEX (METHOD ...) keeps an index's definition and what hangs on it.
CREATE SCHEMA switch_definitions;
SET search_path = switch_definitions, public;
\pset format unaligned
\pset tuples_only on

CREATE VIEW indexes AS
SELECT pg_get_indexdef(indexrelid) || CASE WHEN NOT indisvalid THEN ' INVALID' ELSE '' END
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE relnamespace IN ('switch_definitions'::regnamespace, pg_my_temp_schema()) ORDER BY relname;

CREATE FUNCTION dependencies(regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT DISTINCT deptype::text || ' ' || pg_describe_object(refclassid, refobjid, refobjsubid) FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = $1 ORDER BY 1
$$;

-- Classes, collations, orders, expressions, INCLUDE, a predicate, parameters and statistics.
CREATE TABLE t (gone int, a int, b text, c varchar, n name);
ALTER TABLE t DROP gone;
INSERT INTO t SELECT g, 'b' || g, 'c' || g % 7, 'n' FROM generate_series(1, 500) g;
CREATE UNIQUE INDEX t_all ON t (b text_pattern_ops DESC, (a + 1) NULLS FIRST, c COLLATE "C" varchar_ops, n)
    INCLUDE (a) NULLS NOT DISTINCT WITH (fillfactor = 70, deduplicate_items = off) WHERE a > 1 + 1 AND b <> '';
ALTER INDEX t_all ALTER 2 SET STATISTICS 7;
COMMENT ON INDEX t_all IS 'kept';
ANALYZE t;
CREATE VIEW extras AS
SELECT obj_description(attrelid, 'pg_class'), attname, attstattarget,
       (SELECT histogram_bounds::text FROM pg_stats WHERE tablename = 't_all')
FROM pg_attribute WHERE attrelid = to_regclass('t_all') AND attnum = 2;
TABLE indexes;
TABLE extras;
REINDEX (METHOD pmbtree) INDEX t_all;
TABLE indexes;
TABLE extras;
SELECT dependencies('t_all');
SELECT pmbtree_check('t_all', true);
REINDEX (METHOD btree, CONCURRENTLY) INDEX t_all;
TABLE indexes;
SELECT dependencies('t_all');
REINDEX (METHOD pmbtree) INDEX CONCURRENTLY t_all;
TABLE extras;
SELECT pmbtree_check('t_all', true);
INSERT INTO t VALUES (9, 'b9', 'c2', 'n');

-- The method that an index has already: it is rebuilt.
ALTER INDEX t_all SET (t_node = 4);
SELECT pg_relation_filenode('t_all') AS before \gset
REINDEX (METHOD pmbtree) INDEX t_all;
SELECT pg_relation_filenode('t_all') <> :before, reloptions FROM pg_class WHERE oid = 't_all'::regclass;
REINDEX (METHOD btree) INDEX t_all;
TABLE indexes;
DROP INDEX t_all;

-- In a transaction block, with a cached plan, rolled back and committed.
CREATE INDEX t_a ON t (a);
ALTER TABLE t CLUSTER ON t_a;
SET enable_seqscan = off;
PREPARE lookup AS SELECT count(*) FROM t WHERE a = 5;
EXECUTE lookup;
BEGIN;
INSERT INTO t VALUES (5);
REINDEX (METHOD pmbtree) INDEX t_a;
INSERT INTO t VALUES (5);
EXECUTE lookup;
SAVEPOINT s;
REINDEX (METHOD btree) INDEX t_a;
ROLLBACK TO s;
TABLE indexes;
SELECT pmbtree_check('t_a', true);
ROLLBACK;
TABLE indexes;
EXECUTE lookup;

-- A statement that is run again is not changed by its first run.
DO $$ BEGIN FOR i IN 1..2 LOOP REINDEX (METHOD pmbtree) INDEX t_a; END LOOP; END $$;
TABLE indexes;
EXECUTE lookup;
SELECT indisclustered FROM pg_index WHERE indexrelid = 't_a'::regclass;
RESET enable_seqscan;
DROP TABLE t;

-- A broken HOT chain still keeps older snapshots off the index.
CREATE TABLE hot (k int);
BEGIN;
INSERT INTO hot VALUES (1);
UPDATE hot SET k = 2;
CREATE INDEX hot_k ON hot (k);
REINDEX (METHOD pmbtree) INDEX hot_k;
SELECT indcheckxmin FROM pg_index WHERE indexrelid = 'hot_k'::regclass;
ROLLBACK;
DROP TABLE hot;

-- A constraint's index names its method in a parameter, and stays deferrable.
CREATE TABLE d (k int CONSTRAINT d_k UNIQUE WITH (fillfactor = 80) DEFERRABLE INITIALLY DEFERRED);
INSERT INTO d VALUES (1), (2);
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX d_k;
TABLE indexes;
SELECT dependencies('d_k');
UPDATE d SET k = 3 - k;
INSERT INTO d VALUES (1);
REINDEX (METHOD btree) INDEX d_k;
TABLE indexes;
UPDATE d SET k = 3 - k;
INSERT INTO d VALUES (1);
DROP TABLE d;

CREATE TABLE x (k int, CONSTRAINT x_k EXCLUDE ((k / 10) WITH =) WHERE (k > 0));
INSERT INTO x VALUES (1), (11), (-1);
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX x_k;
REINDEX (METHOD pmbtree) INDEX x_k;
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'x'::regclass;
INSERT INTO x VALUES (12);
REINDEX (METHOD btree) INDEX x_k;
INSERT INTO x VALUES (12);
DROP TABLE x;

-- An invalid index becomes valid if it can.  A failed build leaves a twin, which the next switch drops.
CREATE TABLE dup AS SELECT 1 AS k FROM generate_series(1, 2);
CREATE UNIQUE INDEX CONCURRENTLY dup_k ON dup (k);
REINDEX (METHOD pmbtree) INDEX dup_k;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX dup_k;
TABLE indexes;
DELETE FROM dup;
REINDEX (METHOD pmbtree) INDEX dup_k;
TABLE indexes;

-- An index that only has a leftover's name stays.
CREATE INDEX dup_k_ccnew ON dup (k);
CREATE UNIQUE INDEX dup_k_ccold ON dup (k);
ALTER TABLE dup ADD UNIQUE USING INDEX dup_k_ccold;
CREATE UNIQUE INDEX dup_k_ccnew1 ON dup (k);
REINDEX (METHOD btree, CONCURRENTLY) INDEX dup_k;
TABLE indexes;
DROP TABLE dup;

-- Other kinds of table.
CREATE MATERIALIZED VIEW m AS SELECT 1 AS k;
CREATE INDEX m_k ON m (k);
CREATE UNLOGGED TABLE u AS SELECT 1 AS k;
CREATE INDEX u_k ON u (k);
CREATE TEMP TABLE e (k int) ON COMMIT DELETE ROWS;
CREATE INDEX e_k ON e (k);
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX m_k;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX e_k;
REINDEX (METHOD pmbtree) INDEX u_k;
REFRESH MATERIALIZED VIEW m;
INSERT INTO e VALUES (1);
SELECT relname, relpersistence, pg_relation_size(oid, 'init') > 0, (pmbtree_stats(oid)).entries
FROM pg_class WHERE oid IN ('m_k'::regclass, 'u_k'::regclass, 'e_k'::regclass) ORDER BY 1;
DROP MATERIALIZED VIEW m;
DROP TABLE u, e;

-- A class of one's own needs a counterpart with all its operators, under any name.
BEGIN;
CREATE OPERATOR CLASS backwards FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <;
CREATE FUNCTION compare_backwards(int, int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT btint4cmp($2, $1)';
ALTER OPERATOR FAMILY backwards USING btree ADD FUNCTION 1 (int, int) compare_backwards;
CREATE TABLE o AS SELECT generate_series(1, 3) AS k;
CREATE INDEX o_k ON o (k backwards);
SAVEPOINT s;
REINDEX (METHOD pmbtree) INDEX o_k;
ROLLBACK TO s;
CREATE OPERATOR CLASS reversed FOR TYPE int USING pmbtree AS
    OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <, FUNCTION 1 compare_backwards;
REINDEX (METHOD pmbtree) INDEX o_k;
TABLE indexes;
SELECT dependencies('o_k');
REINDEX (METHOD btree) INDEX o_k;
SELECT dependencies('o_k');
ALTER OPERATOR FAMILY backwards USING btree ADD OPERATOR 3 = (int, bigint);
REINDEX (METHOD pmbtree) INDEX o_k;
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA switch_definitions CASCADE;
