# Power cuts on a standby, during replay and restartpoints, lose nothing.
use strict;
use warnings;

use lib 'test/crash/lib';
use PowerLarge;
use PowerStandbyTrial;
use Test::More;

my $crashes = $ENV{PMBTREE_CRASHES} // ($ENV{PMBTREE_LONG} ? 200 : 0);

for my $mode (PowerServer::modes())
{
	my $trial  = PowerStandbyTrial->new("standby_$mode", $mode);
	my @points = grep { /^redo/ } PowerPoints::crash_points();
	my @missed = @points;

	my $survived = eval {
		while ($trial->crashes < $crashes || (@missed || $trial->evictions('replay') <= 100) && $trial->rounds < 100)
		{
			$trial->standby_round($trial->crashes < $crashes ? () : @missed);
			@missed = grep { !$trial->crashes($_) } @points;
		}
		1;
	};
	ok($survived, "$mode: nothing is lost") or diag("round @{[ $trial->rounds ]}: $@");
	is("@missed", '', "$mode: every point of redo had a crash");
	cmp_ok($trial->evictions('replay'), '>', 100, "$mode: nodes were evicted");
	if ($mode eq 'cache' && $crashes >= 200)
	{
		cmp_ok($trial->crashes("large-$_"), '>', 0, "$mode: a large index's $_ had a crash") for qw(flusher read-ahead redo-stretch);
	}
	ok(eval { $trial->overtaking_round($_); 1 }, "$mode: a checkpoint may overtake $_")
	  or diag($@)
	  for $ENV{PMBTREE_LONG} ? PowerTrial::steps() : 'retire-before-record';
	if ($mode eq 'cache' || $ENV{PMBTREE_LONG})
	{
		ok(eval { $trial->switchback_round; 1 }, "$mode: a primary may follow its heir and take over again") or diag($@);
	}
	for my $round ($mode eq 'cache' && $ENV{PMBTREE_LONG} ? sort keys %PowerLarge::ROUNDS : ())
	{
		ok(eval { PowerLarge::play($trial, $round); 1 }, "$mode: a large index loses nothing in round $round") or diag($@);
	}
	ok(eval { $trial->failover_round; 1 }, "$mode: nothing is lost after a promotion") or diag($@);
	diag($trial->summary);
	$trial->end;
}

done_testing();
