-- Every way to make a primary key or unique constraint on pmbtree.
\set schema constraints_create
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql
\i :source/test/lib/twins.sql

-- Column and table constraints.
CALL as_btree($$
    CREATE TABLE t (a int PRIMARY KEY WITH (@key), b text UNIQUE WITH (fillfactor = 70, @key) DEFERRABLE, c int, d int,
                    CONSTRAINT named UNIQUE NULLS NOT DISTINCT (c) INCLUDE (d) WITH (@key) INITIALLY DEFERRED);
    INSERT INTO t SELECT g, g, g FROM generate_series(1, 500) g;
    CREATE VIEW grouped AS SELECT a, b FROM t GROUP BY a;
    CREATE TABLE copied (LIKE t INCLUDING ALL) $$);
CALL as_btree($$
    CREATE TABLE t AS SELECT generate_series(1, 500) a;
    ALTER TABLE t ADD PRIMARY KEY (a) WITH (@key), ADD b serial UNIQUE WITH (@key), ADD c int;
    ALTER TABLE t ADD CONSTRAINT named UNIQUE (c, a) WITH (@key);
    ALTER TABLE t RENAME CONSTRAINT named TO renamed;
    ALTER TABLE t CLUSTER ON t_pkey, REPLICA IDENTITY USING INDEX t_b_key, SET UNLOGGED;
    ALTER INDEX t_pkey SET (fillfactor = 50, deduplicate_items = off);
    ALTER INDEX t_pkey RESET (fillfactor);
    REINDEX TABLE t;
    CLUSTER t;
    ALTER TABLE t DROP CONSTRAINT renamed $$);
CALL as_btree($$
    CREATE TYPE pair AS (a int, b int);
    CREATE TABLE typed OF pair (a PRIMARY KEY WITH (@key));
    CREATE TABLE p (a int) PARTITION BY LIST (a);
    CREATE TABLE p1 PARTITION OF p (a PRIMARY KEY WITH (@key)) DEFAULT $$);
CALL as_btree($$
    CREATE TEMP TABLE t (a int PRIMARY KEY WITH (@key)) ON COMMIT DELETE ROWS;
    CREATE UNLOGGED TABLE u (LIKE t INCLUDING INDEXES);
    CREATE TABLE without (LIKE t INCLUDING ALL EXCLUDING INDEXES);
    INSERT INTO u VALUES (1);
    TRUNCATE u;
    ALTER TABLE u SET LOGGED, ADD IF NOT EXISTS a int UNIQUE WITH (@key);
    INSERT INTO u VALUES (1) $$);
CALL as_btree($$
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN code AS varchar(5);
    CREATE TABLE t (a mood, b pair, c code, d int[], e name, f cidr, g int4range, h regclass,
                    PRIMARY KEY (a, b, c, d, e, f, g, h) WITH (@key));
    INSERT INTO t VALUES ('low', (1, 'a'), 'a', '{1}', 'a', '10.0.0.0/8', '[1,2)', 'pg_class') $$);

-- What a key refuses.
CALL as_btree('CREATE TABLE t (a int PRIMARY KEY WITH (@key)); INSERT INTO t VALUES (1), (1)', '23505');
CALL as_btree('CREATE TABLE t (a int PRIMARY KEY WITH (@key)); INSERT INTO t VALUES (NULL)', '23502');
CALL as_btree('CREATE TABLE t (a int UNIQUE WITH (@key)); INSERT INTO t VALUES (NULL), (NULL)');
CALL as_btree('CREATE TABLE t (a int UNIQUE NULLS NOT DISTINCT WITH (@key)); INSERT INTO t VALUES (NULL), (NULL)', '23505');
CALL as_btree('CREATE TABLE t (a) AS VALUES (1), (1); ALTER TABLE t ADD UNIQUE (a) WITH (@key) DEFERRABLE', '23505');
CALL as_btree('CREATE TABLE t (a int PRIMARY KEY WITH (@key)); DROP INDEX t_pkey', '2BP01');
CALL as_btree($$
    CREATE TABLE t (a int4range, b int4range, PRIMARY KEY (a, b WITHOUT OVERLAPS) WITH (pmbtree)) $$, '22023', since => 18);

-- USING INDEX
\set filled 'CREATE TABLE t (a int, b text, c int); INSERT INTO t VALUES (1, 1, NULL), (2, 2, NULL);'
\set adopt '; ALTER TABLE t ADD PRIMARY KEY USING INDEX i'
CALL as_btree(:'filled' || $$
    CREATE TABLE heir () INHERITS (t);
    CREATE UNIQUE INDEX i ON t USING @method (a, b) INCLUDE (c) WITH (fillfactor = 60);
    CREATE UNIQUE INDEX j ON t USING @method (b) NULLS NOT DISTINCT;
    ALTER TABLE t ADD PRIMARY KEY USING INDEX i, ADD CONSTRAINT named UNIQUE USING INDEX j INITIALLY DEFERRED;
    INSERT INTO t VALUES (3, 2);
    DELETE FROM t WHERE a = 2 $$);
CALL as_btree(:'filled' || $$
    ALTER TABLE t ADD CONSTRAINT old_btree PRIMARY KEY (b);
    CREATE UNIQUE INDEX i ON t USING @method (a);
    ALTER TABLE t DROP CONSTRAINT old_btree, ADD CONSTRAINT t_pkey PRIMARY KEY USING INDEX i, ALTER c TYPE bigint $$);
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method (c)' || :'adopt', '23502');
CALL as_btree(:'filled' || 'CREATE INDEX i ON t USING @method (a)' || :'adopt', '42809');
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method ((-a))' || :'adopt', '42809');
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method (a) WHERE a > 0' || :'adopt', '42809');
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method (a, b DESC)' || :'adopt', '42809');
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method (b COLLATE "POSIX")' || :'adopt', '42809');
CALL as_btree(:'filled' || 'CREATE UNIQUE INDEX i ON t USING @method (b text_pattern_ops)' || :'adopt', '42809');
CALL as_btree(:'filled' || 'ALTER TABLE t ADD CONSTRAINT i UNIQUE (a) WITH (@key)' || :'adopt', '55000');
CALL as_btree(:'filled' || 'CREATE TABLE u (a int); CREATE UNIQUE INDEX i ON u USING @method (a)' || :'adopt', '55000');
CALL as_btree(:'filled' || 'ALTER TABLE t ADD PRIMARY KEY (b); CREATE UNIQUE INDEX i ON t USING @method (a)' || :'adopt', '42P16');
CALL as_btree(:'filled' || $$
    CREATE UNIQUE INDEX i ON t USING @method (a);
    CREATE TABLE heir () INHERITS (t);
    ALTER TABLE t ALTER a SET NOT NULL;
    ALTER TABLE ONLY t ADD PRIMARY KEY USING INDEX i DEFERRABLE;
    ALTER TABLE t ALTER a TYPE bigint;
    CREATE TABLE copied (LIKE t INCLUDING ALL) $$);
CALL as_btree('CREATE TABLE t (a int) PARTITION BY LIST (a); CREATE UNIQUE INDEX i ON t USING @method (a)' || :'adopt',
              '0A000', since => 18);
CALL as_btree(:'filled' || $$
    ALTER TABLE t ADD NOT NULL a NOT VALID;
    CREATE UNIQUE INDEX i ON t USING @method (a) $$ || :'adopt', '55000', since => 18);

CREATE TABLE late (a int, b int);
INSERT INTO late VALUES (1, 1), (1, 2);
CREATE UNIQUE INDEX CONCURRENTLY late_a ON late USING pmbtree (a);
ALTER TABLE late ADD UNIQUE USING INDEX late_a;
CREATE UNIQUE INDEX CONCURRENTLY late_b ON late USING pmbtree (b);
ALTER TABLE late ADD UNIQUE USING INDEX late_b, ALTER b TYPE bigint;
BEGIN READ ONLY;
ALTER TABLE late ADD UNIQUE USING INDEX late_b;
ROLLBACK;
CREATE ROLE regress_stranger;
GRANT USAGE ON SCHEMA constraints_create TO regress_stranger;
SET ROLE regress_stranger;
ALTER TABLE late ADD UNIQUE USING INDEX late_b;
RESET ROLE;
DROP OWNED BY regress_stranger;
DROP ROLE regress_stranger;
ALTER TABLE late DROP a, ADD UNIQUE USING INDEX late_b;
REINDEX TABLE CONCURRENTLY late;

-- Partitions and foreign keys.
\set parted 'CREATE TABLE p (a int PRIMARY KEY WITH (@key), b int) PARTITION BY RANGE (a);'
CALL as_btree(:'parted' || $$
    CREATE TABLE made PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE bare (b int, a int NOT NULL);
    CREATE TABLE keyed (a int PRIMARY KEY WITH (@key), b int);
    ALTER TABLE p ATTACH PARTITION bare FOR VALUES FROM (10) TO (20);
    ALTER TABLE p ATTACH PARTITION keyed FOR VALUES FROM (20) TO (30);
    ALTER TABLE p ADD UNIQUE (b, a) WITH (@key);
    INSERT INTO p SELECT generate_series(0, 29);
    INSERT INTO p VALUES (15) ON CONFLICT ON CONSTRAINT p_pkey DO UPDATE SET b = 1;
    CREATE TABLE child (a bigint REFERENCES p ON UPDATE CASCADE);
    INSERT INTO child VALUES (15);
    ALTER TABLE p DETACH PARTITION made $$, since => 18);
CALL as_btree(:'parted' || $$
    CREATE TABLE middle (b int, a int NOT NULL) PARTITION BY HASH (a);
    CREATE TABLE leaf PARTITION OF middle FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE UNIQUE INDEX adopted ON leaf USING @method (a);
    ALTER TABLE leaf ADD PRIMARY KEY USING INDEX adopted;
    ALTER TABLE p ATTACH PARTITION middle DEFAULT;
    ALTER TABLE ONLY middle ADD CONSTRAINT above UNIQUE (a, b) WITH (@key);
    ALTER TABLE leaf ADD CONSTRAINT below UNIQUE (a, b) WITH (@key);
    ALTER INDEX above ATTACH PARTITION below;
    CREATE TABLE copied (LIKE p INCLUDING ALL) PARTITION BY LIST (a);
    ALTER TABLE p DETACH PARTITION middle;
    ALTER TABLE middle ALTER b TYPE bigint $$, since => 18);
CALL as_btree(:'parted' || $$
    CREATE TABLE p1 PARTITION OF p DEFAULT;
    INSERT INTO p VALUES (1), (1) $$, '23505', since => 18);
CALL as_btree(:'parted' || 'CREATE TABLE child (a int REFERENCES p); INSERT INTO child VALUES (1)', '23503', since => 18);

-- A partition's primary key must have its parent's method.  Any other key is left beside the parent's.
CREATE TABLE parent (a int PRIMARY KEY) PARTITION BY LIST (a);
CREATE TABLE other (a int PRIMARY KEY WITH (pmbtree));
ALTER TABLE parent ATTACH PARTITION other DEFAULT;
ALTER TABLE other DROP CONSTRAINT other_pkey, ADD UNIQUE (a) WITH (pmbtree);
ALTER TABLE parent ATTACH PARTITION other DEFAULT;

-- The parts of CREATE SCHEMA, and a cached statement, whose tree must not be edited.
CREATE SCHEMA constraints_inner CREATE TABLE inner_t (a int PRIMARY KEY WITH (pmbtree));
CREATE PROCEDURE remake() LANGUAGE plpgsql AS $$
BEGIN
    FOR pass IN 1..3 LOOP
        CREATE TABLE cached (a int UNIQUE WITH (pmbtree), b int UNIQUE WITH (pmbtree = false), c int);
        CREATE UNIQUE INDEX cached_c ON cached USING pmbtree (c);
        ALTER TABLE cached ADD PRIMARY KEY USING INDEX cached_c;
        IF pass < 3 THEN
            DROP TABLE cached;
        END IF;
    END LOOP;
END $$;
CALL remake();

-- Spellings.  A constraint of each method on one column gives two indexes.
CREATE TABLE spelled (a int UNIQUE WITH (pmbtree = 'yes') UNIQUE, b int UNIQUE WITH (PMBTREE = 1), c int UNIQUE WITH (pmbtree = off));
CREATE TABLE bad (a int PRIMARY KEY WITH (pmbtree = maybe));
CREATE TABLE bad (a int PRIMARY KEY WITH (pmbtree, pmbtree = false));

-- The parameter never disagrees with the method.
ALTER INDEX spelled_b_key RESET (pmbtree);
ALTER TABLE spelled_b_key SET (pmbtree = false);
ALTER INDEX spelled_b_key SET (pmbtree = on, t_node = 4);
ALTER INDEX spelled_c_key SET (pmbtree);
\set VERBOSITY terse
CREATE INDEX ON spelled (c) WITH (pmbtree);
ALTER TABLE spelled ADD EXCLUDE (c WITH =) WITH (pmbtree);
CREATE TABLE bad (a int) WITH (pmbtree);
CREATE INDEX ON spelled USING pmbtree (c) WITH (pmbtree = false);
ALTER TABLE spelled ADD EXCLUDE USING pmbtree (c WITH =) WITH (pmbtree = false);
\set VERBOSITY default
CREATE INDEX plain ON spelled USING pmbtree (c) WITH (pmbtree = on);
ALTER TABLE spelled ADD CONSTRAINT excluding EXCLUDE USING pmbtree (c WITH =) WITH (pmbtree);
ALTER INDEX excluding RESET (pmbtree);

SELECT relname, amname, reloptions FROM pg_class JOIN pg_am a ON a.oid = relam
WHERE relnamespace::regnamespace::text IN ('constraints_create', 'constraints_inner') AND relkind = 'i' ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA constraints_create, constraints_inner CASCADE;
