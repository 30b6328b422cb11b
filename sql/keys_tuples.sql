-- An index-only scan of one column takes short ways through leaves that have a prefix.
-- Each type here mixes keys that suit them with keys that do not.
\set schema keys_tuples
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TEMP TABLE cases (name text, value text);
INSERT INTO cases VALUES
    ('int2s', '(h % 30000)::int2'),
    ('float4s', $$(CASE n % 50 WHEN 0 THEN '-0' WHEN 1 THEN '0' WHEN 2 THEN '-NaN' WHEN 3 THEN 'NaN' ELSE h::float8 / 7 END)::float4$$),
    ('float8s', $$CASE n % 5 WHEN 0 THEN '-0' WHEN 1 THEN '0' ELSE h::float8 / 7 END$$),
    ('numerics', 'round(h % 100000 / 100.0, abs(h) % 5)'),
    ('numerics, few', 'round(h % 3, abs(h) % 70)'),
    ('numerics, long', 'CASE WHEN n % 7 = 0 THEN h * 1e-20 + h % 50 ELSE h % 50 END'),
    ('texts', $$CASE WHEN n % 40 = 0 THEN '' ELSE 'https://example.org/items/' || noise(n, n % 90) END COLLATE "C"$$),
    ('texts, long', $$noise(h % 9, 505 + n % 10) COLLATE "C"$$),
    ('bpchars', $$(h % 500 || repeat(' ', n % 7 / 6))::bpchar COLLATE "C"$$),
    ('byteas', 'substr(sha256(int4send(n)), 1, n % 33)'),
    ('byteas, zeros', $$'\x0000ff00'::bytea || int4send(h % 700) || substr('\x00ff00'::bytea, 1, n % 4)$$),
    ('byteas, few', 'int2send((h % 3)::int2)');

-- Half of the rows are in sorted runs, and half in tails.
SELECT format('CREATE TEMP TABLE %I AS SELECT CASE WHEN n %% 500 > 0 THEN %s END AS k
               FROM generate_series(1, 2000) n, hashint4(n) h', name, value),
       format('CREATE INDEX ON %I USING pmbtree (k) WITH (t_split = 60)', name),
       format('INSERT INTO %I TABLE %1$I', name),
       format('CREATE TEMP TABLE %I AS TABLE %I', name || ', descending', name),
       format('CREATE INDEX ON %I USING pmbtree (k DESC) WITH (t_split = 60)', name || ', descending'),
       format('VACUUM %I, %I', name, name || ', descending')
FROM cases \set ECHO none \gexec
\set ECHO all

-- The index gives each value at its rank, with the bytes that the table has.
CREATE FUNCTION same_bytes(source text, direction text) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    query CONSTANT text := format(
        'SELECT rank() OVER (ORDER BY k %s), record_send(ROW(k)) FROM %I ORDER BY 1, 2', direction, source);
BEGIN
    RETURN plan_of(query, 'ANALYZE') ~ 'Heap Fetches: 0' AND rows_of(query) = heap_rows(query);
END $$;
SELECT name, same_bytes(name, 'ASC') AS forward, same_bytes(name, 'DESC') AS backward,
       same_bytes(name || ', descending', 'ASC') AND same_bytes(name || ', descending', 'DESC') AS descending
FROM cases;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
