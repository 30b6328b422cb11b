-- The table and the indexes of the stored files.  It is as frozen as they are.

CREATE EXTENSION pg_walinspect;

CREATE TABLE stored (
    n int, big bigint, id uuid, dup int, word text, ratio float8, amount numeric,
    padded char(6), label name, list int[], long text, bytes bytea,
    small smallint, day date, clock time, stamp timestamp, instant timestamptz, price money,
    flag boolean, letter "char", object oid, lsn pg_lsn, xact xid8
);

-- Long values share one of these beginnings: a fence that lies in its leaf, one
-- that needs a page and is cut off, and one that is compressed too.
CREATE FUNCTION beginning(kind int) RETURNS text LANGUAGE sql
RETURN CASE kind
    WHEN 2 THEN repeat('z', 3000)
    ELSE (SELECT string_agg(md5(kind || '.' || i), '' ORDER BY i) FROM generate_series(1, 4 + 16 * kind) i)
END;

CREATE PROCEDURE add_rows(first int, last int) LANGUAGE sql AS $$
    INSERT INTO stored
    SELECT n, h * 1000003::bigint, md5((h % 200)::text)::uuid, nullif(h % 7, 3), nullif(to_hex(h % 50), '5'),
           CASE n % 100 WHEN 0 THEN 'NaN' WHEN 4 THEN '-0' ELSE h % 1000 / 8::float8 END,
           round(h % 300 / 4.0, 2 + n % 3), h % 9, 'l' || h % 5, ARRAY[h % 3, nullif(h % 4, 0)],
           CASE WHEN n % 8 = 0 THEN beginning(n % 3) || h % 1000 END, int4send(h % 300),
           h % 3, date '2000-01-01' + h % 5, time '12:00' + step, timestamp '2000-01-01' + step,
           timestamptz '2000-01-01 00:00Z' - step, (h % 11)::money, h > 0, (h % 128)::"char", (h % 13)::oid,
           '1/0'::pg_lsn + h % 17, (n % 19)::text::xid8
    FROM generate_series(first, last) n,
         LATERAL (SELECT ('x' || left(md5(n::text), 8))::bit(32)::int / 256) random(h),
         LATERAL (SELECT h % 7 * interval '1 hour') steps(step)
$$;

-- No two begin with the same column, so each is the only one to give its order.
CREATE PROCEDURE create_indexes() LANGUAGE sql AS $$
    CREATE UNIQUE INDEX packed ON stored USING pmbtree (big);
    CREATE INDEX uuids ON stored USING pmbtree (id DESC) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX postings ON stored USING pmbtree (dup NULLS FIRST) WITH (t_split = 40);
    CREATE INDEX columns ON stored USING pmbtree (word DESC NULLS LAST, dup DESC, padded) INCLUDE (n, list)
        WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX floats ON stored USING pmbtree (ratio) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX no_codec ON stored USING pmbtree (amount, label, list DESC) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX long_keys ON stored USING pmbtree (long) WITH (t_split = 16) WHERE n % 8 = 0;
    CREATE INDEX byteas ON stored USING pmbtree (bytes DESC, word) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX codecs ON stored
        USING pmbtree (small, day DESC, clock, stamp, instant, price, flag DESC, letter, object, lsn, xact)
        WHERE n % 8 = 0;
    CREATE INDEX two_groups ON stored USING pmbtree (n) WITH (t_split = 4) WHERE n <= 800 OR n % 16 = 0;
$$;
