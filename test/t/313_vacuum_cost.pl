# VACUUM pays for the pool's pages, which never pass through shared buffers.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;
use Time::HiRes qw(time);

my $node = start_node('node', 'autovacuum = off');

# Seconds that VACUUM takes where only one kind of access has a price.  A leaf
# then costs half the limit, so every two are worth one delay of 20 ms.
sub vacuum_seconds
{
	my ($price) = @_;
	my $start = time;

	$node->safe_psql('postgres', <<~"SQL");
		SET vacuum_cost_page_hit = 0;
		SET vacuum_cost_page_miss = 0;
		SET vacuum_cost_page_dirty = 0;
		SET vacuum_cost_page_$price = 100;
		SET vacuum_cost_limit = 100;
		SET vacuum_cost_delay = 20;
		VACUUM (INDEX_CLEANUP ON) t;
		SQL
	return time - $start;
}

# The table has 9 blocks, so its own cost is far below that of the leaves.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT i, i / 2 AS k FROM generate_series(0, 1999) i;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4, fillfactor = 100);
	DELETE FROM t WHERE i = 0;
	SQL
my $leaves = index_stat($node, 't_k', 'leaves');
my $least  = 0.9 * $leaves / 2 * 0.02;
cmp_ok($leaves, '>=', 250, 'the index has many leaves');
cmp_ok(vacuum_seconds('miss'), '>', $least, 'reading leaves is charged');

# Taking one row out of each posting list rewrites every leaf.
$node->safe_psql('postgres', 'DELETE FROM t WHERE i % 2 = 0');
cmp_ok(vacuum_seconds('dirty'), '>', $least, 'writing leaves is charged');
index_agrees($node, 't_k', 'the index is right afterwards');

done_testing();
