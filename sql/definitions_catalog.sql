-- What the catalogs and statistics views say, beside btree.
\set schema definitions_catalog
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE ours (a int, b text, c int) WITH (autovacuum_enabled = off);
CREATE TABLE theirs (LIKE ours) WITH (autovacuum_enabled = off);
CREATE INDEX ours_i ON ours USING pmbtree (a, b DESC NULLS LAST) INCLUDE (c);
CREATE INDEX theirs_i ON theirs USING btree (a, b DESC NULLS LAST) INCLUDE (c);

-- Properties of the method, the index and each column: those that hold, and
-- whether all are as in btree.
CREATE VIEW properties AS
SELECT index, property, ARRAY[pg_indexam_has_property(relam, property),
                              pg_index_has_property(index, property)]
       || ARRAY(SELECT pg_index_column_has_property(index, n, property)
                FROM generate_series(1, 3) n) AS answers
FROM unnest('{ours_i,theirs_i}'::regclass[]) index JOIN pg_class ON oid = index,
     unnest('{asc,desc,nulls_first,nulls_last,orderable,distance_orderable,returnable,
              search_array,search_nulls,clusterable,index_scan,bitmap_scan,backward_scan,
              can_order,can_unique,can_multi_col,can_exclude,can_include}'::text[]) property;
SELECT property, true = ANY (o.answers), o.answers = t.answers
FROM properties o JOIN properties t USING (property)
WHERE o.index = 'ours_i'::regclass AND t.index = 'theirs_i'::regclass ORDER BY 1;

-- A build has named phases for pg_stat_progress_create_index.
SELECT phase, pg_indexam_progress_phasename(oid, phase)
FROM pg_am, generate_series(1, 4) phase WHERE amname = 'pmbtree';

-- Scans, entries read and rows fetched.
INSERT INTO ours SELECT g / 10, g, g FROM generate_series(1, 5000) g;
INSERT INTO theirs TABLE ours;
CREATE FUNCTION counts(query text, kind text) RETURNS SETOF text LANGUAGE plpgsql
SET enable_seqscan = off AS $$
DECLARE
    name text;
    counters CONSTANT text := 'SELECT ARRAY[pg_stat_get_xact_numscans($1),
        pg_stat_get_xact_tuples_returned($1), pg_stat_get_xact_tuples_fetched($1)]';
    before bigint[];
    after bigint[];
BEGIN
    PERFORM set_config('enable_bitmapscan', (kind = 'bitmap')::text, true),
            set_config('enable_indexscan', (kind = 'index')::text, true);
    FOREACH name IN ARRAY '{ours,theirs}'::text[] LOOP
        EXECUTE counters INTO before USING (name || '_i')::regclass;
        PERFORM rows_of(format(query, name));
        EXECUTE counters INTO after USING (name || '_i')::regclass;
        RETURN NEXT ARRAY(SELECT a - b FROM unnest(after, before) v (a, b))::text;
    END LOOP;
END $$;
SELECT kind, condition, ARRAY(SELECT counts('SELECT ctid FROM %s WHERE ' || condition, kind))
FROM unnest('{index,bitmap}'::text[]) kind,
     unnest(ARRAY['a = 7', 'a < 100', 'a = -1', 'a IN (5, 250, 450)']) condition;

SELECT pg_stat_force_next_flush();
SELECT indexrelname, idx_scan, idx_tup_read, idx_tup_fetch
FROM pg_stat_user_indexes WHERE schemaname = :'schema' ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
