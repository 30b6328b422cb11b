-- The pattern classes order by bytes, so they cannot serve an equality that ignores case.
CREATE SCHEMA opclass_collation;
SET search_path = opclass_collation, public;
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE t (s text COLLATE caseless, v varchar COLLATE caseless, c char(5) COLLATE caseless, plain text);

-- Each class, and each way to give a column its collation.
CREATE UNIQUE INDEX ON t USING pmbtree (s text_pattern_ops);
\echo :SQLSTATE
CREATE INDEX ON t USING pmbtree (plain, v varchar_pattern_ops);
CREATE INDEX ON t USING pmbtree (c bpchar_pattern_ops);
CREATE INDEX ON t USING pmbtree (plain COLLATE caseless text_pattern_ops);
CREATE INDEX ON t USING pmbtree ((s || 'x') text_pattern_ops);

-- Each command that makes an index.  None leaves one behind.
CREATE INDEX CONCURRENTLY ON t USING pmbtree (s text_pattern_ops);
ALTER TABLE t ADD EXCLUDE USING pmbtree (s text_pattern_ops WITH =);
CREATE TABLE e (s text COLLATE caseless, EXCLUDE USING pmbtree (s text_pattern_ops WITH =));
SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass;
CREATE TABLE p (s text COLLATE caseless, plain text, k int) PARTITION BY LIST (k);
CREATE INDEX ON p USING pmbtree (s text_pattern_ops);
CREATE INDEX ON p USING pmbtree (plain text_pattern_ops);
ALTER TABLE p ALTER plain TYPE text COLLATE caseless;
CREATE INDEX ON t USING pmbtree (plain text_pattern_ops);
ALTER TABLE t ALTER plain TYPE text COLLATE caseless;

-- These are sound.
CREATE INDEX ON t USING pmbtree (s COLLATE "C" text_pattern_ops) INCLUDE (v);
CREATE UNIQUE INDEX ON t USING pmbtree (s);
INSERT INTO t VALUES ('Alice'), ('alice');

SET client_min_messages = warning;
DROP SCHEMA opclass_collation CASCADE;
