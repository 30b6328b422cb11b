-- pmbtree_advise(): its verdicts, and its statements, which are run both ways.
CREATE SCHEMA "ad vise";
CREATE SCHEMA advise;
SET search_path = "ad vise", advise;
SET client_min_messages = error;
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE "regress_advise space" LOCATION '';
\pset format unaligned
\pset tuples_only on

CREATE VIEW advise.ours AS
SELECT c.oid, c.relname FROM pg_class c WHERE relnamespace = '"ad vise"'::regnamespace;
CREATE VIEW advise.advice AS
SELECT relname, a.* FROM public.pmbtree_advise(0, 1) a JOIN ours ON oid = index;
CREATE VIEW advise.numbers AS
SELECT n, hashint8extended(n, 0) AS r, md5(n::text) AS m FROM generate_series(1, 3000) n;

-- Key order, width and write rate.
CREATE TABLE t (n int, r bigint, m text, few int, long text);
CREATE INDEX t_random ON t (r);
CREATE INDEX t_text ON t (m);
CREATE INDEX t_rising ON t (n, r);
CREATE INDEX t_falling ON t ((-n));
CREATE INDEX t_few ON t (few) INCLUDE (r);
CREATE INDEX t_few_rising ON t (few, n);
CREATE INDEX t_few_random ON t (few, r);
CREATE INDEX t_long ON t (long);
CREATE INDEX t_hash ON t USING hash (r);
INSERT INTO t SELECT n, r, m, n % 2, repeat(m, 9) FROM numbers;
CREATE TABLE idle AS SELECT r FROM numbers;
CREATE INDEX ON idle (r);
CREATE TABLE unseen (r bigint) WITH (autovacuum_enabled = off);
CREATE INDEX ON unseen (r);
ANALYZE t, idle;
SELECT count(*) FROM (SELECT r FROM t ORDER BY r LIMIT 1) used;
SELECT pg_stat_force_next_flush();
SELECT pg_stat_reset_single_table_counters('idle'::regclass);
SELECT relname, verdict, reason FROM advice ORDER BY 1;
SELECT relname, unnest(caveats) FROM advice WHERE verdict = 'yes' ORDER BY 1, 2;
SELECT verdict, reason FROM public.pmbtree_advise() WHERE index = 't_random'::regclass;

-- The estimate for bigint is 1.5 bytes a key.
SELECT round(shared_bytes / 3000.0, 1), index_bytes = pg_relation_size(index)
FROM advice WHERE relname = 't_random';

-- A role that may not read the table learns nothing about its keys.
CREATE ROLE regress_advise;
SET ROLE regress_advise;
SELECT verdict FROM public.pmbtree_advise(0, 0) WHERE index::text = '"ad vise".t_random';
RESET ROLE;
DROP ROLE regress_advise;
DROP TABLE t, idle, unseen;

-- Obstacles.
CREATE TABLE referenced (k int PRIMARY KEY, parent int REFERENCES referenced);
CREATE TABLE excluding (k int, EXCLUDE (k WITH =));
CREATE TABLE deferring (k int UNIQUE DEFERRABLE);
CREATE TABLE grouped (k int PRIMARY KEY, v int);
CREATE VIEW by_key AS SELECT k, v FROM grouped GROUP BY k;
CREATE TABLE split (k int PRIMARY KEY) PARTITION BY LIST (k);
CREATE TABLE unfinished (k int) PARTITION BY LIST (k);
CREATE TABLE unfinished1 PARTITION OF unfinished DEFAULT;
CREATE INDEX ON ONLY unfinished (k);
CREATE FOREIGN DATA WRAPPER advise_wrapper;
CREATE SERVER advise_server FOREIGN DATA WRAPPER advise_wrapper;
CREATE TABLE sharded (k int) PARTITION BY LIST (k);
CREATE FOREIGN TABLE shard PARTITION OF sharded DEFAULT SERVER advise_server;
CREATE INDEX ON sharded (k);
CREATE OPERATOR CLASS reverse_ops FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 3 =, FUNCTION 1 btint4cmp(int, int);
CREATE TABLE custom (k int);
CREATE INDEX ON custom (k reverse_ops);
CREATE TABLE member (k int PRIMARY KEY);
ALTER EXTENSION plpgsql ADD TABLE member;
SELECT relname, verdict, reason, num_nonnulls(switch, undo) FROM advice ORDER BY 1;
ALTER EXTENSION plpgsql DROP TABLE member;
DROP TABLE referenced, excluding, deferring, grouped, split, unfinished, sharded, custom, member
    CASCADE;
DROP FOREIGN DATA WRAPPER advise_wrapper CASCADE;

-- Awkward names, and all that a definition can hold.
CREATE TABLE "a ""table"" USING btree " ("select" int, "é WHERE " text, "x WITH (y" bigint);
INSERT INTO "a ""table"" USING btree " SELECT n, m, r FROM numbers LIMIT 100;
CREATE INDEX " ON %s USING btree " ON "a ""table"" USING btree " ("x WITH (y");
CREATE UNIQUE INDEX "user" ON "a ""table"" USING btree "
    (lower("é WHERE ") COLLATE "C" text_pattern_ops DESC NULLS LAST, ("select" + 1))
    INCLUDE ("x WITH (y") NULLS NOT DISTINCT
    WITH (fillfactor = 70, deduplicate_items = off) TABLESPACE "regress_advise space"
    WHERE "é WHERE " <> ' WHERE it''s \ WITH (a)';
ALTER INDEX "user" ALTER COLUMN 1 SET STATISTICS 7;
COMMENT ON INDEX "user" IS 'it''s kept';
ALTER TABLE "a ""table"" USING btree " CLUSTER ON " ON %s USING btree ";

-- Two levels of partitions.
CREATE TABLE "P" (k int, r bigint) PARTITION BY RANGE (k);
CREATE TABLE "P 1" PARTITION OF "P" FOR VALUES FROM (0) TO (50);
CREATE TABLE "P 2" PARTITION OF "P" DEFAULT PARTITION BY HASH (r);
CREATE TABLE advise."P 21" (r bigint, k int);
ALTER TABLE "P 2" ATTACH PARTITION "P 21" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX ON "P" (r) WHERE k > 0;
INSERT INTO "P" SELECT n, r FROM numbers LIMIT 100;

-- A random primary key, and a unique constraint.
CREATE TABLE keyed (id uuid PRIMARY KEY, r bigint CONSTRAINT "one r" UNIQUE);
COMMENT ON CONSTRAINT "one r" ON keyed IS 'restored';
INSERT INTO keyed SELECT m::uuid, r FROM numbers;
ANALYZE keyed;
SELECT pg_stat_force_next_flush();
SELECT relname, verdict, reason FROM advice WHERE verdict = 'alternative' ORDER BY 1;
SELECT relname, caveat FROM advice, unnest(caveats) caveat
WHERE relname IN ('keyed_pkey', 'P_r_idx') AND caveat NOT LIKE '%before PostgreSQL 18'
ORDER BY 1, 2;
SELECT relname, caveat FROM advice, unnest(caveats) caveat WHERE caveat LIKE 'CLUSTER%';

-- Only from PostgreSQL 18 on is there a replica identity to move.
SELECT regexp_replace(statement, '_switch_\d+', '_switch_N', 'g')
FROM advice, unnest(switch || CASE relname WHEN 'keyed_pkey' THEN undo END)
    WITH ORDINALITY s (statement, place)
WHERE statement NOT LIKE '%REPLICA IDENTITY%'
ORDER BY relname, place;

-- What may be switched only from PostgreSQL 18 on.
CREATE TABLE late_identity (k int NOT NULL);
CREATE UNIQUE INDEX late_identity_k ON late_identity (k);
ALTER TABLE late_identity REPLICA IDENTITY USING INDEX late_identity_k;
CREATE TABLE late_published (k int PRIMARY KEY);
CREATE PUBLICATION advise_publication FOR TABLE late_published;
CREATE TABLE late_split (k int) PARTITION BY LIST (k);
CREATE TABLE advise.rest PARTITION OF late_split DEFAULT;
CREATE UNIQUE INDEX ON late_split (k);
CREATE MATERIALIZED VIEW late_view AS SELECT 1 AS k;
CREATE UNIQUE INDEX ON late_view (k);
SELECT current_setting('server_version_num')::int < 180000 AS before_18 \gset
SELECT relname, (verdict = 'no') = :'before_18' FROM advice WHERE relname LIKE 'late%' ORDER BY 1;
SELECT EXISTS (SELECT FROM unnest(caveats) c WHERE c LIKE '%foreign key%') = :'before_18'
FROM advice WHERE relname = 'keyed_pkey';

CREATE VIEW advise.state AS
SELECT c.relname, a.amname, k.conname, obj_description(k.oid, 'pg_constraint') AS remark,
       t.relreplident,
       (regexp_replace(pg_get_indexdef(c.oid), 'USING (pm)?btree \(', '('), i.indisvalid,
        c.reltablespace, c.relispartition, i.indisclustered, obj_description(c.oid, 'pg_class'),
        ARRAY(SELECT attstattarget FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)
       )::text AS definition
FROM pg_index i
JOIN pg_class c ON c.oid = i.indexrelid
JOIN pg_class t ON t.oid = i.indrelid
JOIN pg_am a ON a.oid = c.relam
LEFT JOIN pg_constraint k ON k.conindid = c.oid
WHERE c.relnamespace IN ('"ad vise"'::regnamespace, 'advise'::regnamespace);
CREATE TABLE advise.original AS TABLE state;
CREATE TABLE advise.saved AS SELECT relname, switch, undo FROM advice;

-- The switch changes the method and the constraints, and nothing else.
\set ECHO errors
RESET search_path;
SELECT unnest(switch) FROM advise.saved \gexec
SET search_path = "ad vise", advise;
\set ECHO all
SELECT relname, s.amname, s.conname, s.definition = o.definition
FROM state s FULL JOIN original o USING (relname) WHERE relname NOT SIMILAR TO '(late|rest)%'
ORDER BY 1;
SELECT count(*), bool_and((amname = 'btree') = :'before_18') FROM state
WHERE relname SIMILAR TO '(late|rest)%';
SELECT pg_get_replica_identity_index('late_identity'),
       pg_get_replica_identity_index('late_published');
SELECT count(public.pmbtree_check(i, true)) FROM unnest('{user,keyed_pkey}'::regclass[]) i;
SELECT count(*) FROM pg_stats WHERE schemaname = 'ad vise' AND tablename = 'user';
\set VERBOSITY sqlstate
INSERT INTO keyed VALUES (md5('1')::uuid);
INSERT INTO keyed VALUES (NULL);
\set VERBOSITY default

-- The undo leaves no difference.
\set ECHO errors
SELECT unnest(undo) FROM saved \gexec
\set ECHO all
SELECT count(*) FROM ((TABLE state EXCEPT TABLE original)
                      UNION ALL (TABLE original EXCEPT TABLE state)) differences;

DROP PUBLICATION advise_publication;
DROP SCHEMA "ad vise", advise CASCADE;
DROP TABLESPACE "regress_advise space";
