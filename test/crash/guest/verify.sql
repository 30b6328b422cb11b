SET test.acknowledged = :acknowledged;
SET test.with_libpmem = :with_libpmem;
SET enable_seqscan = off;
DO $$
DECLARE
    acknowledged CONSTANT int := current_setting('test.acknowledged');
    with_libpmem CONSTANT boolean := current_setting('test.with_libpmem');
    name regclass;
BEGIN
    FOREACH name IN ARRAY '{t_batch, t_k, t_s}'::regclass[] LOOP
        PERFORM pmbtree_check(name, heapallindexed => true);
        ASSERT (SELECT is_pmem FROM pmbtree_stats(name)) = with_libpmem, 'is_pmem is wrong';
    END LOOP;

    -- The kernel shows MAP_SYNC as the flag "sf".
    ASSERT regexp_count(pg_read_file('/proc/self/smaps'), '_fsm\.1\n(?:(?!VmFlags).)*VmFlags:[^\n]* sf')
        = 3 * with_libpmem::int, 'MAP_SYNC does not go with libpmem';

    ASSERT (SELECT count(*) FROM t WHERE batch BETWEEN 1 AND acknowledged) = 100 * acknowledged,
        'a commit is lost';
    ASSERT (SELECT count(*) FROM t WHERE k IS NOT NULL) = (SELECT count(*) FROM t WHERE batch >= 0)
        AND (SELECT count(*) FROM t WHERE s >= '') = (SELECT count(*) FROM t WHERE batch >= 0),
        'the indexes disagree';
END $$;
\echo verified: is_pmem and MAP_SYNC :with_libpmem, pmbtree_check and :acknowledged commits
