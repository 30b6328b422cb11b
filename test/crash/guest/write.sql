-- Each batch is a commit, and now and then a chore follows it.
SELECT format('INSERT INTO t SELECT %s, k, md5(k::text) FROM generate_series(1, 100) g,'
              ' hashint8extended(g, %1$s) k', batch),
       format($$SELECT 'acknowledged %s;'$$, batch),
       CASE WHEN batch % 53 = 0 THEN 'REINDEX INDEX t_s'
            WHEN batch % 17 = 0 THEN 'CHECKPOINT'
            WHEN batch % 13 = 0 THEN 'DELETE FROM t WHERE batch = 0 AND k % 50 = ' || batch % 50
            WHEN batch % 11 = 0 THEN 'VACUUM (INDEX_CLEANUP ON) t'
            WHEN batch % 5 = 0 THEN $$SELECT pmbtree_flush('t_k')$$
       END
FROM (SELECT max(batch) FROM t) newest, generate_series(max + 1, max + 1000) batch
\gexec
