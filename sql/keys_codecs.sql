-- The codecs that must order values, and tell equal ones apart, at their limits.
\set schema keys_codecs
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

-- Casts that give any bit pattern: NaNs with payloads, and numerics as old servers stored them.
CREATE CAST (int8 AS timestamp) WITHOUT FUNCTION;
CREATE CAST (timestamp AS float8) WITHOUT FUNCTION;
CREATE CAST (int4 AS date) WITHOUT FUNCTION;
CREATE CAST (date AS float4) WITHOUT FUNCTION;
CREATE FUNCTION as_numeric(bytea) RETURNS numeric LANGUAGE internal STRICT AS 'byteasend';

CREATE TEMP TABLE float8s AS
SELECT unnest('{0,-0,NaN,-NaN,inf,-inf,5e-324,-5e-324,1.7e308,-1.7e308,0.1,-0.1,1,16777217}'::float8[]) k
UNION ALL SELECT unnest('{9218868437227405313,9218868437227407266,9223372036854775807,-1}'::int8[])::timestamp::float8;
CREATE TEMP TABLE float4s AS
SELECT unnest('{0,-0,NaN,-NaN,inf,-inf,1e-45,-1e-45,3.4e38,-3.4e38,0.1,-0.1,1,16777216}'::float4[]) k
UNION ALL SELECT unnest('{2139095041,2147483647,-1}'::int4[])::date::float4;

-- The weights are those at which the codec's first byte, or PostgreSQL's header, runs out.
CREATE TEMP TABLE numerics AS
SELECT unnest('{NaN,inf,-inf,0,0.00}'::numeric[]) k
UNION ALL SELECT sign * k FROM unnest('{1,-1}'::int[]) sign, (
    SELECT unnest('{1,1.0,1.0001,1.00010,1.5,9999,10000,10001,1e131071,1e-16383}'::numeric[])
    UNION ALL SELECT ('1e' || 4 * weight)::numeric FROM unnest('{-65,-64,-62,-61,61,62,63,64}'::int[]) weight
    UNION ALL SELECT round(1, scale) FROM generate_series(63, 64) scale
    UNION ALL SELECT round(repeat('7', digits)::numeric, scale)
    FROM unnest('{1008,1012,1016,20000}'::int[]) digits, unnest('{0,70}'::int[]) scale) magnitudes (k)
UNION ALL SELECT as_numeric(unnest('{\\x00000000,\\x000000000101,\\x0000000001010000}'::bytea[]));

CREATE TEMP TABLE intervals AS
SELECT make_interval(months => m, days => d) + t k
FROM (VALUES (0, 0), (0, 1), (1, 0), (0, 30), (1, -30), (-1, 29), (2147483647, 2147483646), (-2147483647, -2147483648)) v (m, d),
     unnest('{0,24 hours,-24 hours,-1 us,2562047788 hours,-2562047788 hours}'::interval[]) t;

CREATE TEMP TABLE inets AS
SELECT set_masklen(address, bits) k
FROM unnest('{0.0.0.0,10.128.0.1,10.192.0.0,255.255.255.255,::,a80:1::1,ffff:ffff::ffff}'::inet[]) address,
     unnest('{0,8,9,10,31,-1}'::int[]) bits;

-- Blanks decide whether a datum is compressed, but must not decide how it is found.
CREATE TEMP TABLE bpchars AS
SELECT (word || repeat(' ', blanks))::bpchar COLLATE "C" k
FROM unnest(ARRAY['', 'a', E'a\x01', 'a b', 'ä', noise(1, 505), noise(1, 509), noise(1, 510), repeat('ab', 2000)]) word,
     unnest('{0,1,490,20000}'::int[]) blanks;

-- Every value, by build and by insert, with a fence between most.  The first
-- column's length puts the end of k on either side of the limit for encoded bytes.
CREATE FUNCTION try(source regclass, columns text, first_lengths int[] DEFAULT '{1}') RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    fill CONSTANT text := format(
        $q$SELECT noise(1, length) COLLATE "C" AS bytes, noise(1, length) COLLATE "und-x-icu" AS word, k, hashtext(k::text) %% 2 AS n
           FROM (TABLE %s UNION ALL VALUES (NULL::%s)) s, unnest(%L::int[]) length ORDER BY md5(k::text || length)$q$,
        source, (SELECT atttypid::regtype FROM pg_attribute WHERE attrelid = source AND attname = 'k'), first_lengths);
    nrows int;
BEGIN
    EXECUTE format('CREATE TABLE t AS %s; CREATE INDEX i ON t USING pmbtree %s WITH (t_split = 4); INSERT INTO t %1$s',
                   fill, columns);
    nrows := sound('i');
    PERFORM ordered(format('SELECT (SELECT count(*) FROM t WHERE bytes = o.bytes AND word = o.word AND k %s o.k) '
                           'FROM some_rows(NULL::t) o', operator))
    FROM unnest('{=,>}'::text[]) operator;
    DROP TABLE t;
    RETURN nrows;
END $$;
CREATE FUNCTION some_rows(anyelement) RETURNS SETOF anyelement LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'SELECT * FROM t ORDER BY ctid LIMIT 60';
END $$;

-- sound() also compares the bytes of each row's values with those that the index returns.
SELECT source, try(source, '(k)'), try(source, '(k DESC, n)'), try(source, '(k NULLS FIRST) INCLUDE (word)'),
       try(source, '(word, k DESC NULLS LAST, n)', '{1,490,501}'), try(source, '(bytes, k, word)', '{490,500,509}')
FROM unnest('{float4s,float8s,numerics,intervals,inets,bpchars}'::regclass[]) source;

-- An index-only scan returns those bytes, and a unique index takes one of each set of equals.
CREATE FUNCTION only_from_index(source regclass) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    query CONSTANT text := format('SELECT sum(hashtext(record_send(ROW(k))::text)) FROM %s WHERE k IS NOT NULL', source);
BEGIN
    RETURN plan_of(query, 'ANALYZE') ~ 'Heap Fetches: 0' AND rows_of(query) = heap_rows(query);
END $$;
CREATE FUNCTION distinct_values(source regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE u (LIKE %s); CREATE UNIQUE INDEX ON u USING pmbtree (k) WITH (t_split = 4);'
                   'INSERT INTO u TABLE %1$s ON CONFLICT DO NOTHING; CREATE INDEX ON %1$s USING pmbtree (k)', source);
    EXECUTE format($q$SELECT (SELECT count(*) FROM u) || ' taken of ' || count(DISTINCT k) FROM %s$q$, source) INTO result;
    DROP TABLE u;
    RETURN result;
END $$;
SELECT source, distinct_values(source) FROM unnest('{float4s,float8s,numerics,intervals,inets,bpchars}'::regclass[]) source;
VACUUM float4s, float8s, numerics, intervals, inets, bpchars;
SELECT source, only_from_index(source) FROM unnest('{float4s,float8s,numerics,intervals,inets,bpchars}'::regclass[]) source;

-- A build names a duplicate as the row has it.
CREATE TABLE prices AS SELECT 1.50 k FROM generate_series(1, 2);
SELECT error_of('CREATE UNIQUE INDEX ON prices USING pmbtree (k)');

-- Keys much longer than a table's first go through another sort.  Both spill, and a duplicate may have a row in each.
CREATE TABLE mixed AS
SELECT (g % 3)::char(3) COLLATE "C" AS c, hashint4(g) + CASE WHEN g % 2 = 0 AND g > 1000 THEN 1e-40 ELSE 0 END AS k
FROM generate_series(1, 30000) g;
SET maintenance_work_mem = '1MB';
CREATE INDEX mixed_c_k ON mixed USING pmbtree (c DESC, k);
CREATE INDEX mixed_covering ON mixed USING pmbtree (c) INCLUDE (k);
RESET maintenance_work_mem;
SELECT sound('mixed_c_k'), sound('mixed_covering');
INSERT INTO prices SELECT generate_series(1000, 2000);
INSERT INTO prices VALUES (as_numeric('\x0000000001010000')), (257);
SELECT error_of('CREATE UNIQUE INDEX ON prices USING pmbtree (k) WHERE k > 2');

-- One float type is compared with the other.
SELECT value, matches('float4s_k_idx', format('k = %L::float8', value)), matches('float4s_k_idx', format('k < %L::float8', value)),
       matches('float8s_k_idx', format('k = %L::float4', value)), matches('float8s_k_idx', format('k > %L::float4', value))
FROM unnest('{-0,0.1,16777217,-inf,-NaN}'::text[]) value;

-- Bytes order these leaves, so a second scan finds no cached order.  Collated text alone needs one.
CREATE FUNCTION order_hits(type text, value text, columns text DEFAULT 'k') RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    hits bigint;
BEGIN
    EXECUTE format($q$CREATE TABLE t (tenant text COLLATE "und-x-icu", k %s); CREATE INDEX i ON t USING pmbtree (%s);
                      INSERT INTO t SELECT 'one', %s FROM generate_series(1, 150) g, hashint4(g) h$q$, type, columns, value);
    PERFORM matches('i');
    SELECT order_hits INTO STRICT hits FROM public.pg_stat_pmbtree WHERE indexrelid = 'i'::regclass;
    DROP TABLE t;
    RETURN hits > 0;
END $$;
SELECT type, columns, order_hits(type, value, columns) FROM (VALUES
    ('float8', 'h / 7.0', 'k'), ('numeric', 'h / 100.0', 'k'), ('char(12) COLLATE "C"', 'h', 'k'),
    ('inet', $$inet '128.0.0.0' + h$$, 'k'), ('interval', $$h * interval '1 s'$$, 'k'),
    ('int8', 'h', 'tenant, k'), ('float8', 'h', 'tenant, k DESC'), ('text COLLATE "und-x-icu"', 'h', 'k')) v (type, value, columns);

SET client_min_messages = warning;
DROP CAST (int8 AS timestamp);
DROP CAST (timestamp AS float8);
DROP CAST (int4 AS date);
DROP CAST (date AS float4);
DROP SCHEMA :schema CASCADE;
