# A cursor rests while other sessions reshape the tree around it.

setup
{
	CREATE TABLE t (k int, v int) WITH (autovacuum_enabled = off);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
	INSERT INTO t SELECT g * 10, g FROM generate_series(1, 3000) g;

	-- Reads the rest of the cursor.
	CREATE FUNCTION rest(c refcursor, OUT count int, OUT first int, OUT last int, OUT steps int[])
	LANGUAGE plpgsql AS $$
	DECLARE
		r record;
	BEGIN
		count := 0;
		steps := ARRAY[]::int[];
		LOOP
			FETCH c INTO r;
			EXIT WHEN NOT FOUND;
			IF r.k - last <> ALL (steps) AND count > 0 THEN
				steps := steps || (r.k - last);
			END IF;
			count := count + 1;
			first := coalesce(first, r.k);
			last := r.k;
		END LOOP;
	END $$;
}
teardown { DROP TABLE t; DROP FUNCTION rest; }

session reader
setup { SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; }
step forward { BEGIN; DECLARE c SCROLL CURSOR FOR SELECT * FROM t ORDER BY k; MOVE 1000 c; }
step backward { BEGIN; DECLARE c SCROLL CURSOR FOR SELECT * FROM t ORDER BY k DESC; MOVE 1000 c; }
step near_gap { BEGIN; DECLARE c CURSOR FOR SELECT * FROM t ORDER BY k; MOVE 990 c; }
step turn { MOVE BACKWARD 950 c; }
step finish { SELECT * FROM rest('c'); COMMIT; }
step count { SELECT count(v), pmbtree_check('t_k', true) FROM t WHERE k > 0; }

session writer
step split { INSERT INTO t SELECT g, 0 FROM generate_series(1, 30000) g WHERE g % 10 <> 0; }
step delete_middle { DELETE FROM t WHERE v BETWEEN 991 AND 2900; }
step delete_some { DELETE FROM t WHERE v % 3 = 0; }
step restore { INSERT INTO t SELECT g * 10, g FROM generate_series(3, 3000, 3) g; }
step flush { SELECT pmbtree_flush('t_k'); }
step hold_key { BEGIN; INSERT INTO t VALUES (20005, 0); }
step release_key { ROLLBACK; }
step drop { BEGIN; DROP INDEX t_k; }
step undo { ROLLBACK; }

session inserter
step insert { INSERT INTO t VALUES (20005, 0); }

session cleaner
step vacuum { VACUUM (TRUNCATE off) t; }

# Every leaf splits, and the old ones are used again.
permutation forward split flush finish
permutation backward split flush finish
permutation backward split turn finish

# VACUUM empties the leaves ahead of the scan, or behind it.
permutation delete_middle near_gap vacuum flush split finish
permutation delete_middle backward vacuum flush turn finish

# The scan has met dead entries, but their keys and TIDs now belong to new rows.
permutation delete_some forward vacuum restore finish count

# An insert waits for its key while VACUUM empties its leaf.
permutation delete_middle hold_key insert vacuum release_key count

# A session has used the index, another drops it and thinks again.
permutation count drop count undo split count
