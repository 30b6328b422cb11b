/* pmbtree--1.0.sql */

\echo Use "CREATE EXTENSION pmbtree" to load this file. \quit

--
-- The access method
--

CREATE FUNCTION pmbtree_handler(internal) RETURNS index_am_handler
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE ACCESS METHOD pmbtree TYPE INDEX HANDLER @extschema@.pmbtree_handler;
COMMENT ON ACCESS METHOD pmbtree IS 'write-optimized ordered index (LodgeTree)';

--
-- Operator classes
--
-- Each is a copy, under the same name, of one of btree's.  The helpers ignore
-- catalog rows whose OID is above "newest".
--

-- The members of a btree family that its mirror lacks, as DDL items.
-- class_type is set for those that a class of that type cannot do without.
CREATE FUNCTION pmbtree_missing_members(source oid, mirror oid, newest oid)
RETURNS TABLE (item text, class_type oid)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('OPERATOR %s %s', amopstrategy, amopopr::regoperator),
           CASE WHEN amoplefttype = amoprighttype THEN amoplefttype END
    FROM pg_amop
    WHERE amopfamily = source AND oid <= newest
      AND (amopstrategy, amoplefttype, amoprighttype) NOT IN (
          SELECT amopstrategy, amoplefttype, amoprighttype
          FROM pg_amop WHERE amopfamily = mirror)
    UNION ALL
    SELECT format('FUNCTION %s (%s, %s) %s', amprocnum, amproclefttype::regtype,
                  amprocrighttype::regtype, amproc::regprocedure),
           CASE WHEN amproclefttype = amprocrighttype AND amprocnum = 1
                THEN amproclefttype END
    FROM pg_amproc
    WHERE amprocfamily = source AND oid <= newest
      AND (amprocnum, amproclefttype, amprocrighttype) NOT IN (
          SELECT amprocnum, amproclefttype, amprocrighttype
          FROM pg_amproc WHERE amprocfamily = mirror)
$$;

-- The schema for the mirror of an object: the object's own, so that a name
-- which finds btree's class finds ours.  But pg_dump skips pg_catalog, so only
-- what CREATE EXTENSION makes again may go there.
CREATE FUNCTION pmbtree_mirror_schema(source oid, source_schema oid)
RETURNS regnamespace
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN source >= 16384 AND source_schema = 'pg_catalog'::regnamespace
                THEN extnamespace ELSE source_schema END
    FROM pg_extension WHERE extname = 'pmbtree'
$$;

-- Finds or creates the mirror of a btree family.  It is recognized by its
-- classes first, because the source may have moved to another schema.
CREATE FUNCTION pmbtree_mirror_family(source oid) RETURNS oid
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    am CONSTANT oid := (SELECT oid FROM pg_am WHERE amname = 'pmbtree');
    family name;
    home regnamespace;
    mirror oid;
BEGIN
    SELECT m.opcfamily INTO mirror
    FROM pg_opclass s
    JOIN pg_opclass m USING (opcname, opcintype)
    JOIN pg_amop so ON so.amopfamily = s.opcfamily
    JOIN pg_amop mo ON mo.amopfamily = m.opcfamily AND mo.amopopr = so.amopopr
    WHERE s.opcfamily = source AND m.opcmethod = am
      AND so.amopstrategy = 1 AND mo.amopstrategy = 1;
    IF FOUND THEN
        RETURN mirror;
    END IF;

    SELECT opfname, @extschema@.pmbtree_mirror_schema(oid, opfnamespace)
    INTO family, home FROM pg_opfamily WHERE oid = source;
    LOOP
        SELECT oid INTO mirror FROM pg_opfamily
        WHERE opfmethod = am AND opfname = family AND opfnamespace = home;
        IF FOUND THEN
            RETURN mirror;
        END IF;
        EXECUTE format('CREATE OPERATOR FAMILY %s.%I USING pmbtree', home, family);
    END LOOP;
END
$$;

-- Adds what the mirror of a btree family lacks, and returns the new classes.
CREATE FUNCTION pmbtree_mirror_classes(source oid, newest oid) RETURNS SETOF text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    am CONSTANT oid := (SELECT oid FROM pg_am WHERE amname = 'pmbtree');
    mirror CONSTANT oid := @extschema@.pmbtree_mirror_family(source);
    family CONSTANT text := (SELECT format('%s.%I', opfnamespace::regnamespace, opfname)
                             FROM pg_opfamily WHERE oid = mirror);
    class record;
    items text;
BEGIN
    FOR class IN
        SELECT format('%s.%I', @extschema@.pmbtree_mirror_schema(oid, opcnamespace),
                      opcname) AS name,
               opcintype::regtype AS type,
               coalesce(nullif(opckeytype, 0), opcintype)::regtype AS storage,
               opcdefault AND opcintype NOT IN (
                   SELECT opcintype FROM pg_opclass
                   WHERE opcmethod = am AND opcdefault) AS is_default
        FROM pg_opclass
        WHERE opcfamily = source AND oid <= newest
          AND opcname NOT IN (SELECT opcname FROM pg_opclass WHERE opcfamily = mirror)
        ORDER BY opcdefault DESC, opcname
    LOOP
        -- A type's second class, like varchar_ops, finds its members taken.
        SELECT string_agg(item || ', ', '') INTO items
        FROM @extschema@.pmbtree_missing_members(source, mirror, newest)
        WHERE class_type = class.type;
        EXECUTE format('CREATE OPERATOR CLASS %s %s FOR TYPE %s USING pmbtree '
                       'FAMILY %s AS %s STORAGE %s',
                       class.name, CASE WHEN class.is_default THEN 'DEFAULT' END,
                       class.type, family, items, class.storage);
        RETURN NEXT class.name;
    END LOOP;

    SELECT string_agg(item, ', ') INTO items
    FROM @extschema@.pmbtree_missing_members(source, mirror, newest);
    IF items IS NOT NULL THEN
        EXECUTE format('ALTER OPERATOR FAMILY %s USING pmbtree ADD %s', family, items);
    END IF;
END
$$;

CREATE FUNCTION pmbtree_mirror_opclasses(builtin_only boolean DEFAULT false)
RETURNS SETOF text
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT @extschema@.pmbtree_mirror_classes(f.oid, newest)
    FROM pg_opfamily f
    JOIN pg_am a ON a.oid = f.opfmethod,
    CAST(CASE WHEN builtin_only THEN 16383 ELSE 4294967295 END AS oid) AS newest
    WHERE a.amname = 'btree' AND f.oid <= newest
      AND f.opfnamespace <> pg_my_temp_schema()
      AND NOT pg_is_other_temp_schema(f.opfnamespace)
    ORDER BY f.opfname, f.oid
$$;
COMMENT ON FUNCTION pmbtree_mirror_opclasses(boolean) IS
    'give pmbtree every btree operator class that it lacks';

REVOKE ALL ON FUNCTION
    pmbtree_missing_members(oid, oid, oid),
    pmbtree_mirror_schema(oid, oid),
    pmbtree_mirror_family(oid),
    pmbtree_mirror_classes(oid, oid),
    pmbtree_mirror_opclasses(boolean)
FROM PUBLIC;

-- Mirrors of other extensions' classes must not become members of this one:
-- a restore could create it first, and dropping theirs would drop it too.
SELECT @extschema@.pmbtree_mirror_opclasses(true);

--
-- Inspection and maintenance
--

CREATE FUNCTION pmbtree_check(index regclass, heapallindexed boolean DEFAULT false)
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_check(regclass, boolean) IS
    'raise an error if a pmbtree index is corrupted';

CREATE FUNCTION pmbtree_flush(index regclass) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
COMMENT ON FUNCTION pmbtree_flush(regclass) IS
    'write out the surrogate buffers of a pmbtree index and retire its log';

CREATE FUNCTION pmbtree_stats(
    index regclass,
    OUT entries bigint,
    OUT leaves bigint,
    OUT nodes bigint,
    OUT buffered_entries bigint,
    OUT pool_bytes bigint,
    OUT free_bytes bigint,
    OUT shared_bytes bigint,
    OUT log_bytes bigint,
    OUT is_pmem boolean,
    OUT flushes bigint,
    OUT leaf_splits bigint,
    OUT leaf_rewrites bigint,
    OUT leaf_merges bigint,
    OUT adding_splits bigint,
    OUT normal_splits bigint,
    OUT reducing_splits bigint,
    OUT retired_versions bigint)
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_stats(regclass) IS
    'sizes of a pmbtree index, and counts of its work since it was loaded';

CREATE FUNCTION pmbtree_shared_bytes() RETURNS bigint
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;
COMMENT ON FUNCTION pmbtree_shared_bytes() IS
    'shared memory in use by all pmbtree indexes of the cluster';

CREATE FUNCTION pmbtree_leaves(
    index regclass,
    OUT node integer,
    OUT temperature real,
    OUT buffer_room integer,
    OUT leaf bigint,
    OUT page bigint,
    OUT entries integer,
    OUT slots integer,
    OUT sorted_slots integer,
    OUT buffered_slots integer,
    OUT dead_slots integer,
    OUT hinted_slots integer,
    OUT packed boolean,
    OUT prefix_bytes integer,
    OUT fence_columns integer,
    OUT fence text)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_leaves(regclass) IS
    'the last-level nodes of a pmbtree index and their leaves, in key order';

CREATE FUNCTION pmbtree_activity(
    OUT indexrelid oid,
    OUT filenode oid,
    OUT shared_bytes bigint,
    OUT nodes bigint,
    OUT hot_nodes bigint,
    OUT leaves bigint,
    OUT mirrored_leaves bigint,
    OUT buffered_entries bigint,
    OUT buffer_fill double precision,
    OUT log_bytes bigint,
    OUT log_start timestamptz,
    OUT counted_since timestamptz,
    OUT flushes bigint,
    OUT leaf_splits bigint,
    OUT leaf_rewrites bigint,
    OUT leaf_merges bigint,
    OUT adding_splits bigint,
    OUT normal_splits bigint,
    OUT reducing_splits bigint,
    OUT retired_versions bigint,
    OUT inserted_bytes bigint,
    OUT line_stores bigint,
    OUT lines_written bigint,
    OUT xplines_written bigint,
    OUT pages_written bigint,
    OUT leaf_reads bigint,
    OUT buffer_hits bigint,
    OUT sole_hits bigint,
    OUT mirror_hits bigint,
    OUT order_hits bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;
COMMENT ON FUNCTION pmbtree_activity() IS 'the source of pg_stat_pmbtree';

CREATE VIEW pg_stat_pmbtree AS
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
       a.sole_hits, a.mirror_hits, a.order_hits, a.counted_since
FROM pg_catalog.pg_index i
JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
JOIN pg_catalog.pg_class t ON t.oid = i.indrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_am am ON am.oid = c.relam
LEFT JOIN @extschema@.pmbtree_activity() a
       ON a.indexrelid = c.oid AND a.filenode = c.relfilenode
WHERE am.amname = 'pmbtree'::pg_catalog.name AND c.relkind = 'i'::pg_catalog."char";
COMMENT ON VIEW pg_stat_pmbtree IS 'state and work of each pmbtree index of this database';
GRANT SELECT ON pg_stat_pmbtree TO PUBLIC;

CREATE FUNCTION pmbtree_stat_reset(index regclass DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C;
COMMENT ON FUNCTION pmbtree_stat_reset(regclass) IS
    'zero the counters of one pmbtree index, or of all in this database';

REVOKE ALL ON FUNCTION
    pmbtree_leaves(regclass),
    pmbtree_stat_reset(regclass),
    pmbtree_check(regclass, boolean),
    pmbtree_flush(regclass),
    pmbtree_stats(regclass),
    pmbtree_shared_bytes()
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION pmbtree_stats(regclass), pmbtree_shared_bytes()
TO pg_stat_scan_tables;

--
-- The advisor
--
-- It runs with the caller's rights, so it sees only the statistics that the
-- caller may.  Its fixed search_path makes every name come out qualified.
--

-- An index with all its partitions.
CREATE FUNCTION pmbtree_advise_members(root regclass)
RETURNS TABLE (member regclass, parent regclass, level int, is_leaf boolean)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT relid, parentrelid, level, isleaf FROM pg_partition_tree(root)
    UNION ALL
    SELECT root, NULL, 0, true FROM pg_class WHERE oid = root AND relkind = 'i'
$$;

-- What the statistics say about the keys of an unpartitioned index.
--
-- Inserts land at one place for each combination of values in the columns
-- before the first that rises or falls with the table's physical order.
CREATE FUNCTION pmbtree_advise_keys(
    leaf regclass,
    OUT insertion_points float8,
    OUT key_bytes int,
    OUT is_fixed_width boolean,
    OUT rows_a_leading_value float8)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    in_order boolean := false;
    key record;
BEGIN
    SELECT 1, 0, true INTO insertion_points, key_bytes, is_fixed_width;
    FOR key IN
        SELECT a.attnum, i.indnkeyatts, s.correlation, t.reltuples,
               source.attlen > 0 AS is_fixed_width,
               CASE WHEN source.attlen > 0 THEN source.attlen ELSE s.avg_width END AS width,
               greatest(1, s.n_distinct, -s.n_distinct * t.reltuples) AS distinct_values,
               s.attname IS NOT NULL AS is_analyzed
        FROM pg_index i
        JOIN pg_class t ON t.oid = i.indrelid
        JOIN pg_attribute a ON a.attrelid = leaf
        -- The statistics of an expression are kept under the index.
        JOIN pg_attribute source ON
            source.attrelid = CASE i.indkey[a.attnum - 1] WHEN 0 THEN leaf::oid ELSE t.oid END
            AND source.attnum = coalesce(nullif(i.indkey[a.attnum - 1], 0), a.attnum)
        JOIN pg_class c ON c.oid = source.attrelid
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN LATERAL (
            SELECT * FROM pg_stats
            WHERE schemaname = n.nspname AND tablename = c.relname
              AND attname = source.attname AND NOT inherited
            LIMIT 1) s ON true
        WHERE i.indexrelid = leaf
        ORDER BY a.attnum
    LOOP
        key_bytes := key_bytes + coalesce(key.width, 0);
        is_fixed_width := is_fixed_width AND key.is_fixed_width;
        CONTINUE WHEN in_order OR key.attnum > key.indnkeyatts;
        IF NOT key.is_analyzed THEN
            insertion_points := NULL;
            RETURN;
        END IF;
        IF key.attnum = 1 AND key.indnkeyatts > 1 THEN
            rows_a_leading_value := key.reltuples / key.distinct_values;
        END IF;
        -- A column of few values looks ordered whenever one of them dominates.
        in_order := coalesce(abs(key.correlation) >= 0.9, false) AND key.distinct_values > 100;
        IF NOT in_order THEN
            insertion_points := least(insertion_points * key.distinct_values, key.reltuples);
        END IF;
    END LOOP;
END
$$;

-- Why an index must stay a btree, or NULL if it need not.
CREATE FUNCTION pmbtree_advise_obstacle(root regclass) RETURNS text
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT obstacle
    FROM @extschema@.pmbtree_advise_members(root) m
    JOIN pg_index i ON i.indexrelid = m.member
    JOIN pg_class t ON t.oid = i.indrelid
    LEFT JOIN pg_constraint c ON c.conindid = m.member AND c.contype IN ('p', 'u', 'x'),
    CAST(current_setting('server_version_num')::int < 180000 AS boolean) AS before_18,
    LATERAL (VALUES
        (1, NOT i.indisvalid, 'the index is not valid'),
        (2, EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass
                    AND objid = t.oid AND deptype = 'e'),
         'the table belongs to an extension'),
        (3, EXISTS (SELECT FROM pg_constraint WHERE conindid = m.member AND contype = 'f'),
         'a foreign key depends on the index'),
        (4, c.contype = 'x', 'an exclusion constraint cannot be rebuilt concurrently'),
        (5, c.condeferrable, 'only a constraint can be deferred, and that needs a btree'),
        (6, c.oid IS NOT NULL AND (t.relkind = 'p' OR m.level > 0),
         'a constraint on a partitioned table cannot be put back concurrently'),
        (7, EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_constraint'::regclass
                    AND refobjid = c.oid AND deptype = 'n'),
         'a view or a function depends on the primary key'),
        (8, before_18 AND (i.indisreplident OR i.indisprimary AND t.relreplident = 'd' AND (
                t.oid IN (SELECT srrelid FROM pg_subscription_rel) OR
                EXISTS (SELECT FROM pg_publication p, pg_get_publication_tables(p.pubname) r
                        WHERE (p.pubupdate OR p.pubdelete) AND (r.relid = t.oid OR
                            r.relid IN (SELECT relid FROM pg_partition_ancestors(t.oid)))))),
         'a replica identity needs a btree before PostgreSQL 18'),
        (9, before_18 AND current_setting('server_version_num')::int >= 160000
                AND i.indpred IS NULL AND i.indkey[0] <> 0
                AND t.oid IN (SELECT srrelid FROM pg_subscription_rel)
                AND NOT EXISTS (SELECT FROM pg_index k
                                WHERE k.indrelid = t.oid AND (k.indisprimary OR k.indisreplident)),
         'a subscriber with no key finds rows only through a btree before PostgreSQL 18'),
        (10, before_18 AND i.indisunique AND t.relkind = 'p',
         'a unique index on a partitioned table needs a btree before PostgreSQL 18'),
        (11, before_18 AND i.indisunique AND t.relkind = 'm',
         'REFRESH CONCURRENTLY needs a unique btree before PostgreSQL 18'),
        (12, t.relkind = 'p' AND EXISTS (
                SELECT FROM pg_inherits JOIN pg_foreign_table ON ftrelid = inhrelid
                WHERE inhparent = t.oid),
         'an index built partition by partition never becomes valid beside a foreign one'),
        (13, EXISTS (
                SELECT FROM pg_opclass b
                WHERE b.oid = ANY (i.indclass) AND NOT EXISTS (
                    SELECT FROM pg_opclass p JOIN pg_am a ON a.oid = p.opcmethod
                    WHERE a.amname = 'pmbtree'
                      AND (p.opcname, p.opcintype, p.opcdefault) =
                          (b.opcname, b.opcintype, b.opcdefault)
                      AND (b.opcdefault OR p.opcnamespace = b.opcnamespace)
                      AND NOT EXISTS (
                          SELECT amopopr FROM pg_amop WHERE amopfamily = b.opcfamily
                          EXCEPT
                          SELECT amopopr FROM pg_amop WHERE amopfamily = p.opcfamily))),
         'pmbtree lacks operators that plans may use; pmbtree_mirror_opclasses() adds them')
    ) obstacles (rank, applies, obstacle)
    WHERE applies
    ORDER BY rank
    LIMIT 1
$$;

-- What an index goes by while it stands beside the one that it will replace.
CREATE FUNCTION pmbtree_advise_spare(member regclass, OUT bare text, OUT qualified text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'pmbtree_switch_' || oid, relnamespace::regnamespace || '.pmbtree_switch_' || oid
    FROM pg_class WHERE oid = member
$$;

-- The statement that builds a copy of a btree with the given method.  Core's
-- definition is cut by lengths, because a quoted name can contain any keyword.
CREATE FUNCTION pmbtree_advise_copy(member regclass, method text) RETURNS text
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat(
        verb, CASE c.relkind WHEN 'i' THEN 'CONCURRENTLY ' END,
        (@extschema@.pmbtree_advise_spare(member)).bare, target, method,
        CASE WHEN c.reloptions IS NULL THEN middle
             ELSE regexp_replace(middle, ' WITH \([^()]*\)$', '') END,
        (SELECT ' WITH (' || string_agg(format('%s = %L', option_name, option_value), ', ') || ')'
         FROM pg_options_to_table(c.reloptions)
         WHERE option_name IN ('fillfactor', 'deduplicate_items')),
        (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid = c.reltablespace),
        predicate)
    FROM pg_class c
    JOIN pg_index i ON i.indexrelid = c.oid,
    concat('CREATE ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, 'INDEX ') AS verb,
    concat(' ON ', CASE c.relkind WHEN 'I' THEN 'ONLY ' END, i.indrelid::regclass, ' USING ')
        AS target,
    concat(' WHERE ' || pg_get_expr(i.indpred, i.indrelid)) AS predicate,
    substr(pg_get_indexdef(c.oid), length(verb || quote_ident(c.relname) || target || 'btree') + 1)
        AS rest,
    "left"(rest, length(rest) - length(predicate)) AS middle
    WHERE c.oid = member
$$;

-- The statements that replace an index by one with the given method and the
-- same name.  With btree they undo the switch, and restore a constraint.
CREATE FUNCTION pmbtree_advise_statements(root regclass, method text) RETURNS text[]
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(statement ORDER BY step, m.level DESC, m.member::text COLLATE "C", statement)
    FROM @extschema@.pmbtree_advise_members(root) m
    JOIN pg_class c ON c.oid = m.member
    JOIN pg_index i ON i.indexrelid = m.member
    JOIN pg_class t ON t.oid = i.indrelid
    LEFT JOIN pg_constraint k ON k.conindid = m.member AND k.contype IN ('p', 'u'),
    @extschema@.pmbtree_advise_spare(m.member) AS spare,
    format('ALTER TABLE %s ', t.oid::regclass) AS alter_table,
    LATERAL (SELECT k.oid IS NOT NULL AND method <> 'btree' AS drops_constraint,
                    k.oid IS NOT NULL AND method = 'btree' AS adds_constraint,
                    i.indisprimary AND t.relreplident = 'd'
                        AND current_setting('server_version_num')::int >= 180000
                        AS is_default_identity) f,
    LATERAL (
        VALUES
        (1, true, @extschema@.pmbtree_advise_copy(m.member, method)),
        (2, m.level > 0, format('ALTER INDEX %s ATTACH PARTITION %s',
            (@extschema@.pmbtree_advise_spare(m.parent)).qualified, spare.qualified)),
        -- The planner's statistics on an expression go with the old index.
        (4, m.is_leaf AND i.indexprs IS NOT NULL, format('ANALYZE %s', t.oid::regclass)),
        (5, i.indisreplident OR is_default_identity,
            alter_table || 'REPLICA IDENTITY USING INDEX ' || spare.bare),
        (6, i.indisclustered, alter_table || 'CLUSTER ON ' || spare.bare),
        (7, m.level = 0, CASE
            WHEN drops_constraint THEN alter_table || format('DROP CONSTRAINT %I', k.conname)
            WHEN c.relkind = 'I' THEN format('DROP INDEX %s', root)
            ELSE format('DROP INDEX CONCURRENTLY %s', root) END),
        (8, true, CASE
            WHEN adds_constraint THEN alter_table || format('ADD CONSTRAINT %I %s USING INDEX %s',
                k.conname, CASE k.contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, spare.bare)
            ELSE format('ALTER INDEX %s RENAME TO %I', spare.qualified, c.relname) END),
        (9, adds_constraint AND is_default_identity, alter_table || 'REPLICA IDENTITY DEFAULT'),
        (10, true, format('COMMENT ON INDEX %s IS ', m.member)
            || quote_literal(obj_description(m.member, 'pg_class'))),
        (11, adds_constraint, format('COMMENT ON CONSTRAINT %I ON %s IS ', c.relname, t.oid::regclass)
            || quote_literal(obj_description(k.oid, 'pg_constraint')))
        UNION ALL
        SELECT 3, attstattarget >= 0, format('ALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s',
                                             spare.qualified, attnum, attstattarget)
        FROM pg_attribute WHERE attrelid = m.member
    ) steps (step, applies, statement)
    WHERE applies AND statement IS NOT NULL
$$;

-- What to know before making the switch.
CREATE FUNCTION pmbtree_advise_caveats(root regclass, scans numeric, rows_a_leading_value float8)
RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(array_agg(caveat ORDER BY rank), '{}')
    FROM pg_index i
    JOIN pg_class t ON t.oid = i.indrelid
    LEFT JOIN pg_constraint c ON c.conindid = root AND c.contype IN ('p', 'u'),
    CAST(current_setting('server_version_num')::int < 180000 AS boolean) AS before_18,
    LATERAL (VALUES
        (1, t.relkind = 'p',
         'DROP INDEX briefly takes ACCESS EXCLUSIVE on the table and all its partitions'),
        (2, c.oid IS NOT NULL, 'ALTER TABLE briefly takes ACCESS EXCLUSIVE on the table'),
        (3, c.oid IS NOT NULL,
         'gives up ON CONFLICT ON CONSTRAINT; ON CONFLICT (columns) still works'),
        (4, i.indisprimary, 'gives up the primary key that tools and GROUP BY look for'),
        (5, before_18 AND i.indisunique AND i.indpred IS NULL AND i.indexprs IS NULL,
         'gives up being a foreign key''s target or a replica identity before PostgreSQL 18'),
        (6, rows_a_leading_value >= 1000,
         'a row comparison such as (a, b) > (1, 2) reads every entry that has a = 1'),
        (7, i.indisclustered, 'CLUSTER will scan the index, where it may now sort the table'),
        (8, scans = 0 AND NOT i.indisunique,
         'no query on this server has used the index: dropping it may be better')
    ) caveats (rank, applies, caveat)
    WHERE i.indexrelid = root AND applies
$$;

-- The figures of an index, summed over its partitions.  A 4 kB leaf takes 330
-- bytes of shared memory, holds up to 320 entries of a key, a TID and a
-- fingerprint, and is four fifths full.
CREATE FUNCTION pmbtree_advise_figures(
    root regclass,
    OUT index_bytes bigint,
    OUT shared_bytes bigint,
    OUT writes numeric,
    OUT scans numeric,
    OUT insertion_points float8,
    OUT key_bytes int,
    OUT is_fixed_width boolean,
    OUT rows_a_leading_value float8)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(pg_relation_size(member)), 0),
           coalesce(sum(330 * ceil(greatest(c.reltuples, 1) /
                                   (0.8 * least(320, 4096.0 / (k.key_bytes + 7))))), 0),
           coalesce(sum(pg_stat_get_tuples_inserted(indrelid) + pg_stat_get_tuples_updated(indrelid)
                        - pg_stat_get_tuples_hot_updated(indrelid)), 0),
           sum(pg_stat_get_numscans(member)),
           max(k.insertion_points), max(k.key_bytes), bool_and(k.is_fixed_width),
           max(k.rows_a_leading_value)
    FROM @extschema@.pmbtree_advise_members(root)
    JOIN pg_class c ON c.oid = member
    JOIN pg_index ON indexrelid = member,
    @extschema@.pmbtree_advise_keys(member) k
    WHERE is_leaf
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
    undo text[])
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
-- The statements must mean the same in any session that runs them.
SET quote_all_identifiers = off SET standard_conforming_strings = on
SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 1
SET jit = off
AS $$
DECLARE
    -- A database has no time of its own until its counters are first reset.
    hours CONSTANT numeric := greatest(1, extract(epoch FROM now() - coalesce(
        (SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()),
        (SELECT stats_reset FROM pg_stat_bgwriter)))) / 3600;
    max_memory CONSTANT bigint := pg_size_bytes(current_setting('pmbtree.max_memory', true));
    is_constraint boolean;
    f record;
BEGIN
    FOR index, is_constraint IN
        SELECT c.oid, EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype <> 'f')
        FROM pg_class c
        JOIN pg_am a ON a.oid = c.relam
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE a.amname = 'btree' AND NOT c.relispartition
          AND n.nspname !~ '^(pg_|information_schema$)'
        ORDER BY n.nspname, c.relname
    LOOP
        SELECT * INTO f FROM @extschema@.pmbtree_advise_figures(index);
        index_bytes := f.index_bytes;
        shared_bytes := f.shared_bytes;
        writes_per_hour := f.writes / hours;

        SELECT v.verdict, v.reason INTO verdict, reason
        FROM @extschema@.pmbtree_advise_obstacle(index) AS obstacle,
        LATERAL (VALUES
            (1, obstacle IS NOT NULL, 'no', obstacle),
            (2, shared_bytes > max_memory, 'no', 'it would need more than pmbtree.max_memory'),
            (3, index_bytes < min_bytes, 'little', 'the index is small'),
            (4, f.insertion_points IS NULL, 'unknown',
             'no statistics are visible: ANALYZE the table, and ask as its owner'),
            (5, f.insertion_points < 1000, 'little', 'keys arrive in order or at few places'),
            (6, writes_per_hour < min_writes_per_hour, 'little', 'the table is seldom written'),
            (7, f.key_bytes > 256, 'little', 'keys are too long for a buffer to hold many'),
            (8, true, CASE WHEN is_constraint THEN 'alternative' ELSE 'yes' END, concat(
                CASE WHEN f.is_fixed_width THEN 'fixed' ELSE 'variable' END,
                '-width keys arrive often and in random order',
                CASE WHEN is_constraint THEN
                    '; the constraint needs a btree, but a unique index can replace it' END))
        ) v (rank, applies, verdict, reason)
        WHERE applies ORDER BY rank LIMIT 1;

        IF verdict = 'no' THEN
            SELECT NULL, NULL, NULL INTO caveats, switch, undo;
        ELSE
            caveats := @extschema@.pmbtree_advise_caveats(index, f.scans, f.rows_a_leading_value);
            switch := @extschema@.pmbtree_advise_statements(index, 'pmbtree');
            undo := @extschema@.pmbtree_advise_statements(index, 'btree');
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION pmbtree_advise(bigint, bigint) IS
    'say which btree indexes would gain from pmbtree, and how to switch them';
