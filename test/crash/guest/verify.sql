SET test.acknowledged = :acknowledged;
SET enable_seqscan = off;
DO $$
DECLARE
    acknowledged CONSTANT int := current_setting('test.acknowledged');
    name regclass;
BEGIN
    FOREACH name IN ARRAY '{t_batch, t_k, t_s}'::regclass[] LOOP
        PERFORM pmbtree_check(name, heapallindexed => true);
        ASSERT (SELECT is_pmem FROM pmbtree_stats(name)), 'libpmem does not report is_pmem';
    END LOOP;

    -- The kernel shows MAP_SYNC as the flag "sf".
    ASSERT regexp_count(pg_read_file('/proc/self/smaps'), '_fsm\.1\n(?:(?!VmFlags).)*VmFlags:[^\n]* sf') = 3,
        'the pools are not mapped with MAP_SYNC';

    ASSERT (SELECT count(*) FROM t WHERE batch BETWEEN 1 AND acknowledged) = 100 * acknowledged,
        'a commit is lost';
    ASSERT (SELECT count(*) FROM t WHERE k IS NOT NULL) = (SELECT count(*) FROM t WHERE batch >= 0)
        AND (SELECT count(*) FROM t WHERE s >= '') = (SELECT count(*) FROM t WHERE batch >= 0),
        'the indexes disagree';
END $$;
\echo verified: is_pmem, MAP_SYNC, pmbtree_check and :acknowledged commits
