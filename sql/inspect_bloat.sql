-- pmbtree_bloat foretells the size after REINDEX.
CREATE SCHEMA inspect_bloat;
SET search_path = inspect_bloat, public;

-- A temporary table's dead rows can be removed whatever other sessions do.
CREATE TEMP TABLE t (n int, u uuid, few int, name text, path text COLLATE "C", amount numeric);
CREATE INDEX t_ascending ON t USING pmbtree (n);
CREATE INDEX t_random ON t USING pmbtree (u);
CREATE INDEX t_half_full ON t USING pmbtree (u) WITH (fillfactor = 50);
CREATE INDEX t_duplicates ON t USING pmbtree (few);
CREATE INDEX t_collated ON t USING pmbtree (name COLLATE "en-x-icu") INCLUDE (amount);
CREATE INDEX t_long_prefix ON t USING pmbtree (path);
CREATE INDEX t_empty ON t USING pmbtree (n) WHERE n < 0;

CREATE FUNCTION foretell() RETURNS TABLE (index regclass, pays boolean, is_close boolean, bloat_after boolean)
LANGUAGE plpgsql AS $$
DECLARE
    before record;
    after record;
BEGIN
    FOR index IN SELECT indexrelid FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1 LOOP
        SELECT * INTO before FROM pmbtree_bloat(index);
        EXECUTE format('REINDEX INDEX %s', index);
        SELECT * INTO after FROM pmbtree_bloat(index);
        pays := before.bloat > 0.5;
        is_close := abs(before.rebuilt_bytes - after.pool_bytes) <= 0.03 * after.pool_bytes + 8192;
        bloat_after := after.bloat > 0.1;
        RETURN NEXT;
    END LOOP;
END $$;

INSERT INTO t
SELECT n, md5(n::text)::uuid, n % 7, left(md5(n::text), 5 + n % 20), repeat('/directory', 9) || md5(n::text), n / 7.0
FROM generate_series(1, 20000) n;
SELECT b.pool_bytes = s.pool_bytes AS same_pool, bloat = 1 - rebuilt_bytes::float8 / b.pool_bytes AS is_share
FROM pmbtree_bloat('t_random') b, pmbtree_stats('t_random') s;

-- After inserts alone.
SELECT index, is_close, bloat_after FROM foretell();

-- Dead rows count once VACUUM has removed their entries.
DELETE FROM t WHERE n % 4 > 0;
SELECT bloat < 0.05 AS not_yet FROM pmbtree_bloat('t_random');
VACUUM t;
SELECT * FROM foretell();

DROP TABLE t;
DROP FUNCTION foretell;
DROP SCHEMA inspect_bloat;
