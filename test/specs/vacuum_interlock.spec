# An index-only scan has copied entries of dead rows.  If VACUUM could now mark
# their heap pages all-visible, the scan would return them.
#
# The tester cannot see VACUUM wait for a scan, so one step gives VACUUM time,
# reads on, and ends the scan.

setup
{
	CREATE TABLE t (k int, pad char(900) DEFAULT '') WITH (autovacuum_enabled = off);
	CREATE INDEX t_k ON t USING pmbtree (k);
	INSERT INTO t SELECT generate_series(1, 100);
}
teardown { DROP TABLE t; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step plan { EXPLAIN (COSTS OFF) SELECT k FROM t ORDER BY k; }
step forward { BEGIN; DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k; FETCH c; }
step backward { BEGIN; DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k DESC; FETCH c; }
step finish { SELECT pg_sleep(0.3); FETCH ALL c; COMMIT; }

session cleaner
step flush { SELECT pmbtree_flush('t_k'); }
step delete { DELETE FROM t WHERE k + 0 BETWEEN 2 AND 99; }
step vacuum { VACUUM (TRUNCATE off, INDEX_CLEANUP on) t; }
step check { SELECT pmbtree_check('t_k', true); }

permutation plan delete forward vacuum(*) finish check
permutation flush delete backward vacuum(*) finish check
