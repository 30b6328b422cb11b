-- Counted reads and writes of a unique index on a million random bigints.
-- Run it with psql, as a superuser, in a scratch database that has pmbtree.
-- It sets pmbtree.version_age for a while, with ALTER SYSTEM.
\set ON_ERROR_STOP on
\set QUIET on
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT FROM setseed(0.5) \g /dev/null

CREATE TABLE counted (k bigint) WITH (autovacuum_enabled = off);
CREATE UNIQUE INDEX counted_k ON counted USING pmbtree (k);
INSERT INTO counted SELECT hashint8extended(g, 0) FROM generate_series(1::bigint, 1000000) g;
CREATE TEMP SEQUENCE inserted START 1000001;
CREATE TEMP TABLE results (
    work text, line_stores numeric, lines numeric, xplines numeric, pages numeric, wal_bytes numeric,
    sole_hits numeric, mirror_hits numeric, flushes bigint);

-- A rank from 1 to n, with a Zipf exponent of 0.99.
CREATE FUNCTION pg_temp.zipf(n float8) RETURNS bigint
RETURN floor(((n ^ 0.01 - 1) * random() + 1) ^ 100);

-- Keys by the rank of their place in the index, so that hot ones are neighbours.
CREATE TEMP TABLE ranked AS SELECT row_number() OVER (ORDER BY k) AS rank, k FROM counted;
CREATE INDEX ON ranked (rank);

-- Run a statement of so many operations a number of times, and note the cost of each.
CREATE PROCEDURE pg_temp.measure(work text, statement text, operations numeric, rounds int, pause float8)
LANGUAGE plpgsql AS $$
DECLARE
    total CONSTANT numeric := operations * rounds;
    start pg_lsn;
BEGIN
    PERFORM pmbtree_flush('counted_k'), pmbtree_stat_reset('counted_k');
    start := pg_current_wal_insert_lsn();
    FOR round IN 1 .. rounds LOOP
        EXECUTE statement USING operations, round;
        COMMIT;
        PERFORM pg_sleep(pause);
    END LOOP;
    PERFORM pmbtree_flush('counted_k');
    INSERT INTO results
    SELECT work, round(line_stores / total, 2), round(lines_written / total, 2), round(xplines_written / total, 2),
           round(pages_written / total, 3), round((pg_current_wal_insert_lsn() - start) / total),
           round(sole_hits / total, 2), round(mirror_hits / total, 2), flushes
    FROM pg_stat_pmbtree WHERE indexrelname = 'counted_k';
END
$$;

\set uniform 'INSERT INTO counted SELECT hashint8extended(nextval(''inserted''), 0) FROM generate_series(1, $1)'
CALL pg_temp.measure('insert, uniform', :'uniform', 100000, 1, 0);
CALL pg_temp.measure('insert, Zipfian', $$
    INSERT INTO counted SELECT (SELECT k FROM ranked WHERE rank = r) + nextval('inserted')
    FROM (SELECT pg_temp.zipf(1000000) r FROM generate_series(1, $1) OFFSET 0) s$$, 20000, 10, 0.5);
CALL pg_temp.measure('insert, latest', $$
    INSERT INTO counted SELECT 9223372036850000000 + nextval('inserted') FROM generate_series(1, $1)$$, 100000, 1, 0);
CALL pg_temp.measure('insert, then read latest', :'uniform' || $$;
    SELECT count((SELECT k FROM counted WHERE k = hashint8extended(r, 0)))
    FROM (SELECT currval('inserted') + 1 - pg_temp.zipf(1000000) r FROM generate_series(1, $1) OFFSET 0) s$$, 5000, 20, 0);

\set lookups 'SELECT count((SELECT k FROM counted WHERE k = (SELECT k FROM ranked WHERE rank = r))) FROM '
CALL pg_temp.measure('read, Zipfian', :'lookups' || $$
    (SELECT pg_temp.zipf(1000000) r FROM generate_series(1, $1) OFFSET 0) s$$, 10000, 20, 0.5);
CALL pg_temp.measure('read, Zipfian, moving every 5 s', :'lookups' || $$
    (SELECT (pg_temp.zipf(1000000) + ($2 + 9) / 10 * 300000) % 1000000 + 1 r FROM generate_series(1, $1) OFFSET 0) s$$,
    10000, 20, 0.5);

ALTER SYSTEM SET pmbtree.version_age = '50ms';
SELECT FROM pg_reload_conf() \g /dev/null
CALL pg_temp.measure('insert, uniform, 500 to a version', :'uniform', 500, 20, 0.2);
ALTER SYSTEM RESET pmbtree.version_age;
SELECT FROM pg_reload_conf() \g /dev/null

SELECT FROM pmbtree_check('counted_k') \g /dev/null
DROP TABLE counted;
TABLE results;
