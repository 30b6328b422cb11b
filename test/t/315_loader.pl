# A long load belongs to a process of its own: a cancel does not undo it, and replay does not wait for it.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', "autovacuum = off\npmbtree.version_age = 1d");
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT hashint4(g) k FROM generate_series(1, 60000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4);
	SQL
my $loaded = "SELECT loaded FROM pg_stat_pmbtree WHERE indexrelname = 't_k'";
my $since  = "SELECT counted_since FROM pg_stat_pmbtree WHERE indexrelname = 't_k'";

sub add_rows
{
	my ($server, $count) = @_;

	return $server->safe_psql('postgres', "INSERT INTO t SELECT random() * 2e9 FROM generate_series(1, $count)");
}

$node->stop('immediate');
$node->start;
ok($node->poll_query_until('postgres', $loaded), 'after a crash a large index is loaded unasked');
$node->stop;
ok(scalar(() = glob $node->data_dir . '/pg_stat_tmp/pmbtree/*.saved'), 'so the next stop saves it');
$node->start;

# A timeout that is shorter than the start of a process.
$node->stop('immediate');
$node->start;
my $session = open_session($node);
$session->query_safe('PREPARE lookup AS SELECT count(*) FROM t WHERE k = hashint4(7); SET enable_seqscan = off');
my $answer = '';
for (1 .. 5000)
{
	$answer = $session->query('SET statement_timeout = 2; EXECUTE lookup; SET statement_timeout = 0');
	last if $answer eq '1';
}
is($answer, 1, 'queries that keep timing out get the index loaded');
$session->quit;

$node->stop('immediate');
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->start;
index_agrees($node, 't_k', 'with no process to spare, the query loads it');
$node->adjust_conf('postgresql.conf', 'max_worker_processes', 8);
$node->restart;

# Each start of the standby loads the tree beside a stream of inserts, splits and retirements.
my $standby = start_standby($node, 'standby');
ok($standby->poll_query_until('postgres', $loaded), 'a standby loads a large index unasked');
my $writers = start_pgbench(
	$node,
	{ 'insert@200' => 'INSERT INTO t SELECT random() * 2e9 FROM generate_series(1, 3);', 'retire@1' => "SELECT pmbtree_flush('t_k');" },
	qw(--client=2 --rate=500 --time=3600));
for my $round (1 .. ($ENV{PMBTREE_LONG} ? 50 : 3))
{
	$standby->restart;
	index_agrees($standby, 't_k', "start $round: the tree has all that was replayed meanwhile");
}
stop_pgbench($writers);
unlike(slurp_file($standby->logfile), qr/dropping pmbtree index|ERROR/, 'with no error');

# A promotion keeps the tree, which has followed the log and the free space.
add_rows($node, 500);
$node->safe_psql('postgres', 'DELETE FROM t WHERE k BETWEEN 0 AND 2e7; VACUUM (INDEX_CLEANUP ON) t');
add_rows($node, 500);
catch_up($standby, $node);
my $before = $standby->safe_psql('postgres', $since);
$standby->promote;
add_rows($standby, 3000);
is($standby->safe_psql('postgres', $since), $before, 'a promotion loads nothing');
index_agrees($standby, 't_k', 'and the tree takes writes');
$standby->safe_psql('postgres', "SELECT pmbtree_flush('t_k')");
add_rows($standby, 500);
kill_server($standby);
$standby->start;
index_agrees($standby, 't_k', 'which survive a crash');

done_testing();
