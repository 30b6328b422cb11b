# Replay cancels a query on a standby rather than let it return wrong rows.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	autovacuum = off
	max_standby_streaming_delay = 100ms
	CONF
$primary->safe_psql('postgres', table_sql('t', 2000));

# In the database of the writers, any of their records could be the conflict.
$primary->safe_psql('postgres', 'CREATE DATABASE calm');
$primary->safe_psql('calm',     'CREATE EXTENSION pmbtree');
my $standby = start_standby($primary, 'standby');
my $churn   = start_churn($primary);

# A session that has read one row of a new table through an index-only scan.
sub paused_scan
{
	my ($table, $before) = @_;

	$primary->safe_psql('calm', <<~"SQL");
		CREATE TABLE $table AS SELECT generate_series(1, 5000) k;
		CREATE INDEX ${table}_k ON $table USING pmbtree (k);
		VACUUM (FREEZE) $table;
		$before
		SQL
	catch_up($standby, $primary);

	my $session = open_session($standby, 'calm');
	$session->query_safe(<<~"SQL");
		SET enable_seqscan = off;
		SET enable_sort = off;
		BEGIN ISOLATION LEVEL REPEATABLE READ;
		DECLARE c CURSOR FOR SELECT k FROM $table ORDER BY k;
		FETCH c
		SQL
	return $session;
}

sub cancels
{
	my ($session, $statement, $reason, $name) = @_;
	my $offset = -s $standby->logfile;

	$primary->safe_psql('calm', $statement);
	catch_up($standby, $primary);
	ok($standby->log_contains(qr/conflict with recovery\n.*$reason/, $offset),
		$name);
	$session->quit;
	return;
}

cancels(
	paused_scan('removed', ''),
	'DELETE FROM removed WHERE k > 1000; VACUUM removed',
	qr/row versions that must be removed/,
	'removing rows that a snapshot sees is a conflict');
index_agrees($standby, 'removed_k', 'after the snapshot conflict', 'calm');

cancels(
	paused_scan('dropped', ''),
	'DROP INDEX dropped_k',
	qr/relation lock/,
	'dropping an index under a scan is a conflict');

# These rows are dead to every snapshot, and pruned.  But the scan has copied
# their entries, and would return them if their page became all-visible.
my $session = paused_scan('pinned', <<~'SQL');
	DELETE FROM pinned WHERE k BETWEEN 2 AND 100;
	VACUUM (INDEX_CLEANUP OFF, FREEZE) pinned;
	SQL
cancels(
	$session,
	'VACUUM (INDEX_CLEANUP ON) pinned',
	qr/row versions that must be removed/,
	'deleting entries that an index-only scan holds is a conflict');
index_agrees($standby, 'pinned_k', 'after the pin conflict', 'calm');

# With no limit on the delay, replay waits for the scan instead.
$standby->append_conf('postgresql.conf', <<~'CONF');
	max_standby_streaming_delay = -1
	log_recovery_conflict_waits = on
	deadlock_timeout = 10ms
	CONF
$standby->restart;
$session = paused_scan('awaited', <<~'SQL');
	DELETE FROM awaited WHERE k BETWEEN 2 AND 100;
	VACUUM (INDEX_CLEANUP OFF, FREEZE) awaited;
	SQL
$primary->safe_psql('calm', 'VACUUM (INDEX_CLEANUP ON) awaited');
process_of($standby,
	"backend_type = 'startup' AND wait_event_type IN ('BufferPin', 'Extension')"
);
is($session->query_safe('FETCH 2 c'),
	"101\n102", 'the scan that replay waits for returns no dead row');
$session->quit;
catch_up($standby, $primary);
index_agrees($standby, 'awaited_k', 'replay goes on once the scan ends', 'calm');

stop_churn($churn, 'writers');
catch_up($standby, $primary);
table_agrees($standby, 't', 'a table that was written throughout');

# New versions fill a leaf, and the insert that finds it full drops the old ones.
# The table's pages have too much room to be pruned, which would conflict first.
$session = paused_scan('churned', <<~'SQL');
	ALTER TABLE churned ADD v int DEFAULT 0, SET (fillfactor = 20);
	CREATE INDEX ON churned (v);
	VACUUM FULL churned;
	ALTER TABLE churned RESET (fillfactor);
	SQL
my $offset = -s $standby->logfile;
$primary->safe_psql('calm', 'UPDATE churned SET v = v + 1 WHERE k <= 20;' x 5);
$standby->wait_for_log(qr{conflict on snapshot.*?CONTEXT: .* for pmbtree/CONFLICT}s, $offset);
is($session->query_safe('SELECT count(*), sum(v) FROM churned WHERE k <= 20'),
	'20|0', 'replay waits before an insert prunes entries that a snapshot sees');
$session->quit;
catch_up($standby, $primary);
index_agrees($standby, 'churned_k', 'and then goes on', 'calm');

done_testing();
