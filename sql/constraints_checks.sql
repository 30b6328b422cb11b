-- Deferred checks and upserts on pmbtree keys, and their limits before PostgreSQL 18.
\set schema constraints_checks
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE d (k int, v int DEFAULT 0, CONSTRAINT d_k UNIQUE (k) WITH (pmbtree) DEFERRABLE);
INSERT INTO d SELECT generate_series(1, 2000);

-- At the end of the statement.
UPDATE d SET k = k + 1;
UPDATE d SET k = 2003 - k;
UPDATE d SET k = 5 WHERE k = 6;

-- At the commit, or when asked.  The rows may have changed or gone by then.
BEGIN;
SET CONSTRAINTS d_k DEFERRED;
INSERT INTO d VALUES (2, 1), (3, 1), (4, 1);
SELECT count(*) FROM d WHERE k <= 4;
UPDATE d SET v = 2 WHERE k = 2 AND v = 1;
DELETE FROM d WHERE k = 2 AND v = 0 OR k = 3 AND v = 1;
UPDATE d SET k = 1 WHERE k = 4 AND v = 1;
SAVEPOINT s;
INSERT INTO d VALUES (5);
SET CONSTRAINTS d_k IMMEDIATE;
ROLLBACK TO s;
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO d VALUES (7, 1);
UPDATE d SET v = 2 WHERE k = 7 AND v = 1;
COMMIT;

-- Duplicates that fill several leaves.
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO d SELECT 1000, g FROM generate_series(1, 1000) g;
DELETE FROM d WHERE k = 1000 AND v <> 700;
COMMIT;
SELECT sound('d_k'), count(DISTINCT k), sum(v) FROM d;

CREATE TABLE u (k int PRIMARY KEY WITH (pmbtree), n int UNIQUE WITH (pmbtree), v int DEFAULT 0);
INSERT INTO u VALUES (1, 1), (2, 2);
INSERT INTO u VALUES (1, 5), (3, 3) ON CONFLICT ON CONSTRAINT u_pkey DO UPDATE SET v = 7 RETURNING *;
INSERT INTO u VALUES (4, 2) ON CONFLICT ON CONSTRAINT u_pkey DO NOTHING;
INSERT INTO u VALUES (4, 2) ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO d VALUES (1) ON CONFLICT ON CONSTRAINT d_k DO NOTHING;

-- A statement works from PostgreSQL 18 on, and before that is refused with this in its hint.
CREATE FUNCTION from_18(statement text, hint text) RETURNS bool LANGUAGE sql AS $$
    SELECT error_of(statement) LIKE CASE WHEN current_setting('server_version_num')::int >= 180000
        THEN 'P0001: no error' ELSE '0A000: %Before PostgreSQL 18%' || hint || '%' END
$$;
CREATE TABLE p (k int) PARTITION BY LIST (k);
SELECT from_18('CREATE TABLE child (k int REFERENCES u)', 'Keep a unique btree'),
       from_18('ALTER TABLE d ADD FOREIGN KEY (v) REFERENCES u (n) NOT VALID', 'Keep a unique btree'),
       from_18('CREATE TABLE tree (k int PRIMARY KEY WITH (pmbtree), up int REFERENCES tree)', 'Keep a unique btree'),
       from_18('ALTER TABLE p ADD PRIMARY KEY (k) WITH (pmbtree)', 'each partition'),
       from_18('CREATE TABLE q (k int UNIQUE WITH (pmbtree)) PARTITION BY HASH (k)', 'each partition');

-- A foreign key finds a btree that is newer than a pmbtree on the same column, whenever core looks for one.
CREATE UNIQUE INDEX u_btree ON u (k);
CREATE TABLE child (a int REFERENCES u (k), b int REFERENCES u (k));
ALTER TABLE child ADD c int REFERENCES u (k), ADD FOREIGN KEY (a) REFERENCES u (k);
ALTER TABLE child ALTER a TYPE bigint;
ALTER TABLE u ALTER k TYPE bigint;
ALTER TABLE u ADD up int REFERENCES u (k);
SELECT count(*), bool_and(conindid = 'u_btree'::regclass OR current_setting('server_version_num')::int >= 180000)
FROM pg_constraint WHERE confrelid = 'u'::regclass;
SELECT from_18('REINDEX (METHOD pmbtree) INDEX u_btree', 'Keep a unique btree');
INSERT INTO child (b) VALUES (9);
CREATE TABLE at_once (k int, up int);
ALTER TABLE at_once ADD UNIQUE (k) WITH (pmbtree), ADD UNIQUE (k), ADD FOREIGN KEY (up) REFERENCES at_once (k);

SET client_min_messages = warning;
DROP SCHEMA constraints_checks CASCADE;
