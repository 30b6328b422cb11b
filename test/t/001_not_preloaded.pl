# A first try on a server that does not preload pmbtree says what to do.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('not_preloaded');
my $first_try = <<~'SQL';
	CREATE EXTENSION IF NOT EXISTS pmbtree;
	CREATE TABLE IF NOT EXISTS t AS SELECT generate_series(1, 100) AS k;
	CREATE INDEX ON t USING pmbtree (k);
	SET enable_seqscan = off;
	SELECT k FROM t WHERE k = 7;
	SQL

$node->init;
$node->start;
my (undef, undef, $errors) = $node->psql('postgres', $first_try);
like($errors, qr/ERROR: .*\n(?:DETAIL: .*\n)?HINT: .*shared_preload_libraries/,
	'an error with a hint');
is($node->safe_psql('postgres', 'SELECT 1'), 1, 'the server stays up');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pmbtree'");
$node->restart;
is($node->safe_psql('postgres', $first_try), 7, 'no other setting is needed');

# As if the library had been uninstalled before the extension was dropped.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE plain (k int PRIMARY KEY);
	DROP TABLE t;
	UPDATE pg_proc SET probin = '$libdir/uninstalled' WHERE proname = 'pmbtree_handler';
	SQL
my $lookup = 'SELECT count(*) FROM plain WHERE k = 7';
like(
	($node->psql('postgres', $lookup))[2],
	$node->safe_psql('postgres', 'SHOW server_version_num') >= 180_000 ? qr/could not access file/ : qr/\A\z/,
	'only from 18 does a lookup in a btree need the library');
is($node->safe_psql('postgres', "DROP EXTENSION pmbtree; $lookup"), 0, 'and dropping the extension ends that');

done_testing();
