# Two serializable transactions see that a key is free, and both insert it.  The
# loser gets a serialization failure, which it can retry, and no duplicate key.

setup
{
	CREATE TABLE t (k int);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
}
teardown { DROP TABLE t; }

session a
setup { SET enable_seqscan = off; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read { SELECT count(*) FROM t WHERE k = 1; }
step a_insert { INSERT INTO t VALUES (1); }
step a_commit { COMMIT; }

session b
setup { SET enable_seqscan = off; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read { SELECT count(*) FROM t WHERE k = 1; }
step b_insert { INSERT INTO t VALUES (1); }
step b_commit { COMMIT; }

permutation a_read b_read a_insert b_insert a_commit b_commit
permutation a_read b_read a_insert a_commit b_insert b_commit

# Without the reads it is a plain duplicate.
permutation a_insert b_insert a_commit b_commit
