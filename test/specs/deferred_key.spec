# A deferred check, not the insert, waits for the transaction that decides whether a key is taken.

setup { CREATE TABLE t (k int PRIMARY KEY WITH (pmbtree) INITIALLY DEFERRED); INSERT INTO t VALUES (1); }
teardown { DROP TABLE t; }

session a
setup { BEGIN; }
step a_insert_2 { INSERT INTO t VALUES (2); }
step a_delete_1 { DELETE FROM t WHERE k = 1; }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
setup { BEGIN; }
step b_insert_1 { INSERT INTO t VALUES (1); }
step b_insert_2 { INSERT INTO t VALUES (2); }
step b_commit { COMMIT; }

session c
step check { SELECT count(*), count(DISTINCT k) AS keys, pmbtree_check('t_pkey', true) FROM t; }

permutation a_insert_2 b_insert_2 b_commit a_commit check
permutation a_insert_2 b_insert_2 b_commit a_abort check
permutation a_delete_1 b_insert_1 b_commit a_commit check
permutation a_delete_1 b_insert_1 b_commit a_abort check
