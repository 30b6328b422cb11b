-- What the stored files have from format 2 on, besides schema.sql.  It is as frozen as they are.

-- The codecs that format 2 added, with values that leave residues, and a type that has none.
ALTER TABLE stored
    ADD net inet GENERATED ALWAYS AS (
        set_masklen(CASE WHEN n % 3 = 0 THEN inet '2001:db8::' ELSE inet '10.0.0.0' END + n * 7919 % 65536, 8 + n % 25)) STORED,
    ADD single real GENERATED ALWAYS AS (
        CASE n % 44 WHEN 0 THEN 'NaN' WHEN 4 THEN '-0' WHEN 8 THEN '-inf' ELSE (n % 97 - 48)::real / 4::real END) STORED,
    ADD wide numeric GENERATED ALWAYS AS (
        CASE n % 44 WHEN 0 THEN 'NaN' WHEN 4 THEN '-inf' WHEN 8 THEN 'inf' WHEN 12 THEN 0.00
                    ELSE ((n % 23 - 11)::text || 'e' || (n % 7 * 100 - 300)::text)::numeric END) STORED,
    ADD span interval GENERATED ALWAYS AS (
        make_interval(months => n % 3 - 1, days => n % 5 * 15, hours => n % 7 * 12 - 24)) STORED,
    ADD mac macaddr GENERATED ALWAYS AS (left(md5(n::text), 12)::macaddr) STORED,
    ADD blanks bpchar COLLATE "C" GENERATED ALWAYS AS (CASE WHEN n % 8 = 0 THEN rpad((n % 9)::text, 3000) END) STORED,
    ADD huge numeric GENERATED ALWAYS AS (
        CASE WHEN n % 16 = 0 THEN repeat('1234567890', 110)::numeric + n WHEN n % 8 = 0 THEN -n * 1234567890123456789.25 END) STORED,
    ADD lapse interval GENERATED ALWAYS AS (
        CASE WHEN n % 12 = 0 THEN make_interval(months => 2147483647 - n) WHEN n % 8 = 0 THEN make_interval(hours => -n) END) STORED,
    ADD bits varbit GENERATED ALWAYS AS (CASE WHEN n % 4 = 0 THEN (n % 50)::bit(9)::varbit END) STORED,
    ADD card macaddr GENERATED ALWAYS AS (CASE WHEN n % 8 = 0 THEN left(md5((n % 40)::text), 12)::macaddr END) STORED;

ALTER PROCEDURE create_indexes RENAME TO create_first_indexes;

-- Each predicate is written in a way of its own, so that no index can serve another's queries.
CREATE PROCEDURE create_indexes() LANGUAGE sql AS $$
    CALL create_first_indexes();
    CREATE INDEX inets ON stored USING pmbtree (net DESC) WITH (t_split = 40) WHERE (n + 8) % 4 = 0;
    CREATE INDEX reals ON stored USING pmbtree (single DESC) WITH (t_split = 40) WHERE (n + 16) % 4 = 0;
    CREATE INDEX numerics ON stored USING pmbtree (wide) WITH (t_split = 40) WHERE (n + 24) % 4 = 0;
    CREATE INDEX intervals ON stored USING pmbtree (span, padded DESC) WITH (t_split = 40) WHERE (n + 32) % 4 = 0;
    CREATE INDEX macs ON stored USING pmbtree (mac) WITH (t_split = 40) WHERE (n + 40) % 4 = 0;

    -- Columns with codecs after one without, the last of them often too long to be encoded.
    CREATE INDEX rest ON stored USING pmbtree (list, dup DESC, amount, long) WITH (t_split = 16) WHERE (n + 48) % 8 = 0;

    -- A residue that is the whole datum, a lossy column that is cut off, and a NULL before a residue.
    CREATE INDEX compressed ON stored USING pmbtree (blanks) WITH (t_split = 16) WHERE (n + 56) % 4 = 0;
    CREATE INDEX cut_off ON stored USING pmbtree (huge DESC, dup NULLS FIRST, amount) WITH (t_split = 16) WHERE (n + 64) % 4 = 0;
    CREATE INDEX lapses ON stored USING pmbtree (lapse DESC, ratio) WITH (t_split = 16) WHERE (n + 72) % 4 = 0;

    -- Types without a codec: in posting lists, and in packed leaves with padded NULLs.
    CREATE INDEX varbits ON stored USING pmbtree (bits) WITH (t_split = 16) WHERE (n + 80) % 4 = 0;
    CREATE INDEX cards ON stored USING pmbtree (card, dup DESC) INCLUDE (small) WITH (t_split = 16) WHERE (n + 88) % 4 = 0;

    -- A pool of two pages.
    CREATE INDEX tiny ON stored USING pmbtree (price) WHERE n % 250 = 0;
$$;
