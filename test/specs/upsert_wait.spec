# INSERT ... ON CONFLICT against a transaction that is still open.

setup
{
	CREATE TABLE t (k int, v text);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
	INSERT INTO t VALUES (1, 'old');

	-- Index entries are made in the order of the indexes, so this one can stop
	-- an insert between its check for a conflict and its entry in u_k.
	CREATE FUNCTION pause(v text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF v = 'paused' THEN PERFORM pg_advisory_xact_lock(1); END IF;
		RETURN v;
	END $$;
	CREATE TABLE u (k int, v text);
	CREATE INDEX ON u (pause(v));
	CREATE UNIQUE INDEX u_k ON u USING pmbtree (k);
}
teardown { DROP TABLE t, u; DROP FUNCTION pause; }

session a
setup { BEGIN; }
step a_insert { INSERT INTO t VALUES (2, 'a') ON CONFLICT DO NOTHING; }
step a_delete { DELETE FROM t WHERE k = 1; }
step a_lock { SELECT pg_advisory_xact_lock(1); }
step a_overtake { INSERT INTO u VALUES (1, 'a') ON CONFLICT DO NOTHING; }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
step b_nothing { INSERT INTO t VALUES (2, 'b') ON CONFLICT (k) DO NOTHING RETURNING *; }
step b_update
{
	INSERT INTO t VALUES (1, 'b'), (2, 'b')
	ON CONFLICT (k) DO UPDATE SET v = t.v || ' then b' RETURNING *;
}
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_end { ROLLBACK; }
step b_paused
{
	INSERT INTO u VALUES (1, 'paused')
	ON CONFLICT (k) DO UPDATE SET v = u.v || ' then b' RETURNING *;
}
step check { SELECT pmbtree_check('t_k', true), pmbtree_check('u_k', true); }

permutation a_insert b_nothing a_commit
permutation a_insert b_nothing a_abort
permutation a_insert b_update a_commit check
permutation a_insert b_update a_abort check
permutation a_delete b_update a_commit check
permutation a_insert b_repeatable b_nothing a_commit b_end

# The conflict appears only after the check, so the index has to report it.
permutation a_lock b_paused a_overtake a_commit check
