# What core decides by an index's size or method, it decides for a pmbtree as for
# a btree with no setting changed: workers for VACUUM, builds and scans, and a sort for CLUSTER.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('defaults', 'autovacuum = off');

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub messages_of
{
	my ($sql) = @_;

	return ($node->psql('postgres', $sql, on_error_stop => 0))[2];
}

query(<<~'SQL');
	CREATE TABLE parent (g int, a int, b int) PARTITION BY RANGE (g);
	CREATE TABLE t PARTITION OF parent DEFAULT;
	INSERT INTO t SELECT g, hashint4(g), nullif(hashint4(-g) % 1000, 0) FROM generate_series(1, 600000) g;
	CREATE INDEX t_g ON t USING pmbtree (g);
	CREATE TABLE small AS SELECT * FROM t LIMIT 5000;
	CREATE INDEX small_g ON small USING pmbtree (g);
	CREATE INDEX small_b ON small USING pmbtree (b);
	SQL

like(messages_of('SET client_min_messages = debug1; CREATE INDEX t_a ON t USING pmbtree (a)'),
	qr/launched 1 workers? to build/, 'a build uses a worker');
query('VACUUM ANALYZE t, small');
like(query('EXPLAIN SELECT count(*) FROM t WHERE a > 0 AND a % 3 = 0 AND a < 1500000000'),
	qr/Parallel Index Only Scan/, 'and so does a long scan');

my $launched = qr/launched 1 parallel vacuum worker for index vacuuming/;
my $turn     = 0;
for my $target (qw(t parent))
{
	$turn++;
	like(messages_of("DELETE FROM t WHERE g % 100 = $turn; VACUUM (VERBOSE) $target"),
		$launched, "VACUUM $target uses a worker");
}
is(query("SELECT entries FROM pmbtree_stats('$_')"), 588_000, "and cleans $_") for qw(t_g t_a);

my $vacuum_small = 'DELETE FROM small WHERE g = (SELECT min(g) FROM small); VACUUM (VERBOSE, INDEX_CLEANUP on) small';
unlike(messages_of($vacuum_small), $launched, 'small indexes get none');
unlike(messages_of("VACUUM t; VACUUM t, missing; $vacuum_small"), $launched, 'whatever was vacuumed before, or failed to be');
unlike(messages_of("SET min_parallel_index_scan_size = '1GB'; DELETE FROM t WHERE g % 100 = 3; VACUUM (VERBOSE) t"),
	$launched, 'nor do indexes below a raised threshold');

# CLUSTER
my $sorted = qr/using sequential scan and sort/;

sub misplaced
{
	my ($table, $order) = @_;

	return query(<<~"SQL");
		SELECT count(*) FILTER (WHERE place <> rank) FROM (
			SELECT row_number() OVER (ORDER BY ctid) AS place, row_number() OVER (ORDER BY $order, ctid) AS rank FROM $table) v
		SQL
}

query(<<~'SQL');
	CREATE TABLE c AS SELECT g, a, b, repeat('x', 500) AS s FROM t WHERE g <= 10000 ORDER BY g;
	CREATE INDEX c_g ON c USING pmbtree (g);
	CREATE INDEX c_b ON c USING pmbtree (b DESC NULLS LAST, (-g)) INCLUDE (a);
	ANALYZE c;
	SQL
unlike(messages_of('CLUSTER VERBOSE c USING c_g'), $sorted, 'CLUSTER scans an index whose order the table has');
for my $statement ('CLUSTER VERBOSE c USING c_b', 'CLUSTER (VERBOSE) c', 'CLUSTER VERBOSE')
{
	query('UPDATE c SET a = a + 1 WHERE g % 7 = 0');
	like(messages_of($statement), $sorted, "$statement sorts by random keys");
	is(misplaced('c', 'b DESC NULLS LAST, -g'), 0, 'into the order of the index');
}
index_agrees($node, $_, "$_ after CLUSTER") for qw(c_g c_b);

# A CLUSTER that is cancelled once it has made its new table leaves the old one usable in that session.
my $holder = open_session($node);
$holder->query_safe('BEGIN; LOCK pg_index IN SHARE MODE');
my (undef, $output, $errors) = $node->psql('postgres', <<~'SQL', on_error_stop => 0);
	SET lock_timeout = '10ms';
	CLUSTER c;
	SELECT pmbtree_check('c_b', true), 'usable';
	SQL
$holder->quit;
like($errors, qr/lock timeout/, 'CLUSTER fails');
like($output, qr/usable/, 'and the table can still be scanned as for a build');

done_testing();
