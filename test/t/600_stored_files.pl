# Index files of each format, stored with live logs, still open and work.  A format
# that this build does not know is a clear error.
use strict;
use warnings;

use List::Util qw(any sum uniq);
use PmbtreeDamage;
use PmbtreeStored;
use PmbtreeTest;
use Test::More;

# Each record's fields after its sequence number, as docs/formats.md has them.
my $varint = qr/[\x80-\xff]*[\0-\x7f]/;
my %fields = (
	1 => [ INSERT  => qr/(?:$varint){3}.{5}/s ],
	2 => [ DELETE  => $varint ],
	3 => [ IMAGE   => qr/$varint../s ],
	4 => [ RUN     => $varint ],
	5 => [ REPLACE => qr/(?:)/ ]);

# The kinds of the records in a live block.
sub record_kinds
{
	my ($files, $block) = @_;
	my $bytes = substr read_bytes($files->{main}, @$block{qw(start used)}), 56;
	my @kinds;

	while ($bytes ne '')
	{
		my $type = ord $bytes;
		my ($kind, $pattern) = $type >= 128 ? ('packed INSERT', qr/(?:$varint){3}.../s) : @{ $fields{$type} };
		my $length = $type - 128;

		$bytes =~ s/^.$varint$pattern//s or die "a malformed $kind";
		if ($type < 128)
		{
			$bytes =~ s/^($varint)// or die "a malformed $kind";
			$length = 0;
			$length = $length << 7 | $_ & 127 for reverse unpack 'C*', $1;
		}
		push @kinds, $kind;
		substr $bytes, 0, $length, '';
	}
	return @kinds;
}

sub has_posting_list
{
	my ($files, $leaf) = @_;

	return any { ord read_bytes($files->{pool}, $_->{offset} + $_->{length} - 2, 1) >= 128 } leaf_items($files, $leaf);
}

# What the files hold, before any server has touched them.  Returns each index's leaves.
sub inspect_files
{
	my ($format, $relations) = @_;
	my (%leaves, @kinds, @partitions, @codecs);

	for my $index (stored_indexes())
	{
		my $files  = $relations->{$index};
		my @blocks = live_log_blocks($files);
		my ($found, $retired, @columns) = unpack 'L x8 Q x16 C32', read_bytes($files->{main}, 28, 68);

		ok($found == $format && $retired > 0 && @blocks, "$index has format $format, a retired version and a live log");
		$leaves{$index} = [ leaves_of($files) ];
		push @kinds,      map { record_kinds($files, $_) } @blocks;
		push @partitions, scalar uniq map { read_bytes($files->{main}, $_->{start} + 40, 4) } @blocks;
		push @codecs,     @columns;
	}

	# From format 2 on, the log of an index on a disk has no leaves.
	is_deeply(
		[ sort(uniq(@kinds)) ],
		[ sort 'DELETE', 'INSERT', 'REPLACE', 'packed INSERT', $format == 1 ? ('IMAGE', 'RUN') : () ],
		'the live logs have every kind of record');
	ok((any { $_ > 1 } @partitions), 'in several partitions');
	if ($format > 1)
	{
		is_deeply([ sort { $a <=> $b } uniq @codecs ], [ 0 .. 10 ], 'the metapages name every codec');
		is(-s $relations->{tiny}{pool}, 2 * 4096, 'a pool has two pages');
		ok((any { $_->{id} > 32 && $_->{id} < 256 } @{ $leaves{two_groups} }), 'a first group has several directory pages');
	}

	for (
		[ packed => 'a packed leaf with a tail', sub { $_->{width} && $_->{count} > $_->{nsorted} } ],
		[ packed => 'a leaf with a prefix',      sub { $_->{prefix} } ],
		[ $format == 1 ? 'floats' : 'macs', 'a packed leaf with no codec', sub { $_->{width} } ],
		[ postings   => 'a posting list',             sub { !$_->{width} && has_posting_list($relations->{postings}, $_) } ],
		[ long_keys  => 'a fence in its leaf',        sub { $_->{fence_page} == $_->{page} } ],
		[ long_keys  => 'a fence page',               sub { $_->{fence_page} && $_->{fence_page} != $_->{page} } ],
		[ two_groups => 'a leaf in the second group', sub { $_->{id} > 256 } ])
	{
		my ($index, $what, $test) = @$_;

		ok((any { $test->() } @{ $leaves{$index} }), "$index has $what");
	}
	return %leaves;
}

# A later format, with a sound metapage.  Core's checksum of the page is stale.
sub later_format_is_refused
{
	my ($node, $relations) = @_;

	$node->stop;
	write_bytes($relations->{packed}{main}, 28, pack 'L', 3);
	reseal_meta($relations->{packed});
	$node->command_ok([ 'pg_checksums', '--disable', '--no-sync', $node->data_dir ], 'data checksums are off');
	$node->start;

	for my $statement (
		'SET enable_seqscan = off; SELECT * FROM stored WHERE big = 1',
		'CALL add_rows(3000, 3000)',
		"SELECT pmbtree_check('packed')")
	{
		my (undef, undef, $error) = $node->psql('postgres', "\\set VERBOSITY verbose\n$statement");

		like(
			$error,
			qr/0A000: index "packed" has format version 3, but this pmbtree supports only versions 1 to 2\nHINT: .*REINDEX/,
			"an unknown format is refused: $statement");
	}
	$node->safe_psql('postgres', 'REINDEX INDEX packed');
	index_agrees($node, 'packed', 'REINDEX replaces it');
	return;
}

sub open_files
{
	my ($format)    = @_;
	my $node        = start_stored_node('stored', $format);
	my ($relations) = stop_for_stored_files($node);

	is_deeply([ sort 'stored', stored_indexes() ], [ sort keys %$relations ], 'every index is stored');
	put_stored_files($relations, keys %$relations);
	my %leaves = inspect_files($format, $relations);

	$node->start;
	for my $index (stored_indexes())
	{
		isnt(
			$node->safe_psql('postgres', "SELECT count(*), sum(slots) FROM pmbtree_leaves('$index')"),
			@{ $leaves{$index} } . '|' . sum(map { $_->{count} } @{ $leaves{$index} }),
			"the log adds to what the pool of $index has published");
	}
	stored_rows_are_there($node, 'stored files');
	my $old_size = -s $relations->{packed}{pool};
	stored_indexes_go_on($node);
	$node->safe_psql('postgres', "CALL add_rows(2101, 2900); SELECT pmbtree_flush('packed'), pmbtree_check('packed', true)");
	cmp_ok(-s $relations->{packed}{pool}, '>', $old_size, 'a stored pool grows');
	if ($format == 1)
	{
		is((-s $relations->{packed}{pool}) % (8 * 4096), 0, 'by its own steps');
		later_format_is_refused($node, $relations);
	}
	$node->stop;
	return;
}

subtest "format $_", \&open_files, $_ for stored_formats();

done_testing();
