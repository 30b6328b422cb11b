# A server that does not preload the library refuses to use the indexes, but
# runs, and can be rid of them.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', 'allow_in_place_tablespaces = on');
$node->safe_psql('postgres', "CREATE TABLESPACE other LOCATION ''");
$node->safe_psql('postgres',
	table_sql('t', 4000) . table_sql('doomed', 100) . 'CREATE TABLE plain (k int)');
my $hint = qr/shared_preload_libraries/;

sub preload
{
	my ($libraries) = @_;

	return $node->append_conf('postgresql.conf',
		"shared_preload_libraries = '$libraries'");
}

preload('');
$node->restart;
for my $statement (
	rows_sql('t', 1),
	'SET enable_seqscan = off; SELECT * FROM t WHERE k = 1',
	'CREATE INDEX ON plain USING pmbtree (k)',
	'REINDEX INDEX t_k',
	'ALTER INDEX t_k SET TABLESPACE other',
	"SELECT pmbtree_check('t_k')",
	"SELECT pmbtree_flush('t_k')",
	"SELECT pmbtree_stats('t_k')",
	'SELECT pmbtree_shared_bytes()')
{
	# The second attempt finds the library loaded, but not set up.
	my (undef, undef, $errors) =
	  $node->psql('postgres', "$statement;\n" x 2, on_error_stop => 0);

	is(scalar(grep { /$hint/ } split /ERROR:/, $errors), 2, $statement)
	  or diag $errors;
}
is( $node->safe_psql(
		'postgres', 'INSERT INTO plain VALUES (1); VACUUM plain; TABLE plain'),
	1,
	'other tables work');
is( $node->safe_psql(
		'postgres', 'DROP INDEX doomed_k, doomed_s; SELECT count(*) FROM doomed'),
	100,
	'a table is usable once its indexes are dropped');

preload('pmbtree');
$node->restart;
table_agrees($node, 't', 'preloaded again');

# Recovery stops at the first record that it cannot replay, and loses nothing.
$node->safe_psql('postgres', rows_sql('t', 1000));
my $rows = table_digest($node, 't');
kill_server($node);
preload('');
my $offset = -s $node->logfile;
ok(!$node->start(fail_ok => 1), 'crash recovery needs the library');
ok($node->log_contains($hint, $offset), 'and says so');
preload('pmbtree');
$node->start;
is(table_digest($node, 't'), $rows, 'with it, every row is there');
table_agrees($node, 't', 'recovered');

# The steps that docs/operations.md gives for removing the extension.
$node->safe_psql('postgres', 'DROP EXTENSION pmbtree CASCADE; CHECKPOINT');
$node->stop;
preload('');
$node->start;
kill_server($node);
$node->start;
is(table_digest($node, 't'), $rows, 'the extension is removed, the rows stay');
is_deeply([ glob $node->data_dir . '/base/*/*_fsm.*' ], [], 'no pool is left');

done_testing();
