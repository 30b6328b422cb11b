# A comparison function may search pmbtree indexes, but only to a fixed depth.
use strict;
use warnings;

use PmbtreeTest;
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

$node->safe_psql('postgres', 'DROP TABLE t1, t2, t3, t4, t5');
is($node->safe_psql('postgres', 'SELECT pmbtree_shared_bytes()'), 0, 'no tree is left in use');

done_testing();
