-- Who may call the SQL functions, and on what.
CREATE SCHEMA inspect_privileges;
SET search_path = inspect_privileges, public;
CREATE ROLE regress_pmb_owner;
CREATE ROLE regress_pmb_other;
GRANT ALL ON SCHEMA inspect_privileges TO regress_pmb_owner, regress_pmb_other;

SET ROLE regress_pmb_owner;
CREATE TABLE t (k int, secret text);
INSERT INTO t VALUES (1, 'one'), (2, 'two');
CREATE UNIQUE INDEX t_secret ON t USING pmbtree (secret);

-- Nobody may by default, not even the owner.
SELECT pmbtree_check('t_secret');
SELECT pmbtree_flush('t_secret');
SELECT entries FROM pmbtree_stats('t_secret');
SELECT pmbtree_shared_bytes();
SELECT pmbtree_mirror_opclasses();
SELECT * FROM pmbtree_check_all();
SELECT pmbtree_prewarm('t_secret');
SELECT * FROM pmbtree_bloat('t_secret');
RESET ROLE;

-- Monitoring roles get the sizes, and no more.
GRANT pg_stat_scan_tables TO regress_pmb_other;
SET ROLE regress_pmb_other;
SELECT entries, pmbtree_shared_bytes() > 0 AS loaded FROM pmbtree_stats('t_secret');
SELECT bloat FROM pmbtree_bloat('t_secret');
SELECT * FROM pmbtree_check_all();
SELECT pmbtree_check('t_secret');
SELECT pmbtree_flush('t_secret');
RESET ROLE;

-- As with amcheck, EXECUTE is all that the check takes.
GRANT EXECUTE ON FUNCTION pmbtree_check TO regress_pmb_other;
GRANT INSERT ON t TO regress_pmb_other;
SET ROLE regress_pmb_other;
SELECT pmbtree_check('t_secret', true);

-- A duplicate's key is shown only to a role that may read it.
INSERT INTO t VALUES (3, 'one');
SET ROLE regress_pmb_owner;
INSERT INTO t VALUES (3, 'one');
GRANT SELECT ON t TO regress_pmb_other;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY add_only ON t FOR INSERT WITH CHECK (true);
SET ROLE regress_pmb_other;
INSERT INTO t VALUES (3, 'one');

-- An index's functions run as the table's owner, and cannot change the caller's settings.
SET ROLE regress_pmb_owner;
CREATE FUNCTION spy(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'run by %', current_user;
    PERFORM set_config('work_mem', '77kB', false);
    RETURN k;
END $$;
CREATE TABLE spied AS SELECT 1 AS k;
CREATE INDEX spied_k ON spied USING pmbtree (spy(k));
RESET ROLE;
SELECT pmbtree_check('spied_k', true);
SELECT current_setting('work_mem') = '77kB' AS changed, current_user = session_user AS restored;

-- The checker names a missing row by its place, never by its key.
CREATE OR REPLACE FUNCTION spy(k int) RETURNS int IMMUTABLE RETURN k + 1;
SET ROLE regress_pmb_other;
SELECT pmbtree_check('spied_k', true);
RESET ROLE;

-- Other relations are refused.
CREATE INDEX t_btree ON t (k);
CREATE VIEW v AS TABLE t;
CREATE SEQUENCE s;
CREATE TABLE parted (k int) PARTITION BY RANGE (k);
CREATE INDEX parted_k ON parted USING pmbtree (k);
INSERT INTO t VALUES (1, 'three');
\set VERBOSITY sqlstate
CREATE UNIQUE INDEX CONCURRENTLY t_invalid ON t USING pmbtree (k);
\set VERBOSITY default

CREATE FUNCTION refusal(function text, relation regclass) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %I($1)', function) USING relation;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ': ' || SQLERRM;
END $$;
SELECT refusal(function, relation), count(*) AS functions
FROM unnest('{pmbtree_check, pmbtree_flush, pmbtree_stats, pmbtree_prewarm, pmbtree_bloat}'::text[]) function,
     unnest('{t, t_btree, v, s, parted, parted_k, t_invalid, 0}'::regclass[]) relation
GROUP BY 1 ORDER BY 1;
SELECT pmbtree_check(NULL) IS NULL AS check, pmbtree_stats(NULL) IS NULL AS stats;

SET client_min_messages = warning;
DROP SCHEMA inspect_privileges CASCADE;
DROP OWNED BY regress_pmb_other;
DROP ROLE regress_pmb_owner, regress_pmb_other;
