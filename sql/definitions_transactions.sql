-- Definitions that are rolled back, in whole or in part.
\set schema definitions_transactions
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE PROCEDURE fill(n int) LANGUAGE plpgsql AS
    'BEGIN INSERT INTO t SELECT hashint4(g + n) FROM generate_series(1, n) g; END';

-- TRUNCATE keeps the files of an index that is as new as the transaction, and
-- makes new ones after a savepoint.
CREATE PROCEDURE create_and_truncate() LANGUAGE plpgsql AS $$
BEGIN
    CREATE INDEX t_k ON t USING pmbtree (k);
    CALL fill(5000);
    TRUNCATE t;
    CALL fill(700);
    ASSERT sound('t_k') = 700;
    BEGIN
        TRUNCATE t;
        CALL fill(30);
        ASSERT sound('t_k') = 30;
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
        CALL fill(1);
    END;
END $$;

BEGIN;
CREATE TEMP TABLE t (k int);
CALL create_and_truncate();
COMMIT;
SELECT sound('t_k');
DROP TABLE t;
BEGIN;
CREATE UNLOGGED TABLE t (k int);
CALL create_and_truncate();
COMMIT;
SELECT sound('t_k');
DROP TABLE t;
CREATE TABLE t (k int);
CALL create_and_truncate();
DROP TABLE t;
BEGIN;
CREATE TABLE t (k int);
CALL create_and_truncate();
COMMIT;
SELECT sound('t_k');

-- After a rollback the old index is back, with the entries that it had buffered.
CREATE FUNCTION undo(command text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    CALL fill(10);
    ASSERT error_of(command || '; CALL fill(500)') = 'P0001: no error';
    RETURN sound('t_k');
END $$;
SELECT command, undo(command) FROM unnest(ARRAY[
    'DROP INDEX t_k', 'TRUNCATE t', 'REINDEX INDEX t_k', 'CLUSTER t USING t_k',
    'ALTER TABLE t ALTER k TYPE bigint', 'ALTER TABLE t ALTER k TYPE int',
    'ALTER TABLE t SET UNLOGGED', 'CREATE INDEX ON t USING pmbtree (k)']) command;

-- An error ends scans that were open in a subtransaction, and no others.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
BEGIN;
DECLARE survivor CURSOR FOR SELECT k FROM t ORDER BY k;
MOVE 100 survivor;
SAVEPOINT s;
DECLARE victim CURSOR FOR SELECT k FROM t ORDER BY k;
MOVE 100 victim;
MOVE 100 survivor;
SELECT sum(1 / (k / 1000000000)) FROM t WHERE k < 0;
ROLLBACK TO s;
MOVE ALL survivor;
\echo :ROW_COUNT
COMMIT;
DELETE FROM t WHERE k > 0;
VACUUM t;
SELECT sound('t_k');
DROP TABLE t;

-- ON COMMIT empties or drops the index.
CREATE TEMP TABLE t (k int) ON COMMIT DELETE ROWS;
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
CALL fill(5000);
SELECT sound('t_k');
BEGIN;
CALL fill(5000);
SELECT sound('t_k');
COMMIT;
DISCARD TEMP;
BEGIN;
CREATE TEMP TABLE t (k int) ON COMMIT DROP;
CALL create_and_truncate();
COMMIT;
SELECT to_regclass('t_k') IS NULL;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
