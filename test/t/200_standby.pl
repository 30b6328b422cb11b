# Hot standbys under concurrent writes: reads during replay, DDL, restartpoints,
# crashes, cascading and promotion.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	pmbtree.version_age = 1s
	hot_standby_feedback = on
	max_standby_streaming_delay = -1
	CONF
$primary->safe_psql('postgres', table_sql('t', 20_000));
my $churn   = start_churn($primary);
my $standby = start_standby($primary, 'standby');
my $cascade = start_standby($standby, 'cascade');

for my $turn (1 .. 2)
{
	await_churn($primary);
	table_agrees($standby, 't', "during replay $turn");
}

# One session outlives every change below.
my $reader = open_session($standby);
$reader->query_safe('SET enable_seqscan = off');

sub reader_sees
{
	my ($statement, $expected) = @_;

	$primary->safe_psql('postgres', $statement);
	catch_up($standby, $primary);
	return is($reader->query_safe('SELECT count(*) FROM u WHERE k > 0'),
		$expected, "an open session follows: $statement");
}

my $add = 'INSERT INTO u SELECT generate_series(1, 3000)';
$primary->safe_psql('postgres', "CREATE TABLE u (k int); $add");
reader_sees('CREATE INDEX u_k ON u USING pmbtree (k)', 3000);
reader_sees($add,                                      6000);
reader_sees("SELECT pmbtree_flush('u_k'); $add",       9000);
reader_sees('DELETE FROM u WHERE k > 1000; VACUUM u',  3000);
reader_sees("REINDEX INDEX u_k; $add",                 6000);
reader_sees('BEGIN; DROP INDEX u_k; ROLLBACK',         6000);
reader_sees("BEGIN; TRUNCATE u; $add; TRUNCATE u; $add; COMMIT", 3000);
reader_sees("REINDEX INDEX CONCURRENTLY u_k; $add",              6000);
index_agrees($standby, 'u_k', 'after all that DDL');
$reader->quit;

my (undef, undef, $error) =
  $standby->psql('postgres', "SELECT pmbtree_flush('t_k')");
like($error, qr/ERROR: .*recovery/, 'a standby refuses to retire');

# Recovery begins once before the versions that it replays, and once amid them.
for my $restartpoint (0, 1)
{
	if ($restartpoint)
	{
		$primary->safe_psql('postgres', 'CHECKPOINT');
		catch_up($standby, $primary);
		$standby->safe_psql('postgres', 'CHECKPOINT');
	}
	await_churn($primary);
	kill_server($standby);
	$standby->start;
	table_agrees($standby, 't', "crashed, $restartpoint restartpoints");
}
$standby->restart;
catch_up($cascade, $primary);
table_agrees($cascade, 't', 'cascading');

# Promote amid the writes, with one tree in memory and the other not.
index_agrees($standby, 't_k', 'after a clean restart');
$standby->promote;
stop_churn($churn, 'writers on the old primary');
$primary->stop('immediate');

$churn = start_churn($standby);
table_agrees($standby, 't', 'promoted');
stop_churn($churn, 'writers on the new primary');
my $rows = table_digest($standby, 't');
kill_server($standby);
$standby->start;
is(table_digest($standby, 't'), $rows, 'a crash after promotion loses no row');
table_agrees($standby, 't', 'crashed after promotion');

catch_up($cascade, $standby);
is(table_digest($cascade, 't'), $rows, 'the cascade follows the new timeline');
table_agrees($cascade, 't', 'cascading on the new timeline');

done_testing();
