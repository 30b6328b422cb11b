# After the sort order has changed under an index, whatever must visit every
# leaf still does, and the checker says what is wrong.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('main', <<~'CONF');
	autovacuum = off
	statement_timeout = 120s
	CONF

# The order of a type of our own follows a setting, down to no order at all.
$node->safe_psql('postgres', <<~'SQL');
	CREATE FUNCTION moody_cmp(a float8, b float8) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		RETURN CASE current_setting('test.mood')
			WHEN 'plain' THEN btfloat8cmp(a, b)
			WHEN 'reversed' THEN btfloat8cmp(b, a)
			WHEN 'shuffled' THEN btfloat8cmp(a::int * 7919 % 10007, b::int * 7919 % 10007)
			WHEN 'equal' THEN 0
			ELSE floor(random() * 3) - 1 END;
	END $$;
	CREATE OPERATOR CLASS moody_ops FOR TYPE float8 USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 moody_cmp(float8, float8);
	ALTER DATABASE postgres SET test.mood = 'plain';
	ALTER DATABASE postgres SET enable_seqscan = off;
	ALTER DATABASE postgres SET enable_sort = off;
	ALTER DATABASE postgres SET enable_bitmapscan = off;
	SQL

sub heap_rows
{
	return $node->safe_psql('postgres',
		'SET enable_seqscan = on; SET enable_indexscan = off; SELECT count(*), sum(k) FROM t');
}

sub index_rows
{
	my ($mood, $order) = @_;

	return $node->safe_psql('postgres', <<~"SQL");
		SET test.mood = '$mood';
		SELECT count(*), sum(k) FROM (SELECT k FROM t ORDER BY k $order LIMIT 100000) s
		SQL
}

my $totals   = 'SELECT count(*), sum(k) FROM t WHERE k IS NOT NULL';
my $parallel = <<~'SQL';
	SET parallel_setup_cost = 0;
	SET parallel_tuple_cost = 0;
	SET min_parallel_table_scan_size = 0;
	SET min_parallel_index_scan_size = 0;
	SQL

for my $mood (qw(reversed shuffled equal random))
{
	$node->safe_psql('postgres', <<~"SQL");
		DROP TABLE IF EXISTS t;
		CREATE TABLE t AS SELECT g::float8 k, g % 3 b FROM generate_series(1, 3000) g;
		CREATE INDEX t_k ON t USING pmbtree (k moody_ops, b) WITH (t_split = 8);
		SET test.mood = '$mood';
		INSERT INTO t SELECT g, g % 3 FROM generate_series(3001, 3300) g;
		ANALYZE t;
		SQL
	is(index_rows($mood, $_), heap_rows(), "$mood: a scan returns each row once, $_") for qw(ASC DESC);
	like($node->safe_psql('postgres', "$parallel EXPLAIN $totals"),
		qr/Parallel Index/, "$mood: a parallel scan is planned");
	is($node->safe_psql('postgres', "SET test.mood = '$mood'; $parallel $totals"),
		heap_rows(), "$mood: and returns each row once");
	like(
		$node->safe_psql('postgres',
			"SET test.mood = '$mood'; SELECT count(*) FROM (SELECT FROM t WHERE b = 7 ORDER BY k) s"),
		qr/^0$/, "$mood: a skip scan ends");

	my (undef, undef, $error) = $node->psql('postgres', "SET test.mood = '$mood'; SELECT pmbtree_check('t_k')");
	like($error, qr/is corrupted.*(?:out of order|outside its fences).*REINDEX/s, "$mood: the checker reports it");

	# Each cursor pauses while leaves and nodes split and VACUUM runs.  That cannot
	# prune a page of the table that a cursor has pinned, so all are pruned first.
	$node->safe_psql('postgres', 'DELETE FROM t WHERE k::int % 4 <> 0; VACUUM (INDEX_CLEANUP OFF) t');
	my ($count) = split /\|/, heap_rows();
	my $reader = open_session($node);
	$reader->query_safe(<<~"SQL");
		SET test.mood = '$mood';
		SET enable_indexonlyscan = off;
		BEGIN;
		DECLARE up CURSOR FOR SELECT k FROM t ORDER BY k;
		DECLARE down CURSOR FOR SELECT k FROM t ORDER BY k DESC
		SQL
	my %seen = map { $_ => $reader->query_safe("FETCH 300 $_") } qw(up down);
	(undef, undef, $error) = $node->psql('postgres', <<~"SQL");
		SET test.mood = '$mood';
		INSERT INTO t SELECT g + 0.5, 0 FROM generate_series(1, 3000, 3) g;
		VACUUM (INDEX_CLEANUP ON) t;
		SQL
	like($error, qr/WARNING: .* keys are out of order/, "$mood: VACUUM warns");
	$seen{$_} .= "\n" . $reader->query_safe("FETCH 200 $_") for qw(up down);
	for my $cursor (qw(up down))
	{
		my @keys = split /\n/, $seen{$cursor} . "\n" . $reader->query_safe("FETCH ALL $cursor");
		my %distinct = map { $_ => 1 } @keys;

		is(@keys . ' ' . keys %distinct, "$count $count", "$mood: a paused scan returns each row once, $cursor");
	}
	$reader->quit;
	is(index_stat($node, 't_k', 'entries'), $count + 1000, "$mood: VACUUM removed every dead entry");

	$node->safe_psql('postgres', "SET test.mood = '$mood'; REINDEX INDEX CONCURRENTLY t_k");
	is(index_rows($mood, 'ASC'), heap_rows(), "$mood: a concurrent build has each row once");
}

# With a comparison function of its own, but in order.
$node->safe_psql('postgres', <<~'SQL');
	DROP TABLE t;
	CREATE TABLE t AS SELECT g::float8 k FROM generate_series(1, 3000) g;
	CREATE INDEX t_k ON t USING pmbtree (k moody_ops) WITH (t_split = 16);
	DELETE FROM t WHERE k::int % 8 <> 0;
	SQL
my $reader = open_session($node);
my $keys   = $reader->query_safe(
	'SET enable_indexonlyscan = off; BEGIN; DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k; FETCH 100 c');
$node->safe_psql('postgres', 'VACUUM t');
cmp_ok(index_stat($node, 't_k', 'leaf_merges'), '>', 0, 'leaves that are in order merge');
is($keys . "\n" . $reader->query_safe('FETCH ALL c'),
	join("\n", map { 8 * $_ } 1 .. 375), 'and a paused scan finds its place among them');
$reader->quit;

done_testing();
