# An insert waits for the transaction that decides whether its key is taken.

setup
{
	CREATE TABLE t (k numeric);
	INSERT INTO t VALUES (1);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
}
teardown { DROP TABLE t; }

session a
setup { BEGIN; }
step a_insert_2 { INSERT INTO t VALUES (2); }
step a_delete_1 { DELETE FROM t WHERE k = 1; }
step a_split { INSERT INTO t SELECT 2 + g / 1000.0 FROM generate_series(-999, 999) g WHERE g <> 0; }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
setup { BEGIN; }
step b_insert_1 { INSERT INTO t VALUES (1.0); }
step b_insert_2 { INSERT INTO t VALUES (2.0); }
step b_insert_3 { INSERT INTO t VALUES (3.0); }
step b_commit { COMMIT; }

session c
step check { SELECT count(*), count(DISTINCT k) AS keys, pmbtree_check('t_k', true) FROM t; }

permutation a_insert_2 b_insert_2 a_commit b_commit check
permutation a_insert_2 b_insert_2 a_abort b_commit check
permutation a_delete_1 b_insert_1 a_commit b_commit check
permutation a_delete_1 b_insert_1 a_abort b_commit check
permutation a_savepoint a_insert_2 b_insert_2 a_undo b_commit a_commit check

# Another key does not wait.
permutation a_insert_2 b_insert_3 b_commit a_commit check

# The waiter holds no lock on the tree, and finds the key again after splits.
permutation a_insert_2 b_insert_2 a_split a_commit b_commit check
