# Single-user mode has no worker and no checkpointer.
use strict;
use warnings;

use IPC::Run;
use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node');
$node->safe_psql('postgres', table_sql('t', 10_000));
my $churn = start_churn($node);
kill_server($node);
stop_pgbench($churn);

# Runs statements, one a line, and returns the last value that they print.
sub single_user
{
	my ($statements, $name) = @_;
	my ($output, $log);
	my @command = (
		'postgres', '--single', '-c', 'exit_on_error=on',
		'-D' => $node->data_dir,
		'postgres');

	ok(IPC::Run::run(\@command, '<', \$statements, '>', \$output, '2>', \$log),
		$name)
	  or diag $log;
	unlike($log, qr/WARNING/, "$name: no warning");
	return ($output =~ /= "(.*?)"/g)[-1];
}

my $count = "SET enable_seqscan = off\nSELECT count(*) FROM u WHERE k >= 0\n";

is( single_user(
		"SELECT pmbtree_check('t_k', true), pmbtree_check('t_s', true)\n"
		  . table_sql('u', 20_000)
		  . rows_sql('t', 20_000)
		  . "\nDELETE FROM t WHERE k % 3 = 0\nVACUUM t\n"
		  . "SELECT pmbtree_flush('t_k')\nCHECKPOINT\n$count",
		'recover, build, write and vacuum'),
	20_000,
	'rows of a new index');
is( single_user(
		"REINDEX TABLE t\nCREATE DATABASE copy TEMPLATE postgres\n"
		  . rows_sql('u', 1000)
		  . "\n$count",
		'load, reindex and copy'),
	21_000,
	'rows of a loaded index');

$node->start;
table_agrees($node, $_,  'back in multi-user mode') for qw(t u);
table_agrees($node, 'u', 'the copied database', 'copy');

done_testing();
