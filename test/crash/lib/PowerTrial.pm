# Rounds of work, crash, recovery and verification.  Any loss makes a round die.
#
# A round has phases: work, then recovery and load as often as those crash too.
# Each phase remembers how often it reaches each point, and crashes at a random
# visit to the point that has had the fewest crashes.
package PowerTrial;

use strict;
use warnings;

use Digest::MD5 qw(md5);
use List::Util qw(all first min shuffle sum0);
use PowerServer;
use PowerWorkload;
use Test::More;
use Time::HiRes qw(sleep time);

our $SEED = $ENV{PMBTREE_SEED} // 1;

# The share of recoveries after which memory is scarce.
my $SCARCE_SHARE = $ENV{PMBTREE_SCARCE} // 0.4;

# The share after which indexes count as large.
my $LARGE_SHARE = $ENV{PMBTREE_LARGE} // 0.3;

# A short run aims at each point until it has had one crash, and at those of large indexes only in PowerLarge.pm.
my $IS_LONG = $ENV{PMBTREE_LONG} || $ENV{PMBTREE_CRASHES};

# new(name, 'cache' or 'pmem'): a primary with the workload's tables.
sub new
{
	my ($class, $name, $mode) = @_;
	my $primary = PowerServer->primary($name, $mode);
	my $self    = bless {
		name     => $name,
		primary  => $primary,
		workload => PowerWorkload->new($primary),
		round    => 0,
		crashes  => {},
		visits   => {},
	}, $class;

	$primary->query("SELECT is_pmem FROM pmbtree_stats('t_k')") eq ($mode eq 'pmem' ? 't' : 'f')
	  or die "the pool is not in $mode mode\n";
	return $self;
}

sub primary  { my ($self) = @_; return $self->{primary}; }
sub standby  { my ($self) = @_; return $self->{standby}; }
sub servers  { my ($self) = @_; return grep { defined } @$self{qw(primary standby)}; }
sub workload { my ($self) = @_; return $self->{workload}; }
sub rounds   { my ($self) = @_; return $self->{round}; }

# How often a phase has written to a node file for lack of memory.
sub evictions { my ($self, $phase) = @_; return $self->{evictions}{$phase} // 0; }

# How often a tree had flushes and splits that were not retired, before a shutdown or a crash.
sub unsettled { my ($self) = @_; return $self->{unsettled} // 0; }

# How many crashes there were, at the named points or at all.
sub crashes
{
	my ($self, @points) = @_;
	my $crashes = $self->{crashes};

	return sum0 map { $crashes->{$_} // 0 } @points ? @points : keys %$crashes;
}

# Timing decides how many numbers a step draws, so each starts a new sequence.
sub reseed
{
	my ($self, $step) = @_;

	srand unpack 'L', md5("$SEED $self->{name} $self->{round} $step");
	return;
}

sub begin_round
{
	my ($self) = @_;

	sleep 1 while -e ($ENV{PMBTREE_PAUSE_FILE} // '');
	$self->{round}++;
	$self->reseed('plan');
	return;
}

# The crash points to aim at on a server.
sub _targets
{
	my ($server) = @_;

	return grep { !/^large-/ || $IS_LONG && $server->points->large } PowerPoints::crash_points();
}

# choose(server, phase, [candidate points])
#
# A point and the visit to crash at, or nothing if the phase is known to reach none.
sub choose
{
	my ($self, $server, $phase, @candidates) = @_;
	my $visits = $self->{visits}{$phase} // {};
	my $misses = $self->{misses}{$phase} //= {};
	my @points = shuffle grep { $visits->{$_} } @candidates ? @candidates : _targets($server);
	my %turns  = map { $_ => $self->crashes($_) * ($IS_LONG ? 4 : 1000) + ($misses->{$_} // 0) } @points;
	my $fewest = min values %turns;
	my $point  = first { $turns{$_} == $fewest } @points or return;

	return ($point, 1 + int rand $visits->{$point} / ($self->crashes($point) ? 1 : 4));
}

# Note what a phase that was aimed at a point did.  Returns whether it crashed.
sub conclude
{
	my ($self, $server, $phase, $point) = @_;
	my $halted = $server->points->halted;
	my $seen   = $server->points->visits;
	my $known  = $self->{visits}{$phase} //= {};

	$server->points->arm if !$halted;
	for my $name (grep { $seen->{$_} } keys %$seen)
	{
		$known->{$name} = $seen->{$name} if !$halted || $seen->{$name} > ($known->{$name} // 0);
	}
	$self->{evictions}{$phase} += $seen->{evict} if $server->scarce;
	$self->{crashes}{$point}++ if $halted;
	$self->{misses}{$phase}{$point}++ if !$halted && defined $point;
	note "round $self->{round}: $phase crashed at $point, visit $seen->{$point}" if $halted;
	return $halted;
}

# crash(server, [what to count it as])
#
# Some crashes are only a kill: what they leave unsynced is exposed to the next.
sub crash
{
	my ($self, $server, $name) = @_;

	$self->reseed('crash ' . $self->crashes);
	$self->{crashes}{$name}++ if defined $name;
	$server->kill_all;
	if (rand() < 0.1)
	{
		$self->{kills}++;
		return;
	}
	return $server->cut_power;
}

# Wait for a halt or for the end of some scripts.  Pools are written back only at
# times, since that hides a missing flush.
sub watch
{
	my ($server, @scripts) = @_;
	my $due = rand() < 0.3 ? time + rand 0.2 : undef;

	return PowerServer::wait_until(
		'a crash point or the end of the work',
		sub {
			if (defined $due && time > $due)
			{
				$server->medium->write_back;
				undef $due;
			}
			return $server->points->halted || all { PowerServer::script_has_ended($_) } @scripts;
		});
}

# The steps of retiring and building, each of which is reached once.
sub steps
{
	return grep { /^(retire|build)-(before|after)/ } PowerPoints::crash_points();
}

# Whoever starts a flusher would otherwise flush a small index before it has begun.
sub flushers_first
{
	return ('large-flusher-started' => [ 'stall', 1, 2 ]);
}

# Rules for what is otherwise rare: others overtake a process in the middle of
# its work, or the checkpointer has no room for a request.
sub hazards
{
	my @steps  = steps();
	my $change = 1 + int rand 1000;
	my @rules  = (
		[ $steps[ rand @steps ] => [ 'stall', 1,       4 ] ],
		[ 'change-in-flight'    => [ 'stall', $change, $change + 4 ] ],
		[ 'sync-request'        => [ 'fail',  1,       $PowerPoints::FOREVER ] ]);

	return flushers_first(), map { @$_ } grep { rand() < 0.25 } @rules;
}

sub halt_at
{
	my ($point, $visit) = @_;

	return defined $point ? ($point => [ 'halt', $visit ]) : ();
}

sub wants_rebuild
{
	my ($self, $point) = @_;

	return $self->{round} == 1 || ($point // '') =~ /^(build|grow)/ || rand() < 0.1;
}

# Die if a server has logged trouble that a crash does not explain.
sub check_log
{
	my ($server) = @_;
	my @trouble = grep { !/conflict with recovery|deadlock|requested WAL|could not (?:connect|receive|send)/ }
	  $server->new_log =~ /^.*(?:PANIC|ERROR|TRAP|WARNING.*pmbtree|dropping pmbtree|by signal).*/mg;

	die "the server logged: @trouble\n" if @trouble;
	return;
}

# Does a phase reach a point that has had no crash, and was seldom aimed at?
sub _has_untried
{
	my ($self, $server, $phase) = @_;

	return scalar grep { !$self->crashes($_) && ($self->{misses}{$phase}{$_} // 0) < $self->{round} / 4 }
	  grep { $self->{visits}{$phase}{$_} } _targets($server);
}

# Returns false if the server crashed in recovery or while it loaded the indexes.
sub _try_recovery
{
	my ($self, $server, $phase) = @_;
	my ($point, $visit) = $self->choose($server, $phase);

	$server->set_scarce(rand() < $SCARCE_SHARE);
	$server->try_start({ $phase eq 'recovery' ? halt_at($point, $visit) : () }) ne 'exited'
	  or die 'recovery failed: ' . $server->new_log . "\n";
	return 0 if $self->conclude($server, 'recovery', $phase eq 'recovery' ? $point : undef);
	return 1 if $phase ne 'load';

	$server->points->arm(halt_at($point, $visit));
	my $load = $server->begin_script('load', join '', map { "SELECT pmbtree_stats('t_$_');\n" } qw(batch k s));
	watch($server, $load);
	my $halted = $self->conclude($server, 'load', $point);
	$server->kill_all if $halted;
	PowerServer::finish_script($load);
	return !$halted;
}

# Bring a crashed server up, through as many as three more crashes.
sub recover
{
	my ($self, $server) = @_;

	for (1 .. 3)
	{
		my $phase = first { $self->_has_untried($server, $_) } shuffle qw(recovery load);

		return if $self->_try_recovery($server, $phase // ('recovery', 'load', '', '')[ rand 4 ]);
		$self->crash($server);
	}
	return $self->_try_recovery($server, '');
}

# Decide whether a crashed server's indexes will count as large.
sub draw_size
{
	my ($self, $server) = @_;

	$self->reseed('size');
	return $server->set_large(rand() < $LARGE_SHARE && ($IS_LONG || $server->mode eq 'cache'));
}

# Work on the primary until it crashes, or else crash it when the work is done.
sub primary_round
{
	my ($self) = @_;
	my $primary = $self->primary;

	$self->begin_round;
	my ($point, $visit) = $self->choose($primary, 'work');
	$primary->points->arm(hazards(), halt_at($point, $visit));
	watch($primary, $self->workload->begin($primary, $self->wants_rebuild($point)));
	$self->{crashes}{idle}++ if !$self->conclude($primary, 'work', $point);
	$self->crash($primary);
	$self->workload->finish;

	$self->draw_size($primary);
	$self->recover($primary);
	$self->workload->verify($primary);
	$primary->query(PowerWorkload::check_sql('u_k'));
	return check_log($primary);
}

# Leave splits and flushes in c_k, which is large enough to be saved, and retire
# none of them.  Only a buffer that cannot grow is flushed so soon.  Returns the
# table's size.
sub unsettle
{
	my ($self, $server) = @_;
	my $was_scarce = $server->scarce;
	my $stats      = "SELECT flushes, leaf_splits, retired_versions FROM pmbtree_stats('c_k');";
	my ($flushes, $splits, $retired, @after);

	# The worker may retire a version meanwhile, and the keys may fit the buffers that there are.
	$server->set_scarce(1);
	for (1 .. 10)
	{
		($flushes, $splits, $retired, @after) = split /[|\n]/, $server->query(<<~"SQL");
			$stats
			INSERT INTO c SELECT g * 7 % 100 + @{[ 1 + int rand 3500 ]} FROM generate_series(1, 200) g;
			$stats
			SELECT count(*) FROM c;
			SQL
		next if $after[0] == $flushes || $after[1] == $splits || $after[2] > $retired;
		$self->{unsettled}++;
		last;
	}
	$server->set_scarce($was_scarce);
	return $after[3];
}

sub check_rows
{
	my ($server, $table, $rows) = @_;

	$server->query(PowerWorkload::check_sql("${table}_k") . "SELECT count(*) FROM $table") == $rows
	  or die "table $table has lost rows\n";
	return;
}

# shutdown_round([point])
#
# A clean shutdown has synced everything, unlogged indexes and saved trees too.
# Then write through a restored tree, and crash: at once, or at a point of the
# next shutdown, whose checkpoint leaves recovery nothing to replay.
sub shutdown_round
{
	my ($self, $point) = @_;
	my $primary = $self->primary;

	$self->begin_round;

	# A large index would spill where this round needs a flush.  A tree keeps the size of its versions.
	if ($primary->points->large)
	{
		$primary->stop;
		$primary->set_large(0);
		$primary->start;
	}
	$primary->points->arm;
	$self->workload->begin($primary, 0);
	$self->workload->finish;
	my $unlogged = $primary->query(<<~'SQL');
		INSERT INTO u SELECT hashint4(g) FROM generate_series(1, 500) g;
		DO 'BEGIN PERFORM pmbtree_flush(''u_k''); PERFORM pmbtree_flush(''c_k''); END';
		INSERT INTO u SELECT hashint4(g) FROM generate_series(1, 100) g;
		SELECT count(*) FROM u;
		SQL
	my $rows = $self->unsettle($primary);
	$primary->stop;
	$self->reseed('crash');
	$primary->cut_power;
	$self->{crashes}{shutdown}++;

	$primary->start;
	check_rows($primary, 'c', $rows);
	die "the saved tree was not restored\n" if $primary->points->visits->{'load-after-inserts'};
	check_rows($primary, 'u', $unlogged);
	$self->workload->verify($primary);

	$rows = $self->unsettle($primary);
	if (defined $point)
	{
		$primary->points->arm(halt_at($point, 1));
		$primary->stop;
		$primary->points->halted or die "the shutdown did not reach $point\n";
	}
	$self->crash($primary);
	$self->{crashes}{ $point // 'restored' }++;

	$self->recover($primary);
	check_rows($primary, 'c', $rows);
	$self->workload->verify($primary);
	return check_log($primary);
}

# overtake(point, SQL, other SQL, action)
#
# Hold a statement at a point of the primary, and let another go as far as it
# can.  Then call the action, and let both end.
sub overtake
{
	my ($self, $point, $first, $second, $action) = @_;
	my $primary = $self->primary;

	$primary->points->arm($point => [ 'hold', 1 ]);
	my $held = $primary->begin_script('held', $first);
	$primary->await_visit($point);

	my $other = $primary->begin_script('other', $second);
	PowerServer::be_patient($other, 0.5);
	$action->() if defined $action;

	$primary->points->arm;
	PowerServer::finish_script($_) =~ /(ERROR.*)/s and die "a statement failed at $point: $1\n" for $held, $other;
	return;
}

# Retire a version while an append to it is in flight.  Long keys bypass the
# surrogate buffer, so that retiring has no node's lock to wait for.
sub in_flight_round
{
	my ($self) = @_;
	my $primary = $self->primary;
	my $insert  = "INSERT INTO w SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 30)";

	$self->begin_round;
	$primary->query("TRUNCATE w; $insert");
	$self->overtake('change-in-flight', $insert, "SELECT pmbtree_flush('w_s')");
	$self->crash($primary, 'overtaken');

	$primary->start;
	$primary->query(PowerWorkload::check_sql('w_s'));
	return check_log($primary);
}

# A trickle into many leaves, whose sparse versions the worker carries forward
# past checkpoints, and in the end retires.
sub carry_round
{
	my ($self)  = @_;
	my $primary = $self->primary;
	my $trickle = "INSERT INTO c SELECT (random() * 3600)::int FROM generate_series(1, 5);\nSELECT pg_sleep(0.02);\n";

	$self->begin_round;
	$primary->points->arm;
	my $script = join '', map { $trickle . (rand() < 0.3 ? "CHECKPOINT;\n" : '') } 0 .. rand 20;
	my ($rows) = $primary->query(<<~"SQL") =~ /(\d+)\z/;
		ALTER SYSTEM SET pmbtree.version_age = '25ms';
		SELECT pg_reload_conf();
		$script
		ALTER SYSTEM RESET pmbtree.version_age;
		SELECT count(*) FROM c;
		SQL
	$self->crash($primary, 'carried');

	$self->recover($primary);
	check_rows($primary, 'c', $rows);
	return check_log($primary);
}

# A line for the log: what the trial did.
sub summary
{
	my ($self) = @_;
	my $crashes = $self->{crashes};

	return sprintf "%s, seed %s: %d rounds, %d crashes (%d only kills), %d commits acknowledged,"
	  . " %d pieces dropped and %d kept, %d evictions\n%s",
	  $self->{name}, $SEED, $self->{round}, $self->crashes, $self->{kills} // 0, $self->workload->acknowledged,
	  PowerMedium::take_counts(), sum0(values %{ $self->{evictions} }),
	  join ', ', map { "$_ $crashes->{$_}" } sort keys %$crashes;
}

# From now on, a point fails at every visit on every server.
sub break_always
{
	my ($self, $point) = @_;

	$_->points->break_always($point) for $self->servers;
	return;
}

sub end
{
	my ($self) = @_;

	$_->kill_all for $self->servers;
	return;
}

1;
