# A cursor that turns round after VACUUM has merged the leaves under it.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node   = start_node('main', 'autovacuum = off');
my $reader = open_session($node);

# Among duplicates, the place to go on from lies within a posting list.
for my $case ([ 'ASC', 1 ], [ 'DESC', 1 ], [ 'ASC', 150 ], [ 'DESC', 150 ])
{
	my ($order, $duplicates) = @$case;

	$node->safe_psql('postgres', <<~"SQL");
		CREATE TABLE t AS SELECT n / $duplicates AS k, n FROM generate_series(1, 400) n;
		CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 40, fillfactor = 10);
		INSERT INTO t VALUES (-1);
		DELETE FROM t WHERE k = -1;
		SQL
	my $leaves = index_stat($node, 't_k', 'leaves');

	$reader->query_safe(<<~"SQL");
		BEGIN;
		SET LOCAL enable_sort = off;
		DECLARE c SCROLL CURSOR FOR SELECT n FROM t ORDER BY k $order;
		MOVE 202 IN c;
		SQL
	$node->safe_psql('postgres', 'VACUUM (INDEX_CLEANUP on, TRUNCATE off) t');

	# Posting lists leave only eight leaves to begin with.
	my $fewer = $duplicates == 1 ? '<' : '<=';
	cmp_ok(index_stat($node, 't_k', 'leaves'), $fewer, $leaves / 4, "@$case: leaves were merged");

	my @rows = $order eq 'ASC' ? (1 .. 400) : reverse(1 .. 400);
	is( $reader->query_safe('MOVE 4 IN c; FETCH BACKWARD ALL FROM c'),
		join("\n", reverse @rows[ 0 .. 204 ]),
		"@$case: going back returns every row");
	$reader->query_safe('COMMIT; DROP TABLE t');
}
$reader->quit;

done_testing();
