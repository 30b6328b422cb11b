# A metapage or a log that has right checksums and impossible content is
# reported by the load, as a lost write or a stray copy may leave them.
use strict;
use warnings;

use PmbtreeDamage;
use Test::More;

my $PACKED_INSERT = 128;
my ($INSERT, $DELETE, $IMAGE, $RUN, $REPLACE) = 1 .. 5;

sub put_meta
{
	my ($files, $offset, $bytes) = @_;

	write_bytes($files->{main}, $offset, $bytes);
	return reseal_meta($files);
}

sub put_in_log_header
{
	my ($files, $offset, $bytes) = @_;
	my ($block) = live_log_blocks($files);

	write_bytes($files->{main}, $block->{start} + $offset, $bytes);
	return reseal_log_block($files, $block);
}

sub varints
{
	my @numbers = @_;
	my $bytes   = '';

	for my $number (@numbers)
	{
		for (; $number >= 128; $number >>= 7) { $bytes .= chr($number & 127 | 128) }
		$bytes .= chr $number;
	}
	return $bytes;
}

# Make these bytes all the records of the log, which must have one live page.
sub put_records
{
	my ($files, $bytes) = @_;
	my ($block, @others) = live_log_blocks($files);

	die 'the log has several live pages' if @others;
	$block->{used} = 56 + length $bytes;
	write_bytes($files->{main}, $block->{start} + 12, pack 'S', $block->{used});
	write_bytes($files->{main}, $block->{start} + 56, $bytes);
	return reseal_log_block($files, $block);
}

# A record with sequence number 0: its fields, and then the length of its data.
sub record
{
	my ($type, $fields, $data) = @_;

	return chr($type) . "\0" . $fields . varints(length $data) . $data;
}

sub packed_insert
{
	my ($leaf, $slot, $width) = @_;

	return chr($PACKED_INSERT + $width) . varints(0, @$leaf{qw(id page)}, $slot) . "\1" x (3 + $width);
}

sub leaf { my ($files) = @_; return (leaves_of($files))[1] }

my %malformed = (
	unknown_type  => record(6, '', ''),
	cut_fields    => chr($INSERT) . "\0\x08",
	cut_data      => substr(record($DELETE, varints(8), "\0" x 40), 0, -1),
	long_number   => chr($DELETE) . "\xff" x 8,
	short_bitmap  => record($DELETE, varints(8), "\0" x 39),
	directory_id  => record($DELETE, varints(32), "\0" x 40),
	directory_top => record($IMAGE, varints(0) . "\0\0", 'x'),
	second_group  => record($IMAGE, varints(263) . "\0\0", 'x'),
	past_page     => record($IMAGE, varints(8) . pack('v', 4090), "\0" x 7),
	short_item    => packed_insert({ id => 8, page => 8 }, 0, 5),
	no_such_slot  => packed_insert({ id => 8, page => 8 }, 320, 8),
	short_run     => record($RUN, varints(8), "\0"),
	zero_run      => record($RUN, varints(8), "\0" x 100),
	no_old_leaves => record($REPLACE, '', pack 'S2', 0, 1),
	cut_replace   => record($REPLACE, '', pack 'S2 L3', 1, 1, 8, 8, 0));

# Each is the detail, and an action that finds the files in $_.
my %cases = (
	odd_pool    => [ 'impossible values', sub { put_meta($_, 52, pack 'L', 17) } ],
	no_log      => [ 'impossible values', sub { put_meta($_, 56, pack 'L', 1) } ],
	last_of_all => [ 'impossible values', sub { put_meta($_, 40, "\xff" x 8) } ],
	other_keys  => [ 'not in the format', sub { flip_bit($_->{main}, 48); reseal_meta($_) } ],
	page_lost   => [ 'log version \d+ is missing', sub { put_in_log_header($_, 44, pack 'L', 1) } ],
	far_page    => [ 'far beyond the end', sub { put_records($_, record($IMAGE, varints(2**20 + 8) . "\0\0", 'x')) } ],
	in_the_run  => [ 'does not fit leaf', sub { put_records($_, inserts($_, -1, 0)) } ],
	slot_missed => [ 'does not fit leaf', sub { put_records($_, inserts($_, 0,  2)) } ]);

# Inserts into a leaf, at these distances from the end of its sorted run.
sub inserts
{
	my ($files, @distances) = @_;
	my $leaf = leaf($files);

	return join '', map { packed_insert($leaf, $leaf->{nsorted} + $_, $leaf->{width}) } @distances;
}

for my $name (keys %malformed)
{
	$cases{$name} = [ 'malformed record', sub { put_records($_, $malformed{$name}) } ];
}

my $node  = start_damage_node('node');
my @names = sort keys %cases;
my $files = make_samples($node, { map { $_ => 'packed' } @names, 'sound' }, flush => 1);

$node->safe_psql('postgres', join '', map { "CALL add_rows('$_', 1, 1);" } keys %$files);
$node->stop;
for my $name (@names)
{
	$cases{$name}[1]->() for $files->{$name};
}
put_records($files->{sound}, record($DELETE, varints(8), "\0" x 40));
$node->start;

is($node->psql('postgres', "SELECT pmbtree_check('sound_k')"), 0, 'a well-formed record is accepted');
reports_damage($node, $_, $cases{$_}[0], $_) for @names;
cmp_ok(-s $files->{far_page}{pool}, '<', 2**20, 'the pool is not grown to fit a forged record');

done_testing();
