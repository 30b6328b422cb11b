# A hot key range gets spare memory, and gives it back when it cools.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

sub stat_of
{
	my ($node, $column) = @_;
	return $node->safe_psql('postgres', "SELECT $column FROM pg_stat_pmbtree");
}

# Run a statement over and over until the view shows a condition.
sub heat_until
{
	my ($node, $statement, $condition) = @_;
	return $node->poll_query_until('postgres', 
		"\\set QUIET on\nDO \$\$ BEGIN $statement; END \$\$;\nSELECT $condition FROM pg_stat_pmbtree");
}

sub start_with_table
{
	my ($name) = @_;
	my $node = start_node($name, 'autovacuum = off');

	$node->safe_psql(
		'postgres', q{
		CREATE TABLE t AS SELECT g * 100::bigint k FROM generate_series(1, 200000) g;
		CREATE INDEX i ON t USING pmbtree (k);
		ANALYZE t;
		SELECT pmbtree_check('i')});
	return $node;
}

my $lookups = 'PERFORM (SELECT count(*) FROM t WHERE k = g * 100) FROM generate_series(1, 3000) g';

SKIP:
{
	skip 'a build without libpmem has no mirrors or read cache', 5 if ($ENV{WITH_LIBPMEM} // '') eq 'no';
	local $ENV{PMEM_IS_PMEM_FORCE} = 1;
	my $node = start_with_table('pmem');
	my $cold_bytes = stat_of($node, 'shared_bytes');

	ok(heat_until($node, $lookups, 'mirror_hits > 3000'), 'hot leaves are read from DRAM');
	is(stat_of($node, 'hot_nodes'), 1, 'only the range in use is hot');

	# Flushed entries must reach the mirrors too.
	$node->safe_psql('postgres',
		"INSERT INTO t SELECT g * 1000 + 1 FROM generate_series(1, 200) g; SELECT pmbtree_flush('i')");
	is( $node->safe_psql('postgres',
			'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k <= 300000'),
		3200,
		'a mirror follows its leaf');

	ok($node->poll_query_until('postgres', "SELECT hot_nodes = 0 AND shared_bytes < $cold_bytes + 4096 FROM pg_stat_pmbtree"),
		'a cold range gives its mirrors back');
	$node->safe_psql('postgres', "SELECT pmbtree_check('i', true)");

	$node->safe_psql(
		'postgres', q{
		CREATE TABLE u (k int);
		CREATE UNIQUE INDEX u_k ON u USING pmbtree (k);
		INSERT INTO u SELECT generate_series(1, 50);
		SELECT pmbtree_flush('u_k');
		DELETE FROM u WHERE k = 8;
		INSERT INTO u VALUES (8);
		SELECT pmbtree_stat_reset('u_k')});
	is( $node->safe_psql(
			'postgres', q{
			SET enable_seqscan = off;
			SELECT sum((SELECT count(*) FROM u WHERE k = wanted)) FROM unnest('{7, 8, 9, 51}'::int[]) wanted;
			SELECT buffered_entries, sole_hits > 1 FROM pg_stat_pmbtree WHERE indexrelname = 'u_k'}),
		"3\n1|t",
		'flushed entries of a unique index answer lookups from the buffer');
	$node->stop;
}

{
	my $node = start_with_table('disk');
	my $cold_nodes = stat_of($node, 'nodes');

	ok(heat_until($node, "$lookups; INSERT INTO t VALUES (1)", "nodes > $cold_nodes"),
		'a hot node with a buffer in use is divided');
	is(stat_of($node, 'mirrored_leaves'), 0, 'the page cache is not mirrored');

	$node->safe_psql('postgres', "SELECT pmbtree_flush('i')");
	ok($node->poll_query_until('postgres', "SELECT nodes = $cold_nodes FROM pg_stat_pmbtree"),
		'its parts join again when they are cold');
	$node->safe_psql('postgres', "SELECT pmbtree_check('i', true)");
	$node->stop;
}

done_testing();
