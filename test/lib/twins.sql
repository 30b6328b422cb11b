\set ECHO none
-- Runs a script on btree keys and on pmbtree keys, and compares what it leaves.
-- Include regress.sql first.

-- All that the catalogs say of the current schema's keys, but for their method.
CREATE FUNCTION keys_described() RETURNS text LANGUAGE sql AS $$
    WITH relations AS (SELECT * FROM pg_class WHERE relnamespace = current_schema::regnamespace),
    constraints AS (SELECT * FROM pg_constraint WHERE connamespace = current_schema::regnamespace),
    lines (line) AS (
        SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid), conindid::regclass,
                         conislocal, coninhcount, conparentid <> 0, obj_description(oid, 'pg_constraint'))
        FROM constraints
        UNION ALL
        SELECT concat_ws(' ', regexp_replace(pg_get_indexdef(oid), 'USING \w+| WITH .*', '', 'g'),
                         nullif(array_remove(reloptions, 'pmbtree=true'), '{}'), indisprimary, indimmediate, indisvalid,
                         indisclustered, indisreplident, relispartition, reltablespace, obj_description(oid, 'pg_class'))
        FROM relations JOIN pg_index ON indexrelid = oid
        UNION ALL
        SELECT concat_ws(' ', tgrelid::regclass, tgfoid::regproc, tgdeferrable, tginitdeferred, tgconstrindid::regclass)
        FROM relations r JOIN pg_trigger ON tgrelid = r.oid
        UNION ALL
        SELECT concat_ws(' ', attrelid::regclass, attname, attnotnull)
        FROM relations JOIN pg_attribute ON attrelid = oid WHERE relkind IN ('r', 'p') AND attnum > 0
        UNION ALL
        SELECT concat_ws(' ', pg_describe_object(classid, objid, objsubid), deptype,
                         pg_describe_object(refclassid, refobjid, refobjsubid))
        FROM pg_depend
        WHERE refclassid NOT IN ('pg_am'::regclass, 'pg_opclass'::regclass)
          AND (classid = 'pg_class'::regclass AND objid IN (SELECT oid FROM relations)
               OR classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM constraints)))
    SELECT string_agg(line, E'\n' ORDER BY line) FROM lines
$$;

-- Runs a script in a schema that is then rolled back.  Returns the description of
-- its keys, or the SQLSTATE that stopped it.
CREATE FUNCTION outcome_with(method text, script text) RETURNS text LANGUAGE plpgsql
SET client_min_messages = warning AS $$
DECLARE
    result text;
    wrong text;
BEGIN
    CREATE SCHEMA twin;
    PERFORM set_config('search_path', 'twin, ' || current_setting('search_path'), true);
    EXECUTE replace(replace(script, '@key', format('pmbtree = %s', (method = 'pmbtree')::text)), '@method', method);
    SET CONSTRAINTS ALL IMMEDIATE;

    SELECT string_agg(relname, ', ') INTO wrong
    FROM pg_class c JOIN pg_am a ON a.oid = relam
    WHERE relnamespace = 'twin'::regnamespace AND amtype = 'i' AND relname NOT LIKE '%btree%'
      AND (amname <> method OR coalesce('pmbtree=true' = ANY (reloptions), false) <> (method = 'pmbtree')
           AND EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype IN ('p', 'u')));
    ASSERT wrong IS NULL, 'wrong method or parameter: ' || wrong;
    PERFORM public.pmbtree_check(c.oid, true)
    FROM pg_class c JOIN pg_am a ON a.oid = relam
    WHERE relnamespace = 'twin'::regnamespace AND relkind = 'i' AND amname = 'pmbtree';

    result := keys_described();
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN 'ok' || coalesce(E'\n' || result, '');
    WHEN OTHERS THEN RETURN sqlstate || E'\n' || sqlerrm;
END $$;

-- A script has the same outcome with both methods, which is success or else the
-- given SQLSTATE.  In it "@key" stands for the parameter, and "@method" for the
-- method.  An index that is always a btree has "btree" in its name.  Servers
-- older than "since" skip the script.
CREATE PROCEDURE as_btree(script text, state text DEFAULT 'ok', since int DEFAULT 15) LANGUAGE plpgsql AS $$
DECLARE
    theirs text;
    ours text;
BEGIN
    IF current_setting('server_version_num')::int < since * 10000 THEN
        RETURN;
    END IF;
    theirs := outcome_with('btree', script);
    ours := outcome_with('pmbtree', script);
    IF split_part(theirs, E'\n', 1) <> state OR split_part(ours, E'\n', 1) <> state OR state = 'ok' AND ours <> theirs THEN
        RAISE E'btree: %\npmbtree: %', theirs, ours;
    END IF;
END $$;
\set ECHO all
