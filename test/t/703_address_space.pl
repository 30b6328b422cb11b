# A server with little address space starts if pmbtree.max_memory fits in it.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'ASan needs terabytes of address space' if $ENV{PMBTREE_SANITIZE};

my $node = start_node('node', 'pmbtree.max_memory = 8GB');
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT generate_series(1, 100000) AS k;
	CREATE TABLE u AS TABLE t;
	CREATE INDEX t_k ON t USING pmbtree (k);
	CREATE INDEX u_k ON u USING pmbtree (k);
	CREATE INDEX small_k ON u USING pmbtree (k) WHERE k <= 1000;
	SQL
$node->stop;

# Each mapped pool takes 1 GB unless it is small, so there is room for one.
sub start_limited
{
	return run_log([ 'prlimit', '--as=' . 1900 * 2**20, 'pg_ctl', 'start', '-D' => $node->data_dir, '-l' => $node->logfile ]);
}

ok(!start_limited(), 'the server does not start');
like(slurp_file($node->logfile), qr/FATAL:  could not reserve shared memory for pmbtree.*\n.*HINT:  Lower/, 'and says why');

$node->append_conf('postgresql.conf', 'pmbtree.max_memory = 16MB');
ok(start_limited(), 'with a lower limit it does');
$node->_update_pid(1);
index_agrees($node, 't_k', 'and an index works');

my (undef, $rows, $error) = $node->psql('postgres', <<~'SQL', on_error_stop => 0);
	INSERT INTO t VALUES (0);
	SELECT pmbtree_check('t_k');
	SELECT pmbtree_check('u_k');
	SELECT entries FROM pmbtree_stats('t_k');
	SELECT entries FROM pmbtree_stats('small_k');
	SQL
like($error, qr/ERROR:  could not map file .*: Cannot allocate memory/, 'a second pool is an error');
like($rows, qr/^100001$/m, 'which the session outlives');
like($rows, qr/^1000$/m, 'a small pool fits beside it');
index_agrees($node, 'u_k', 'and another session can use that index');

done_testing();
