-- REINDEX (METHOD ...): options, refusals and privileges.
CREATE SCHEMA switch_command;
SET search_path = switch_command, public;
\pset format unaligned
\pset tuples_only on

CREATE VIEW methods AS
SELECT string_agg(relname || ' ' || amname, ', ' ORDER BY relname) FROM pg_class JOIN pg_am a ON a.oid = relam
WHERE relnamespace = 'switch_command'::regnamespace AND amtype = 'i';

CREATE TABLE t (k int, v text);
INSERT INTO t VALUES (1, 'one');
CREATE INDEX t_k ON t (k);
CREATE INDEX t_hash ON t USING hash (k);

REINDEX (METHOD) INDEX t_k;
REINDEX (METHOD hash) INDEX t_k;
REINDEX (METHOD pmbtree, FAST) INDEX t_k;
REINDEX (METHOD pmbtree, CONCURRENTLY maybe) INDEX t_k;
REINDEX (METHOD pmbtree, TABLESPACE nowhere) INDEX t_k;
REINDEX (METHOD pmbtree, TABLESPACE pg_global) INDEX t_k;
REINDEX (METHOD pmbtree) INDEX nothing;
REINDEX (METHOD pmbtree) INDEX t;
REINDEX (METHOD pmbtree) TABLE t_k;
REINDEX (METHOD pmbtree) SCHEMA switch_command;
REINDEX (METHOD pmbtree) DATABASE postgres;
REINDEX (METHOD pmbtree) SYSTEM postgres;
REINDEX (METHOD pmbtree) INDEX t_hash;
REINDEX (METHOD pmbtree) INDEX pg_class_oid_index;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX pg_database_oid_index;
SELECT indexrelid::regclass AS toast_index FROM pg_index, pg_class c
WHERE c.oid = 't'::regclass AND indrelid = reltoastrelid \gset
\set VERBOSITY sqlstate
REINDEX (METHOD pmbtree) INDEX :toast_index;
\set VERBOSITY default

BEGIN;
REINDEX (METHOD pmbtree) INDEX CONCURRENTLY t_k;
ROLLBACK;
BEGIN READ ONLY;
REINDEX (METHOD pmbtree) INDEX t_k;
ROLLBACK;
BEGIN;
DECLARE c CURSOR FOR SELECT * FROM t;
REINDEX (METHOD pmbtree) INDEX t_k;
ROLLBACK;
TABLE methods;

\set VERBOSITY terse
REINDEX (METHOD pmbtree, VERBOSE, CONCURRENTLY off) INDEX t_k;
REINDEX (METHOD pmbtree, VERBOSE, CONCURRENTLY, METHOD 'btree') INDEX t_k;
\set VERBOSITY default
TABLE methods;

-- TABLE takes each btree and pmbtree that it can.
ALTER TABLE t ADD CONSTRAINT t_v EXCLUDE (v WITH =);
CREATE INDEX t_both ON t (k, v);
REINDEX (METHOD pmbtree) TABLE CONCURRENTLY t;
TABLE methods;
REINDEX (METHOD pmbtree) TABLE t;
TABLE methods;
REINDEX (METHOD btree) TABLE t;
TABLE methods;
CREATE TABLE bare ();
REINDEX (METHOD pmbtree) TABLE bare;

-- Only those who may REINDEX may switch, and an index's functions run as the table's owner.
CREATE ROLE regress_switch_owner;
GRANT USAGE, CREATE ON SCHEMA switch_command TO regress_switch_owner;
SET ROLE regress_switch_owner;
\set VERBOSITY sqlstate
REINDEX (METHOD pmbtree) INDEX t_k;
REINDEX (METHOD pmbtree, CONCURRENTLY) TABLE t;
\set VERBOSITY default
CREATE FUNCTION as_owner(k int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    ASSERT current_user = 'regress_switch_owner', 'called by ' || current_user;
    RETURN k;
END $$;
CREATE TABLE mine AS SELECT 1 AS k;
CREATE INDEX mine_k ON mine ((as_owner(k) + as_owner(0))) WHERE k > as_owner(0);
CREATE MATERIALIZED VIEW my_view AS SELECT 1 AS k;
CREATE UNIQUE INDEX my_view_k ON my_view (k) WHERE k > as_owner(0);
CREATE UNIQUE INDEX my_view_sum ON my_view ((k + as_owner(0)));
CREATE UNIQUE INDEX mine_sum ON mine USING pmbtree ((k + as_owner(0)));
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX mine_k;

-- A new session has no simplified expressions in its cache.
\c
SET search_path = switch_command, public;
SELECT pmbtree_switch_obstacle('my_view_k') IS NULL, pmbtree_switch_obstacle('my_view_sum') IS NULL;
REINDEX (METHOD pmbtree) TABLE my_view;
ALTER TABLE mine ADD UNIQUE USING INDEX mine_sum;
REINDEX (METHOD btree) INDEX mine_k;
REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX mine_k;
SELECT relowner::regrole FROM pg_class WHERE oid = 'mine_k'::regclass;

SET client_min_messages = warning;
DROP SCHEMA switch_command CASCADE;
DROP ROLE regress_switch_owner;
