-- Every type that has a btree operator class.
\set schema keys_types
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TYPE mood AS ENUM ('sad', 'glad');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN code AS varchar(8) CHECK (VALUE <> '');

-- h is a hash of g.
CREATE TABLE samples (type regtype, value text);
INSERT INTO samples VALUES
    ('bool', 'h > 0'), ('"char"', 'h % 128'), ('int2', 'h % 32768'), ('int4', 'h'),
    ('int8', 'h::int8 * h * sign(h)'), ('oid', 'h'), ('oidvector', $$g % 7 || ' ' || g$$),
    ('xid8', '(g * 1e16)::text'), ('tid', $$format('(%s,%s)', abs(h), g)$$),
    ('float4', $$CASE g % 50 WHEN 0 THEN 'NaN' WHEN 1 THEN '-inf' ELSE h / 7.0::float4 END$$),
    ('float8', $$CASE g % 50 WHEN 0 THEN 'NaN' WHEN 1 THEN 'inf' ELSE h / 7.0::float8 END$$),
    ('numeric', 'h / 977.0'), ('money', 'h'), ('pg_lsn', $$to_hex(h) || '/' || g$$),
    ('date', $$date '2000-01-01' + h % 9000$$), ('interval', $$h * interval '1 s'$$),
    ('time', 'to_timestamp(h)'), ('timetz', $$to_timestamp(h)::time || '+0' || g % 9$$),
    ('timestamp', 'to_timestamp(h)'), ('timestamptz', 'to_timestamp(h)'),
    ('uuid', 'md5(g::text)'), ('bytea', 'substring(int4send(h) FOR g % 5)'),
    ('text', 'repeat(md5(g::text), g % 9)'), ('varchar', 'h'), ('name', 'h'),
    ('bpchar', $$h % 99 || repeat(' ', g % 3)$$), ('code', 'h % 999'),
    ('bit', 'h'), ('varbit', 'substring(h::bit(32) FOR g % 33)'),
    ('inet', $$inet '128.0.0.0' + h$$), ('cidr', $$set_masklen(inet '128.0.0.0' + h, g % 33)$$),
    ('macaddr', 'left(md5(g::text), 12)'), ('macaddr8', 'left(md5(g::text), 16)'),
    ('jsonb', $$jsonb_build_object('a', h)$$), ('tsvector', $$h || ' a'$$),
    ('tsquery', $$h || ' & a'$$), ('mood', '(enum_range(NULL::mood))[1 + g % 3]'),
    ('int[]', 'ARRAY[nullif(h % 9, 0), h]'), ('text[]', 'ARRAY[h]'),
    ('int8range', 'int8range(h, h::int8 + g % 3)'),
    ('int4multirange', 'int4multirange(int4range(-g, 0), int4range(1, g))'),
    ('pair', 'ROW(nullif(h % 9, 0), g)');
INSERT INTO samples SELECT oid, '(g * 1e16)::text' FROM pg_type WHERE typname = 'oid8'; -- from PostgreSQL 19

-- Half of the rows come through the build, and half through inserts.
CREATE FUNCTION try(type regtype, value text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    fill CONSTANT text := format(
        'INSERT INTO t SELECT CASE WHEN g %% 99 <> 0 THEN (%s)::%s END '
        'FROM generate_series(1, 300) g, hashint4(g) h', value, format_type(type, -1));
    middle CONSTANT text := '(SELECT k FROM t WHERE ctid = ''(0,3)'')';
    class text;
BEGIN
    EXECUTE format('CREATE TABLE t (k %s); %s; CREATE INDEX t_k ON t USING pmbtree (k); %2$s',
                   format_type(type, -1), fill);
    ASSERT sound('t_k') = 600;
    ASSERT matches('t_k', 'k = ' || middle) >= 2;
    ASSERT matches('t_k', 'k < ' || middle) + matches('t_k', 'k >= ' || middle) = 594;
    SELECT opcname INTO class FROM pg_index JOIN pg_opclass c ON c.oid = indclass[0]
    WHERE indexrelid = 't_k'::regclass;
    DROP TABLE t;
    RETURN class;
END $$;
CREATE TABLE tried AS SELECT try(type, value) AS class FROM samples;

-- No default class was left out.
SELECT opcname FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE amname = 'btree' AND opcdefault AND c.oid < 16384
EXCEPT SELECT class FROM tried;

-- The other classes order by bytes.
CREATE TABLE bytes AS
SELECT s AS t, s::varchar AS v, s::bpchar AS c, ROW(g % 9, s)::pair AS r
FROM generate_series(1, 500) g, translate(left(md5(g::text), 6), 'abc', 'äB😀') s;
CREATE INDEX ON bytes USING pmbtree (t COLLATE "de-x-icu" text_pattern_ops);
CREATE INDEX ON bytes USING pmbtree (v varchar_pattern_ops);
CREATE INDEX ON bytes USING pmbtree (c bpchar_pattern_ops DESC);
CREATE INDEX ON bytes USING pmbtree (r record_image_ops);
INSERT INTO bytes SELECT * FROM bytes;
SELECT ordered($$SELECT t FROM bytes WHERE t COLLATE "de-x-icu" ~>~ 'B'
                 ORDER BY t COLLATE "de-x-icu" USING ~<~$$);
SELECT ordered($$SELECT v FROM bytes WHERE v LIKE 'ä%' ORDER BY v USING ~>~$$);
SELECT ordered($$SELECT c FROM bytes WHERE c ~<=~ '5  ' ORDER BY c USING ~<~$$);
SELECT ordered('SELECT r FROM bytes ORDER BY r USING *<');

-- Comparisons across the types of a family, beyond the column's range too.
SET timezone = 'Europe/Berlin';
CREATE TABLE x AS
SELECT d::date AS d, d AS ts, d::timestamptz AS tz, (g / 10.0)::float4 AS f, g::name AS n
FROM generate_series(1, 1000) g, LATERAL (SELECT date '2020-01-01' + g * interval '6 h') v (d);
INSERT INTO x VALUES ('infinity', 'infinity', 'infinity', 'inf'), ('5000000-01-01', NULL, NULL, 'NaN');
CREATE INDEX x_d ON x USING pmbtree (d);
CREATE INDEX x_ts ON x USING pmbtree (ts);
CREATE INDEX x_tz ON x USING pmbtree (tz);
CREATE INDEX x_f ON x USING pmbtree (f);
CREATE INDEX x_n ON x USING pmbtree (n);
SELECT condition, matches(('x_' || split_part(condition, ' ', 1))::regclass, condition)
FROM unnest(ARRAY[
    $$d = timestamp '2020-02-01'$$, $$d = timestamp '2020-02-01 00:00:01'$$,
    $$d > timestamptz '294276-01-01'$$, $$ts = date '2020-02-01'$$,
    $$ts < date '5000000-01-01'$$, $$ts = timestamptz '2020-07-01 04:00+00'$$,
    $$tz = timestamp '2020-07-01 06:00'$$, $$tz >= date 'infinity'$$,
    $$f = 0.5::float8$$, $$f = 0.1::float8$$, $$f > 1e300::float8$$,
    $$n = '77'::text$$, $$n < repeat('5', 100)$$]) condition;

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
