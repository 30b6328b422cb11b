-- INSERT ... ON CONFLICT on tables with unique pmbtree indexes.
CREATE SCHEMA upsert;
SET search_path = upsert;

CREATE TABLE t (k int, v text, n int DEFAULT 0);
CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) INCLUDE (n);
INSERT INTO t VALUES (1, 'a'), (2, 'b');

INSERT INTO t VALUES (1, 'x'), (3, 'c'), (3, 'x') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO t VALUES (2, 'x'), (4, 'd') ON CONFLICT (k) DO NOTHING RETURNING *;
INSERT INTO t VALUES (1, 'A'), (2, 'B'), (5, 'e')
ON CONFLICT (k) DO UPDATE SET v = excluded.v, n = t.n + 1 WHERE t.k <> 2 RETURNING *;
INSERT INTO t VALUES (6, 'f'), (6, 'g') ON CONFLICT (k) DO UPDATE SET v = excluded.v;
INSERT INTO t VALUES (1, 'a') ON CONFLICT (k) DO UPDATE SET k = 2;
EXPLAIN (COSTS OFF) INSERT INTO t VALUES (1) ON CONFLICT (k) DO NOTHING;

-- In WITH, read or not; through a view, a rule, a prepared statement and a function.
WITH w AS (INSERT INTO t VALUES (1), (6) ON CONFLICT (k) DO NOTHING RETURNING k) TABLE w;
WITH w AS (INSERT INTO t VALUES (2) ON CONFLICT (k) DO UPDATE SET n = t.n + 1)
INSERT INTO t VALUES (3) ON CONFLICT (k) DO UPDATE SET n = t.n + 1;
CREATE VIEW v AS SELECT k AS key, n FROM t;
INSERT INTO v VALUES (4) ON CONFLICT (key) DO UPDATE SET n = v.n + 1;
CREATE TABLE source (k int);
CREATE RULE count_it AS ON INSERT TO source DO ALSO
    INSERT INTO t VALUES (new.k) ON CONFLICT (k) DO UPDATE SET n = t.n + 1;
INSERT INTO source VALUES (5);
PREPARE bump(int) AS INSERT INTO t VALUES ($1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1;
EXECUTE bump(7);
EXECUTE bump(7);
CREATE FUNCTION bump(key int) RETURNS int LANGUAGE sql AS
    'INSERT INTO t VALUES (key) ON CONFLICT (k) DO UPDATE SET n = t.n + 1 RETURNING n';
SELECT max(bump(8)) FROM generate_series(1, 300);
SELECT * FROM t ORDER BY k;

-- Several unique indexes, of both kinds: only the arbiter's conflicts are absorbed.
CREATE TABLE m (id int PRIMARY KEY, name text, code numeric, live bool);
CREATE UNIQUE INDEX m_name ON m USING pmbtree (lower(name)) WHERE live;
CREATE UNIQUE INDEX m_code ON m USING pmbtree (code DESC, live) NULLS NOT DISTINCT;
INSERT INTO m VALUES (1, 'Ann', 1.0, true), (2, 'Bob', NULL, true);
INSERT INTO m VALUES (1, 'Cy', 3, true), (3, 'ANN', 3, true), (3, 'Cy', 1.00, true),
    (3, 'Cy', NULL, true), (3, 'ANN', NULL, false)
ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO m VALUES (1, 'Di', 4, true) ON CONFLICT (id) DO UPDATE SET code = 4 RETURNING *;
INSERT INTO m VALUES (9, 'BOB', 9, true)
ON CONFLICT (lower(name)) WHERE live DO UPDATE SET name = excluded.name RETURNING *;
INSERT INTO m VALUES (9, 'Eve', NULL, true)
ON CONFLICT (code, live) DO UPDATE SET name = excluded.name RETURNING *;
INSERT INTO m VALUES (9, 'ann', 9, true) ON CONFLICT (id) DO NOTHING;
INSERT INTO m VALUES (9, 'ann', 9, true) ON CONFLICT (lower(name)) DO NOTHING;

-- Partitions with indexes of their own, at two levels and with reordered columns.
CREATE TABLE p (k int, u int, n int DEFAULT 0) PARTITION BY RANGE (k);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (k);
CREATE TABLE p21 (n int, u int, k int NOT NULL);
ALTER TABLE p2 ATTACH PARTITION p21 FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 1), (11, 1) ON CONFLICT DO NOTHING;

-- A partition gains an index after the session has used the table.
CREATE UNIQUE INDEX p21_u ON p21 USING pmbtree (u);
INSERT INTO p VALUES (2, 1), (12, 1), (13, 2), (3, 2), (14, 2)
ON CONFLICT DO NOTHING RETURNING tableoid::regclass, *;
INSERT INTO p VALUES (15, 5), (99, 1) ON CONFLICT DO NOTHING;
INSERT INTO p21 (k, u) VALUES (15, 1) ON CONFLICT (u) DO UPDATE SET n = 7 RETURNING *;

-- A btree arbiter on the parent; triggers fire once.
ALTER TABLE p ADD PRIMARY KEY (k);
CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql AS
    $$BEGIN RAISE NOTICE '% % on %', tg_when, tg_op, tg_table_name; RETURN new; END$$;
CREATE TRIGGER early BEFORE INSERT ON p FOR EACH ROW EXECUTE FUNCTION say();
CREATE TRIGGER late AFTER INSERT OR UPDATE ON p FOR EACH ROW EXECUTE FUNCTION say();
INSERT INTO p VALUES (1, 8), (13, 8), (16, 6)
ON CONFLICT (k) DO UPDATE SET u = excluded.u, n = p.n + 1 RETURNING *;
DROP FUNCTION say CASCADE;
INSERT INTO p VALUES (17, 6) ON CONFLICT (k) DO NOTHING;

-- A partition that arrives with its index.
CREATE TABLE q (k int, u int) PARTITION BY LIST (k);
CREATE TABLE q1 PARTITION OF q FOR VALUES IN (1, 2) PARTITION BY LIST (k);
CREATE TABLE q11 PARTITION OF q1 FOR VALUES IN (1);
CREATE TABLE q12 (k int, u int);
CREATE UNIQUE INDEX ON q12 USING pmbtree (u);
INSERT INTO q VALUES (1, 1) ON CONFLICT DO NOTHING;
ALTER TABLE q1 ATTACH PARTITION q12 FOR VALUES IN (2);
WITH w AS (INSERT INTO p VALUES (18, 6), (18, 9) ON CONFLICT DO NOTHING RETURNING u)
INSERT INTO q SELECT 2, u FROM w, generate_series(1, 2) ON CONFLICT DO NOTHING RETURNING *;

SELECT tableoid::regclass, * FROM p ORDER BY k;
SELECT public.pmbtree_check(i, true) FROM unnest('{t_k,m_name,m_code,p21_u}'::regclass[]) i;

-- A target may name operator classes, which the parser takes for btree's.
CREATE TABLE c (k text, n int DEFAULT 0);
CREATE UNIQUE INDEX c_pattern ON c USING pmbtree (k text_pattern_ops) INCLUDE (n);
CREATE FUNCTION arbiters(target text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT JSON) INSERT INTO c VALUES (1) ON CONFLICT %s DO NOTHING', target) INTO plan;
    RETURN plan #>> '{0,Plan,Conflict Arbiter Indexes}';
EXCEPTION WHEN invalid_column_reference THEN
    RETURN 'none';
END $$;
INSERT INTO c VALUES ('a'), ('a') ON CONFLICT (k text_pattern_ops) DO NOTHING RETURNING *;
WITH w AS (INSERT INTO c VALUES ('a') ON CONFLICT (k varchar_pattern_ops) DO UPDATE SET n = c.n + 1 RETURNING *)
TABLE w;
CREATE VIEW cv AS SELECT n, k AS key FROM c;
INSERT INTO cv VALUES (0, 'a') ON CONFLICT (key text_pattern_ops) DO UPDATE SET n = cv.n + 1 RETURNING *;
CREATE OR REPLACE RULE count_it AS ON INSERT TO source DO ALSO
    INSERT INTO c VALUES ('a') ON CONFLICT (k text_pattern_ops) DO UPDATE SET n = c.n + 1;
INSERT INTO source VALUES (1);
PREPARE named(text) AS
    INSERT INTO c VALUES ($1) ON CONFLICT (k text_pattern_ops) DO UPDATE SET n = c.n + 1 RETURNING *;
SET plan_cache_mode = force_generic_plan;
EXECUTE named('a');

-- Every index that fits is an arbiter, of either method, and no other.
CREATE UNIQUE INDEX c_btree_pattern ON c (k text_pattern_ops);
CREATE UNIQUE INDEX c_btree ON c (k);
CREATE UNIQUE INDEX c_posix ON c USING pmbtree (k COLLATE "POSIX");
CREATE UNIQUE INDEX c_two ON c USING pmbtree (upper(k), n, lower(k) text_pattern_ops) WHERE n > 0;
EXECUTE named('a');
RESET plan_cache_mode;
SELECT target, arbiters(target) FROM unnest(ARRAY[
    '(k)', '(k text_pattern_ops)', '(k text_ops)', '(k COLLATE "POSIX" text_ops)',
    '(k COLLATE "POSIX" text_pattern_ops)', '(k bpchar_pattern_ops)', '(k name_ops)', '(n int4_ops)',
    '(lower(k) text_pattern_ops, upper(k) text_ops, n int4_ops) WHERE n > 0',
    '(lower(k) text_pattern_ops, upper(k), n)',
    '(lower(k), upper(k) text_pattern_ops, n) WHERE n > 0',
    '(lower(k), upper(k), n int8_ops) WHERE n > 0']) target;
EXPLAIN (COSTS OFF)
WITH unused AS (SELECT 1),
     a AS (INSERT INTO c VALUES ('a') ON CONFLICT (k text_ops) DO NOTHING),
     b AS (INSERT INTO c VALUES ('b') ON CONFLICT (k) DO NOTHING)
INSERT INTO c VALUES ('c') ON CONFLICT (k text_pattern_ops) DO NOTHING;

-- The class decides what is a conflict: 1.0 and 1.00 are equal, but have different images.
CREATE TYPE amount AS (value numeric);
CREATE TABLE r (k amount);
CREATE UNIQUE INDEX r_image ON r USING pmbtree (k record_image_ops);
CREATE UNIQUE INDEX r_value ON r USING pmbtree (k);
INSERT INTO r VALUES ('(1.0)');
INSERT INTO r VALUES ('(1.0)') ON CONFLICT (k record_image_ops) DO NOTHING;
INSERT INTO r VALUES ('(1.00)') ON CONFLICT (k record_ops) DO NOTHING;
INSERT INTO r VALUES ('(1.00)') ON CONFLICT (k record_image_ops) DO NOTHING;

-- A partitioned table's index, which can be a pmbtree from PostgreSQL 18.
CREATE TABLE s (k int, u text, n int DEFAULT 0) PARTITION BY LIST (k);
CREATE TABLE s1 PARTITION OF s DEFAULT;
SELECT CASE WHEN current_setting('server_version_num')::int >= 180000 THEN 'pmbtree' ELSE 'btree' END AS method \gset
CREATE UNIQUE INDEX ON s USING :method (k, u text_pattern_ops);
CREATE UNIQUE INDEX ON s1 USING pmbtree (u text_pattern_ops);
INSERT INTO s VALUES (1, 'a');
INSERT INTO s VALUES (1, 'a') ON CONFLICT (k, u text_pattern_ops) DO UPDATE SET n = s.n + 1 RETURNING *;
INSERT INTO s1 VALUES (2, 'a') ON CONFLICT (u text_pattern_ops) DO UPDATE SET n = s1.n + 1 RETURNING *;

SET client_min_messages = warning;
DROP SCHEMA upsert CASCADE;
