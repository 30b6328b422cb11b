# A comparison function that catches an error aborts a subtransaction in the
# middle of a search.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION compare(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF current_setting('test.fail_once', true) = 'on' THEN
			PERFORM set_config('test.fail_once', 'off', false);
			BEGIN
				RAISE 'caught at once';
			EXCEPTION WHEN raise_exception THEN
			END;
		END IF;
		RETURN btint4cmp(a, b);
	END $$;
	CREATE OPERATOR CLASS catching_ops FOR TYPE int USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 compare(int, int);
	CREATE TABLE t AS SELECT generate_series(1, 2000) k;
	CREATE INDEX t_k ON t USING pmbtree (k catching_ops) WITH (t_split = 4);
	SQL

is($node->safe_psql('postgres', <<~'SQL'), "500\noff", 'the search goes on');
	SET enable_seqscan = off;
	SET test.fail_once = on;
	SELECT k FROM t WHERE k = 500;
	SHOW test.fail_once;
	SQL

done_testing();
