-- A pmbtree key goes through a change of its columns as a btree key does.
\set schema constraints_retype
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql
\i :source/test/lib/twins.sql

\set keyed 'CREATE TABLE t (a int PRIMARY KEY WITH (@key), b varchar(10) NOT NULL, c int, '
\set keyed :keyed 'CONSTRAINT u UNIQUE NULLS NOT DISTINCT (b) INCLUDE (c) WITH (@key, fillfactor = 60), '
\set keyed :keyed 'CONSTRAINT later UNIQUE (c, a) WITH (@key) INITIALLY DEFERRED); '
\set keyed :keyed 'INSERT INTO t SELECT g, g, g FROM generate_series(1, 500) g; SET CONSTRAINTS ALL IMMEDIATE; '

-- With all its attributes, and still enforced.
CALL as_btree(:'keyed' || $$
    COMMENT ON CONSTRAINT t_pkey ON t IS 'of the key';
    COMMENT ON INDEX t_pkey IS 'of the index';
    ALTER TABLE t CLUSTER ON t_pkey, REPLICA IDENTITY USING INDEX u;
    ALTER TABLE t ALTER a TYPE bigint, ALTER c TYPE text;
    ALTER TABLE t ALTER a TYPE uuid USING md5(a::text)::uuid $$);
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE bigint USING a / 2', '23505');
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE bigint; INSERT INTO t VALUES (1, 0)', '23505');
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE point USING NULL', '42704');
CALL as_btree($$
    CREATE TABLE t (a int UNIQUE WITH (@key) DEFERRABLE);
    INSERT INTO t VALUES (1), (2);
    ALTER TABLE t ALTER a TYPE int;
    UPDATE t SET a = a + 1;
    INSERT INTO t VALUES (3) $$, '23505');

-- The files are kept if they can be.
CALL as_btree(:'keyed' || $$
    CREATE TABLE before AS SELECT pg_relation_filenode('u') node;
    ALTER TABLE t ALTER b TYPE varchar(20);
    DO 'BEGIN ASSERT (TABLE before) = pg_relation_filenode(''u''); END';
    INSERT INTO t VALUES (0, 'fifteen letters');
    ALTER TABLE t ALTER b TYPE text COLLATE "POSIX";
    DO 'BEGIN ASSERT (TABLE before) <> pg_relation_filenode(''u''); END' $$);

-- So is the tablespace, whether or not the files are.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_keys LOCATION '';
CALL as_btree($$
    CREATE TABLE t (a varchar(5) PRIMARY KEY WITH (@key) USING INDEX TABLESPACE regress_keys, b int UNIQUE WITH (@key));
    INSERT INTO t SELECT g, g FROM generate_series(1, 500) g;
    ALTER INDEX t_b_key SET TABLESPACE regress_keys;
    ALTER TABLE t ALTER a TYPE text;
    ALTER TABLE t ALTER b TYPE bigint $$);
DROP TABLESPACE regress_keys;

-- Beside other subcommands.
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE bigint, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b) WITH (@key)');
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE bigint, DROP c, ADD CONSTRAINT later UNIQUE (a, b) WITH (@key)');
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER a TYPE bigint, ADD PRIMARY KEY (b) WITH (@key)', '42P16');
CALL as_btree(:'keyed' || 'ALTER TABLE t ADD CONSTRAINT a_btree UNIQUE (a); ALTER TABLE t ALTER a TYPE bigint');
CALL as_btree(:'keyed' || 'CREATE VIEW v AS SELECT b FROM t GROUP BY a; ALTER TABLE t ALTER a TYPE bigint', '0A000');
CALL as_btree(:'keyed' || 'ALTER TABLE t ALTER missing TYPE bigint', '42703');
CALL as_btree('ALTER TABLE IF EXISTS missing ALTER a TYPE bigint');

-- Through inheritance, a composite type and a partitioned table.
CALL as_btree(:'keyed' || $$
    CREATE TABLE heir (z int, UNIQUE (z, a) WITH (@key)) INHERITS (t);
    ALTER TABLE t ALTER a TYPE bigint $$);
CALL as_btree($$
    CREATE TYPE pair AS (a int, b int);
    CREATE TABLE typed OF pair (a PRIMARY KEY WITH (@key));
    CREATE TABLE heir (UNIQUE (a) WITH (@key)) INHERITS (typed);
    ALTER TYPE pair ALTER ATTRIBUTE a TYPE bigint CASCADE $$);
\set parted 'CREATE TABLE p (a int, b int) PARTITION BY LIST (a); '
\set parted :parted 'CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); '
\set parted :parted 'CREATE TABLE p2 PARTITION OF p DEFAULT PARTITION BY LIST (a); '
\set parted :parted 'CREATE TABLE p21 PARTITION OF p2 DEFAULT; INSERT INTO p VALUES (1, 1), (2, 2); '
CALL as_btree(:'parted' || 'ALTER TABLE p21 ADD PRIMARY KEY (b) WITH (@key); ALTER TABLE p ALTER b TYPE bigint');
CALL as_btree(:'parted' || $$
    ALTER TABLE p ADD PRIMARY KEY (a, b) WITH (@key), ADD UNIQUE (b, a) WITH (@key) DEFERRABLE;
    CREATE INDEX ON p USING @method (b);
    CREATE TABLE child (a int, b int, FOREIGN KEY (a, b) REFERENCES p);
    INSERT INTO child VALUES (2, 2);
    ALTER TABLE p ALTER b TYPE int;
    ALTER TABLE p ALTER b TYPE bigint $$, since => 18);
CALL as_btree(:'parted' || $$
    ALTER TABLE p2 ADD PRIMARY KEY (a, b) WITH (@key);
    ALTER TABLE p ALTER b TYPE bigint;
    ALTER TABLE p21 DROP CONSTRAINT p21_pkey $$, '42P16', since => 18);
CALL as_btree(:'parted' || $$
    ALTER TABLE p1 ADD PRIMARY KEY (a, b) WITH (@key);
    CREATE UNIQUE INDEX ON p USING @method (a, b);
    ALTER TABLE p ALTER b TYPE bigint $$, '2BP01', since => 18);

-- Foreign keys to it.
CALL as_btree(:'keyed' || $$
    CREATE TABLE child (a int REFERENCES t);
    INSERT INTO child VALUES (1);
    SET CONSTRAINTS ALL IMMEDIATE;
    ALTER TABLE t ALTER a TYPE bigint, ADD boss int REFERENCES t $$, since => 18);

CALL as_btree($$
    CREATE TABLE t (a int, b int GENERATED ALWAYS AS (a + 1) STORED PRIMARY KEY WITH (@key));
    INSERT INTO t VALUES (1), (2);
    ALTER TABLE t ALTER b SET EXPRESSION AS (-a) $$, since => 17);

-- Event triggers see the user's statement, and a key both before and after it.
CREATE TABLE watched (a int PRIMARY KEY WITH (pmbtree), b int NOT NULL);
CREATE UNIQUE INDEX watched_b ON watched USING pmbtree (b);
CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_query() NOT LIKE '%watched%' THEN
        RETURN;
    END IF;
    RAISE NOTICE '% %: %', tg_event, tg_tag, ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint
                                                   WHERE conrelid = 'watched'::regclass AND contype <> 'n' ORDER BY 1);
    IF tg_event = 'ddl_command_end' THEN
        RAISE NOTICE '%', ARRAY(SELECT object_identity FROM pg_event_trigger_ddl_commands());
    END IF;
END $$;
BEGIN;
CREATE EVENT TRIGGER at_start ON ddl_command_start EXECUTE FUNCTION report();
CREATE EVENT TRIGGER at_end ON ddl_command_end EXECUTE FUNCTION report();
ALTER TABLE watched ALTER a TYPE bigint;
ALTER TABLE watched ADD UNIQUE USING INDEX watched_b;
ROLLBACK;

-- A failure leaves the key as it was.
INSERT INTO watched VALUES (1, 1), (2, 2);
ALTER TABLE watched ALTER a TYPE bigint USING 0;
DROP INDEX watched_pkey;
SELECT sound('watched_pkey');

SET client_min_messages = warning;
DROP SCHEMA constraints_retype CASCADE;
