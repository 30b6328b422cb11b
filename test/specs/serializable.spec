# Predicate locks.  b reads "other" and a writes it, so one of them must fail
# exactly if b also inserts where a has read.

setup
{
	CREATE TABLE t (k int) WITH (autovacuum_enabled = off);
	INSERT INTO t SELECT g * 10 FROM generate_series(1, 30000) g;
	CREATE INDEX t_k ON t USING pmbtree (k);
	CREATE TABLE other (k int);
}
teardown { DROP TABLE t, other; }

session a
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; }
step a_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO other VALUES (1); }
step a_point { SELECT count(*) FROM t WHERE k = 5005; }
step a_range { SELECT count(*) FROM t WHERE k BETWEEN 1000 AND 9000; }
step a_backward { SELECT max(k) FROM t WHERE k < 5009; }
step a_array { SELECT count(*) FROM t WHERE k IN (5, 5005, 290005); }
step a_bitmap
{
	SET enable_indexscan = off; SET enable_bitmapscan = on;
	SELECT count(*) FROM t WHERE k = 5005;
	RESET enable_indexscan;
}
step a_commit { COMMIT; }

session b
step b_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM other; }
step b_near { INSERT INTO t VALUES (5005); }
step b_distant { INSERT INTO t VALUES (150005); }
step b_commit { COMMIT; }

session c
step empty { TRUNCATE t; }
step split { INSERT INTO t SELECT 4000 + g % 200 * 10 FROM generate_series(1, 20000) g; }
step thin_out { DELETE FROM t WHERE k BETWEEN 500 AND 50000; }
step vacuum { VACUUM (TRUNCATE off) t; }

permutation a_begin b_begin a_point b_near b_commit a_commit
permutation a_begin b_begin a_range b_near b_commit a_commit
permutation a_begin b_begin a_backward b_near b_commit a_commit
permutation a_begin b_begin a_array b_near b_commit a_commit
permutation a_begin b_begin a_bitmap b_near b_commit a_commit
permutation empty a_begin b_begin a_point b_near b_commit a_commit

# The read comes second, and meets an entry that it cannot see.
permutation a_begin b_begin b_near a_point b_commit a_commit

# Distant keys: both commit.
permutation a_begin b_begin a_point b_distant b_commit a_commit
permutation a_begin b_begin a_range a_array b_distant b_commit a_commit

# The lock follows its keys when leaves split, and when they are removed.
permutation a_begin b_begin a_point split b_near b_commit a_commit
permutation thin_out a_begin b_begin a_point vacuum b_near b_commit a_commit
