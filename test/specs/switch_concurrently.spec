# What other sessions may do while an index is switched.

setup
{
	CREATE TABLE p (k int, part int) PARTITION BY LIST (part);
	CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
	CREATE INDEX p_k ON p (k);
	CREATE TABLE t (k int CONSTRAINT t_k UNIQUE DEFERRABLE INITIALLY DEFERRED);
	INSERT INTO t VALUES (1);

	-- A build of g_k waits while another session has the advisory lock.
	CREATE FUNCTION gate(k int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		RETURN k;
	END $$;
	CREATE SCHEMA gated CREATE TABLE g (k int) CREATE UNIQUE INDEX g_k ON g (gate(k));
	INSERT INTO gated.g VALUES (1);
}
teardown { DROP TABLE p, t, gated.g; DROP SCHEMA gated; DROP FUNCTION gate; }

session writer
step write_p1 { BEGIN; LOCK p1 IN ROW EXCLUSIVE MODE; }
step write_t { BEGIN; INSERT INTO t VALUES (2); }
step read_t { BEGIN; SELECT k FROM t WHERE k = 1; }
step read_p { BEGIN; SELECT k FROM p WHERE k = 1; }
step close_gate { BEGIN; SELECT pg_advisory_xact_lock(1); }
step commit { COMMIT; }

session switcher
step switch_p { REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX p_k; }
step switch_t { REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX t_k; }
step switch_g { REINDEX (METHOD pmbtree) INDEX gated.g_k; }
step plain_switch_p { REINDEX (METHOD pmbtree) INDEX p_k; }
step begin_blocking { BEGIN; REINDEX (METHOD pmbtree) INDEX t_k; }
step end_blocking { COMMIT; }

session other
step add_p3 { CREATE TABLE p3 (LIKE p); ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3); }
step drop_p2 { ALTER TABLE p DETACH PARTITION p2; DROP TABLE p2; }
step vacuum_p2 { VACUUM p2; }
step switch_too { REINDEX (METHOD btree, CONCURRENTLY) INDEX p_k; }
step duplicate { INSERT INTO t VALUES (1); }
step duplicate_for_now { BEGIN; INSERT INTO t VALUES (1); DELETE FROM t WHERE ctid = '(0,1)'; COMMIT; }
step look_up { SELECT k FROM t WHERE k = 1; }
step read_g { BEGIN; SELECT k FROM gated.g; }
step write_g { INSERT INTO gated.g VALUES (2); }
step g_locks { SELECT mode FROM pg_locks WHERE relation = 'gated.g'::regclass AND pid <> pg_backend_pid() ORDER BY 1; }
step g_indexes { SELECT indexdef FROM pg_indexes WHERE tablename = 'g'; }
step finish { COMMIT; }
step write_p { INSERT INTO p VALUES (1, 1); }
step locks
{
	SELECT DISTINCT relname, mode FROM pg_locks JOIN pg_class c ON c.oid = relation
	WHERE relname ~ '^t(_k|$)' AND pid IN (SELECT pid FROM pg_stat_progress_create_index) ORDER BY 1, 2;
}
step indexes
{
	SELECT relname, amname, indisvalid, relispartition
	FROM pg_class c JOIN pg_index ON indexrelid = c.oid JOIN pg_am a ON a.oid = relam
	WHERE relnamespace = 'public'::regnamespace ORDER BY 1;
}

# Partitions that come meanwhile are switched, and those that go are passed over.
permutation write_p1 switch_p add_p3 vacuum_p2 commit indexes
permutation write_p1 switch_p drop_p2 commit indexes

# A second switch is refused at once.
permutation write_p1 switch_p switch_too commit indexes

# A deferred key stays deferred, and in force, before the swap and after it.
permutation write_t switch_t locks duplicate duplicate_for_now commit indexes
permutation read_t switch_t locks duplicate duplicate_for_now commit indexes

# Without CONCURRENTLY, reads go on during the build, and a reader that goes on to write meets no deadlock.
permutation close_gate switch_g(write_g) read_g g_locks write_g commit finish g_indexes

# Writes go on while that waits for the old index's readers.
permutation read_p plain_switch_p write_p indexes commit indexes

# A query that waits for a switch in a transaction block finds the new index.
permutation begin_blocking look_up end_blocking
