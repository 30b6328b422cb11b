--
-- pg_stat_pmbtree and pmbtree_leaves
--
SET enable_seqscan = off;
SET enable_bitmapscan = off;

CREATE TABLE activity (k int, t text) WITH (autovacuum_enabled = off);
CREATE INDEX activity_k ON activity USING pmbtree (k);
CREATE VIEW activity_k_stat AS SELECT * FROM pg_stat_pmbtree WHERE indexrelname = 'activity_k';

-- Looking at the view loads nothing.
SELECT relname, loaded, leaves FROM activity_k_stat;

INSERT INTO activity SELECT g FROM generate_series(1, 10) g;
SELECT loaded, nodes, leaves, buffered_entries, buffer_fill > 0 AS filling, log_bytes,
       log_age >= '0' AS aging, retired_versions
FROM activity_k_stat;

-- A lookup finds its entry in the buffer, until that is flushed.
SELECT pmbtree_stat_reset('activity_k');
SELECT k FROM activity WHERE k = 7;
SELECT pmbtree_flush('activity_k');
SELECT k FROM activity WHERE k = 7;
SELECT leaf_reads, buffer_hits, buffer_hit_rate, buffered_entries, log_bytes, log_age
FROM activity_k_stat;

-- Each insert names its item and its fingerprint, and the version one header; each line is written once.
SELECT inserted_bytes, line_stores, lines_written, xplines_written, pages_written,
       round(write_amplification::numeric, 1) AS write_amplification
FROM activity_k_stat;

SELECT pmbtree_stat_reset();
SELECT leaf_reads, lines_written, retired_versions, leaves FROM activity_k_stat;

-- The leaves, in key order.
INSERT INTO activity SELECT g FROM generate_series(11, 700) g;
DELETE FROM activity WHERE k BETWEEN 300 AND 309;
VACUUM (INDEX_CLEANUP on) activity;
SELECT pmbtree_flush('activity_k');
SELECT node, leaf, entries, slots, sorted_slots, buffered_slots, dead_slots, packed,
       prefix_bytes, fence
FROM pmbtree_leaves('activity_k');

-- Keys that only their operator class can compare are sorted once for all readers.
CREATE TABLE activity_array (n int[]);
CREATE INDEX activity_n ON activity_array USING pmbtree (n);
INSERT INTO activity_array SELECT ARRAY[g * 7 % 50] FROM generate_series(1, 50) g;
SELECT min(n) FROM activity_array;
SELECT max(n) FROM activity_array;
SELECT leaf_reads, order_hits FROM pg_stat_pmbtree WHERE indexrelname = 'activity_n';

-- A few equal keys are ordered as they are met, but the order of many is kept.
CREATE TABLE activity_ties (few int, many int);
CREATE INDEX activity_few ON activity_ties USING pmbtree (few);
CREATE INDEX activity_many ON activity_ties USING pmbtree (many);
INSERT INTO activity_ties SELECT g * 7 % 47, g * 7 % 5 FROM generate_series(1, 50) g;
SELECT min(few), max(few), min(many), max(many) FROM activity_ties;
SELECT indexrelname, leaf_reads, order_hits FROM pg_stat_pmbtree
WHERE indexrelname IN ('activity_few', 'activity_many') ORDER BY 1;

-- A role sees the counters, but no key that it may not read.
CREATE ROLE regress_activity;
GRANT SELECT ON activity_k_stat TO regress_activity;
SET ROLE regress_activity;
SELECT leaves FROM pg_stat_pmbtree WHERE indexrelname = 'activity_k';
SELECT count(*) FROM pmbtree_leaves('activity_k');
SELECT pmbtree_stat_reset();
RESET ROLE;
GRANT EXECUTE ON FUNCTION pmbtree_leaves(regclass) TO regress_activity;
SET ROLE regress_activity;
SELECT count(*) AS leaves, count(fence) AS fences FROM pmbtree_leaves('activity_k');
RESET ROLE;

DROP OWNED BY regress_activity;
DROP ROLE regress_activity;
DROP VIEW activity_k_stat;
DROP TABLE activity, activity_array, activity_ties;
