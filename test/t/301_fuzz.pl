# Random damage to the directory, the leaves, the log, the metapage and node files.
#
# Plain damage must be reported or harmless.  Damage whose checksums have been
# made to agree reaches the decoders: it may pass for other keys, but must not
# crash or hang the server.  A node file is only a cache: its damage may fail one
# statement, and must then be gone.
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

# Much of a node file is unused, so more than one byte is changed.
sub damage_node_file
{
	my ($path, $how) = @_;
	my $size = -s $path or die "$path is missing or empty\n";

	return mutate($path, 0, 256) if $how eq 'header';
	return join ', ', map { mutate($path, 512, $size - 512) } 1 .. 30 if $how eq 'bytes';
	if ($how eq 'length')
	{
		truncate $path, int rand $size or die "truncate $path: $!";
		return 'cut to ' . (-s $path || 0);
	}
	if ($how eq 'removal')
	{
		unlink $path or die "unlink $path: $!";
		return 'removed';
	}

	# Well-formed extents and links, in the places of others.
	my ($from, $to) = map { 512 * (1 + int rand $size / 1024 - 1) } 1, 2;
	write_bytes($path, $to, read_bytes($path, $from, int $size / 4));
	return "copied from $from to $to";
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

sub set_memory
{
	my ($limit) = @_;

	$node->safe_psql('postgres', "ALTER SYSTEM SET pmbtree.max_memory = '$limit'; SELECT pg_reload_conf()");
	return $node->poll_query_until('postgres', "SELECT current_setting('pmbtree.max_memory') = '$limit'") || die "no reload\n";
}

# Damage the node file of a tree that is saved, or in use with most nodes evicted.
sub fuzz_node_file
{
	my ($seed, $state, $how, $files) = @_;
	my ($number) = $files->{main} =~ /(\d+)$/;
	my $unreadable = qr{could not read file "pg_stat_tmp/pmbtree/.* / Try again\.$};

	set_memory($state eq 'live' ? '32kB' : '1GB');
	try_sample($node, 'large', 'forward');
	$node->safe_psql('postgres', "CALL add_rows('large', 1, 50)");
	$node->stop if $state eq 'saved';
	my $offset = -s $node->logfile;
	my ($path) = glob $node->data_dir . "/pg_stat_tmp/pmbtree/*_${number}_0*";
	my $label = "seed $seed, $state node file: " . damage_node_file($path, $how);
	$node->start if $state eq 'saved';

	my @faults = grep { $_ ne 'ok' } values %{ try_sample($node, 'large', qw(lookups insert backward flush check)) };
	ok(@faults <= 1 && !grep({ $_ !~ $unreadable } @faults), $label) or diag explain \@faults;
	is_deeply(try_sample($node, 'large', qw(forward check)), { forward => 'ok', check => 'ok' }, 'and nothing is lost');

	# The process that warms a saved tree may have been the one to meet it.
	$reported{"$state node file"}++ if $node->log_contains(qr/could not read file "pg_stat_tmp/, $offset) || @faults;
	return;
}

sub fuzz_node_files
{
	my ($seed) = @_;
	my $files = make_samples($node, { large => 'long_fences' })->{large};
	my @others = qw(header length removal copy);

	$node->safe_psql('postgres', "CALL add_rows('large', 601, 10000)");
	srand $seed;
	for my $state (qw(live saved))
	{
		fuzz_node_file($seed, $state, $_, $files) for 'bytes', $others[ (int($seed / 2) + 2 * ($state eq 'live')) % @others ];
	}

	# Damage to a part that the restore itself reads makes it load the index instead, without a report.
	for (1 .. 8)
	{
		fuzz_node_file($seed, 'saved', 'bytes', $files) if !$reported{'saved node file'};
	}
	set_memory('1GB');
	return $node->safe_psql('postgres', 'TRUNCATE samples; DROP TABLE large');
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
	fuzz_node_files($seed) if $seed % 2 || $seed == $first;
}

ok($reported{$_}, "damage was met: $_") for map { ("$_ 0", "$_ 1") } qw(directory leaf log);
ok($reported{"$_ node file"}, "damage was met: $_ node file") for qw(live saved);

done_testing();
