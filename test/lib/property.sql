-- The checks of the property test.  The table "ours" has a pmbtree index and
-- its twin "theirs" a btree.  In a statement, $t stands for either table.

-- Turns off every kind of scan and join but those that a mode is to test.
CREATE FUNCTION use_mode(mode text) RETURNS void LANGUAGE sql AS $$
    SELECT count(set_config(name, value, true)) FROM (VALUES
        ('enable_seqscan', (mode = 'heap')::text),
        ('enable_sort', (mode IN ('heap', 'bitmap', 'merge'))::text),
        ('enable_indexscan', (mode NOT IN ('heap', 'bitmap'))::text),
        ('enable_bitmapscan', (mode = 'bitmap')::text),
        ('enable_mergejoin', (mode = 'merge')::text),
        ('enable_nestloop', (mode <> 'merge')::text),
        ('cpu_tuple_cost', CASE mode WHEN 'parallel' THEN '1' ELSE '0.01' END),
        ('max_parallel_workers_per_gather', (2 * (mode = 'parallel')::int)::text)
    ) settings (name, value)
$$;

CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    line text;
    plan text := '';
BEGIN
    FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
        plan := plan || left(line, 200) || E'\n';
    END LOOP;
    RETURN plan;
END $$;

-- The rows of a query, whatever their order.
CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT count(*) || ' rows, hash ' ||
                             coalesce(sum(hashtextextended(q::text, 0)), 0)
                      FROM (%s) q$q$, query) INTO result;
    RETURN result;
END $$;

-- The kinds of plan that reach the index, which the test must all meet.
CREATE TABLE plan_kinds (kind, pattern) AS VALUES
    ('forward scan', 'Index Scan using ours_i'),
    ('backward scan', 'Index Scan Backward using ours_i'),
    ('index-only scan', 'Index Only Scan using ours_i'),
    ('backward index-only scan', 'Index Only Scan Backward using ours_i'),
    ('bitmap scan', 'Bitmap Index Scan on ours_i'),
    ('parallel scan', 'Parallel Index[^\n]* ours_i'),
    ('array condition', 'Index Cond: [^\n]* ANY '),
    ('row comparison', 'Index Cond: [^\n]*ROW\('),
    ('skip scan', 'Index Cond: \(+c[1-9]'),
    ('inner side of a merge join', 'Merge Join.*Function Scan.*\n  ->  Index[^\n]* ours_i'),
    ('inner side of a nested loop', 'Nested Loop.*Index Cond: [^\n]*\(n\.n\)');

-- The index, the heap and btree give the same answer.  Returns kinds of plan.
CREATE FUNCTION check_query(mode text, query text) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    ours CONSTANT text := replace(query, '$t', 'ours');
    theirs CONSTANT text := replace(query, '$t', 'theirs');
    plan text;
    from_heap text;
    from_index text;
    from_btree text;
BEGIN
    PERFORM use_mode('heap');
    from_heap := digest(ours);
    PERFORM use_mode(mode);
    plan := plan_of(ours);
    from_index := digest(ours);
    from_btree := digest(theirs);

    -- The btree of 17.10 can return rows that fail a row comparison.  Its table must still agree.
    IF from_btree <> from_heap AND current_setting('server_version_num') LIKE '17%' AND plan_of(theirs) ~ 'Index Cond: .*ROW\(' THEN
        PERFORM use_mode('heap');
        from_btree := digest(theirs);
        PERFORM use_mode(mode);
    END IF;
    IF from_index <> from_heap OR from_index <> from_btree THEN
        RAISE E'heap: %; pmbtree: %; btree: %\n%\n%',
            from_heap, from_index, from_btree, ours, plan;
    END IF;
    IF mode = 'index' AND plan ~ 'Sort|Seq Scan' AND plan_of(theirs) !~ 'Sort|Seq Scan' THEN
        RAISE E'only btree can serve this query\n%\n%', ours, plan;
    END IF;
    PERFORM use_mode('heap');
    RETURN QUERY SELECT kind FROM plan_kinds WHERE plan ~ pattern;
END $$;

CREATE FUNCTION outcome(statement text, target text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    changed bigint;
    detail text;
BEGIN
    EXECUTE replace(statement, '$t', target);
    GET DIAGNOSTICS changed = ROW_COUNT;
    RETURN changed || ' rows';
EXCEPTION
    WHEN program_limit_exceeded THEN
        RETURN 'too long';
    WHEN unique_violation THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        RETURN replace(sqlerrm, target, '$t') || ': ' || detail;
END $$;

-- A write does the same to both tables.  pmbtree must take every key that
-- btree takes, and is not offered the others.  A row that is both a duplicate
-- and too long may be refused for either reason.
CREATE FUNCTION write(statement text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    theirs CONSTANT text := outcome(statement, 'theirs');
    ours text;
BEGIN
    IF theirs <> 'too long' THEN
        ours := outcome(statement, 'ours');
        IF ours <> theirs AND NOT (ours = 'too long' AND theirs LIKE 'duplicate%') THEN
            RAISE E'pmbtree: %; btree: %\n%', ours, theirs, statement;
        END IF;
    END IF;
END $$;

-- Writes to the ids from low to high, which $ids stands for, so many at a time.
CREATE FUNCTION write(statement text, low int, high int, step int) RETURNS void
LANGUAGE sql AS $$
    SELECT count(write(replace(statement, '$ids', id || ', ' || least(id + step - 1, high))))
    FROM generate_series(low, high, step) id
$$;

-- A scroll cursor finds at each position what it found there on its first
-- pass, although the index is written to after a third of the moves.
CREATE FUNCTION check_cursor(query text, moves int[], interruption text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    scan refcursor;
    listing text[] := '{}';
    item text;
    place int := 0;
BEGIN
    PERFORM use_mode('index');
    OPEN scan SCROLL FOR EXECUTE replace(query, '$t', 'ours');
    LOOP
        FETCH scan INTO item;
        EXIT WHEN NOT FOUND;
        listing := listing || item;
    END LOOP;
    MOVE ABSOLUTE 0 IN scan;

    FOR i IN 1 .. cardinality(moves) LOOP
        IF i = cardinality(moves) / 3 THEN
            EXECUTE interruption;
        END IF;
        FETCH RELATIVE moves[i] FROM scan INTO item;
        place := least(greatest(place + moves[i], 0), cardinality(listing) + 1);
        IF item IS DISTINCT FROM listing[place] THEN
            RAISE E'move % to row % of % found %, not %\n%',
                i, place, cardinality(listing), item, listing[place], query;
        END IF;
    END LOOP;
    CLOSE scan;
END $$;
