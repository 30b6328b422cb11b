# Point-in-time recovery stops amid writes, and the index stops with the heap.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Cluster;
use Test::More;

my $source =
  start_node('source', 'pmbtree.version_age = 1s', has_archiving => 1);
$source->safe_psql('postgres', table_sql('t', 20_000));
my $churn = start_churn($source);
$source->backup('base');

# Each target lies inside a transaction whose rows are in the indexes.
my %rows_at;
for my $target (qw(early late))
{
	await_churn($source);
	my $session = open_session($source);
	$session->query_safe('BEGIN; LOCK t IN SHARE MODE');
	$rows_at{$target} = table_digest($source, 't');
	$session->query_safe(rows_sql('t', 5000)
		  . "SELECT pg_create_restore_point('$target'); COMMIT; REINDEX INDEX t_s"
	);
	$session->quit;
}
stop_churn($churn, 'writers');
my $last = $source->safe_psql('postgres',
	'DROP TABLE t; SELECT pg_walfile_name(pg_switch_wal())');
await($source, "SELECT last_archived_wal >= '$last' FROM pg_stat_archiver");

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($source, 'base', has_restoring => 1, standby => 0);
$restored->append_conf('postgresql.conf', 'archive_mode = off');

for my $target (qw(early late))
{
	$restored->stop;
	$restored->append_conf('postgresql.conf', "recovery_target_name = $target");
	$restored->start;
	await($restored, "SELECT pg_get_wal_replay_pause_state() = 'paused'");
	is(table_digest($restored, 't'), $rows_at{$target}, "rows at $target");
	table_agrees($restored, 't', "paused at $target");
}

# New rows take over the heap positions of those that never committed.
$restored->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
await($restored, 'SELECT NOT pg_is_in_recovery()');
$restored->safe_psql('postgres', 'VACUUM t;' . rows_sql('t', 10_000));
table_agrees($restored, 't', 'on the new timeline');

done_testing();
