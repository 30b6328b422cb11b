# SET TABLESPACE carries the pool along, also on a standby and through a crash.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	allow_in_place_tablespaces = on
	hot_standby_feedback = on
	wal_consistency_checking = pmbtree
	CONF
$primary->safe_psql('postgres',
	    table_sql('t', 20_000)
	  . table_sql('unlogged_t', 4000, 'UNLOGGED')
	  . table_sql('empty_t',    0));
my $standby = start_standby($primary, 'standby');
$primary->safe_psql('postgres',
	"CREATE TABLESPACE $_ LOCATION ''") for qw(one two);
my $churn = start_churn($primary);

# Run statements, then check where the index is, and that both servers have it.
sub moves
{
	my ($statements, $index, $tablespace, $name) = @_;

	$primary->safe_psql('postgres', $statements);
	is( $primary->safe_psql(
			'postgres', "SELECT tablespace FROM pg_indexes WHERE indexname = '$index'"),
		$tablespace,
		"$name: tablespace");
	index_agrees($primary, $index, "$name: primary");
	catch_up($standby, $primary);
	index_agrees($standby, $index, "$name: standby");
	return;
}

my $move = 'ALTER INDEX t_k SET TABLESPACE';
my $add  = rows_sql('t', 1000);

moves("$move one", 't_k', 'one', 'ALTER INDEX');
moves('ALTER TABLE t_s SET TABLESPACE one', 't_s', 'one', 'ALTER TABLE');
moves("$move one; ALTER INDEX t_k SET (t_node = 8)",
	't_k', 'one', 'commands that move nothing');
moves('ALTER INDEX ALL IN TABLESPACE one SET TABLESPACE two',
	't_s', 'two', 'ALL IN TABLESPACE');
moves("BEGIN; $move one; $add ROLLBACK", 't_k', 'two', 'rolled back');
moves("BEGIN; $add $move one; $add $move pg_default; $add COMMIT",
	't_k', '', 'twice in a transaction');
moves("BEGIN; $move one; $add SAVEPOINT s; $move two; $add ROLLBACK TO s; $add COMMIT",
	't_k', 'one', 'rolled back to a savepoint');
moves('BEGIN;' . table_sql('fresh', 4000) . 'ALTER INDEX fresh_k SET TABLESPACE one; COMMIT',
	'fresh_k', 'one', 'in the creating transaction');
moves('ALTER INDEX empty_t_k SET TABLESPACE one;' . rows_sql('empty_t', 1000),
	'empty_t_k', 'one', 'empty');
moves('REINDEX (TABLESPACE one) INDEX t_s', 't_s', 'one', 'REINDEX');

is( $primary->safe_psql(
		'postgres', table_sql('temp_t', 4000, 'TEMP') . <<~'SQL'),
		ALTER INDEX temp_t_k SET TABLESPACE two;
		SET enable_seqscan = off;
		SELECT count(*) FROM temp_t WHERE k >= 0;
		SELECT pmbtree_check('temp_t_k', true)
		SQL
	"4000\n", 'temporary');

$primary->safe_psql('postgres', 'ALTER INDEX unlogged_t_k SET TABLESPACE one');
index_agrees($primary, 'unlogged_t_k', 'unlogged');
stop_churn($churn, 'writers');
$primary->restart;
index_agrees($primary, 'unlogged_t_k', 'unlogged, after a clean restart');

# The tree of t_s is not in memory.  Only the WAL can bring back its new pool.
$primary->safe_psql('postgres', "ALTER INDEX t_s SET TABLESPACE pg_default; $add");
my @pool = pool_files($primary, 't_s');
kill_server($primary);
ok(scalar unlink(@pool), 'lose the moved pool in a crash');
$primary->start;
$primary->safe_psql('postgres', rows_sql('unlogged_t', 1000));
table_agrees($primary, $_, 'crashed') for qw(t unlogged_t);

$primary->safe_psql('postgres', 'DROP TABLESPACE two');
catch_up($standby, $primary);
is($standby->safe_psql('postgres', "SELECT count(*) FROM pg_tablespace WHERE spcname = 'two'"),
	0, 'no file stays behind to keep a tablespace from being dropped');
$standby->promote;
$standby->safe_psql('postgres', $add . rows_sql('unlogged_t', 1000));
table_agrees($standby, $_, 'promoted') for qw(t unlogged_t);

done_testing();
