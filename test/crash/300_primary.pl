# Power cuts at every crash point of a primary, and of its recovery, lose nothing.
use strict;
use warnings;

use lib 'test/crash/lib';
use PowerTrial;
use Test::More;

my $crashes = $ENV{PMBTREE_CRASHES} // ($ENV{PMBTREE_LONG} ? 400 : 0);

for my $mode (qw(cache pmem))
{
	my $trial  = PowerTrial->new("primary_$mode", $mode);
	my @points = grep { !/^(cache|pmem)-/ || /^$mode-/ } PowerPoints::crash_points();
	my @missed = @points;

	my $survived = eval {
		$trial->in_flight_round;
		while ($trial->crashes < $crashes || @missed && $trial->rounds < 10 * @points)
		{
			my $round = { 5 => 'carry_round', 10 => 'shutdown_round', 15 => 'carry_round' }->{ $trial->rounds % 20 };

			defined $round ? $trial->$round : $trial->primary_round;
			@missed = grep { !$trial->crashes($_) } @points;
		}
		1;
	};
	ok($survived, "$mode: nothing is lost") or diag("round @{[ $trial->rounds ]}: $@");
	is("@missed", '', "$mode: every point had a crash");
	diag($trial->summary);
	$trial->end;
}

done_testing();
