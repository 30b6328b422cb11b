-- Long, compressed and toasted keys, and many duplicates.
\set schema keys_long
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

-- Lengths up to btree's limit, differing at the start or only at the end.
CREATE TABLE source AS
SELECT k FROM (SELECT generate_series(0, 2680, 67) UNION ALL SELECT generate_series(490, 520)
               UNION ALL SELECT generate_series(2680, 2692)) lengths (n),
     unnest(ARRAY[noise(n, n), noise(0, n)]) k;
CREATE TABLE t AS TABLE source;
CREATE INDEX t_k ON t USING pmbtree (k);
INSERT INTO t SELECT k FROM source ORDER BY md5(k);
SELECT sound('t_k'), matches('t_k', 'k = noise(0, 2692)'),
       matches('t_k', 'k > noise(0, 511) AND k <= noise(0, 2690)');
SELECT ordered('SELECT count(*) FROM t WHERE k = ANY (ARRAY(SELECT reverse(reverse(k)) FROM t
                                                            WHERE k >= ''a''))');
DELETE FROM t WHERE length(k) % 3 <> 0;
VACUUM t;
SELECT sound('t_k');

-- Fences keep only as much of a long key as tells two leaves apart.
CREATE TABLE unlike AS SELECT noise(g, 400) COLLATE "C" AS k FROM generate_series(1, 100) g;
CREATE INDEX unlike_k ON unlike USING pmbtree (k);
INSERT INTO unlike SELECT noise(g, 400) FROM generate_series(101, 200) g;
SELECT count(*) > 20 AS leaves, max(length(fence)) < 24 AS short_fences
FROM pmbtree_leaves('unlike_k');

-- An argument may be longer than any key.
SELECT matches('t_k', 'k = noise(0, 50000)'), matches('t_k', 'k < noise(0, 50000)');

-- The build and an insert take and refuse the same keys.
CREATE TABLE one (k text);
CREATE FUNCTION verdict(script text, k text) RETURNS text LANGUAGE sql RETURN
    substring(error_of(format(script, k) || '; SELECT sound(''i'')') FROM '^54000|no error$');
SELECT label,
       verdict('INSERT INTO one VALUES (%s); CREATE INDEX i ON one USING pmbtree (k)', k),
       verdict('CREATE INDEX i ON one USING pmbtree (k); INSERT INTO one VALUES (%s)', k)
FROM (VALUES ('longest', 'noise(1, 2692)'), ('compressible', 'repeat(''x'', 100000)'),
             ('too long', 'noise(1, 2800)'), ('longer than a page', 'noise(1, 20000)'),
             ('too long when compressed', 'repeat(''x'', 1000000)')) v (label, k);

-- The limit is on the whole entry.
CREATE TABLE two (a text, b text);
CREATE INDEX two_i ON two USING pmbtree (a) INCLUDE (b);
INSERT INTO two VALUES (noise(1, 1300), noise(2, 1300));
SELECT error_of('INSERT INTO two VALUES (noise(1, 1400), noise(2, 1400))') ~ '^54000.*exceeds.*two_i';
SELECT sound('two_i');

-- One value is equal to itself however it was stored.
CREATE TABLE stored (k text);
CREATE INDEX stored_k ON stored USING pmbtree (k);
CREATE VIEW lengths AS SELECT repeat('ab', n) AS k FROM unnest('{50,250,260,1200}'::int[]) n;
INSERT INTO stored TABLE lengths;
ALTER TABLE stored ALTER k SET STORAGE EXTERNAL;
INSERT INTO stored TABLE lengths;
ALTER TABLE stored ALTER k SET STORAGE PLAIN;
INSERT INTO stored TABLE lengths;
ALTER TABLE stored ALTER k SET STORAGE MAIN, ALTER k SET COMPRESSION lz4;
INSERT INTO stored TABLE lengths;
SELECT length(k), matches('stored_k', format('k = %L', k)) FROM lengths;
SELECT matches('stored_k');
REINDEX INDEX stored_k;
SELECT sound('stored_k');
TRUNCATE stored;
CREATE UNIQUE INDEX ON stored USING pmbtree (k);
INSERT INTO stored TABLE lengths;
ALTER TABLE stored ALTER k SET STORAGE EXTERNAL;
SELECT left(error_of(format('INSERT INTO stored VALUES (%L)', k)), 5) FROM lengths;

-- Duplicates fill about as many bytes of leaves as in btree.
CREATE TABLE dup (i bigint, s text);
CREATE INDEX dup_i ON dup USING pmbtree (i);
CREATE INDEX dup_s ON dup USING pmbtree (s);
CREATE INDEX dup_i_btree ON dup (i);
CREATE INDEX dup_s_btree ON dup (s);
INSERT INTO dup SELECT g % 5, repeat(md5((g % 5)::text), 2) FROM generate_series(1, 30000) g;
CREATE VIEW room AS
SELECT name, leaves * 4096 < 1.25 * pg_relation_size(name || '_btree')
FROM unnest('{dup_i,dup_s}'::text[]) name, pmbtree_stats(name);
TABLE room;
REINDEX TABLE dup;
TABLE room;
DROP INDEX dup_i_btree, dup_s_btree;
SELECT sound('dup_i'), sound('dup_s'), matches('dup_i', 'i = 3');

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
