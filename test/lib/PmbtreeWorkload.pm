# The table, the writers and the probes that the tests of operations share.
package PmbtreeWorkload;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  rows_sql
  table_sql
  table_agrees
  table_digest
  start_churn
  await_churn
  stop_churn
  start_standby
  catch_up
  await
  pool_files
  evict_pool
  process_of
  cpu_seconds
);

# rows_sql(table, count): a statement that inserts rows with random keys.
sub rows_sql
{
	my ($table, $count) = @_;

	return "INSERT INTO $table SELECT random() * 1000000,"
	  . " left(md5(random()::text), 4 + g % 20) FROM generate_series(1, $count) g;";
}

# table_sql(table, count, [UNLOGGED or TEMP])
#
# Statements that make a table with an index TABLE_k on fixed-width keys and
# TABLE_s on text.  Half of the rows come through the build, so they are in the
# pool alone, and half through inserts, so they are in the version log.
sub table_sql
{
	my ($table, $count, $kind) = @_;
	my $half = rows_sql($table, $count / 2);
	$kind //= '';

	return <<~"SQL";
		CREATE $kind TABLE $table (k bigint, s text);
		$half
		CREATE INDEX ${table}_k ON $table USING pmbtree (k);
		CREATE INDEX ${table}_s ON $table USING pmbtree (s);
		$half
		SQL
}

# table_agrees(node, table, test name, [database]): index_agrees for both.
sub table_agrees
{
	my ($node, $table, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	index_agrees($node, $_, "$name: $_", $database)
	  for "${table}_k", "${table}_s";
	return;
}

# table_digest(node, table, [database]): equal where the rows are equal.
sub table_digest
{
	my ($node, $table, $database) = @_;

	return $node->safe_psql($database // 'postgres',
		"SELECT count(*), sum(hashtext(r::text)) FROM $table r");
}

# start_churn(node, [table], [script name => text, ...])
#
# Two clients insert, update, delete, vacuum and retire until they are stopped.
# Each changes only keys of its own parity, so that they cannot deadlock.
sub start_churn
{
	my ($node, $table, %more) = @_;
	$table //= 't';
	my $pick = "\\set k random(0, 1000000)\n";
	my $mine = 'k BETWEEN :k AND :k + 600 AND k % 2 = :client_id';
	my %scripts = (
		'insert@50' => rows_sql($table, 20),
		'update@20' => "${pick}UPDATE $table SET k = k + 1000 WHERE $mine;",
		'delete@40' => "${pick}DELETE FROM $table WHERE $mine;",
		'retire@2'  => "SELECT pmbtree_flush('${table}_k');",
		'vacuum@1'  => "VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) $table;",
		%more);

	local $ENV{PGAPPNAME} = 'churn';
	my $run = start_pgbench($node, \%scripts, qw(--client=2 --rate=300 --time=3600));

	$run->{node} = $node;
	await_churn($node);
	return $run;
}

# await_churn(node): wait for a hundred more writing transactions.
sub await_churn
{
	my ($node) = @_;
	my $next = 'pg_snapshot_xmax(pg_current_snapshot())::text::bigint';
	my $goal = $node->safe_psql('postgres', "SELECT $next + 100");

	return await($node, "SELECT $next >= $goal");
}

# stop_churn(run, test name)
#
# One test: the writers met no error.  Until it ends, pgbench prints only its
# version and errors.  Their last transactions are over on return.
sub stop_churn
{
	my ($run, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $output = stop_pgbench($run) =~ s/^pgbench \(.*\n//r;

	await($run->{node},
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'churn'");
	return is($output, '', $name);
}

# start_standby(upstream, name, [settings]): a running, streaming standby.
sub start_standby
{
	my ($upstream, $name, $settings) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name);

	$upstream->safe_psql('postgres',
		"SELECT pg_create_physical_replication_slot('$name', true)");
	$upstream->backup($name);
	$standby->init_from_backup($upstream, $name, has_streaming => 1);
	$standby->append_conf('postgresql.conf', "primary_slot_name = '$name'");
	$standby->append_conf('postgresql.conf', $settings) if defined $settings;
	$standby->start;
	return $standby;
}

# catch_up(standby, primary): wait for replay of all that the primary has done.
sub catch_up
{
	my ($standby, $primary) = @_;

	# Committing the message flushes the WAL before it.
	my $lsn = $primary->safe_psql('postgres',
		"SELECT pg_logical_emit_message(true, 'catch_up', '')");

	return await($standby, "SELECT pg_last_wal_replay_lsn() >= '$lsn'");
}

# await(node, query, [database]): wait until the query returns true, or die.
sub await
{
	my ($node, $query, $database) = @_;

	$node->poll_query_until($database // 'postgres', $query)
	  or croak "timed out waiting for: $query";
	return;
}

# pool_files(node, index, [database]): the paths of the index's segments.
sub pool_files
{
	my ($node, $index, $database) = @_;
	my $path = $node->safe_psql($database // 'postgres',
		"SELECT pg_relation_filepath('$index')");
	my @files = glob $node->data_dir . "/${path}_fsm.*";

	return @files;
}

# evict_pool(path): drop a file that no server has mapped from the page cache.
sub evict_pool
{
	my ($path) = @_;

	system_or_bail('sync', $path);
	return system_or_bail('dd', "if=$path", 'iflag=nocache', 'count=0', 'status=none');
}

# process_of(node, condition on pg_stat_activity): its pid, once there is one.
sub process_of
{
	my ($node, $condition) = @_;
	my $rows = "FROM pg_stat_activity WHERE $condition";

	await($node, "SELECT count(*) = 1 $rows");
	return $node->safe_psql('postgres', "SELECT pid $rows");
}

# cpu_seconds(pid)
#
# The processor time that a process has used.  Unlike elapsed time, it can be
# compared on a busy machine.
sub cpu_seconds
{
	my ($pid) = @_;

	return (split ' ', slurp_file("/proc/$pid/schedstat"))[0] / 1e9;
}

1;
