# pmbtree_check finds planted damage, before and after the index is loaded.
use strict;
use warnings;

use PmbtreeDamage;
use Test::More;

sub leaf  { my ($files) = @_; return (leaves_of($files))[3] }
sub items { my ($files) = @_; return leaf_items($files, leaf($files)) }

sub put_entry
{
	my ($files, $offset, $bytes) = @_;
	my $leaf = leaf($files);

	write_bytes($files->{pool}, $leaf->{entry} + $offset, $bytes);
	return reseal_entry($files, $leaf);
}

# Overwrite a slot of the leaf with one that was read.
sub put_slot
{
	my ($files, $item, $slot) = @_;

	write_bytes($files->{pool}, $item->{offset},      $slot->[0]);
	write_bytes($files->{pool}, $item->{fingerprint}, $slot->[1]);
	return reseal_leaf($files, leaf($files));
}

sub get_slot
{
	my ($files, $item) = @_;

	return [ read_bytes($files->{pool}, @$item{qw(offset length)}), read_bytes($files->{pool}, $item->{fingerprint}, 1) ];
}

sub swap_slots
{
	my ($files) = @_;
	my @items   = (items($files))[ 0, 1 ];
	my @slots   = map { get_slot($files, $_) } @items;

	put_slot($files, $items[$_], $slots[ 1 - $_ ]) for 0, 1;
	return;
}

sub put_item_end
{
	my ($files, $bytes) = @_;
	my $item = (items($files))[0];

	write_bytes($files->{pool}, $item->{offset} + $item->{length} - length $bytes, $bytes);
	return reseal_leaf($files, leaf($files));
}

# Leave the first key of the leaf without a zero byte, in its string or its trailer.
sub overwrite_terminator
{
	my ($files) = @_;
	my $item = (items($files))[0];

	write_bytes($files->{pool}, $item->{offset} + index(get_slot($files, $item)->[0], "\0"), "x\1");
	return reseal_leaf($files, leaf($files));
}

sub forge_fingerprint
{
	my ($files) = @_;

	flip_bit($files->{pool}, (items($files))[0]{fingerprint});
	return reseal_leaf($files, leaf($files));
}

# Each is a kind of key, the detail, and an action that finds the files in $_.
# These have right checksums, so only the invariants can show them.
my %forged = (
	swapped     => [ 'packed', 'out of order',      sub { swap_slots($_) } ],
	fingerprint => [ 'packed', 'wrong fingerprint', sub { forge_fingerprint($_) } ],
	zero_tid    => [ 'packed', 'invalid TID',       sub { put_item_end($_, "\0\0") } ],
	other_tid   => [ 'packed', 'no matching entry', sub { put_item_end($_, "\0\0\0\x09\0\1") } ],
	lost_row    => [ 'packed', 'no matching entry', sub { put_entry($_, 8, "\x0f") } ],
	unused_dead => [ 'packed', 'directory entry',   sub { put_entry($_, 47, "\x80") } ],
	cycle       => [ 'packed', 'reached twice',     sub { put_entry($_, 60, pack 'L', 1) } ],
	shared_page => [ 'packed', 'used twice', sub { put_entry($_, 56, pack 'L', (leaves_of($_))[0]{page}) } ],
	width       => [ 'packed', 'does not fit', sub { put_entry($_, 70, chr(leaf($_)->{width} + 1)) } ],
	prefix      => [ 'packed', 'does not fit', sub { put_entry($_, 71, "\0") } ],
	fence_order => [ 'packed', 'does not fit', sub { put_entry($_, 81, "\xff") } ],
	key_length  => [ 'long_fences', 'malformed item', sub { put_item_end($_, "\xff\xff\0\0\0\0\0\1") } ],
	open_string => [ 'posting', 'malformed key', sub { overwrite_terminator($_) } ],
	stray_entry => [
		'packed', 'outside its fences',
		sub { put_slot($_, (items($_))[0], get_slot($_, (leaf_items($_, (leaves_of($_))[2]))[0])) }
	]);

# These are planted while the tree is in memory and its leaves have been verified.
my %late = (
	late_leaf  => [ 'packed', 'checksum',         sub { flip_bit($_->{pool}, (items($_))[0]{offset}) } ],
	late_entry => [ 'packed', 'directory entry',  sub { flip_bit($_->{pool}, leaf($_)->{entry} + 8) } ],
	late_stamp => [ 'packed', 'Directory page 0', sub { flip_bit($_->{pool}, 16) } ],
	late_fence => [ 'long_fences', 'fence', sub { flip_bit($_->{pool}, leaf($_)->{fence_page} * 4096 + 4095) } ]);

my $node  = start_damage_node('node', 'shared_buffers = 1MB');
my %cases = (%forged, %late);
my $files = make_samples($node, { map { $_ => $cases{$_}[0] } keys %cases }, flush => 1);
is($node->safe_psql('postgres', "SELECT DISTINCT try(name, 'check') FROM samples"), 'ok', 'all pass at first');

# A check seals the log, which the worker then retires, so these come after it.
my $logs = make_samples($node, { map { $_ => 'packed' } qw(early_log late_log log_lsn) });

sub plant
{
	my ($name) = @_;

	$cases{$name}[2]->() for $files->{$name};
	return;
}

sub flip_in_log
{
	my ($name, $offset) = @_;

	flip_bit($logs->{$name}{main}, $_->{start} + $offset) for live_log_blocks($logs->{$name});
	return;
}

$node->stop;
plant($_) for keys %forged;
flip_in_log('early_log', 60);
flip_in_log('log_lsn',  3);
$node->start;
reports_damage($node, $_, $forged{$_}[1], "before the load: $_", 'check') for sort keys %forged;
reports_damage($node, 'open_string', 'malformed key', 'a scan meets a key that cannot be decoded', 'forward');
reports_damage($node, 'early_log', 'Log block', 'before the load: the log', 'check');
reports_damage($node, 'log_lsn', 'LSN', "retiring meets a log page's LSN", 'flush');

is($node->safe_psql('postgres', "SELECT DISTINCT try(name, 'check') FROM samples WHERE name ~ 'late'"),
	'ok', 'the others are loaded');
plant($_) for keys %late;
reports_damage($node, $_, $late{$_}[1], "after the load: $_", 'check') for sort keys %late;

# The check reads the log through shared buffers, so they must forget it.
$node->safe_psql('postgres', "CALL add_rows('late_log', 1, 10); CHECKPOINT");
flip_in_log('late_log', 60);
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE filler (s text) WITH (fillfactor = 10);
	INSERT INTO filler SELECT repeat('x', 500) FROM generate_series(1, 2000);
	SQL
reports_damage($node, 'late_log', 'Log block', 'after the load: the log', 'check', 'flush');

done_testing();
