-- The server's side of 305_bad_blocks.pl.

CREATE TABLESPACE bad LOCATION '';

-- Reading this by TID pushes all else out of shared buffers.
CREATE TABLE filler WITH (fillfactor = 10) AS SELECT repeat('x', 900) FROM generate_series(1, 1000);

CREATE FUNCTION read_filler() RETURNS bigint LANGUAGE sql SET enable_seqscan = off AS $$
    SELECT count((SELECT 1 FROM filler WHERE ctid = format('(%s,1)', i / 5 % 1000)::tid))
    FROM generate_series(0, 20000) i
$$;

-- Insert each key of a range so many times.  One that fails must say to REINDEX.
CREATE FUNCTION insert_each(tab text, low int, high int, times int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    key int;
    hint text;
BEGIN
    FOR key IN SELECT k FROM generate_series(low, high) k, generate_series(1, times) LOOP
        BEGIN
            EXECUTE format('INSERT INTO %I VALUES (%s)', tab, key);
        EXCEPTION WHEN io_error OR index_corrupted THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            ASSERT hint LIKE '%REINDEX%', SQLERRM;
        END;
    END LOOP;
END
$$;

-- The keys of the table "leaf" whose lookups fail, likewise.  The others must find their rows.
CREATE FUNCTION lost_keys() RETURNS SETOF int LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    key int;
    hint text;
    expected tid[];
    tids tid[];
BEGIN
    FOR key, expected IN SELECT k + 0, array_agg(ctid) FROM leaf GROUP BY 1 LOOP
        BEGIN
            tids = ARRAY(SELECT ctid FROM leaf WHERE k = key);
            ASSERT tids @> expected AND cardinality(tids) = cardinality(expected), 'wrong rows for ' || key;
        EXCEPTION WHEN io_error OR index_corrupted THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            ASSERT hint LIKE '%REINDEX%', SQLERRM;
            RETURN NEXT key;
        END;
    END LOOP;
END
$$;
