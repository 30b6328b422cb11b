-- A search among collated keys guesses by their bytes.  The answers must not depend on the guess.
\set schema keys_collated
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE COLLATION numbers (provider = icu, locale = 'en-u-kn');
CREATE COLLATION no_signs (provider = icu, locale = 'en-u-ka-shifted');
CREATE COLLATION no_case (provider = icu, locale = 'en-u-ks-level1', deterministic = false);

-- Small leaves make three levels.  Returns how many rows the lookups of all keys find.
CREATE FUNCTION try(type text, value text, columns text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    found int;
BEGIN
    EXECUTE format('CREATE TABLE t (n int, k %s); CREATE INDEX i ON t USING pmbtree (%s) WITH (t_split = 4);
                    INSERT INTO t SELECT g %% 2, CASE WHEN g %% 100 <> 0 THEN %s END
                    FROM generate_series(1, 4000) g, md5(g::text) h', type, columns, value);
    ASSERT sound('i') = 4000;
    PERFORM matches('i', format('n = 1 AND k %s %L', operator, k))
    FROM (SELECT k COLLATE "C" FROM t WHERE k IS NOT NULL LIMIT 2) s, unnest('{<,>=}'::text[]) operator;
    SET LOCAL enable_seqscan = off;
    SELECT count(*) INTO found FROM t o WHERE (SELECT count(*) FROM t WHERE n = o.n AND k = o.k AND k >= o.k) > 0;
    DROP TABLE t;
    RETURN found;
END $$;
SELECT name, columns, try(type, value, columns) FROM (VALUES
    ('as the bytes', 'text COLLATE "en-x-icu"', $$h || '@example.org'$$),
    ('both cases', 'varchar COLLATE "en-x-icu"', $$translate(left(h, 4), '0123456789', 'ABCDEF_-@~')$$),
    ('accents', 'text COLLATE "de-x-icu"', $$translate(h, '01234', 'äÉßж😀')$$),
    ('numbers', 'text COLLATE numbers', 'abs(hashint4(g)) % (10 ^ (1 + g % 9))::int'),
    ('z before t', 'text COLLATE "et-x-icu"', $$translate(h, '0123456789', 'stuvwxyzSZ')$$),
    ('ignored signs', 'text COLLATE no_signs', $$translate(h, '01234', ' -_.,')$$),
    ('equal in other bytes', 'text COLLATE no_case', $$translate(left(h, 4), '0123', 'AÁBC')$$),
    ('padded', 'char(12) COLLATE "en-x-icu"', 'left(h, 1 + g % 5)'),
    ('long and compressed', 'text COLLATE "en-x-icu"', 'repeat(h, 1 + g % 3 * g % 90)')) v (name, type, value),
    unnest(ARRAY['k', 'n, k DESC']) columns;

-- A value of another type is not guessed at.
CREATE TABLE names AS SELECT md5(g::text) COLLATE "en-x-icu" AS k FROM generate_series(1, 500) g;
CREATE INDEX names_k ON names USING pmbtree (k) WITH (t_split = 4);
SELECT matches('names_k', $$k >= 'C'::name COLLATE "en-x-icu"$$) = count(*) FROM names WHERE k ~ '^[c-f]';

-- Where the guess is right, it spares the collation.  A plain search of 1,000 leaves takes 10 comparisons or more.
CREATE FUNCTION counted_cmp(a text, b text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN bttextcmp(a, b); END';
CREATE OPERATOR CLASS counted_ops FOR TYPE text USING pmbtree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 counted_cmp(text, text);
CREATE TABLE tokens AS SELECT md5(g::text) COLLATE "en-x-icu" AS k FROM generate_series(1, 100000) g;
CREATE INDEX tokens_k ON tokens USING pmbtree (k counted_ops) WITH (fillfactor = 70);
SELECT count(*) >= 1000 FROM pmbtree_leaves('tokens_k');
CREATE SEQUENCE calls;
CREATE OR REPLACE FUNCTION counted_cmp(a text, b text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS
    $$ BEGIN PERFORM nextval('keys_collated.calls'); RETURN bttextcmp(a, b); END $$;
INSERT INTO tokens SELECT md5(g::text) FROM generate_series(-1000, -1) g;
SELECT currval('calls') BETWEEN 2000 AND 7000;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
