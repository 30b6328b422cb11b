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
    ADD mac macaddr GENERATED ALWAYS AS (left(md5(n::text), 12)::macaddr) STORED;

ALTER PROCEDURE create_indexes RENAME TO create_first_indexes;

CREATE PROCEDURE create_indexes() LANGUAGE sql AS $$
    CALL create_first_indexes();
    CREATE INDEX inets ON stored USING pmbtree (net DESC) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX reals ON stored USING pmbtree (single DESC) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX numerics ON stored USING pmbtree (wide) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX intervals ON stored USING pmbtree (span, padded DESC) WITH (t_split = 40) WHERE n % 4 = 0;
    CREATE INDEX macs ON stored USING pmbtree (mac) WITH (t_split = 40) WHERE n % 4 = 0;

    -- Columns with codecs after one without, the last of them often too long to be encoded.
    CREATE INDEX rest ON stored USING pmbtree (list, dup DESC, amount, long) WITH (t_split = 16) WHERE n % 8 = 0;

    -- A pool of two pages.
    CREATE INDEX tiny ON stored USING pmbtree (price) WHERE n % 250 = 0;
$$;
