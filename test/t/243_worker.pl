# The background worker may be ended, killed or missing.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', <<~'CONF');
	pmbtree.version_age = 1s
	restart_after_crash = on
	CONF
my $is_worker = "backend_type = 'pmbtree worker'";
$node->safe_psql('postgres', table_sql('t', 10_000));

# No writer flushes t_s, and a few rows are too few to make one retire it.
sub worker_retires
{
	my ($name) = @_;
	my $before = index_stat($node, 't_s', 'retired_versions');

	$node->safe_psql('postgres', rows_sql('t', 10));
	return ok(
		$node->poll_query_until(
			'postgres', "SELECT retired_versions > $before FROM pmbtree_stats('t_s')"),
		$name);
}

worker_retires('the worker retires an old version');

my $wait = $node->pg_version >= 17 ? 'PmbtreeWorkerMain' : 'Extension';
ok($node->poll_query_until('postgres', "SELECT wait_event = '$wait' FROM pg_stat_activity WHERE $is_worker"),
	"an idle worker waits for $wait");

my $churn = start_churn($node);
my $pid   = process_of($node, $is_worker);
kill 'TERM', $pid;
await_churn($node);
stop_churn($churn, 'writers outlive the worker');
$pid = process_of($node, "$is_worker AND pid <> $pid");
worker_retires('a worker that was ended comes back');

$churn = start_churn($node);
my $offset = -s $node->logfile;
kill 'KILL', $pid;
$node->wait_for_log(qr/ready to accept connections/, $offset);
stop_pgbench($churn);
table_agrees($node, 't', 'a killed worker makes the server recover');
worker_retires('and comes back with it');

# With no slot for the worker, the writers must keep the log within bounds.
$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE $is_worker"),
	0, 'there is no worker');
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE wide (s text);
	CREATE INDEX wide_s ON wide USING pmbtree (s);
	SQL
my $batches = 0;
while (index_stat($node, 'wide_s', 'retired_versions') == 0 && $batches++ < 100)
{
	$node->safe_psql('postgres', <<~'SQL');
		INSERT INTO wide SELECT repeat(md5(random()::text), 12) FROM generate_series(1, 10000)
		SQL
}
cmp_ok(index_stat($node, 'wide_s', 'retired_versions'),
	'>', 0, 'a writer retires a version itself');
kill_server($node);
$node->start;
index_agrees($node, 'wide_s', 'crashed with no worker');

done_testing();
