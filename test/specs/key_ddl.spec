# Statements that wait for a lock while the keys, or the names, that they rely on change.

setup
{
	CREATE TABLE p (k int) PARTITION BY LIST (k);
	CREATE TABLE p1 PARTITION OF p (k CONSTRAINT p1_k UNIQUE) DEFAULT;
	INSERT INTO p VALUES (1);

	CREATE SCHEMA early;
	CREATE TABLE t (k int);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
}
teardown { DROP TABLE p, public.t; SET client_min_messages = warning; DROP SCHEMA early CASCADE; }

session a
setup { BEGIN; }
step switch_p1 { REINDEX (METHOD pmbtree) INDEX p1_k; }
step index_p1 { CREATE UNIQUE INDEX ON p1 USING pmbtree (k); }
step lock_index { ALTER INDEX t_k SET (fillfactor = 50); }
step take_name { CREATE TABLE early.t (k int); }
step commit { COMMIT; }

session b
setup { SET search_path = early, public; }
step upsert { INSERT INTO p VALUES (1), (2) ON CONFLICT DO NOTHING RETURNING k; }
step adopt { ALTER TABLE t ADD UNIQUE USING INDEX t_k; }
step keys { SELECT count(*) FROM pg_constraint WHERE conname = 't_k'; }

# A partition gets its first unique pmbtree after an upsert has begun.
permutation switch_p1 upsert commit
permutation index_p1 upsert commit

# No table gets a key on another's index.
permutation lock_index adopt take_name commit keys
