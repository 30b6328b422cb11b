# Random damage to the directory, the leaves, the log and the metapage.
#
# Plain damage must be reported or harmless.  Damage whose checksums have been
# made to agree reaches the decoders: it may pass for other keys, but must not
# crash or hang the server.
#
# PMBTREE_LONG=1 runs more rounds, and PMBTREE_SEEDS=7 or 100-200 the given ones.
use strict;
use warnings;

use PmbtreeDamage;
use Test::More;

my $seeds = $ENV{PMBTREE_SEEDS} // ($ENV{PMBTREE_LONG} ? '1-200' : '1-2');
my ($first, $last) = $seeds =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT("PMBTREE_SEEDS is neither a number nor a range: $seeds");

sub pick { my @choices = @_; return $choices[ rand @choices ] }

# Change one byte among so many.  Returns what was done.
sub mutate
{
	my ($path, $start, $length) = @_;
	my $offset = $start + int rand $length;
	my $old    = ord read_bytes($path, $offset, 1);
	my $new    = pick(grep { $_ != $old }
		  $old ^ 1 << rand 8, ($old + 1) % 256, ($old - 1) % 256, 0, 255, int rand 256);

	write_bytes($path, $offset, chr $new);
	return "byte $offset from $old to $new";
}

sub damage_directory
{
	my ($files, $reseal) = @_;
	my $leaf = pick(leaves_of($files));

	# The fill, the first dead bits, the shape, and the fence with its header.
	my ($offset, $length) = @{ pick([ 0, 4 ], [ 8, 6 ], [ 56, 12 ], [ 68, 12 ], [ 80, 12 ]) };
	my $change = mutate($files->{pool}, $leaf->{entry} + $offset, $length);

	reseal_entry($files, $leaf) if $reseal;
	return $change;
}

sub damage_leaf
{
	my ($files, $reseal) = @_;
	my $leaf = pick(leaves_of($files));
	my $item = pick(leaf_items($files, $leaf));
	my $change = mutate(
		$files->{pool},
		@{  pick(
				[ @$item{qw(offset length)} ],
				[ $item->{offset} + $item->{length} - 8, 8 ],
				[ $item->{pointer} // $item->{fingerprint}, 2 ],
				[ $leaf->{start} + pick(12, 4096 - $leaf->{fence_size}), 2 ])
		});

	reseal_leaf($files, $leaf) if $reseal;
	return $change;
}

sub damage_log
{
	my ($files, $reseal) = @_;
	my $block = pick(live_log_blocks($files));
	my ($from, $to) = @{ pick([ 32, 52 ], [ 56, 72 ], ([ 56, $block->{used} ]) x 4, $reseal ? () : [ 0, 32 ]) };
	my $change = mutate($files->{main}, $block->{start} + $from, $to - $from);

	reseal_log_block($files, $block) if $reseal;
	return $change;
}

sub damage_meta
{
	my ($files, $reseal) = @_;
	my $change = mutate($files->{main}, $reseal ? (40, 20) : (8, 56));

	reseal_meta($files) if $reseal;
	return $change;
}

my %damage = (
	directory => \&damage_directory,
	leaf      => \&damage_leaf,
	log       => \&damage_log,
	meta      => \&damage_meta);
my $node = start_damage_node('node');
my %reported;

sub plan_round
{
	my @cases;

	for my $kind (qw(packed posting datums long_fences))
	{
		for my $reseal (0, 1, 1)
		{
			push @cases, { name => 'case' . @cases, kind => $kind, target => $_, reseal => $reseal }
			  for qw(directory leaf log), $kind eq 'packed' ? 'meta' : ();
		}
	}
	return @cases;
}

sub judge
{
	my ($case, $label) = @_;
	my $name     = $case->{name};
	my $outcomes = eval { try_sample($node, $name) } or BAIL_OUT("$label: $@");
	my $report   = qr{^XX002: index "${name}_k" is corrupted / .* / Please REINDEX it\.$};

	# Core is the one to refuse a forged TID that lies beyond the table.
	my $bad_tid = qr/could not read blocks? |[(]target block |tuple offset out of range/;
	my $allowed = $case->{reseal} ? qr/^ok$|^wrong rows$|^XX002: |$bad_tid/ : qr/^ok$|$report/;
	my @faults = grep { $_ !~ $allowed } values %$outcomes;

	push @faults, 'the check missed what a scan met'
	  if !$case->{reseal} && $outcomes->{check} eq 'ok' && $outcomes->{forward} ne 'ok';
	is_deeply(\@faults, [], $label) or diag explain $outcomes;
	$reported{"$case->{target} $case->{reseal}"}++ if $outcomes->{check} =~ $report;

	my (undef, undef, $error) = $node->psql('postgres', <<~"SQL", extra_params => ['--set=VERBOSITY=sqlstate']);
		SET enable_indexscan = off;
		DELETE FROM $name WHERE hashtid(ctid) % 4 <> 0;
		VACUUM $name;
		SQL
	like($error, qr/^(?:|\S+ ERROR:  XX002)$/, "$label, VACUUM");
	return;
}

for my $seed ($first .. $last // $first)
{
	my @cases = plan_round();
	my %files = (
		%{ make_samples($node, { map { @$_{qw(name kind)} } grep { $_->{target} eq 'log' } @cases }) },
		%{ make_samples($node, { map { @$_{qw(name kind)} } grep { $_->{target} ne 'log' } @cases }, flush => 1) });

	$node->stop;
	srand $seed;
	$_->{change} = $damage{ $_->{target} }->($files{ $_->{name} }, $_->{reseal}) for @cases;
	$node->start;

	judge($_, "seed $seed, $_->{name}: $_->{kind} $_->{target}, $_->{change}" . ($_->{reseal} ? ', resealed' : ''))
	  for @cases;
	$node->safe_psql('postgres', 'TRUNCATE samples; DROP TABLE ' . join ', ', keys %files);
}

ok($reported{$_}, "damage was met: $_") for map { ("$_ 0", "$_ 1") } qw(directory leaf log);

done_testing();
