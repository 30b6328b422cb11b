# One damaged index does not keep the rest of the cluster from being maintained.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', <<~'CONF');
	autovacuum = off
	autovacuum_naptime = 1s
	pmbtree.version_age = 1s
	CONF
$node->safe_psql('postgres', table_sql('damaged', 4000) . table_sql('t', 4000));
my @pool = pool_files($node, 'damaged_k');
$node->stop;
ok(scalar unlink(@pool), 'remove the pool of one index');
$node->start;
my $churn = start_churn($node);

$node->safe_psql('postgres',
	'SET enable_indexscan = off; SET enable_bitmapscan = off;'
	  . "DELETE FROM damaged WHERE s < '8'");
my (undef, undef, $error) = $node->psql('postgres', 'VACUUM damaged');
like($error, qr/ERROR: .*"damaged_k".*HINT: .*REINDEX/s, 'its VACUUM fails');
is($node->psql('postgres', 'VACUUM t'), 0, 'that of another table does not');
stop_churn($churn, 'writers of the other table');

# Autovacuum meets the damage, and goes on to the next table.
$node->safe_psql('postgres', <<~'SQL');
	DELETE FROM t WHERE k % 2 = 0;
	ALTER SYSTEM SET autovacuum = on;
	SELECT pg_reload_conf();
	SQL
$node->wait_for_log(qr/automatic vacuum of table "postgres.public.damaged"/);
ok( $node->poll_query_until(
		'postgres',
		"SELECT autovacuum_count > 0 FROM pg_stat_user_tables WHERE relname = 't'"),
	'autovacuum reaches the other table');
ok( $node->poll_query_until(
		'postgres', "SELECT retired_versions > 0 FROM pmbtree_stats('t_s')"),
	'so does the worker');
table_agrees($node, 't', 'unharmed');

is($node->psql('postgres', 'VACUUM (FREEZE, INDEX_CLEANUP OFF) damaged'),
	0, 'the table of the damaged index can be frozen');
$node->safe_psql('postgres', 'REINDEX INDEX damaged_k; VACUUM damaged');
table_agrees($node, 'damaged', 'repaired');

done_testing();
