# Power cuts at every crash point of a primary, and of its recovery, lose nothing.
use strict;
use warnings;

use lib 'test/crash/lib';
use PowerLarge;
use PowerTrial;
use Test::More;

my $crashes = $ENV{PMBTREE_CRASHES} // ($ENV{PMBTREE_LONG} ? 400 : 0);

# The rounds, of each forty, that are not ordinary ones.
my %SPECIAL = (
	8  => ['shutdown_round'],
	12 => [ 'shutdown_round', 'save-before-sync' ],
	map { $_ => ['carry_round'] } 5, 25);

# Likewise, on a disk, those for large indexes.  A short run has only the first two.
my %LARGE = (
	3 => 'flusher-held',
	7 => 'shrink-regrown',
	$crashes ? (15 => 'flusher-done', 20 => 'staged', 30 => 'shrink-live', 35 => 'shrink-unretired') : ());

for my $mode (PowerServer::modes())
{
	my $trial  = PowerTrial->new("primary_$mode", $mode);
	my @points = grep { !/^(cache|pmem|large)-/ || /^$mode-/ } PowerPoints::crash_points();
	my @missed = @points;

	my $survived = eval {
		$trial->in_flight_round;
		while ($trial->crashes < $crashes || @missed && $trial->rounds < 10 * @points)
		{
			my ($round, @arguments) = @{ $SPECIAL{ $trial->rounds % 40 } // ['primary_round'] };
			my $large = $mode eq 'cache' && $LARGE{ $crashes ? $trial->rounds % 40 : $trial->rounds };

			$large ? PowerLarge::play($trial, $large) : $trial->$round(@arguments);
			@missed = grep { !$trial->crashes($_) } @points;
		}
		1;
	};
	ok($survived, "$mode: nothing is lost") or diag("round @{[ $trial->rounds ]}: $@");
	is("@missed", '', "$mode: every point had a crash");
	if ($mode eq 'cache')
	{
		my @large = grep { /^large-/ } PowerPoints::crash_points();

		is("@{[ grep { !$trial->primary->points->reached($_) } @large ]}", '', 'the code for large indexes was reached');
		is("@{[ grep { !$trial->crashes($_) } @large ]}", '', 'and each of its points had a crash') if $crashes >= 400;
	}
	cmp_ok($trial->evictions('work'), '>', 100, "$mode: nodes were evicted");
	cmp_ok($trial->unsettled, '>=', 2, "$mode: saved trees had flushes and splits that were not retired");
	diag($trial->summary);
	$trial->end;
}

done_testing();
