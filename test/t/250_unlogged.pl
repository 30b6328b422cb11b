# An unlogged index survives a clean restart, and is empty after a crash.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', 'pmbtree.version_age = 1s');
$node->safe_psql('postgres', table_sql('t', 20_000, 'UNLOGGED'));
my $standby = start_standby($node, 'standby');

sub starts_empty
{
	my ($server, $name) = @_;

	is( $server->safe_psql(
			'postgres', 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k >= 0'),
		0, "$name: empty");
	$server->safe_psql('postgres', rows_sql('t', 5000));
	table_agrees($server, 't', "$name: refilled");
	return;
}

stop_churn(start_churn($node), 'writers');
$node->restart;
cmp_ok(index_stat($node, 't_k', 'entries'), '>', 15_000, 'restarted: entries');
table_agrees($node, 't', 'restarted');

# The second crash meets a pool that was started from the init fork.
for my $crash (1, 2)
{
	my $churn = start_churn($node);

	$node->safe_psql('postgres', "SELECT pmbtree_flush('t_s'); CHECKPOINT");
	kill_server($node);
	stop_pgbench($churn);
	$node->start;
	starts_empty($node, "crash $crash");
}

my $rows = table_digest($node, 't');
$node->restart;
is(table_digest($node, 't'), $rows, 'rows added since survive a restart');
table_agrees($node, 't', 'restarted again');

$node->safe_psql('postgres', 'ALTER TABLE t SET LOGGED');
kill_server($node);
$node->start;
is(table_digest($node, 't'), $rows, 'SET LOGGED makes them survive a crash');
table_agrees($node, 't', 'logged');
catch_up($standby, $node);
table_agrees($standby, 't', 'logged, on the standby');

$node->safe_psql('postgres', 'ALTER TABLE t SET UNLOGGED');
catch_up($standby, $node);
$standby->promote;
starts_empty($standby, 'promoted');

done_testing();
