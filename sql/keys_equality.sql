-- Collations, and values that are equal though their bytes differ.
\set schema keys_equality
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE COLLATION numbers (provider = icu, locale = 'und-u-kn');
CREATE COLLATION libc_utf8 (provider = libc, locale = 'C.UTF-8');

-- An index sorts by its own collation, not by its column's.
CREATE TABLE words AS
SELECT translate(left(md5(g::text), 1 + g % 7), 'abcdef', 'aAäßZ-') AS w
FROM generate_series(1, 1000) g;
CREATE INDEX w_c ON words USING pmbtree (w COLLATE "C");
CREATE INDEX w_libc ON words USING pmbtree (w COLLATE libc_utf8);
CREATE INDEX w_swedish ON words USING pmbtree (w COLLATE "sv-x-icu" DESC);
CREATE INDEX w_numbers ON words USING pmbtree (w COLLATE numbers);
CREATE INDEX w_caseless ON words USING pmbtree (w COLLATE caseless);
INSERT INTO words SELECT reverse(w) FROM words;
SELECT name, sound(index), matches(index, $$w = 'a' COLLATE $$ || name),
       matches(index, $$w > 'z' COLLATE $$ || name)
FROM (VALUES ('w_c'::regclass, '"C"'), ('w_libc', 'libc_utf8'), ('w_swedish', '"sv-x-icu"'),
             ('w_numbers', 'numbers'), ('w_caseless', 'caseless')) v (index, name);

-- Either spelling finds both, and a unique index takes only one.
CREATE FUNCTION try(type text, one text, other text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    fill CONSTANT text := format('INSERT INTO t SELECT (ARRAY[%L, %L])[1 + g %% 2]::%s '
                                 'FROM generate_series(1, 400) g', one, other, type);
    found int;
BEGIN
    EXECUTE format('CREATE TABLE t (k %s); %s; CREATE INDEX t_k ON t USING pmbtree (k); %2$s;'
                   'CREATE TABLE u (LIKE t); CREATE UNIQUE INDEX ON u USING pmbtree (k);'
                   'INSERT INTO u VALUES (%L)', type, fill, one);
    found := matches('t_k', format('k = %L', one));
    ASSERT matches('t_k', format('k IN (%L, %L)', other, one)) = found;
    ASSERT matches('t_k', format('k > %L', other)) = 0;
    ASSERT error_of(format('INSERT INTO u VALUES (%L)', other)) LIKE '23505:%';
    DROP TABLE t, u;
    RETURN found;
END $$;
SELECT type, try(type, one, other) FROM (VALUES
    ('numeric', '1.0', '1.00'), ('float4', '0', '-0'), ('float8', '-0', '0'),
    ('float8', 'NaN', '-NaN'), ('interval', '1 day', '24 hours'), ('bpchar', 'a', 'a  '),
    ('text COLLATE caseless', 'word', 'WORD'), ('jsonb', '[1]', '[1.0]'),
    ('numeric[]', '{1}', '{1.0}'), ('numrange', '[1,2)', '[1.0,2.0)')) v (type, one, other);

-- An index-only scan returns each row's own spelling.
CREATE TEMP TABLE spelled (n numeric, f float8, w text COLLATE caseless, c bpchar);
INSERT INTO spelled SELECT 1.0, 0, 'a', 'a' FROM generate_series(1, 300);
INSERT INTO spelled SELECT 1.00, '-0', 'A', 'a ' FROM generate_series(1, 200);
CREATE INDEX ON spelled USING pmbtree (n);
CREATE INDEX ON spelled USING pmbtree (f);
CREATE INDEX ON spelled USING pmbtree (w);
CREATE INDEX ON spelled USING pmbtree (c);
INSERT INTO spelled SELECT * FROM spelled;
VACUUM spelled;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT substring(plan_of(query, 'ANALYZE') FROM 'Heap Fetches: \d+'), rows_of(query)
FROM unnest('{n,f,w,c}'::text[]) col,
     format($$SELECT format('<%%s>', %s) COLLATE "C", count(*) FROM spelled
              WHERE %1$s IS NOT NULL GROUP BY 1 ORDER BY 1$$, col) query;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
