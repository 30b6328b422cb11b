-- Bad storage parameters and settings are refused, and the extremes work.
CREATE TABLE tuned (k int, p point);

CREATE INDEX ON tuned USING pmbtree (k) WITH (t_node = 0);
CREATE INDEX ON tuned USING pmbtree (k) WITH (t_node = 65);
CREATE INDEX ON tuned USING pmbtree (k) WITH (t_split = 3);
CREATE INDEX ON tuned USING pmbtree (k) WITH (t_split = 321);
CREATE INDEX ON tuned USING pmbtree (k) WITH (t_split = 'many');
CREATE INDEX ON tuned USING pmbtree (k) WITH (fillfactor = 9);
CREATE INDEX ON tuned USING pmbtree (k) WITH (fillfactor = 101);
CREATE INDEX ON tuned USING pmbtree (k) WITH (deduplicate_items = perhaps);
CREATE INDEX ON tuned USING pmbtree (k) WITH (t_node = 1, t_node = 2);
CREATE INDEX ON tuned USING pmbtree (k) WITH (fastupdate = on);
CREATE INDEX ON tuned USING pmbtree (k int4_ops (length = 1));
CREATE INDEX ON tuned USING pmbtree (p);

SET pmbtree.max_memory = '1GB';
SET pmbtree.skip_redo = on;
SET pmbtree.no_such_setting = 1;

-- From 17 on the range in the message has units.
\set VERBOSITY sqlstate
ALTER SYSTEM SET pmbtree.max_memory = '31kB';
ALTER SYSTEM SET pmbtree.version_age = '9ms';
\set VERBOSITY default

-- Each extreme in turn, on leaves that were written under another.
INSERT INTO tuned SELECT i % 300 FROM generate_series(1, 1000) i;
CREATE INDEX tuned_k ON tuned USING pmbtree (k) WITH (t_node = 64, t_split = 320, fillfactor = 100);
ALTER INDEX tuned_k SET (t_split = 0);
ALTER INDEX tuned_k SET (t_node = 1, t_split = 4, fillfactor = 10, deduplicate_items = off);
INSERT INTO tuned SELECT i FROM generate_series(1, 1000) i;
SELECT entries, pmbtree_check('tuned_k', true) FROM pmbtree_stats('tuned_k');
REINDEX INDEX tuned_k;
ALTER INDEX tuned_k RESET (t_node, t_split, fillfactor, deduplicate_items);
INSERT INTO tuned SELECT i FROM generate_series(1, 1000) i;
SELECT entries, pmbtree_check('tuned_k', true) FROM pmbtree_stats('tuned_k');

DROP TABLE tuned;
