-- Unique indexes in one session.
\set schema core_unique
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t (k int, v text);
INSERT INTO t SELECT g, 'built' FROM generate_series(1, 2000) g;
INSERT INTO t VALUES (NULL), (NULL);
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) INCLUDE (v);
INSERT INTO t SELECT 2001 + g * 7 % 2000, 'inserted' FROM generate_series(1, 2000) g;

-- Every key is refused, wherever its entry lies.
SELECT count(*) FROM generate_series(1, 4000) k
WHERE error_of(format('INSERT INTO t VALUES (%s)', k)) LIKE '23505:%';
INSERT INTO t VALUES (NULL), (0), (4001);

-- The errors are btree's, field for field.
CREATE TABLE pair (a int, b text);
INSERT INTO pair VALUES (1, 'x'), (1, 'X'), (NULL, 'y'), (NULL, 'y');
SELECT error_of(replace(script, '$am', 'pmbtree')),
       error_of(replace(script, '$am', 'pmbtree')) = error_of(replace(script, '$am', 'btree'))
FROM unnest(ARRAY[
    'CREATE UNIQUE INDEX i ON pair USING $am (a)',
    'CREATE UNIQUE INDEX i ON pair USING $am (a DESC, lower(b))',
    'CREATE UNIQUE INDEX i ON pair USING $am (a, b) NULLS NOT DISTINCT',
    'CREATE UNIQUE INDEX i ON pair USING $am (a, b); INSERT INTO pair VALUES (1, ''x'')',
    'CREATE UNIQUE INDEX i ON pair USING $am (a, b); UPDATE pair SET b = ''x''',
    'CREATE UNIQUE INDEX i ON pair USING $am (a, b); INSERT INTO pair VALUES (NULL, ''y'')',
    'CREATE UNIQUE INDEX i ON pair USING $am (a, b) NULLS NOT DISTINCT WHERE b <> ''y'';
     INSERT INTO pair VALUES (NULL, ''z''), (2, NULL), (NULL, ''z'')']) script;

-- The key is hidden from a user who may not read it.
CREATE ROLE regress_pmbtree_writer;
GRANT USAGE ON SCHEMA :schema TO regress_pmbtree_writer;
GRANT INSERT ON t TO regress_pmbtree_writer;
SET ROLE regress_pmbtree_writer;
INSERT INTO t VALUES (1);
RESET ROLE;
DROP OWNED BY regress_pmbtree_writer;
DROP ROLE regress_pmbtree_writer;

-- Deleted and aborted rows free their keys, also within a transaction.
BEGIN;
DELETE FROM t WHERE k = 1;
INSERT INTO t VALUES (1, 'again');
SAVEPOINT s;
INSERT INTO t VALUES (5000);
DELETE FROM t WHERE k = 2;
ROLLBACK TO s;
INSERT INTO t VALUES (5000);
SELECT error_of('INSERT INTO t VALUES (2)');
COMMIT;

-- The one live version of a key is found among dead ones that fill many leaves,
-- by an insert and by a build.
BEGIN;
DO $$ BEGIN FOR i IN 1 .. 800 LOOP UPDATE t SET v = i WHERE k = 7; END LOOP; END $$;
SELECT error_of('INSERT INTO t VALUES (7)');
REINDEX INDEX t_k;
SELECT error_of('INSERT INTO t VALUES (7)');
COMMIT;
SELECT v FROM t WHERE k = 7;

-- So is one at the end of a HOT chain.
CREATE TABLE hot (k int, v int);
CREATE UNIQUE INDEX hot_k ON hot USING pmbtree (k);
INSERT INTO hot VALUES (1, 0);
UPDATE hot SET v = 1;
UPDATE hot SET v = 2;
INSERT INTO hot VALUES (1, 3);
SELECT sound('t_k'), sound('hot_k');

-- The versions of a key fill several nodes, and the live one is last or first.
CREATE TABLE spread (k int, v int);
CREATE UNIQUE INDEX spread_k ON spread USING pmbtree (k) INCLUDE (v) WITH (t_split = 4);
INSERT INTO spread VALUES (1, 0), (2, 0), (3, 0);
BEGIN;
DO $$ BEGIN FOR i IN 1 .. 400 LOOP UPDATE spread SET v = i WHERE k = 2; END LOOP; END $$;
SELECT nodes > 2 FROM pmbtree_stats('spread_k');
SELECT error_of('INSERT INTO spread VALUES (2)');
ROLLBACK;
SELECT error_of('INSERT INTO spread VALUES (2)');
DELETE FROM spread WHERE k = 2;
INSERT INTO spread VALUES (2, -1);
SELECT sound('spread_k');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
