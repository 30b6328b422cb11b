# Dropping or moving a database discards its trees, on a standby too.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	allow_in_place_tablespaces = on
	autovacuum = off
	wal_keep_size = 128MB
	pmbtree.version_age = 1s
	CONF
my $standby = start_standby($primary, 'standby');
my @nodes   = ($primary, $standby);

$primary->safe_psql('postgres', "CREATE TABLESPACE other LOCATION ''");
$primary->safe_psql('postgres', 'CREATE DATABASE source');
$primary->safe_psql('source',
	    'CREATE EXTENSION pmbtree;'
	  . table_sql('t', 10_000)
	  . table_sql('unlogged_t', 2000, 'UNLOGGED'));

sub shared_bytes
{
	my ($node) = @_;

	return $node->safe_psql('postgres', 'SELECT pmbtree_shared_bytes()');
}

# Write to the database, and bring its trees into memory on both servers.
sub use_database
{
	my ($name) = @_;

	$primary->safe_psql('d', rows_sql('t', 3000) . rows_sql('unlogged_t', 500));
	table_agrees($primary, $_, "$name: primary", 'd') for qw(t unlogged_t);
	catch_up($standby, $primary);
	table_agrees($standby, 't', "$name: standby", 'd');
	return;
}

sub releases_memory
{
	my ($statement) = @_;
	my @before = map { shared_bytes($_) } @nodes;

	$primary->safe_psql('postgres', $statement);
	catch_up($standby, $primary);
	cmp_ok(shared_bytes($_), '<', shift @before, $_->name . ": $statement")
	  for @nodes;
	return;
}

my $create = 'CREATE DATABASE d TEMPLATE source OID 50000 STRATEGY';

$primary->safe_psql('postgres', "$create wal_log");
use_database('created');

# Back where it was, a tree that had lingered would match the files by name.
for my $tablespace (qw(other pg_default))
{
	releases_memory("ALTER DATABASE d SET TABLESPACE $tablespace");
	use_database("moved to $tablespace");
}

# So would one from before a drop, where the OID and the template are the same.
for my $strategy (qw(file_copy wal_log))
{
	releases_memory('DROP DATABASE d');
	$primary->safe_psql('postgres', "$create $strategy");
	use_database("created again by $strategy");
}

# pmbtree hears of a drop before core has decided to refuse it.
$primary->safe_psql('postgres', 'ALTER DATABASE d IS_TEMPLATE true');
my $session = open_session($primary, 'd');
$session->query_safe(<<~'SQL');
	SET enable_sort = off;
	BEGIN;
	DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k;
	FETCH c
	SQL
my (undef, undef, $error) = $primary->psql('postgres', 'DROP DATABASE d');
like($error, qr/cannot drop a template database/, 'a drop that is refused');
is($session->query_safe('MOVE ALL c; SELECT :ROW_COUNT'),
	12_999, 'a scan outlives it');
$session->quit;

# Recovery replays records of indexes whose directories are gone.
$primary->safe_psql('postgres', 'ALTER DATABASE d IS_TEMPLATE false');
use_database('before the last drop');
$primary->safe_psql('postgres', 'DROP DATABASE d');
catch_up($standby, $primary);

# A mapping would keep the space of a removed file.
my $startup = process_of($standby, "backend_type = 'startup'");
unlike(slurp_file("/proc/$startup/maps"), qr{/50000/}, 'redo maps none of its files');

kill_server($_) for @nodes;
$_->start       for @nodes;
catch_up($standby, $primary);
for my $node (@nodes)
{
	$node->safe_psql('postgres', 'CHECKPOINT');
	ok(!-e $node->data_dir . '/base/50000', $node->name . ': no file is left');
	table_agrees($node, 't', $node->name . ': the template', 'source');
}

$primary->safe_psql('postgres', 'CREATE EXTENSION pg_walinspect');
my $start = $primary->lsn('insert');
is( $primary->safe_psql('postgres', <<~"SQL"), 0, 'a database without pools needs no redo');
	CREATE DATABASE plain STRATEGY file_copy;
	ALTER DATABASE plain SET TABLESPACE other;
	DROP DATABASE plain;
	SELECT count(*) FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
	WHERE record_type = 'FORGET_DATABASE'
	SQL

done_testing();
