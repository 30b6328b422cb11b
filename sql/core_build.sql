-- Builds that spill to disk, or that meet dead rows.
\set schema core_build
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t AS
SELECT nullif(hashint4(g) % 30000, 0)::bigint AS k, md5(g::text) AS s
FROM generate_series(1, 75000) g;

-- The sort spills: with no room for temporary files it fails.
SET maintenance_work_mem = '1MB';
SET max_parallel_maintenance_workers = 0;
SET temp_file_limit = 0;
SELECT left(error_of('CREATE INDEX ON t USING pmbtree (k)'), 5);
RESET temp_file_limit;
CREATE INDEX t_k ON t USING pmbtree (k);
CREATE UNIQUE INDEX t_s ON t USING pmbtree (s DESC);
SELECT sound('t_k'), sound('t_s');

-- Two equal keys meet only when the sorted runs are merged.
DROP INDEX t_s;
INSERT INTO t VALUES (0, md5('1'));
CREATE UNIQUE INDEX t_s ON t USING pmbtree (s);
RESET maintenance_work_mem;

-- Settings that ask for a parallel build change nothing in the result.
SET max_parallel_maintenance_workers = 2;
ALTER TABLE t SET (parallel_workers = 2);
SELECT error_of('CREATE UNIQUE INDEX t_s ON t USING pmbtree (s)');
REINDEX INDEX t_k;
SELECT sound('t_k');

-- Dead rows whose toasted values are gone, or still needed by this transaction.
CREATE TABLE toasted (id int, k text) WITH (autovacuum_enabled = off);
ALTER TABLE toasted ALTER k SET STORAGE EXTERNAL;
CREATE UNIQUE INDEX toasted_k ON toasted USING pmbtree (k);
INSERT INTO toasted SELECT g, noise(g, 2500) FROM generate_series(1, 60) g;
DELETE FROM toasted WHERE id <= 20;
SELECT reltoastrelid::regclass AS toast FROM pg_class WHERE oid = 'toasted'::regclass \gset
VACUUM :toast;
REINDEX TABLE toasted;
SELECT sound('toasted_k');
BEGIN;
DELETE FROM toasted WHERE id <= 40;
INSERT INTO toasted SELECT g, noise(g, 2500) FROM generate_series(1, 30) g;
REINDEX TABLE toasted;
COMMIT;
SELECT sound('toasted_k');

-- Keys of one width that are too wide for a quick move, or for the radix sort.
CREATE TABLE wide AS SELECT md5((g % 7)::text)::uuid AS a, md5(g::text)::uuid AS b
FROM generate_series(1, 3000) g;
CREATE INDEX wide_3 ON wide USING pmbtree (a, a, b);
SELECT sound('wide_3');
DROP INDEX wide_3;
CREATE INDEX wide_9 ON wide USING pmbtree (a, a, a, a, a, a, a, a, b);
SELECT sound('wide_9');
DROP INDEX wide_9;

-- So many runs that the merge needs the memory of the last.
SET maintenance_work_mem = '1MB';
SET max_parallel_maintenance_workers = 0;
INSERT INTO wide SELECT md5((g % 7)::text)::uuid, md5(g::text)::uuid FROM generate_series(3001, 80000) g;
CREATE INDEX wide_7 ON wide USING pmbtree (a, a, a, a, a, a, b);
SELECT pmbtree_check('wide_7'), entries FROM pmbtree_stats('wide_7');
RESET maintenance_work_mem;

-- A parallel build that gets no workers is done by the leader.
SET max_parallel_maintenance_workers = 2;
SET max_parallel_workers = 0;
REINDEX INDEX CONCURRENTLY t_k;
SELECT sound('t_k');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
