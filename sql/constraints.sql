-- Constraints that rest on a pmbtree index, on every version.
CREATE SCHEMA constraints;
SET search_path = constraints;

-- EXCLUDE
CREATE TABLE x (a int, b text, live bool DEFAULT true);
INSERT INTO x VALUES (1, 'a'), (1, 'A');
ALTER TABLE x ADD CONSTRAINT x_a_b
    EXCLUDE USING pmbtree (a WITH =, lower(b) WITH =) WHERE (live);
UPDATE x SET live = false WHERE b = 'A';
ALTER TABLE x ADD CONSTRAINT x_a_b
    EXCLUDE USING pmbtree (a WITH =, lower(b) WITH =) WHERE (live);
INSERT INTO x VALUES (1, 'b'), (2, 'a'), (NULL, 'a'), (NULL, 'a');
INSERT INTO x VALUES (1, 'B');
UPDATE x SET live = true WHERE b = 'A';
INSERT INTO x VALUES (1, 'B'), (3, 'c') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO x VALUES (3, 'C') ON CONFLICT ON CONSTRAINT x_a_b DO NOTHING RETURNING *;

-- Deferred to the end of the statement, or of the transaction.
CREATE TABLE d (k int, CONSTRAINT d_k EXCLUDE USING pmbtree (k WITH =) DEFERRABLE);
INSERT INTO d SELECT generate_series(1, 1000);
UPDATE d SET k = k + 1;
BEGIN;
SET CONSTRAINTS d_k DEFERRED;
INSERT INTO d VALUES (2);
UPDATE d SET k = 1 WHERE ctid = (SELECT min(ctid) FROM d WHERE k = 2);
COMMIT;
BEGIN;
SET CONSTRAINTS d_k DEFERRED;
INSERT INTO d VALUES (2);
COMMIT;
SELECT count(*), count(DISTINCT k) FROM d;
SELECT public.pmbtree_check('x_a_b', true), public.pmbtree_check('d_k', true);

CREATE TABLE t (k int NOT NULL);
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
ALTER TABLE t REPLICA IDENTITY USING INDEX t_k;
SELECT pg_get_replica_identity_index('t');

-- What core allows from PostgreSQL 18 on, and refuses cleanly before.
CREATE FUNCTION works_from_18(script text, refusal text) RETURNS bool
LANGUAGE plpgsql AS $$
DECLARE
    allowed CONSTANT bool := current_setting('server_version_num')::int >= 180000;
BEGIN
    EXECUTE script;
    RETURN allowed;
EXCEPTION WHEN OTHERS THEN
    IF allowed OR sqlerrm NOT LIKE refusal THEN
        RAISE;
    END IF;
    RETURN true;
END $$;
CREATE PROCEDURE must_fail(statement text, state text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RAISE 'no error from %', statement;
EXCEPTION WHEN OTHERS THEN
    IF sqlstate <> state THEN
        RAISE;
    END IF;
END $$;

-- EXCLUDE on a partitioned table, from PostgreSQL 17 on.
CREATE TABLE xp (k int) PARTITION BY LIST (k);
CREATE TABLE xp_rest PARTITION OF xp DEFAULT;
DO $$
BEGIN
    ALTER TABLE xp ADD EXCLUDE USING pmbtree (k WITH =);
    CALL must_fail('INSERT INTO xp VALUES (1), (1)', '23P01');
EXCEPTION WHEN feature_not_supported THEN
    ASSERT current_setting('server_version_num')::int < 170000;
END $$;

SELECT works_from_18($$
    CREATE TABLE child (k bigint REFERENCES t (k) ON UPDATE CASCADE);
    INSERT INTO t VALUES (1), (2);
    INSERT INTO child VALUES (1);
    CALL must_fail('INSERT INTO child VALUES (3)', '23503');
    UPDATE t SET k = 5 WHERE k = 1;
    CALL must_fail('DELETE FROM t WHERE k = 5', '23503');
    DO 'BEGIN ASSERT (SELECT k FROM child) = 5; END'
$$, 'only b-tree indexes are supported for foreign keys');

CREATE MATERIALIZED VIEW mv AS SELECT k FROM d;
CREATE UNIQUE INDEX mv_k ON mv USING pmbtree (k);
UPDATE d SET k = -k WHERE k <= 10;
SELECT works_from_18($$
    REFRESH MATERIALIZED VIEW CONCURRENTLY mv;
    SELECT public.pmbtree_check('mv_k', true);
    DO 'BEGIN ASSERT (SELECT count(*) FROM mv JOIN d USING (k)) = 1001; END'
$$, 'cannot refresh materialized view % concurrently');

CREATE TABLE p (k int, n int) PARTITION BY HASH (k);
CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT works_from_18($$
    CREATE UNIQUE INDEX ON p USING pmbtree (k);
    INSERT INTO p SELECT generate_series(1, 10), 1;
    CALL must_fail('INSERT INTO p VALUES (3)', '23505');
    INSERT INTO p SELECT generate_series(6, 15), 1
    ON CONFLICT (k) DO UPDATE SET n = p.n + 1;
    DO 'BEGIN ASSERT (SELECT (count(*), sum(n)) = (15, 20) FROM p); END'
$$, 'cannot match partition key to an index using access method "pmbtree"');

SET client_min_messages = warning;
DROP SCHEMA constraints CASCADE;
