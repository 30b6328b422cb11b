/* pmbtree--1.0--1.1.sql */

\echo Use "ALTER EXTENSION pmbtree UPDATE TO '1.1'" to load this file. \quit

CREATE FUNCTION pmbtree_switch_obstacle(index regclass) RETURNS text
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmbtree_switch_obstacle(regclass) IS
    'why REINDEX (METHOD pmbtree) would refuse an index, or NULL';

--
-- Checks and monitoring
--

CREATE FUNCTION pmbtree_check_all(heapallindexed boolean DEFAULT false)
RETURNS TABLE (index regclass, status text, message text, detail text, duration interval)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmbtree_check_all(boolean) IS
    'check every pmbtree index of this database, and return a row for each';

CREATE FUNCTION pmbtree_check_progress()
RETURNS TABLE (
    pid integer,
    indexes_total integer,
    indexes_done integer,
    index regclass,
    phase text,
    leaves_total bigint,
    leaves_done bigint,
    rows_done bigint)
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE VIEW pg_stat_progress_pmbtree_check AS SELECT * FROM @extschema@.pmbtree_check_progress();
COMMENT ON VIEW pg_stat_progress_pmbtree_check IS 'how far each check in this database has got';
GRANT SELECT ON pg_stat_progress_pmbtree_check TO PUBLIC;

CREATE FUNCTION pmbtree_findings()
RETURNS TABLE (indexrelid oid, damage_reports bigint, checksum_failures bigint, last_damage timestamptz)
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;

CREATE OR REPLACE VIEW pg_stat_pmbtree AS
SELECT i.indrelid AS relid, i.indexrelid,
       n.nspname AS schemaname, t.relname, c.relname AS indexrelname,
       a.indexrelid IS NOT NULL AS loaded,
       a.shared_bytes, a.nodes, a.hot_nodes, a.leaves, a.mirrored_leaves,
       a.buffered_entries, a.buffer_fill, a.flushes,
       a.leaf_splits, a.leaf_rewrites, a.leaf_merges,
       a.adding_splits, a.normal_splits, a.reducing_splits,
       a.log_bytes, pg_catalog.clock_timestamp() - a.log_start AS log_age,
       a.retired_versions, a.inserted_bytes,
       a.line_stores, a.lines_written, a.xplines_written, a.pages_written,
       a.xplines_written::float8 * 256::float8 / nullif(a.inserted_bytes, 0::bigint)::float8
           AS write_amplification,
       a.leaf_reads, a.buffer_hits,
       a.buffer_hits::float8 / nullif(a.leaf_reads, 0::bigint)::float8 AS buffer_hit_rate,
       a.sole_hits, a.mirror_hits, a.order_hits, a.counted_since,
       coalesce(f.damage_reports, 0::bigint) AS damage_reports,
       coalesce(f.checksum_failures, 0::bigint) AS checksum_failures, f.last_damage
FROM pg_catalog.pg_index i
JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
JOIN pg_catalog.pg_class t ON t.oid = i.indrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_am am ON am.oid = c.relam
LEFT JOIN @extschema@.pmbtree_activity() a
       ON a.indexrelid = c.oid AND a.filenode = c.relfilenode
LEFT JOIN @extschema@.pmbtree_findings() f ON f.indexrelid = c.oid
WHERE am.amname = 'pmbtree'::pg_catalog.name AND c.relkind = 'i'::pg_catalog."char";

CREATE FUNCTION pmbtree_prewarm(index regclass) RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_prewarm(regclass) IS
    'read a pmbtree index into memory, and return the number of its leaves';

CREATE FUNCTION pmbtree_bloat(
    index regclass,
    OUT pool_bytes bigint,
    OUT rebuilt_bytes bigint,
    OUT bloat double precision)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_bloat(regclass) IS
    'estimate how much of the pool of a pmbtree index REINDEX would give back';

REVOKE ALL ON FUNCTION
    pmbtree_check_all(boolean),
    pmbtree_prewarm(regclass),
    pmbtree_bloat(regclass)
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION pmbtree_bloat(regclass) TO pg_stat_scan_tables;

--
-- The advisor
--
-- It runs with the caller's rights, so it sees only the rows and statistics that
-- the caller may.  Its fixed search_path makes every name come out qualified.
--

DROP FUNCTION
    pmbtree_advise(bigint, bigint),
    pmbtree_advise_figures(regclass),
    pmbtree_advise_caveats(regclass, numeric, float8),
    pmbtree_advise_statements(regclass, text),
    pmbtree_advise_copy(regclass, text),
    pmbtree_advise_spare(regclass),
    pmbtree_advise_obstacle(regclass),
    pmbtree_advise_keys(regclass),
    pmbtree_advise_members(regclass);

-- TimescaleDB's hypertables.  A view of that name that an ordinary user owns is
-- not read, since it could run anything with the caller's rights.
CREATE FUNCTION pmbtree_advise_hypertables() RETURNS SETOF oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_roles r ON r.oid = c.relowner
    WHERE n.nspname = 'timescaledb_information' AND c.relname = 'hypertables' AND r.rolsuper;
    IF FOUND THEN
        RETURN QUERY
        SELECT c.oid FROM timescaledb_information.hypertables h
        JOIN pg_namespace n ON n.nspname = h.hypertable_schema
        JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = h.hypertable_name;
    END IF;
END
$$;

-- What an index has in common with its counterparts on a hypertable's chunks.
CREATE FUNCTION pmbtree_advise_shape(index oid) RETURNS text
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT (indisunique, indclass, indcollation, indoption, pg_get_expr(indpred, indrelid),
            ARRAY(SELECT pg_get_indexdef(index, k, false) FROM generate_series(1, indnatts) k))::text
    FROM pg_index WHERE indexrelid = index
$$;

-- The indexes that hold an index's entries: itself, or one for each partition or
-- chunk.  "writes" counts the rows that have been offered to each.
CREATE FUNCTION pmbtree_advise_parts(root regclass, is_hypertable boolean)
RETURNS TABLE (part regclass, writes bigint)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT indexrelid, pg_stat_get_tuples_inserted(indrelid) + pg_stat_get_tuples_updated(indrelid)
                       - pg_stat_get_tuples_hot_updated(indrelid)
    FROM (SELECT root
          UNION
          SELECT relid FROM pg_partition_tree(root)
          UNION
          SELECT min(chunk.indexrelid)
          FROM pg_index parent
          JOIN pg_inherits ON inhparent = parent.indrelid
          JOIN pg_index chunk ON chunk.indrelid = inhrelid AND chunk.indclass = parent.indclass
          WHERE is_hypertable AND parent.indexrelid = root
            AND @extschema@.pmbtree_advise_shape(chunk.indexrelid) = @extschema@.pmbtree_advise_shape(root)
          GROUP BY chunk.indrelid) parts (part)
    JOIN pg_index ON indexrelid = part
    JOIN pg_class c ON c.oid = part AND c.relkind = 'i'
$$;

-- What the planner's statistics say about the keys of an unpartitioned index.
CREATE FUNCTION pmbtree_advise_keys(
    part regclass,
    OUT key_bytes bigint,
    OUT is_fixed_width boolean)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT sum(CASE WHEN source.attlen > 0 THEN source.attlen ELSE coalesce(s.avg_width, 32) END),
           bool_and(source.attlen > 0)
    FROM pg_index i
    JOIN pg_attribute a ON a.attrelid = part
    -- The statistics of an expression are kept under the index.
    JOIN pg_attribute source ON
        source.attrelid = CASE i.indkey[a.attnum - 1] WHEN 0 THEN part::oid ELSE i.indrelid END
        AND source.attnum = coalesce(nullif(i.indkey[a.attnum - 1], 0), a.attnum)
    JOIN pg_class c ON c.oid = source.attrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN LATERAL (
        SELECT * FROM pg_stats
        WHERE schemaname = n.nspname AND tablename = c.relname
          AND attname = source.attname AND NOT inherited
        LIMIT 1) s ON true
    WHERE i.indexrelid = part
$$;

-- The figures of an index, summed over its parts.  A 4 kB leaf takes 110 bytes
-- of shared memory, holds up to 320 entries of a key, a TID and a fingerprint,
-- and is four fifths full.
CREATE FUNCTION pmbtree_advise_figures(
    root regclass,
    is_hypertable boolean,
    OUT index_bytes bigint,
    OUT shared_bytes bigint,
    OUT writes numeric,
    OUT scans numeric,
    OUT is_fixed_width boolean)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(pg_relation_size(part)), 0),
           coalesce(sum(110 * ceil(greatest(c.reltuples, 1) /
                                   (0.8 * least(320, 4096.0 / (k.key_bytes + 7))))), 0),
           coalesce(sum(p.writes), 0), sum(pg_stat_get_numscans(part)),
           bool_and(k.is_fixed_width)
    FROM @extschema@.pmbtree_advise_parts(root, is_hypertable) p
    JOIN pg_class c ON c.oid = part,
    @extschema@.pmbtree_advise_keys(part) k
$$;

-- A row for each of some recent rows of a btree's table.  The row's leaf takes
-- one in "gap" of the table's rows (0 if it has no entry), "burst" at a time.
-- The last three are ages in transactions of the table's rows as a whole.
CREATE FUNCTION pmbtree_advise_sample(
    part regclass,
    OUT gap float8,
    OUT burst float8,
    OUT image_bytes int,
    OUT young bigint,
    OUT median bigint,
    OUT old bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- Where an index's recent keys went, judged from its eight busiest parts.
-- "scattered" is the share of rows that each take btree to another of at least
-- "places" leaves, and image_bytes the WAL of page images for the average row.
CREATE FUNCTION pmbtree_advise_spread(
    root regclass,
    is_hypertable boolean,
    places float8,
    rows_a_checkpoint float8,
    OUT scattered float8,
    OUT image_bytes float8)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH busiest AS (
        SELECT part, (writes + 1)::float8 AS writes, sum(writes + 1) OVER ()::float8 AS all_writes
        FROM @extschema@.pmbtree_advise_parts(root, is_hypertable)
        ORDER BY 2 DESC, pg_relation_size(part) DESC LIMIT 8),
    picks AS MATERIALIZED (
        SELECT * FROM busiest, @extschema@.pmbtree_advise_sample(part)),
    sampled AS (
        SELECT DISTINCT part, writes, all_writes, young, median, old FROM picks),
    -- A day's partition takes all the rows while it is current, and a hash
    -- partition only its share.  The ages of their rows tell which is which.
    shares AS (
        SELECT p.part, p.writes / (p.writes + (p.all_writes - p.writes) * coalesce(
                   sum(q.writes) FILTER (WHERE p.median BETWEEN q.young AND q.old) / sum(q.writes),
                   0)) AS share
        FROM sampled p LEFT JOIN sampled q ON q.part <> p.part
        GROUP BY p.part, p.writes, p.all_writes)
    -- A leaf that expects v visits between checkpoints is logged whole with a
    -- probability of 1 - exp(-v).
    SELECT sum(writes * (gap / share >= places)::int / burst) / sum(writes),
           sum(writes * image_bytes * (1 - exp(-least(visits, 50))) / visits / burst) / sum(writes)
    FROM picks JOIN shares USING (part),
    greatest(rows_a_checkpoint * share / greatest(gap, 1) / burst, 1e-6) AS visits
$$;

-- How often checkpoints have begun, and at least as often as checkpoint_timeout asks.
CREATE FUNCTION pmbtree_advise_checkpoints_per_hour() RETURNS float8
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    begun bigint;
    since timestamptz;
BEGIN
    IF current_setting('server_version_num')::int >= 170000 THEN
        SELECT num_timed + num_requested, stats_reset INTO begun, since FROM pg_stat_checkpointer;
    ELSE
        SELECT checkpoints_timed + checkpoints_req, stats_reset INTO begun, since FROM pg_stat_bgwriter;
    END IF;
    RETURN 3600 * greatest(begun / greatest(1, extract(epoch FROM now() - since)),
                           1 / extract(epoch FROM current_setting('checkpoint_timeout')::interval));
END
$$;

-- Why an index should stay a btree, or NULL if it need not.
CREATE FUNCTION pmbtree_advise_obstacle(root regclass, is_hypertable boolean) RETURNS text
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN is_hypertable AND EXISTS (SELECT FROM pg_constraint WHERE conindid = root)
            THEN 'a constraint needs the index, and TimescaleDB does not reindex one index of a hypertable'
        WHEN current_setting('server_version_num')::int / 10000 IN (16, 17)
             AND indpred IS NULL AND indkey[0] <> 0
             AND EXISTS (SELECT FROM pg_subscription_rel
                         WHERE srrelid = indrelid
                            OR srrelid IN (SELECT relid FROM pg_partition_tree(indrelid)))
             AND NOT EXISTS (SELECT FROM pg_index k
                             WHERE k.indrelid = i.indrelid AND (k.indisprimary OR k.indisreplident))
            THEN 'a subscriber with no key finds rows only through a btree before PostgreSQL 18'
        WHEN EXISTS (SELECT FROM pg_depend
                     WHERE classid = 'pg_class'::regclass AND objid = indrelid AND deptype = 'e')
            THEN 'the table belongs to an extension'
        WHEN NOT indisvalid THEN 'the index is not valid'
        WHEN indisexclusion THEN 'an exclusion constraint cannot be switched concurrently'
        -- A hypertable's index can still be replaced by hand.
        ELSE (SELECT o FROM @extschema@.pmbtree_switch_obstacle(root) o
              WHERE NOT (is_hypertable AND o LIKE 'TimescaleDB %')) END
    FROM pg_index i WHERE indexrelid = root
$$;

-- What to know before making the switch.
CREATE FUNCTION pmbtree_advise_caveats(root regclass, is_hypertable boolean, scans numeric)
RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(array_agg(caveat ORDER BY rank), '{}')
    FROM pg_index i,
    CAST(current_setting('server_version_num')::int < 180000 AS boolean) AS before_18,
    LATERAL (VALUES
        (1, is_hypertable,
         'TimescaleDB does not reindex one index of a hypertable: create another USING pmbtree, and drop this one'),
        (2, before_18 AND i.indisunique AND i.indpred IS NULL AND i.indexprs IS NULL,
         'no foreign key can reference a pmbtree before PostgreSQL 18'),
        (3, scans = 0 AND NOT i.indisunique,
         'no query on this server has used the index: dropping it may be better')
    ) caveats (rank, applies, caveat)
    WHERE i.indexrelid = root AND applies
$$;

CREATE FUNCTION pmbtree_advise(
    min_bytes bigint DEFAULT 16777216,
    min_writes_per_hour bigint DEFAULT 3600)
RETURNS TABLE (
    index regclass,
    verdict text,
    reason text,
    caveats text[],
    index_bytes bigint,
    writes_per_hour bigint,
    shared_bytes bigint,
    switch text[],
    undo text[],
    wal_saved_per_hour bigint)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    -- A database has no time of its own until its counters are first reset.
    hours CONSTANT numeric := greatest(1, extract(epoch FROM now() - coalesce(
        (SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()),
        (SELECT stats_reset FROM pg_stat_bgwriter)))) / 3600;
    checkpoints_per_hour CONSTANT float8 := @extschema@.pmbtree_advise_checkpoints_per_hour();
    max_memory CONSTANT bigint := pg_size_bytes(current_setting('pmbtree.max_memory', true));
    hypertables CONSTANT oid[] := ARRAY(SELECT @extschema@.pmbtree_advise_hypertables());
    is_hypertable boolean;
    obstacle text;
    failure text;
    scattered float8;
    f record;
BEGIN
    FOR index, is_hypertable IN
        SELECT c.oid, i.indrelid = ANY (hypertables)
        FROM pg_class c
        JOIN pg_index i ON i.indexrelid = c.oid
        JOIN pg_am a ON a.oid = c.relam
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE a.amname = 'btree' AND NOT c.relispartition
          AND n.nspname !~ '^(pg_|_timescaledb_|information_schema$)'
          AND i.indrelid NOT IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = ANY (hypertables))
        ORDER BY n.nspname, c.relname
    LOOP
        SELECT * INTO f FROM @extschema@.pmbtree_advise_figures(index, is_hypertable);
        index_bytes := f.index_bytes;
        shared_bytes := f.shared_bytes;
        writes_per_hour := f.writes / hours;
        obstacle := coalesce(
            @extschema@.pmbtree_advise_obstacle(index, is_hypertable),
            -- With a quarter of what it would like, a pmbtree is about level with btree.
            CASE WHEN shared_bytes / 4 > max_memory THEN 'it would need more than pmbtree.max_memory' END);

        SELECT NULL, NULL, NULL INTO scattered, wal_saved_per_hour, failure;
        IF obstacle IS NULL AND writes_per_hour >= min_writes_per_hour THEN
            BEGIN
                -- An index with too few leaves for 1,000 places is held to a quarter of them.
                SELECT s.scattered, s.image_bytes * writes_per_hour INTO scattered, wal_saved_per_hour
                FROM @extschema@.pmbtree_advise_spread(
                    index, is_hypertable,
                    greatest(8, least(1000, index_bytes / current_setting('block_size')::int / 4)),
                    writes_per_hour / checkpoints_per_hour) s;
            EXCEPTION WHEN OTHERS THEN
                -- One index's broken function must not end the advice on the others.
                failure := 'its keys could not be sampled: ' || SQLERRM;
            END;
        END IF;

        -- A page image in every 25th row would about double the WAL of narrow rows.
        SELECT v.verdict, v.reason INTO verdict, reason
        FROM (VALUES
            (1, obstacle IS NOT NULL, 'no', obstacle),
            (2, index_bytes < min_bytes, 'little', 'the index is small'),
            (3, writes_per_hour < min_writes_per_hour, 'little', 'the table is seldom written'),
            (4, scattered IS NULL, 'unknown', coalesce(failure,
             'no recent rows are visible: ask after some writes, as a role that can read the whole table')),
            (5, scattered < 1 / 25.0, 'little', 'keys arrive in order or at few places'),
            (6, true, 'yes', CASE WHEN f.is_fixed_width THEN 'fixed' ELSE 'variable' END
                || '-width keys arrive often and in random order')
        ) v (rank, applies, verdict, reason)
        WHERE applies ORDER BY rank LIMIT 1;

        SELECT NULL, NULL, NULL INTO caveats, switch, undo;
        IF verdict <> 'no' THEN
            caveats := @extschema@.pmbtree_advise_caveats(index, is_hypertable, f.scans);
        END IF;
        IF verdict <> 'no' AND NOT is_hypertable THEN
            switch := ARRAY[format('REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX %s', index)];
            undo := ARRAY[format('REINDEX (METHOD btree, CONCURRENTLY) INDEX %s', index)];
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION pmbtree_advise(bigint, bigint) IS
    'say which btree indexes would gain from pmbtree, and how to switch them';
