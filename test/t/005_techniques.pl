# Each of LodgeTree's techniques fires, according to pmbtree_stats.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('techniques', <<~'CONF');
	autovacuum = off
	pmbtree.version_age = 1h
	CONF

# A table with the given number of rows, 1000 apart, and an index NAME_k.
sub create_table
{
	my ($name, $rows, $options) = @_;

	return $node->safe_psql('postgres', <<~"SQL");
		CREATE TABLE $name AS SELECT g * 1000::bigint AS k FROM generate_series(1, $rows) g;
		CREATE INDEX ${name}_k ON $name USING pmbtree (k) WITH ($options);
		SQL
}

sub scatter
{
	my ($name, $rows, $range) = @_;

	return $node->safe_psql('postgres',
		"INSERT INTO $name SELECT abs(hashint4(g) % $range) FROM generate_series(1, $rows) g");
}

# Surrogate buffers.
create_table('buffered', 5000, 'fillfactor = 50');
my $memory = index_stat($node, 'buffered_k', 'shared_bytes');

# One row a transaction, since a longer one also gives the log a bundle.
$node->safe_psql('postgres', join q{},
	map { "INSERT INTO buffered VALUES (abs(hashint4($_) % 5000000));" } 1 .. 8);
is(index_stat($node, 'buffered_k', "entries, buffered_entries, flushes, shared_bytes - $memory < 1200"),
	'5008|8|0|t', 'inserts lodge in the inner node, in one small buffer');

# Before the checker, which seals the version, so that the worker may retire it at any moment.
$node->safe_psql('postgres', 'SET enable_seqscan = off; SELECT count(*) FROM buffered WHERE k >= 0');
is(index_stat($node, 'buffered_k', 'buffered_entries'), 8, 'scans leave buffered entries there');
index_agrees($node, 'buffered_k', 'and see them');
$node->safe_psql('postgres', 'DELETE FROM buffered WHERE k % 1000 <> 0; VACUUM buffered');
is(index_stat($node, 'buffered_k', 'entries'), 5000, 'VACUUM removes buffered entries');

$node->safe_psql('postgres', "SELECT pmbtree_flush('buffered_k'); INSERT INTO buffered VALUES (1)");
$memory = index_stat($node, 'buffered_k', 'shared_bytes');
my $statement = q{
	INSERT INTO buffered SELECT abs(hashint4(g) % 5000000) FROM generate_series(1, 8) g;
	SELECT shared_bytes FROM pmbtree_stats('buffered_k');};
my ($once, $twice) = split /\n/, $node->safe_psql('postgres', $statement x 2);
cmp_ok($once - $memory, '<', 1024, 'a statement of many rows takes no more than a bundle');
is($twice, $once, 'and the next statement uses the same one');

# Leaf-count flush.
my %flushes;
for my $t_node (1, 64)
{
	my $name = "flush_$t_node";

	create_table($name, 5000, "fillfactor = 50, t_node = $t_node");
	scatter($name, 3000, 5_000_000);
	$flushes{$t_node} = index_stat($node, "${name}_k", 'flushes');
	index_agrees($node, "${name}_k", "flushing up to $t_node leaves");
}
cmp_ok($flushes{64}, '>', 0, 'a full buffer is flushed');
cmp_ok($flushes{1}, '>', 2 * $flushes{64}, 't_node limits how much a flush writes');

# Hotness-aware multiple split: an even load, a burst on one node, then a
# trickle into that node while the others take most of the inserts.
create_table('hot', 100_000, 'fillfactor = 100');
my $nodes = index_stat($node, 'hot_k', 'nodes');
scatter('hot', 150_000, 100_000_000);
cmp_ok(index_stat($node, 'hot_k', 'leaf_splits'), '>', 0, 'leaves split');
cmp_ok(index_stat($node, 'hot_k', 'normal_splits'), '>', 0, 'an even load splits normally');

scatter('hot', 50_000, 100_000);
cmp_ok(index_stat($node, 'hot_k', 'adding_splits'), '>', 0, 'a hot node splits into more');

$node->safe_psql('postgres', <<~'SQL');
	INSERT INTO hot SELECT CASE WHEN g % 20 = 0 THEN abs(hashint4(g) % 100000) ELSE 1e9 + g END
	FROM generate_series(1, 600000) g
	SQL
cmp_ok(index_stat($node, 'hot_k', 'reducing_splits'), '>', 0, 'a cooled node splits into fewer');
cmp_ok(index_stat($node, 'hot_k', 'nodes - adding_splits - normal_splits - reducing_splits'),
	'>', $nodes, 'some split made more than two nodes');

# Partitioned version log.
ok($node->poll_query_until('postgres', q{SELECT retired_versions > 0 FROM pmbtree_stats('hot_k')}),
	'versions retire as they fill');
$node->safe_psql('postgres', q{SELECT pmbtree_check('hot_k', true)});

is(index_stat($node, 'hot_k', q{pool_bytes >= leaves * 4096
		AND pg_indexes_size('hot') >= pool_bytes}), 't', 'size functions count the pool');

done_testing();
