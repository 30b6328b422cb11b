-- What make.pl does to the table.  Each connection appends to another partition
-- of the log than the one before.

CALL add_rows(1, 1000);
CALL create_indexes();

-- Versions that are retired.  VACUUM retires one at once if it merges leaves.
CALL add_rows(1001, 1150);
DELETE FROM stored WHERE n % 23 = 0 OR n BETWEEN 100 AND 160;
VACUUM (INDEX_CLEANUP ON) stored;
CALL add_rows(1151, 1300);
SELECT pmbtree_flush(indexrelid) FROM pg_index WHERE indrelid = 'stored'::regclass;

-- The live log: deletions,
\connect
DELETE FROM stored WHERE n % 290 = 0;
VACUUM (INDEX_CLEANUP ON) stored;

-- inserts and splits,
\connect
CALL add_rows(1301, 1456);

-- and inserts that prune old versions of a row, which the heap keeps only while
-- their page has room.
SELECT unnest(format('CALL add_rows(%s, %s)', last - 15, last)
              || array_fill('UPDATE stored SET big = big + 1 WHERE n = ' || last, '{5}'))
FROM generate_series(1472, 1504, 16) last \gexec

-- Frozen, the heap can be read in any cluster.  Some dead entries stay behind.
DELETE FROM stored WHERE n % 31 = 0;
VACUUM (FREEZE, INDEX_CLEANUP OFF) stored;

-- This comes last because it takes a checkpoint, after which WAL would hold page images.
CREATE DATABASE dropped;
\connect dropped
CREATE EXTENSION pmbtree;
CREATE TABLE t (k int);
CREATE INDEX ON t USING pmbtree (k);
\connect postgres
DROP DATABASE dropped;
