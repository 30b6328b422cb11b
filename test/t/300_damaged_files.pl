# Each kind of damage on disk is reported, and REINDEX and DROP get past it.
use strict;
use warnings;

use File::Copy qw(copy);
use PmbtreeDamage;
use Test::More;

sub leaf      { my ($files) = @_; return (leaves_of($files))[3] }
sub first_log { my ($files) = @_; return (live_log_blocks($files))[0]{start} }

sub copy_bytes
{
	my ($from, $source, $to, $target, $length) = @_;

	return write_bytes($to, $target, read_bytes($from, $source, $length));
}

# Each action finds the files in $_, and those of a twin index in $twin.
my $twin;
my %flushed = (
	pool_missing => [ 'pool should have', sub { unlink $_->{pool} } ],
	pool_empty   => [ 'pool should have', sub { truncate $_->{pool}, 0 } ],
	pool_short   => [ 'pool should have', sub { truncate $_->{pool}, (-s $_->{pool}) - 1 } ],
	pool_foreign => [ 'another index',    sub { copy($twin->{pool}, $_->{pool}) } ],
	directory_zeroed  => [ 'Directory page 0', sub { write_bytes($_->{pool}, 0, "\0" x 4096) } ],
	directory_foreign =>
	  [ 'Directory page 0', sub { copy_bytes($twin->{pool}, 0, $_->{pool}, 0, 4096) } ],
	directory_moved => [ 'Directory page 0', sub { copy_bytes($_->{pool}, 4096, $_->{pool}, 0, 4096) } ],
	entry_count => [ 'directory entry', sub { flip_bit($_->{pool}, leaf($_)->{entry}) } ],
	entry_dead  => [ 'directory entry', sub { flip_bit($_->{pool}, leaf($_)->{entry} + 8) } ],
	entry_fence => [ 'directory entry', sub { flip_bit($_->{pool}, leaf($_)->{entry} + 82) } ],
	leaf_bit    => [ 'checksum', sub { flip_bit($_->{pool}, (leaf_items($_, leaf($_)))[0]{offset}) } ],
	leaf_zeroed => [ 'page header', sub { write_bytes($_->{pool}, leaf($_)->{start}, "\0" x 4096) } ],
	leaf_foreign => [
		'page header',
		sub { copy_bytes($twin->{pool}, leaf($twin)->{start}, $_->{pool}, leaf($_)->{start}, 4096) }
	],
	meta_missing => [ 'metapage', sub { unlink $_->{main} } ],
	meta_empty   => [ 'metapage', sub { truncate $_->{main}, 0 } ],
	meta_zeroed  => [ 'metapage', sub { write_bytes($_->{main}, 0, "\0" x 8192) } ],
	meta_bit     => [ '(metapage|block 0)', sub { flip_bit($_->{main}, 40) } ],
	meta_header  => [ 'block 0', sub { write_bytes($_->{main}, 10, "\xff" x 8) } ],
	fork_foreign => [ 'another index', sub { copy($twin->{main}, $_->{main}) } ]);
my %live = (
	log_short   => [ 'log should have', sub { truncate $_->{main}, (-s $_->{main}) - 8192 } ],
	log_bit     => [ 'block \d', sub { flip_bit($_->{main}, first_log($_) + 100) } ],
	log_header  => [ 'block \d', sub { write_bytes($_->{main}, first_log($_) + 10, "\xff" x 8) } ],
	log_zeroed  => [ 'block \d', sub { write_bytes($_->{main}, first_log($_), "\0" x 8192) } ],
	log_foreign => [
		'block \d',
		sub { copy_bytes($twin->{main}, first_log($_), $_->{main}, first_log($_), 8192) }
	]);
my %cases = (%flushed, %live);
my @names = sort keys %cases;

# Returns a server in which every case has been reported, and the cases' files.
sub damaged_node
{
	my ($checksums) = @_;
	my $node  = start_damage_node("checksums_$checksums", '', checksums => $checksums);
	my %files = (
		%{ make_samples($node, { map { $_ => 'packed' } keys %live }) },
		%{ make_samples($node, { map { $_ => 'packed' } 'twin', keys %flushed }, flush => 1) });

	$node->stop;
	$twin = $files{twin};
	for my $name (@names)
	{
		$cases{$name}[1]->() for $files{$name};
	}
	$node->start;

	# Core's planner opens the main fork itself, and fails first if it is gone.
	reports_damage($node, $_, $cases{$_}[0], "$_, data checksums $checksums", $_ eq 'meta_missing' ? 'check' : ())
	  for @names;
	sample_works($node, 'twin', 'another index is unharmed');
	return $node, map { @{ $files{$_} }{qw(main pool)} } @names;
}

my ($node, @paths) = damaged_node(0);
is( $node->safe_psql('postgres', join('', map { "REINDEX INDEX ${_}_k;" } @names) . <<~'SQL'),
	CHECKPOINT;
	SELECT DISTINCT try(name, step) FROM samples, unnest('{forward, check}'::text[]) step
	SQL
	'ok', 'REINDEX repairs each');
is_deeply([ grep { -e } @paths ], [], 'and leaves no damaged file');
$node->stop;

($node, @paths) = damaged_node(1);
$node->safe_psql('postgres', join('', map { "DROP INDEX ${_}_k;" } 'twin', @names) . 'CHECKPOINT');
is_deeply([ grep { -e } @paths ], [], 'DROP leaves no damaged file');
is($node->safe_psql('postgres', 'SELECT pmbtree_shared_bytes()'), 0, 'and no shared memory');

done_testing();
