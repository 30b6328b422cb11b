# A standby's large trees outlast a clean restart, although it then replays again what they already have.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

# With no loader, only redo or a query can restore a tree.
my $node = start_node('node', "autovacuum = off\nmax_worker_processes = 0");

sub add_rows
{
	my ($server, $count) = @_;

	return $server->safe_psql('postgres', "INSERT INTO t SELECT random() * 2e9 FROM generate_series(1, $count)");
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT abs(hashint4(g)) k FROM generate_series(1, 8000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 8);
	SQL
my $standby   = start_standby($node, 'standby');
my $directory = $standby->data_dir . '/pg_stat_tmp/pmbtree';

sub saved { my @files = glob "$directory/*.saved"; return @files }

# A load would group the leaves anew.
sub nodes { return $standby->safe_psql('postgres', "SELECT md5(array_agg(node)::text) FROM pmbtree_leaves('t_k')") }

# Pages are freed and reused, and entries that are still live are flushed to leaves that replay has made.
sub churn
{
	for (1 .. 2)
	{
		$node->safe_psql('postgres', "SELECT pmbtree_flush('t_k')");
		add_rows($node, 1000);
	}
	return catch_up($standby, $node);
}

index_agrees($standby, 't_k', 'the standby loads the tree');
$standby->append_conf('postgresql.conf', 'pmbtree.max_memory = 192kB');
$standby->reload;
churn();
my $nodes = nodes();
$standby->restart;
is(nodes(), $nodes, 'a query takes up the saved tree');
index_agrees($standby, 't_k', 'which replay has not undermined');

churn();
$standby->stop;
$node->safe_psql('postgres', 'DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t); VACUUM (INDEX_CLEANUP ON) t');
add_rows($node, 100);
$standby->start;
catch_up($standby, $node);
is(scalar saved(), 0, 'redo takes it up at its first new record');
is( $standby->safe_psql('postgres', "SELECT loaded FROM pg_stat_pmbtree WHERE indexrelname = 't_k'"),
	't', 'with no query');
index_agrees($standby, 't_k', 'and the tree follows');

# The pool that replay has left alone must do for a load too.
churn();
$standby->stop;
flip_bit($_, 20) for saved();
$standby->start;
index_agrees($standby, 't_k', 'a damaged saved file is not used');
churn();
$standby->restart;
$node->safe_psql('postgres', 'CHECKPOINT');
catch_up($standby, $node);
$standby->safe_psql('postgres', 'CHECKPOINT');
kill_server($standby);
$standby->start;
index_agrees($standby, 't_k', 'a crash after the next restartpoint loses nothing');

# A pool that has been touched may have been replaced by an older one.
churn();
$nodes = nodes();
my ($pool) = pool_files($standby, 't_k');
$standby->stop;
utime undef, undef, $pool or die "utime: $!";
$standby->start;
isnt(nodes(), $nodes, 'a tree is not taken up over a changed pool');

churn();
$nodes = nodes();
$standby->restart;
$standby->promote;
is(nodes(), $nodes, 'a promotion takes up a saved tree');
add_rows($standby, 1000);
$standby->safe_psql('postgres', "SELECT pmbtree_flush('t_k')");
kill_server($standby);
$standby->start;
index_agrees($standby, 't_k', 'and its writes last');
unlike(slurp_file($standby->logfile), qr/dropping pmbtree index|ERROR|WARNING/, 'with no error');

done_testing();
