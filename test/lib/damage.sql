-- The server's side of PmbtreeDamage.pm.

-- Each kind of key gives another layout of leaf, and is the name of a function.
CREATE FUNCTION packed(i int) RETURNS bigint RETURN i * 7919 % 1009;
CREATE FUNCTION posting(i int) RETURNS text RETURN 'key ' || i * 7919 % 101;
CREATE FUNCTION datums(i int) RETURNS float8 RETURN (i * 7919 % 1009) / 7.0;
CREATE FUNCTION long_fences(i int) RETURNS bytea
    RETURN convert_to(repeat('x', 120) || md5(i::text) || repeat('y', i % 5 * 40), 'UTF8');

CREATE TABLE samples (name text, kind text);

CREATE PROCEDURE add_rows(sample text, first int, last int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %I SELECT %I(i) FROM generate_series($1, $2) i',
                   sample, (SELECT kind FROM samples WHERE name = sample))
    USING first, last;
END
$$;

CREATE PROCEDURE make_sample(sample text, kind text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO samples VALUES (sample, kind);
    EXECUTE format('CREATE TABLE %I AS SELECT %I(i) AS k FROM generate_series(1, 300) i', sample, kind);
    EXECUTE format('CREATE INDEX %I ON %I USING pmbtree (k) WITH (t_split = 24, fillfactor = 80)',
                   sample || '_k', sample);
    EXECUTE format('DELETE FROM %I WHERE ctid IN (%L, %L)', sample, '(0,3)', '(1,7)');
END
$$;

-- A digest of a query's rows, in their order, by the one permitted kind of scan.
CREATE FUNCTION digest_by(method text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    digest text;
BEGIN
    PERFORM set_config('enable_' || m, (m = method OR (m, method) = ('indexscan', 'indexonlyscan'))::text, true)
    FROM unnest('{seqscan, indexscan, indexonlyscan, bitmapscan}'::text[]) m;
    EXECUTE format('SELECT md5(array_agg(q)::text) FROM (%s) q', query) INTO digest;
    RETURN digest;
END
$$;

CREATE FUNCTION scan_agrees(sample text, step text) RETURNS boolean LANGUAGE sql AS $$
    SELECT digest_by(method, format(query, sample, keys))
           IS NOT DISTINCT FROM digest_by('seqscan', format(query, sample, keys))
    FROM (SELECT format('ARRAY(SELECT %I(i) FROM generate_series(1, 400, 3) i)', kind)
          FROM samples WHERE name = sample) k (keys),
    (VALUES
        ('forward', 'indexonlyscan', 'SELECT k FROM %I ORDER BY k'),
        ('backward', 'indexscan', 'SELECT k FROM %I ORDER BY k DESC'),
        ('lookups', 'indexscan', 'SELECT ctid FROM %I WHERE k = ANY (%s) ORDER BY ctid'),
        ('bitmap', 'bitmapscan', 'SELECT ctid FROM %I WHERE k IS NOT NULL ORDER BY ctid')
    ) s (name, method, query)
    WHERE name = step
$$;

CREATE FUNCTION try(sample text, step text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    CASE step
        WHEN 'check' THEN PERFORM pmbtree_check((sample || '_k')::regclass, true);
        WHEN 'flush' THEN PERFORM pmbtree_flush((sample || '_k')::regclass);
        WHEN 'insert' THEN CALL add_rows(sample, 401, 600);
        ELSE RETURN CASE WHEN scan_agrees(sample, step) THEN 'ok' ELSE 'wrong rows' END;
    END CASE;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN format('%s: %s / %s / %s', SQLSTATE, SQLERRM, detail, hint);
END
$$;
