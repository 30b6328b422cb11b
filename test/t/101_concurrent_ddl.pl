# Indexes are built, rebuilt and dropped while sessions write and read.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('concurrent_ddl', 'synchronous_commit = off');

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

query(<<~'SQL');
	CREATE TABLE t (id serial, k int);
	INSERT INTO t (k) SELECT hashint4(g) % 10000 FROM generate_series(1, 10000) g;
	CREATE UNIQUE INDEX t_id ON t USING pmbtree (id);
	SQL

my $load = start_pgbench(
	$node,
	{
		write => <<~'SQL',
			\set k random(-9999, 9999)
			INSERT INTO t (k) VALUES (:k) RETURNING id \gset
			UPDATE t SET k = :k + 1 WHERE id = :id;
			SELECT 1 / (count(*) = 1)::int FROM t WHERE k = :k + 1 AND id + 0 = :id;
			DELETE FROM t WHERE id = :id AND id % 2 = 0;
			SQL
	},
	'--client=3', '--protocol=prepared', '--time=600');

for (1 .. ($ENV{PMBTREE_LONG} ? 50 : 2))
{
	for my $command (
		'CREATE INDEX CONCURRENTLY t_k ON t USING pmbtree (k)',
		'REINDEX TABLE CONCURRENTLY t',
		'VACUUM t',
		'BEGIN; LOCK t; DROP INDEX t_k; ROLLBACK',
		'CLUSTER t USING t_k')
	{
		query($command);
		index_agrees($node, $_, "$_ after $command") for qw(t_k t_id);
	}
	query('DROP INDEX CONCURRENTLY t_k');
}
unlike(stop_pgbench($load), qr/error|abort/i, 'no session met an error');

# A build that stops in its scan of the table, until it is let go.
query(<<~'SQL');
	CREATE FUNCTION gate(k int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS
		'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN k; END'
	SQL
my $keeper = open_session($node);
my $builder = open_session($node);

# Cancel it there, and then when the index is built and takes writes.
for my $stage ('building index', 'waiting for old snapshots')
{
	$keeper->query_safe($stage eq 'building index'
		? 'BEGIN; SELECT pg_advisory_xact_lock(1)'
		: 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$builder->query_until(qr/started/,
		"\\echo started\nCREATE INDEX CONCURRENTLY t_gate ON t USING pmbtree (gate(k));\n");
	my $phase = $stage eq 'building index' ? "$stage: scanning table" : $stage;
	ok( $node->poll_query_until(
			'postgres', "SELECT phase = '$phase' FROM pg_stat_progress_create_index"),
		"progress shows \"$phase\"");
	query('SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index');
	$node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM pg_stat_progress_create_index');
	$keeper->query_safe('COMMIT');

	is(query(q{SELECT indisvalid FROM pg_index WHERE indexrelid = 't_gate'::regclass}),
		'f', 'the cancelled build leaves an invalid index');
	query(<<~'SQL');
		INSERT INTO t (k) SELECT generate_series(1, 1000);
		DELETE FROM t WHERE k % 7 = 0;
		VACUUM ANALYZE t;
		DROP INDEX t_gate;
		SQL
	index_agrees($node, 't_id', 'which hinders neither writes nor VACUUM, and can be dropped');
}
$_->quit for $keeper, $builder;

done_testing();
