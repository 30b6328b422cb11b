-- Scans that turn around, go back to a mark, or start again.
\set schema queries_cursors
\getenv source PG_ABS_SRCDIR
\i :source/test/lib/regress.sql

CREATE TABLE t AS SELECT g AS k, g / 500 AS d FROM generate_series(1, 3000, 2) g;
CREATE INDEX t_k ON t USING pmbtree (k);
CREATE INDEX t_d ON t USING pmbtree (d, k);
INSERT INTO t SELECT g, g / 500 FROM generate_series(3000, 2, -2) g;
ANALYZE t;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_sort = off;

-- Off both ends and back.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT k FROM t WHERE k > 10 AND k <= 2000 ORDER BY k;
FETCH PRIOR c;
FETCH 2 c;
FETCH BACKWARD 3 c;
FETCH NEXT c;
FETCH LAST c;
FETCH NEXT c;
FETCH BACKWARD 2 c;
FETCH RELATIVE -1000 c;

-- The cursor's own transaction splits the leaves under it.
INSERT INTO t SELECT g % 200 + 900, -1 FROM generate_series(1, 3000) g;
FETCH 2 c;
FETCH RELATIVE -500 c;
FETCH RELATIVE 1000 c;
ROLLBACK;

-- Turning around at the elements of an array, and in a skip scan.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT k FROM t WHERE k IN (2900, 5, 1500, 0) ORDER BY k DESC;
FETCH 2 c;
FETCH PRIOR c;
FETCH ALL c;
FETCH BACKWARD ALL c;
COMMIT;
DROP INDEX t_k;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT d, k FROM t WHERE k BETWEEN 999 AND 1001 ORDER BY d, k;
FETCH 2 c;
FETCH PRIOR c;
FETCH ALL c;
FETCH BACKWARD ALL c;
COMMIT;

-- WHERE CURRENT OF, and a cursor that outlives its transaction.
BEGIN;
DECLARE c CURSOR FOR SELECT d, k FROM t WHERE d = 2 ORDER BY k FOR UPDATE;
FETCH 2 c;
UPDATE t SET k = 9999 WHERE CURRENT OF c;
FETCH NEXT c;
DECLARE held SCROLL CURSOR WITH HOLD FOR SELECT k FROM t WHERE d = 2 ORDER BY k;
FETCH 2 held;
COMMIT;
FETCH LAST held;
CLOSE held;

-- An UPDATE does not meet the entries that it adds ahead of its scan.
WITH moved AS (UPDATE t SET d = d + 1 WHERE d >= 0 RETURNING 1) SELECT count(*) FROM moved;

-- A merge join goes back to a mark that lies several leaves behind.
CREATE TABLE few AS SELECT unnest('{1,1,1,3,4,4,7,7,9,NULL}'::int[]) AS d;
CREATE INDEX ON few USING pmbtree (d);
ANALYZE few;
SET enable_hashjoin = off;
SET enable_nestloop = off;
SET enable_material = off;
\set query 'SELECT count(*), sum(k) FROM few LEFT JOIN t USING (d)'
EXPLAIN (COSTS OFF) :query;
:query;
SELECT ordered(:'query');
SELECT ordered('SELECT count(*), sum(k) FROM few JOIN t USING (d) WHERE t.d IN (1, 4, 7)');
SELECT ordered('SELECT count(*), sum(k) FROM few JOIN t USING (d) WHERE k < 1700');
RESET enable_nestloop;

-- Rescans with new arguments, NULL among them, each cut short.
SELECT ordered('SELECT few.d, next.* FROM few, LATERAL
                (SELECT * FROM t WHERE t.d > few.d ORDER BY d, k LIMIT 3) next ORDER BY few.d');
SELECT ordered('SELECT d, (SELECT sum(k) FROM t WHERE t.d = ANY (ARRAY[few.d, few.d + 2]))
                FROM few ORDER BY d');

-- A rescan reads and decodes about what the last took, which may be too little or too much.
-- The zeros make tuples that are much larger than their keys.
CREATE TABLE u (k int, a numeric, b numeric, c numeric, d numeric, e numeric, f numeric);
CREATE INDEX ON u USING pmbtree (k, a, b, c, d, e, f);
CREATE INDEX ON u USING pmbtree (a DESC);
INSERT INTO u SELECT g / 3, nullif(g % 700, 0) - 300.5, 0, 0, 0, 0, 0 FROM generate_series(1, 3000) g ORDER BY hashint4(g);
VACUUM ANALYZE u;
SELECT ordered(format('SELECT n, ARRAY(SELECT (%s) FROM u WHERE %s LIMIT n)
                       FROM unnest(''{1,1,40,40,300,300,299,2,700,100,100,0,5}''::int[]) n', columns, condition))
FROM (VALUES ('u', 'k >= n ORDER BY k, a, b, c, d, e, f'),
             ('u', 'k < 900 - n ORDER BY k DESC, a DESC, b DESC, c DESC, d DESC, e DESC, f DESC'),
             ('a', 'a < n ORDER BY a DESC'), ('a', 'a > -n ORDER BY a')) v (columns, condition);

SET client_min_messages = warning;
DROP SCHEMA :schema CASCADE;
