# What a large index costs at rest: its size, and the first query after a restart.
use strict;
use warnings;

use List::Util qw(sum0);
use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', 'max_parallel_maintenance_workers = 0');
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT hashint8(g)::bigint k FROM generate_series(1, 1000000) g;
	SQL

# The result of a statement, and the processor time that it takes.
sub timed
{
	my ($statement) = @_;
	my $session     = open_session($node);
	my $pid         = $session->query_safe('SELECT pg_backend_pid()');
	my $before      = cpu_seconds($pid);
	my $result      = $session->query_safe($statement);
	my $seconds     = cpu_seconds($pid) - $before;

	$session->quit;
	return ($result, $seconds);
}

my (undef, $building) = timed('CREATE INDEX t_k ON t USING pmbtree (k)');
$node->safe_psql('postgres', 'INSERT INTO t SELECT generate_series(1, 1000)');

my $pool = sum0 map { -s } pool_files($node, 't_k');
cmp_ok($pool, '>', 8 * 1_000_000, 'the pool holds the keys');
is($node->safe_psql('postgres', "SELECT $_ >= $pool"), 't', "$_ counts it")
  for "pg_relation_size('t_k', 'fsm')", "pg_table_size('t_k')",
  "pg_indexes_size('t')", "pg_total_relation_size('t') - pg_table_size('t')",
  "pg_database_size('postgres') - pg_table_size('t')";
cmp_ok($node->safe_psql('postgres', "SELECT pg_relation_size('t_k')"),
	'>', 0, 'the main fork is not empty');

for my $stop (qw(fast immediate))
{
	$node->stop($stop);
	$node->start;
	my ($found, $loading) = timed('SELECT k FROM t WHERE k = 777 LIMIT 1');

	note "the build took $building s of processor time, the query $loading s";
	is($found, 777, "$stop stop: the first query");
	cmp_ok($loading, '<', $building / 5, "$stop stop: it is no rebuild");
}

done_testing();
