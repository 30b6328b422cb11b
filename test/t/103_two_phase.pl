# Prepared transactions that write to, create and drop indexes.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('two_phase', <<~'CONF');
	autovacuum = off
	max_prepared_transactions = 5
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }
sub prepare { my ($sql) = @_; return query("BEGIN; $sql; PREPARE TRANSACTION 'p'"); }

sub fill
{
	my ($first) = @_;

	return "INSERT INTO t SELECT generate_series($first, $first + 2999)";
}

my $idle = query('SELECT pmbtree_shared_bytes()');
my $create = 'CREATE UNIQUE INDEX t_k ON t USING pmbtree (k)';

for my $crash (0, 1)
{
	my $finish = sub {
		my ($verb) = @_;

		if ($crash)
		{
			kill_server($node);
			$node->start;
		}
		query("$verb PREPARED 'p'");
	};
	my $when = $crash ? 'across a crash' : 'from another session';

	prepare("CREATE TABLE t (k int); $create; " . fill(1));
	$finish->('COMMIT');
	index_agrees($node, 't_k', "a prepared build commits $when");

	# The prepared transaction keeps its keys, and its locks stall nothing.
	prepare('DELETE FROM t WHERE k <= 1000; ' . fill(3001));
	my (undef, undef, $errors) =
	  $node->psql('postgres', 'SET lock_timeout = 50; INSERT INTO t VALUES (4000)');
	like($errors, qr/lock timeout/, 'an insert waits for a prepared key');
	query(q{VACUUM t; SELECT pmbtree_flush('t_k'); CHECKPOINT});
	$finish->('ROLLBACK');
	query('VACUUM t; ' . fill(3001));
	index_agrees($node, 't_k', "prepared writes roll back $when");

	query('INSERT INTO t VALUES (-1)');
	prepare('DROP INDEX t_k');
	$finish->('ROLLBACK');
	index_agrees($node, 't_k', "a prepared drop rolls back $when");

	prepare('TRUNCATE t; ' . fill(1));
	$finish->('COMMIT');
	index_agrees($node, 't_k', "a prepared TRUNCATE commits $when");

	prepare('REINDEX INDEX t_k; ' . fill(3001));
	$finish->('ROLLBACK');
	index_agrees($node, 't_k', "a prepared REINDEX rolls back $when");

	prepare(fill(3001) . '; DROP TABLE t');
	$finish->('COMMIT');
}

query('CREATE TABLE t (k int)');
for my $round (1 .. 10)
{
	query(join '',
		map { "BEGIN; $_; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'; VACUUM t;" }
		  $create, fill(1), 'DELETE FROM t', fill(1), 'DELETE FROM t; DROP INDEX t_k');
}
ok($node->poll_query_until('postgres', "SELECT pmbtree_shared_bytes() = $idle"),
	'cycles of insert, drop and VACUUM leave no shared memory');
query('CHECKPOINT');
is(join(' ', glob $node->data_dir . '/base/*/*_fsm.*'), '', 'and no pool');

done_testing();
