# An idle index-only scan holds up only a VACUUM that removes entries of its own leaf.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	autovacuum = off
	max_standby_streaming_delay = -1
	deadlock_timeout = 100ms
	CONF
$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT 10 * g k FROM generate_series(1, 20000) g;
	CREATE INDEX t_k ON t USING pmbtree (k);
	CREATE TABLE other (k int);
	VACUUM FREEZE t;
	SQL
my $standby = start_standby($primary, 'standby');

# The rows are dead to all, and pruned, before any scan begins.  Only their entries remain.
sub doom
{
	my ($condition) = @_;

	$primary->safe_psql('postgres', "DELETE FROM t WHERE $condition; VACUUM (INDEX_CLEANUP OFF, FREEZE) t");
	return catch_up($standby, $primary);
}

sub paused_scan
{
	my ($node, $from) = @_;
	my $session = open_session($node);

	$session->query_safe(<<~"SQL");
		SET enable_seqscan = off;
		SET enable_sort = off;
		BEGIN;
		DECLARE c CURSOR FOR SELECT k FROM t WHERE k >= $from ORDER BY k;
		FETCH c
		SQL
	return $session;
}

my $vacuum = 'VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t';
my $split  = 'INSERT INTO t SELECT %d FROM generate_series(1, 1000)';

# Two leaves further on is in the same node.
doom('k + 0 BETWEEN 7000 AND 7100 OR k + 0 > 150000');
my @scans = map { paused_scan($_, 10) } $primary, $standby;
$primary->safe_psql('postgres', sprintf($split, 25) . "; SET statement_timeout = '60s'; $vacuum");
catch_up($standby, $primary);
is($_->query_safe('FETCH 2 c'), "20\n30", 'VACUUM elsewhere passes a scan, although its leaf has split') for @scans;
$_->quit for @scans;

# The split takes the dead entries to another leaf before VACUUM comes.
doom('k + 0 BETWEEN 50020 AND 50100');
@scans = map { paused_scan($_, 50010) } $primary, $standby;
$primary->safe_psql('postgres', sprintf $split, 50015);
my $cleaner = open_session($primary);
$cleaner->query_until(qr/begun/, "\\echo begun\n$vacuum;\n");
ok( $primary->poll_query_until('postgres',
		"SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE query LIKE 'VACUUM%'"),
	'VACUUM waits for a scan that holds its entries');
is($scans[0]->query_safe('FETCH c'), 50110, 'which returns no dead row');
$scans[0]->query('SAVEPOINT s; SELECT 1 / 0; ROLLBACK');
$cleaner->query_safe('SELECT 1');
$cleaner->quit;

ok( $standby->poll_query_until('postgres',
		"SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE backend_type = 'startup'"),
	'redo waits for one too');
is($scans[1]->query_safe('FETCH c'), 50110, 'which returns no dead row either');
$scans[1]->query_safe('MOVE 2000 c');
catch_up($standby, $primary);
$_->quit for @scans;

# A scan that waits for redo's lock must not keep redo waiting for ever.
doom('k + 0 BETWEEN 90020 AND 90100');
my $scan   = paused_scan($standby, 90010);
my $locker = open_session($primary);
$locker->query_safe('BEGIN; LOCK other');
$primary->safe_psql('postgres', 'SELECT txid_current()');
catch_up($standby, $primary);
$scan->query_until(qr/begun/, "\\echo begun\nTABLE other;\n");
$primary->safe_psql('postgres', $vacuum);
$locker->quit;
catch_up($standby, $primary);
ok($standby->log_contains(qr/conflict with recovery/), 'a deadlock with redo cancels the scan');
$scan->quit;

index_agrees($_, 't_k', 'the index is sound on the ' . $_->name) for $primary, $standby;

done_testing();
