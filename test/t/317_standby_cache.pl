# What goes wrong with a standby's trees stays out of its replay, and out of its files.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', "autovacuum = off\npmbtree.version_age = 1d");
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT generate_series(1, 20000) k;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4);
	VACUUM (FREEZE) t;
	SQL
my $standby   = start_standby($node, 'standby', "max_standby_streaming_delay = 100ms\nenable_seqscan = off");
my $directory = $standby->data_dir . '/pg_stat_tmp/pmbtree';

sub set_limit
{
	my ($limit) = @_;

	$standby->safe_psql('postgres', "ALTER SYSTEM SET pmbtree.max_memory = '$limit'; SELECT pg_reload_conf()");
	return await($standby, "SELECT current_setting('pmbtree.max_memory') = '$limit'");
}

# Redo looks at the leaf of a paused scan, whose node is by then in a file that is lost.
$node->psql('postgres', 'BEGIN; INSERT INTO t VALUES (20001); ROLLBACK');
catch_up($standby, $node);
my $session = open_session($standby);
$session->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT k FROM t ORDER BY k; FETCH c');
set_limit('96kB');
await($standby, 'SELECT pmbtree_shared_bytes() <= 96 * 1024');
$standby->safe_psql('postgres', 'SELECT sum((SELECT k FROM t WHERE k = 5000 + g * 7919 % 15000)) FROM generate_series(1, 3000) g');
set_limit('1GB');
$standby->safe_psql('postgres', 'SELECT count(*) FROM t WHERE k > 19000');
truncate $_, 0 for glob "$directory/*";
$node->safe_psql('postgres', 'VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t');
catch_up($standby, $node);
ok($standby->log_contains(qr/dropping pmbtree index .* could not read file/), 'a lost node file costs redo only the tree');
index_agrees($standby, 't_k', 'which is loaded again');
$session->{run}->kill_kill;

# Replay is past each DROP before the loader that the build has asked for gets far.
$standby->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
$node->safe_psql('postgres', 'CREATE INDEX brief ON t USING pmbtree (k) WITH (t_split = 4); DROP INDEX brief;' x 3);
$standby->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
catch_up($standby, $node);
await($standby, 'SELECT pmbtree_shared_bytes() = (SELECT sum(shared_bytes) FROM pg_stat_pmbtree)');
unlike(slurp_file($standby->logfile), qr/is corrupted/, 'an index that is dropped under its loader is not called corrupted');
is(scalar(my @pools = glob $standby->data_dir . '/base/*/*_fsm.1'), 1, 'and leaves no file');

# No query uses the tree that this start loads.
$standby->restart;
await($standby, "SELECT loaded FROM pg_stat_pmbtree WHERE indexrelname = 't_k'");
$standby->promote;
await($standby, "SELECT log_bytes IS NOT NULL FROM pg_stat_pmbtree WHERE indexrelname = 't_k'");
$standby->stop;
is(scalar(my @saved = glob "$directory/*.saved"), 1, 'after a promotion, an unused tree is saved like any other');
$standby->start;
$standby->safe_psql('postgres', 'INSERT INTO t SELECT generate_series(1, 100)');
index_agrees($standby, 't_k', 'and takes writes');

done_testing();
