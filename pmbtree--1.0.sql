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

REVOKE ALL ON FUNCTION
    pmbtree_check(regclass, boolean),
    pmbtree_flush(regclass),
    pmbtree_stats(regclass),
    pmbtree_shared_bytes()
FROM PUBLIC;

GRANT EXECUTE ON FUNCTION pmbtree_stats(regclass), pmbtree_shared_bytes()
TO pg_stat_scan_tables;
