-- Operator classes: the mirrors of btree's, and amvalidate.
CREATE SCHEMA opclass;
SET search_path = opclass, public;

-- Every built-in class and member has a mirror, and there is nothing else.
CREATE VIEW catalog AS
SELECT amname, opfnamespace, opfname, item
FROM pg_opfamily f
JOIN pg_am a ON a.oid = opfmethod,
LATERAL (
    SELECT (opcnamespace, opcname, opcintype, opcdefault, opckeytype)::text
    FROM pg_opclass WHERE opcfamily = f.oid
    UNION ALL
    SELECT (amopstrategy, amoplefttype, amoprighttype, amopopr, amoppurpose)::text
    FROM pg_amop WHERE amopfamily = f.oid
    UNION ALL
    SELECT (amprocnum, amproclefttype, amprocrighttype, amproc)::text
    FROM pg_amproc WHERE amprocfamily = f.oid) i (item)
WHERE amname IN ('btree', 'pmbtree')
  AND opfnamespace IN ('pg_catalog'::regnamespace, 'opclass'::regnamespace);
CREATE VIEW unmatched AS
SELECT opfname, min(amname) AS only_in FROM catalog
GROUP BY opfnamespace, opfname, item HAVING count(*) <> 2;

SELECT count(*) > 500 AS many FROM catalog;
SELECT * FROM unmatched;
SELECT bool_and(amvalidate(c.oid))
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'pmbtree';

-- They are found with any search path.
CREATE TABLE t (s text, v varchar, n name, a int[], r int4range, c cidr);
SET search_path = '';
CREATE INDEX t_all ON opclass.t USING pmbtree
    (s text_pattern_ops, v varchar_pattern_ops, n, a, r, c);
SELECT pg_get_indexdef('opclass.t_all'::regclass);
SET search_path = opclass, public;
DROP TABLE t;

-- Another extension's class, and one of the user's, are added on request.
CREATE EXTENSION citext SCHEMA opclass;
CREATE FUNCTION reverse_cmp(int, int) RETURNS int
    LANGUAGE sql IMMUTABLE STRICT RETURN btint4cmp($2, $1);
CREATE OPERATOR CLASS "Reverse ops" FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <,
    FUNCTION 1 reverse_cmp(int, int);
CREATE TABLE t (k citext, i int);
CREATE INDEX ON t USING pmbtree (i "Reverse ops");
SELECT pmbtree_mirror_opclasses();
SELECT * FROM unmatched;
SELECT opcname, amvalidate(c.oid)
FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod
WHERE amname = 'pmbtree' AND opcnamespace = 'opclass'::regnamespace ORDER BY 1;

CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
CREATE INDEX t_i ON t USING pmbtree (i "Reverse ops");
INSERT INTO t VALUES ('Alpha', 1), ('beta', 2), ('GAMMA', 3);
INSERT INTO t VALUES ('ALPHA', 4);
SET enable_seqscan = off;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT k FROM t WHERE k >= 'BETA' ORDER BY k;
SELECT k FROM t WHERE k >= 'BETA' ORDER BY k;
EXPLAIN (COSTS OFF) SELECT i FROM t WHERE i < 3;
SELECT i FROM t WHERE i < 3;
RESET enable_seqscan;
DROP TABLE t;

-- A second call adds nothing, even after the source has moved.
SELECT pmbtree_mirror_opclasses();
CREATE SCHEMA opclass_moved;
ALTER EXTENSION citext SET SCHEMA opclass_moved;
SELECT pmbtree_mirror_opclasses();
SELECT count(*) FROM pg_opfamily f JOIN pg_am a ON a.oid = opfmethod
WHERE amname = 'pmbtree' AND opfname = 'citext_ops';
ALTER EXTENSION citext SET SCHEMA opclass;
DROP SCHEMA opclass_moved;

-- Such mirrors belong to no extension, so pg_dump writes them out.
SELECT count(*) FROM pg_depend JOIN pg_opclass c ON c.oid = objid
JOIN pg_am a ON a.oid = opcmethod
WHERE classid = 'pg_opclass'::regclass AND deptype = 'e'
  AND amname = 'pmbtree' AND opcnamespace = 'opclass'::regnamespace;

-- They keep their source from being dropped unawares.
\set VERBOSITY terse
DROP EXTENSION citext;
\set VERBOSITY default
DROP OPERATOR FAMILY citext_ops USING pmbtree;
DROP OPERATOR FAMILY citext_pattern_ops USING pmbtree;
DROP EXTENSION citext;

-- pg_dump would skip a mirror in pg_catalog.
BEGIN;
CREATE EXTENSION citext SCHEMA pg_catalog;
SELECT pmbtree_mirror_opclasses();
ROLLBACK;

-- An operator that only btree's family has never reaches the index.
BEGIN;
CREATE TABLE t AS SELECT generate_series(1, 5000) AS k;
CREATE UNIQUE INDEX ON t USING pmbtree (k);
ANALYZE t;
EXPLAIN (COSTS OFF) SELECT * FROM t WHERE k = 3;
CREATE FUNCTION int_text_eq(int, text) RETURNS bool LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN $1 = $2::int; END';
CREATE FUNCTION int_text_cmp(int, text) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN btint4cmp($1, $2::int); END';
CREATE OPERATOR === (FUNCTION = int_text_eq, LEFTARG = int, RIGHTARG = text,
                     RESTRICT = eqsel);
ALTER OPERATOR FAMILY integer_ops USING btree ADD
    OPERATOR 3 === (int, text), FUNCTION 1 int_text_cmp(int, text);
SELECT * FROM unmatched;
SELECT * FROM t WHERE k === '3';
SELECT pmbtree_mirror_opclasses();
EXPLAIN (COSTS OFF) SELECT * FROM t WHERE k === '3';
SELECT * FROM t WHERE k === '3';
ROLLBACK;

-- Functions that cannot be called in their role are refused at once.
\set VERBOSITY sqlstate
CREATE OPERATOR CLASS broken FOR TYPE int USING pmbtree AS FUNCTION 1 int4abs(int);
CREATE OPERATOR CLASS broken FOR TYPE int USING pmbtree AS FUNCTION 4 int4abs(int);
CREATE OPERATOR CLASS broken FOR TYPE int USING pmbtree AS FUNCTION 2 pg_sleep(float8);
ALTER OPERATOR FAMILY integer_ops USING pmbtree ADD FUNCTION 4 (int, bigint) btequalimage(oid);
\set VERBOSITY default

-- So is a class that would read its keys as another type.
CREATE OPERATOR CLASS broken FOR TYPE int USING pmbtree AS FUNCTION 1 btint4cmp(int, int), STORAGE text;

-- amvalidate finds the rest.
CREATE FUNCTION validate(class name) RETURNS bool LANGUAGE sql
    RETURN (SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = class);
CREATE OPERATOR CLASS no_members FOR TYPE int USING pmbtree AS STORAGE int;
SELECT validate('no_members');
CREATE OPERATOR CLASS wrong_types FOR TYPE int USING pmbtree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 (int, int) btint8cmp(bigint, bigint);
SELECT validate('wrong_types');
CREATE OPERATOR CLASS partial FOR TYPE int USING pmbtree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
    FUNCTION 1 btint4cmp(int, int);
SELECT validate('partial');
ALTER OPERATOR FAMILY partial USING pmbtree ADD OPERATOR 3 = (int, bigint);
SELECT validate('partial');

-- A cross-type member can be dropped, but not one that the class needs.
ALTER OPERATOR FAMILY partial USING pmbtree DROP OPERATOR 3 (int, bigint);
SELECT validate('partial');
\set VERBOSITY sqlstate
ALTER OPERATOR FAMILY partial USING pmbtree DROP OPERATOR 3 (int, int);
ALTER OPERATOR FAMILY partial USING pmbtree DROP FUNCTION 1 (int, int);
\set VERBOSITY default

-- Nor can one that is added to the family later, if a class has its type.
ALTER OPERATOR FAMILY no_members USING pmbtree ADD OPERATOR 1 < (int, int);
\set VERBOSITY sqlstate
ALTER OPERATOR FAMILY no_members USING pmbtree DROP OPERATOR 1 (int, int);
\set VERBOSITY default

-- An ordering needs a comparison function.
CREATE TABLE t (k int);
CREATE INDEX ON t USING pmbtree (k no_members);

-- An operator that is listed for other types than its own.
UPDATE pg_amop SET amopopr = '<(bigint, bigint)'::regoperator
WHERE amopstrategy = 1 AND amopfamily = (SELECT oid FROM pg_opfamily WHERE opfname = 'partial');
SELECT validate('partial');

-- Who may call what.
SELECT proname,
       has_function_privilege('public', oid, 'EXECUTE') AS anyone,
       has_function_privilege('pg_stat_scan_tables', oid, 'EXECUTE') AS monitor
FROM pg_proc
WHERE proname IN ('pmbtree_check', 'pmbtree_flush', 'pmbtree_mirror_opclasses',
                  'pmbtree_shared_bytes', 'pmbtree_stats')
ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA opclass CASCADE;
