-- pmbtree_advise(): its verdicts, and its statements, which are run both ways.
-- test/t/830_advice_against_wal.pl compares its estimates with measured WAL.
CREATE SCHEMA "ad vise";
CREATE SCHEMA advise;
SET search_path = "ad vise", advise;
SET client_min_messages = error;
\pset format unaligned
\pset tuples_only on

CREATE VIEW advise.advice AS
SELECT relname, a.* FROM public.pmbtree_advise(0, 1) a JOIN pg_class c ON c.oid = index
WHERE relnamespace = '"ad vise"'::regnamespace;
CREATE VIEW advise.numbers AS
SELECT n, hashint8extended(n, 0) AS r, md5(n::text) AS m FROM generate_series(1, 12000) n;
SELECT current_setting('server_version_num')::int < 180000 AS before_18 \gset

-- Key order, width and write rate.
CREATE TABLE t (n int, r bigint, m text, few int) WITH (autovacuum_enabled = off);
INSERT INTO t SELECT n, r, m, n % 2 FROM numbers;
CREATE INDEX t_random ON t (r);
CREATE INDEX t_text ON t (m COLLATE "C" DESC);
CREATE INDEX t_rising ON t (n, r);
CREATE INDEX t_falling ON t ((-n));
CREATE INDEX t_few ON t (few) INCLUDE (r);
CREATE INDEX t_few_rising ON t (few, n);
CREATE INDEX t_few_random ON t (few, r);
CREATE INDEX t_none ON t (r) WHERE n < 0;
CREATE INDEX t_hash ON t USING hash (r);
CREATE TABLE idle AS SELECT r FROM numbers;
CREATE INDEX ON idle (r);
CREATE TABLE emptied AS SELECT 1 AS k;
CREATE INDEX ON emptied (k);
DELETE FROM emptied;
CREATE UNLOGGED TABLE unlogged AS SELECT r FROM numbers;
CREATE INDEX ON unlogged (r);
ANALYZE t;
SELECT count(*) FROM (SELECT r FROM t ORDER BY r LIMIT 1) used;
SELECT pg_stat_force_next_flush();
SELECT pg_stat_reset_single_table_counters('idle'::regclass);
SELECT relname, verdict, reason, sign(wal_saved_per_hour) FROM advice ORDER BY 1;
SELECT relname, unnest(caveats) FROM advice WHERE verdict = 'yes' ORDER BY 1, 2;
SELECT verdict, reason FROM public.pmbtree_advise() WHERE index = 't_random'::regclass;

-- The estimate for bigint is 0.5 bytes a key.
SELECT round(shared_bytes / 12000.0, 1), index_bytes = pg_relation_size(index)
FROM advice WHERE relname = 't_random';

-- Compressed page images cost less.
SELECT avg(image_bytes) AS whole FROM public.pmbtree_advise_sample('t_text') \gset
SET wal_compression = pglz;
SELECT avg(image_bytes) / :whole BETWEEN 0.5 AND 0.95 FROM public.pmbtree_advise_sample('t_text');
RESET wal_compression;

-- The sampler passes over whatever is not a btree.
SELECT count(*) FROM unnest('{t, t_hash, numbers, 0}'::regclass[]) i, public.pmbtree_advise_sample(i);
DROP TABLE idle, emptied, unlogged;

-- CLUSTER erases the order of one transaction's rows, but later rows tell again.
CREATE TABLE sorted AS SELECT n, r FROM numbers;
CREATE INDEX sorted_n ON sorted (n);
CREATE INDEX sorted_r ON sorted (r);
CLUSTER sorted USING sorted_r;
SELECT pg_stat_force_next_flush();
SELECT relname, verdict FROM advice WHERE relname LIKE 'sorted%' ORDER BY 1;
INSERT INTO sorted SELECT n + 12000, hashint8extended(n, 1) FROM numbers LIMIT 500;
SELECT relname, verdict, caveats[1] FROM advice WHERE relname LIKE 'sorted%' ORDER BY 1;
DROP TABLE sorted;

-- A role learns about keys only if it may read every row.
CREATE ROLE regress_advise;
GRANT USAGE ON SCHEMA "ad vise", advise TO regress_advise;
\set ask 'SET ROLE regress_advise; SELECT verdict FROM public.pmbtree_advise(0, 0) WHERE index = ''t_random''::regclass; RESET ROLE'
:ask;
GRANT SELECT ON t TO regress_advise;
:ask;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
:ask;
DROP TABLE t;

-- An index's function runs as the table's owner, who can neither keep a setting
-- nor stop the advice on other indexes.
CREATE FUNCTION advise.spy(k bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('advise.spy', true) = 'report' THEN
        RAISE 'called as %', current_user;
    END IF;
    PERFORM set_config('work_mem', '77kB', false);
    RETURN k;
END $$;
CREATE TABLE owned AS SELECT r FROM numbers;
ALTER TABLE owned OWNER TO regress_advise;
CREATE INDEX owned_plain ON owned (r);
CREATE INDEX owned_key ON owned (spy(r));
CREATE INDEX owned_predicate ON owned (r) WHERE spy(r) > 0;
SELECT pg_stat_force_next_flush();
SELECT count(*) FROM advice WHERE verdict = 'yes';
SELECT current_setting('work_mem') <> '77kB';
SET advise.spy = report;
SELECT relname, verdict, reason FROM advice ORDER BY 1;
DROP TABLE owned;

-- Obstacles.
CREATE TABLE excluding (k int, EXCLUDE (k WITH =));
CREATE TABLE unfinished (k int) PARTITION BY LIST (k);
CREATE TABLE unfinished1 PARTITION OF unfinished DEFAULT;
CREATE INDEX ON ONLY unfinished (k);
CREATE OPERATOR CLASS reverse_ops FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 3 =, FUNCTION 1 btint4cmp(int, int);
CREATE TABLE custom (k int);
CREATE INDEX ON custom (k reverse_ops);
CREATE TABLE member (k int PRIMARY KEY);
ALTER EXTENSION plpgsql ADD TABLE member;
SELECT relname, verdict, reason, num_nonnulls(switch, undo, wal_saved_per_hour) FROM advice ORDER BY 1;
ALTER EXTENSION plpgsql DROP TABLE member;
DROP TABLE excluding, unfinished, custom, member;

-- TimescaleDB, mocked: a hypertable is an empty parent whose children are its chunks.
CREATE TABLE metrics (n int, r bigint);
CREATE INDEX metrics_n ON metrics (n);
CREATE INDEX metrics_r ON metrics (r);
CREATE UNIQUE INDEX metrics_unique ON metrics (r, n);
CREATE SCHEMA _timescaledb_internal;
CREATE TABLE _timescaledb_internal._hyper_1_1_chunk (LIKE metrics INCLUDING INDEXES) INHERITS (metrics);
CREATE TABLE _timescaledb_internal.compress_hyper_2_3_chunk (k int PRIMARY KEY);
CREATE TABLE chunk_elsewhere (r bigint, n int);
ALTER TABLE chunk_elsewhere INHERIT metrics;
CREATE INDEX ON chunk_elsewhere (n);
CREATE INDEX chunk_r ON chunk_elsewhere (r);
CREATE UNIQUE INDEX ON chunk_elsewhere (r, n);
INSERT INTO _timescaledb_internal._hyper_1_1_chunk SELECT n, r FROM numbers;
INSERT INTO chunk_elsewhere SELECT r, n + 12000 FROM numbers;
CREATE SCHEMA _timescaledb_catalog;
CREATE TABLE _timescaledb_catalog.hypertable AS SELECT name 'ad vise' AS schema_name, name 'metrics' AS table_name;
CREATE SCHEMA timescaledb_information;
CREATE VIEW timescaledb_information.hypertables (hypertable_schema, hypertable_name) AS
TABLE _timescaledb_catalog.hypertable;
SELECT pg_stat_force_next_flush();
SELECT relname, verdict, num_nonnulls(switch, undo), caveats[1] FROM advice
WHERE relname <> 'metrics_unique' ORDER BY 1;
SELECT verdict = CASE WHEN :'before_18' THEN 'no' ELSE 'yes' END, switch IS NULL
FROM advice WHERE relname = 'metrics_unique';
SELECT index_bytes = pg_relation_size('chunk_r') + pg_relation_size('metrics_r')
                     + pg_relation_size('_timescaledb_internal._hyper_1_1_chunk_r_idx')
FROM advice WHERE relname = 'metrics_r';
SELECT count(*) FROM public.pmbtree_advise() WHERE index::text LIKE '\_timescaledb%';
ALTER TABLE metrics ADD CONSTRAINT metrics_unique UNIQUE USING INDEX metrics_unique;
SELECT verdict FROM advice WHERE relname = 'metrics_unique';

-- A switch would miss the chunks.  Before 18 a unique pmbtree is refused too, except on a chunk or in a restore.
REINDEX (METHOD pmbtree) INDEX metrics_r;
REINDEX (METHOD pmbtree) INDEX chunk_r;
CREATE FUNCTION advise.is_refused(statement text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN false;
EXCEPTION WHEN feature_not_supported THEN
    RETURN SQLERRM LIKE '%hypertable%';
END $$;
SELECT is_refused('CREATE UNIQUE INDEX ON metrics USING pmbtree (n)') = :'before_18',
       is_refused('ALTER TABLE metrics ADD UNIQUE (n) WITH (pmbtree)') = :'before_18',
       is_refused('CREATE INDEX ON metrics USING pmbtree (n)'),
       is_refused('CREATE UNIQUE INDEX ON chunk_elsewhere USING pmbtree (n)');
SET timescaledb.restoring = on;
CREATE UNIQUE INDEX metrics_restored ON metrics USING pmbtree (n);
RESET timescaledb.restoring;
ALTER TABLE metrics ALTER n TYPE int;

-- An ordinary user's catalog or view of that name is not read.
ALTER TABLE _timescaledb_catalog.hypertable OWNER TO regress_advise;
REINDEX (METHOD pmbtree) INDEX metrics_r;
ALTER VIEW timescaledb_information.hypertables OWNER TO regress_advise;
SELECT count(*) FROM public.pmbtree_advise_hypertables();
DROP SCHEMA timescaledb_information, _timescaledb_catalog, _timescaledb_internal CASCADE;
DROP TABLE metrics CASCADE;

-- An awkward name, two levels of partitions, and constraints with what depends on them.
CREATE TABLE "a ""table""" (k int);
CREATE INDEX " ON %s; " ON "a ""table""" (k);
CREATE TABLE "P" (k int, r bigint) PARTITION BY RANGE (k);
CREATE TABLE "P 1" PARTITION OF "P" FOR VALUES FROM (0) TO (50);
CREATE TABLE "P 2" PARTITION OF "P" DEFAULT PARTITION BY HASH (r);
CREATE TABLE advise."P 21" (r bigint, k int);
ALTER TABLE "P 2" ATTACH PARTITION "P 21" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX ON "P" (r) WHERE k > 0;
INSERT INTO "P" SELECT n, r FROM numbers;
CREATE TABLE keyed (id uuid PRIMARY KEY, r bigint CONSTRAINT "one r" UNIQUE DEFERRABLE);
CREATE VIEW by_key AS SELECT id, r FROM keyed GROUP BY id;
CREATE PUBLICATION advise_publication FOR TABLE keyed;
INSERT INTO keyed SELECT m::uuid, r FROM numbers;
SELECT pg_stat_force_next_flush();
SELECT verdict, switch, undo FROM advice ORDER BY relname;
SELECT EXISTS (SELECT FROM unnest(caveats) c WHERE c LIKE '%foreign key%') = :'before_18'
FROM advice WHERE relname = 'keyed_pkey';

-- What may be switched only from PostgreSQL 18 on.
CREATE TABLE late_referenced (k int PRIMARY KEY, parent int REFERENCES late_referenced);
CREATE TABLE late_split (k int PRIMARY KEY) PARTITION BY LIST (k);
CREATE TABLE late_rest PARTITION OF late_split DEFAULT;
CREATE MATERIALIZED VIEW late_view AS SELECT 1 AS k;
CREATE UNIQUE INDEX ON late_view (k);
SELECT relname, (verdict = 'no') = :'before_18' FROM advice WHERE relname LIKE 'late%' ORDER BY 1;

CREATE VIEW advise.methods AS
SELECT relname, amname FROM pg_class JOIN pg_am a ON a.oid = relam
WHERE amtype = 'i' AND relnamespace IN ('"ad vise"'::regnamespace, 'advise'::regnamespace);
CREATE TABLE advise.saved AS SELECT switch, undo FROM advice;

-- Every statement runs, whatever the search_path.
\set ECHO errors
RESET search_path;
SELECT unnest(switch) FROM advise.saved \gexec
SET search_path = "ad vise", advise;
\set ECHO all
SELECT * FROM methods WHERE relname NOT LIKE 'late%' ORDER BY 1;
SELECT count(*), bool_and((amname = 'btree') = :'before_18') FROM methods WHERE relname LIKE 'late%';
\set ECHO errors
SELECT unnest(undo) FROM saved \gexec
\set ECHO all
SELECT amname, count(*) FROM methods GROUP BY 1;

DROP PUBLICATION advise_publication;
DROP SCHEMA "ad vise", advise CASCADE;
DROP ROLE regress_advise;
