# Rows that arrive while a concurrent build waits to validate the index lie in
# its surrogate buffers.  Validation must see them there, or it adds them again.

setup
{
	CREATE TABLE t (k int);
	INSERT INTO t SELECT generate_series(1, 2000);
}
teardown { DROP TABLE t; }

session first
step hold_build { BEGIN; INSERT INTO t VALUES (-1); }
step release_build { COMMIT; }
step write { INSERT INTO t SELECT g * 100 FROM generate_series(1, 15) g; }

session second
step hold_validation { BEGIN; INSERT INTO t VALUES (-2); }
step release_validation { COMMIT; }

session builder
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step build { CREATE INDEX CONCURRENTLY t_k ON t USING pmbtree (k); }
step check { SELECT count(*), pmbtree_check('t_k', true) FROM t WHERE k > -9; }

session observer
step phase { SELECT phase FROM pg_stat_progress_create_index WHERE relid = 't'::regclass; }

permutation hold_build build hold_validation release_build phase write release_validation check
