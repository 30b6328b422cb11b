# Posting lists whose TIDs are short, whole, or both: in a table that crosses block 65,536.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('lists', <<~'CONF');
	autovacuum = off
	enable_seqscan = off
	enable_bitmapscan = off
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# The fence of a long key lies in its leaf, and that of a longer one in a page of its own.
my %keys = (
	few    => 'g % 3',
	many   => 'g % 700',
	long   => q{(repeat('x', 200) || g % 7) COLLATE "C"},
	longer => q{(repeat('x', 900) || g % 7) COLLATE "C"});
my @names = sort keys %keys;

sub add_rows
{
	my ($first, $last) = @_;

	return query("INSERT INTO t SELECT generate_series($first, $last)");
}

# Is each index's order, either way, that of its rows by key and TID?  The rows come from a btree, which skips the hole.
sub all_in_order
{
	my ($when) = @_;

	for my $name (@names)
	{
		my $key = $keys{$name};
		my @tests = map { "ARRAY(SELECT ctid FROM t ORDER BY $key $_) = ARRAY(SELECT tid FROM rows ORDER BY $key $_, tid $_)" } qw(ASC DESC);

		is(query(<<~"SQL"), "t|t|", "$name: $when");
			WITH rows AS MATERIALIZED (SELECT ctid AS tid, g FROM t WHERE g > 0) SELECT $tests[0], $tests[1], pmbtree_check('$name');
			SQL
	}
	return;
}

query('CREATE TABLE t (g int); CREATE INDEX ON t (g)');
query("CREATE INDEX $_ ON t USING pmbtree (($keys{$_}))") for @names;
add_rows(1, 3000);

# Without a free space map, new rows go to the table's end, beyond the hole.
my $path = $node->data_dir . '/' . query(q{SELECT pg_relation_filepath('t')});
$node->stop;
truncate($path, 65_500 * 8192) or die "could not extend $path: $!\n";
unlink "${path}_fsm";
$node->start;
add_rows(3001, 30_000);
is(query('SELECT count(DISTINCT (ctid::text::point)[0]::int / 65536) FROM t WHERE g > 0'), 2, 'the rows lie on both sides');
all_in_order('grown by inserts');
cmp_ok(index_stat($node, 'few', 'leaves * 4096.0 / entries'), '<', 5.5, 'a duplicate takes less room than a whole TID');

# Parts of lists, whole lists, and all but one of a list.  New rows then go between the others.
query('DELETE FROM t WHERE g > 0 AND (g % 11 = 0 OR g BETWEEN 9000 AND 13000 AND g <> 11001); VACUUM (TRUNCATE off) t');
all_in_order('thinned by VACUUM');
add_rows(30_001, 36_000);
$node->stop('immediate');
$node->start;
all_in_order('refilled, and after a crash');

done_testing();
