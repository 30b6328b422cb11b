# Crash recovery with the least WAL that a server can write.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node', <<~'CONF', allows_streaming => 0);
	wal_level = minimal
	full_page_writes = off
	max_prepared_transactions = 2
	allow_in_place_tablespaces = on
	pmbtree.version_age = 1s
	CONF
$node->safe_psql('postgres', "CREATE TABLESPACE other LOCATION ''");
$node->safe_psql('postgres', table_sql('t', 10_000) . 'CREATE DATABASE source');
$node->safe_psql('source', 'CREATE EXTENSION pmbtree;' . table_sql('t', 4000));

# Core skips WAL for files that are new in a transaction.  At commit it syncs
# those over wal_skip_threshold, and logs the pages of the rest.
for my $threshold (qw(0 1GB))
{
	my $churn  = start_churn($node);
	my @tables = map { lc "${_}_$threshold" } qw(created truncated moved prepared);
	my ($created, $truncated, $moved, $prepared) = @tables;

	$node->safe_psql('postgres',
		join "\n",
		"SET wal_skip_threshold = '$threshold';",
		table_sql($moved, 4000),
		'BEGIN;', table_sql($created, 4000), 'COMMIT;',
		'BEGIN;', table_sql($truncated, 4000), "TRUNCATE $truncated;",
		rows_sql($truncated, 700), 'COMMIT;',
		"BEGIN; ALTER INDEX ${moved}_k SET TABLESPACE other;",
		rows_sql($moved, 2000), "SELECT pmbtree_flush('${moved}_k');",
		rows_sql($moved, 100),  'COMMIT;',
		'BEGIN;', table_sql($prepared, 4000), "PREPARE TRANSACTION 'p';");
	$node->safe_psql('postgres', "CREATE DATABASE copy TEMPLATE source");
	$node->safe_psql('copy', rows_sql('t', 1000));
	stop_churn($churn, 'writers');

	kill_server($node);
	$node->start;
	$node->safe_psql('postgres', "COMMIT PREPARED 'p'");
	is( $node->safe_psql(
			'postgres',
			'SELECT ' . join(', ', map { "(SELECT count(*) FROM $_)" } @tables)),
		'4000|700|6100|4000',
		'every committed row is there');
	table_agrees($node, $_, 'crashed') for 't', @tables;
	table_agrees($node, 't', 'a copied database', 'copy');
	$node->safe_psql('postgres', 'DROP DATABASE copy');
}

done_testing();
