\set ECHO none
-- Checks for the regression tests.  A test sets :schema and includes this
-- file, which creates that schema and puts the checks in it.
CREATE SCHEMA :schema;
SET search_path = :schema, public;
SET max_parallel_workers_per_gather = 0;
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION rows_of(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) q)', query) INTO result;
    RETURN result;
END $$;

CREATE FUNCTION plan_of(query text, options text DEFAULT 'COSTS OFF') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    line text;
    plan text := '';
BEGIN
    FOR line IN EXECUTE format('EXPLAIN (%s) %s', options, query) LOOP
        plan := plan || line || E'\n';
    END LOOP;
    RETURN plan;
END $$;

CREATE FUNCTION heap_rows(query text) RETURNS text[] LANGUAGE sql
SET enable_seqscan = on SET enable_sort = on
SET enable_indexscan = off SET enable_bitmapscan = off SET jit = off
AS 'SELECT rows_of(query)';

-- An index scan, with no sort, gives the heap's rows in the same order.
-- Returns their number.
CREATE FUNCTION ordered(query text) RETURNS int LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_sort = off SET enable_incremental_sort = off AS $$
DECLARE
    plan CONSTANT text := plan_of(query);
    found CONSTANT text[] := rows_of(query);
BEGIN
    IF plan ~ 'Sort\n|Seq Scan' OR found <> heap_rows(query) THEN
        RAISE E'no index gives the rows of %\n%', query, plan;
    END IF;
    RETURN cardinality(found);
END $$;

-- Likewise for a bitmap scan, in any order.
CREATE FUNCTION bitmap(query text) RETURNS int LANGUAGE plpgsql
SET enable_seqscan = off SET enable_indexscan = off SET jit = off AS $$
DECLARE
    sorted CONSTANT text := format('SELECT q::text FROM (%s) q ORDER BY 1', query);
    plan CONSTANT text := plan_of(sorted);
    found CONSTANT text[] := rows_of(sorted);
BEGIN
    IF plan ~ 'Seq Scan' OR found <> heap_rows(sorted) THEN
        RAISE E'no bitmap gives the rows of %\n%', query, plan;
    END IF;
    RETURN cardinality(found);
END $$;

-- The sort keys of an index that has default operator classes.
CREATE FUNCTION order_of(index regclass, backward bool) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat(
        '(', pg_get_indexdef(indexrelid, k + 1, false), ')',
        ' COLLATE ' || nullif(indcollation[k], 0)::regcollation,
        (ARRAY[' ASC NULLS LAST', ' DESC NULLS LAST', ' ASC NULLS FIRST', ' DESC NULLS FIRST'])
            [(indoption[k] # (3 * backward::int)) + 1]), ', ' ORDER BY k)
    FROM pg_index, generate_series(0, indnkeyatts - 1) k WHERE indexrelid = index
$$;

-- Scans in both directions find the rows that meet a condition, each at its
-- rank, and so does a bitmap scan if there is a condition.
CREATE FUNCTION matches(index regclass, condition text DEFAULT NULL) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
    source CONSTANT text := (
        SELECT format('%s WHERE %s AND %s', indrelid::regclass, coalesce(condition, 'true'),
                      coalesce(pg_get_expr(indpred, indrelid), 'true'))
        FROM pg_index WHERE indexrelid = index);
BEGIN
    PERFORM ordered(format(
        'SELECT count(*), sum(hashtid(ctid) # rank) FROM '
        '(SELECT ctid, rank() OVER (ORDER BY %s) FROM %s) ranked',
        order_of(index, backward), source))
    FROM unnest('{f,t}'::bool[]) backward;
    IF condition IS NULL THEN
        RETURN cardinality(heap_rows('SELECT FROM ' || source));
    END IF;
    RETURN bitmap('SELECT ctid FROM ' || source);
END $$;

-- The whole index agrees with its table.  Returns the number of rows.
CREATE FUNCTION sound(index regclass) RETURNS int LANGUAGE sql AS $$
    SELECT public.pmbtree_check(index, true);
    SELECT matches(index);
$$;

-- Every field of the error that a statement raises.  Its work is undone.
CREATE FUNCTION error_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
    schema text;
    relation text;
    name text;
BEGIN
    EXECUTE statement;
    RAISE 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT,
        schema = SCHEMA_NAME, relation = TABLE_NAME, name = CONSTRAINT_NAME;
    RETURN concat_ws(E'\n  ', sqlstate || ': ' || sqlerrm, nullif(detail, ''), nullif(hint, ''),
                     nullif(concat_ws('.', schema, relation, name), '..'));
END $$;

-- Text that does not compress.
CREATE FUNCTION noise(seed int, length int) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT left(string_agg(left(encode(sha256(int4send(seed) || int4send(i)), 'base64'), 40), ''
                           ORDER BY i), length)
    FROM generate_series(0, length / 40) i
$$;
\set ECHO all
