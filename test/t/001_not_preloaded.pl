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

done_testing();
