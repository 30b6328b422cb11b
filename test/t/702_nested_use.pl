# A comparison function may search pmbtree indexes, but only to a fixed depth.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', 'enable_seqscan = off');

# The index of each table searches the table before it.
$node->safe_psql('postgres', <<~"SQL") for 1 .. 5;
	CREATE FUNCTION compare$_(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS \$\$
	BEGIN
		IF $_ > 1 AND current_setting('test.nest', true) = 'on' THEN
			PERFORM FROM t@{[ $_ - 1 ]} WHERE k = 1;
		END IF;
		RETURN btint4cmp(a, b);
	END \$\$;
	CREATE OPERATOR CLASS ops$_ FOR TYPE int USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare$_(int, int);
	CREATE TABLE t$_ AS SELECT generate_series(1, 8) k;
	CREATE INDEX t${_}_k ON t$_ USING pmbtree (k ops$_) WITH (t_split = 4);
	SQL

my (undef, $rows, $error) = $node->psql('postgres', <<~'SQL', on_error_stop => 0);
	SET test.nest = on;
	SELECT k FROM t5 WHERE k = 5;
	SELECT k FROM t4 WHERE k = 4;
	SQL
like($error, qr/ERROR:  uses of pmbtree indexes are nested too deeply/, 'five levels are refused');
is($rows, 4, 'four work, in the same session');

# A scan that searches a leaf in place holds its page across a comparison.  A new connection has mapped neither pool.
$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION compare_wide(a int, b numeric) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM FROM t1 WHERE k = 1;
		RETURN sign(a - b);
	END $$;
	CREATE FUNCTION exceeds(a int, b numeric) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN a - b > 0; END';
	CREATE OPERATOR >>> (LEFTARG = int, RIGHTARG = numeric, FUNCTION = exceeds);
	CREATE OPERATOR CLASS wide_ops FOR TYPE int USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 btint4cmp(int, int),
		OPERATOR 5 >>> (int, numeric), FUNCTION 1 (int, numeric) compare_wide(int, numeric);
	CREATE TABLE wide AS SELECT generate_series(1, 200) k;
	CREATE INDEX ON wide USING pmbtree (k wide_ops);
	SQL
my $range = 'SET enable_bitmapscan = off; SELECT sum(k) FROM wide WHERE k >>> 190.5';
is($node->safe_psql('postgres', $range), 1955, "a nested search leaves the outer scan's page alone: $_") for 'loading', 'loaded';

# With little memory, the inner index's search is often led to a stub that has since become the outer one's locked node.
$node->safe_psql('postgres', <<~'SQL');
	CREATE OR REPLACE FUNCTION compare2(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF current_setting('test.nest', true) = 'on' THEN
			PERFORM FROM t1 WHERE k = (a::bigint + b) % 20000;
		END IF;
		RETURN btint4cmp(a, b);
	END $$;
	TRUNCATE t1, t2;
	DROP INDEX t1_k;
	INSERT INTO t1 SELECT generate_series(1, 20000);
	CREATE INDEX t1_k ON t1 USING pmbtree (k) WITH (t_split = 4);
	INSERT INTO t2 SELECT generate_series(1, 10000);
	ALTER SYSTEM SET pmbtree.max_memory = '32kB';
	SELECT pg_reload_conf();
	SQL
$node->safe_psql('postgres', 'SET test.nest = on; INSERT INTO t2 SELECT g * 7919 % 10000 FROM generate_series(1, 500) g',
	timeout => $PostgreSQL::Test::Utils::timeout_default);
index_agrees($node, 't2_k', 'nested use does not wait for itself while nodes are evicted');

$node->safe_psql('postgres', 'DROP TABLE t1, t2, t3, t4, t5, wide');
is($node->safe_psql('postgres', 'SELECT pmbtree_shared_bytes()'), 0, 'no tree is left in use');

done_testing();
