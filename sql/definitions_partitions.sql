-- Partitioned tables.
\set schema definitions_partitions
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

-- 600 partitions, built, filled and scanned in one transaction.
BEGIN;
CREATE TABLE p (k int) PARTITION BY RANGE (k);
DO $$
BEGIN
    FOR i IN 0 .. 599 LOOP
        EXECUTE format('CREATE TABLE p%s PARTITION OF p FOR VALUES FROM (%s) TO (%s)',
                       i, i * 10, i * 10 + 10);
    END LOOP;
END $$;
INSERT INTO p SELECT generate_series(0, 5999, 2);
CREATE INDEX p_k ON p USING pmbtree (k);
INSERT INTO p SELECT generate_series(1, 5999, 2);
SELECT ordered('SELECT k FROM p ORDER BY k DESC');

-- A small index stays small.
SELECT count(*), max(pg_indexes_size(relid)) < 256 * 1024 FROM pg_partition_tree('p') WHERE isleaf;
ROLLBACK;

-- Rows move between partitions, and partitions come and go with their indexes.
CREATE TABLE h (id int, k int) PARTITION BY LIST ((id % 3));
CREATE INDEX h_k ON h USING pmbtree (k);
CREATE TABLE h0 PARTITION OF h FOR VALUES IN (0);
CREATE TABLE h1 PARTITION OF h FOR VALUES IN (1);
CREATE TABLE h2 (LIKE h);
CREATE INDEX h2_own ON h2 USING pmbtree (k);
ALTER TABLE h ATTACH PARTITION h2 FOR VALUES IN (2);
INSERT INTO h SELECT g, g * 37 % 1000 FROM generate_series(1, 3000) g;
UPDATE h SET id = id + 1 WHERE k < 300;
SELECT ordered('SELECT k FROM h WHERE k > 100 ORDER BY k');
REINDEX INDEX h_k;
SELECT relid, sound(relid) FROM pg_partition_tree('h_k') WHERE isleaf ORDER BY relid::text;
ALTER TABLE h DETACH PARTITION h2 CONCURRENTLY;
DROP INDEX h_k;
SELECT sound('h2_own');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
