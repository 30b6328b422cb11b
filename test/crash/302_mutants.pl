# The harness can fail: it notices when a flush or a sync does nothing.  In the
# copy that test/crash/mutate makes, it notices each rule that is removed.
use strict;
use warnings;

use lib 'test/crash/lib';
use PowerLarge;
use PowerMutants;
use PowerStandbyTrial;
use Test::More;

my $limit = $ENV{PMBTREE_CRASHES} // 300;

# What a loss looks like, as against a harness that is broken.
my $LOSS = qr/REINDEX|the heap has|has lost|could not read block|could not read file "pg_stat_tmp|not restored|unexpected zero page/;

sub play_round
{
	my ($trial, $kind) = @_;

	return PowerLarge::play($trial, $kind) if $PowerLarge::ROUNDS{$kind};
	return $trial->primary_round  if $kind eq 'primary';
	return $trial->standby_round  if $kind eq 'standby';
	return $trial->failover_round if $kind eq 'failover';
	return $trial->in_flight_round if $kind eq 'in-flight';
	return $trial->switchback_round if $kind eq 'switchback';
	return $trial->shutdown_round if $kind eq 'shutdown';
	return $trial->shutdown_round('save-before-sync') if $kind eq 'cut-shutdown';
	return $trial->overtaking_round($kind);
}

sub is_noticed
{
	my ($point, $mode, $kind) = @_;

	return if !grep { $_ eq $mode } PowerServer::modes();
	my $is_alone = !($kind =~ s/^standby://) && ($kind =~ /primary|in-flight|shutdown/ || $PowerLarge::ROUNDS{$kind});
	my $trial    = ($is_alone ? 'PowerTrial' : 'PowerStandbyTrial')->new($point =~ tr/-/_/r, $mode);

	$trial->break_always($point);
	my $error = eval { play_round($trial, $kind) while $trial->crashes < $limit; '' } // $@;
	like($error, $LOSS, "$point is noticed");
	diag "$point: @{[ $trial->crashes ]} crashes" if $point =~ /^no-/;
	note $error;
	return $trial->end;
}

my %built  = map { $_ => 1 } PowerPoints::fault_points();
my %wanted = map { $_ => 1 } split ' ', $ENV{PMBTREE_MUTANTS} // '';

if (!grep { /^no-/ } keys %built)
{
	ok(eval { PowerMutants::edited_files('.') }, 'each mutant fits the source') or diag($@);
}
if (!%wanted)
{
	is_noticed('sync-pool',  'cache', 'primary');
	is_noticed('pmem-flush', 'pmem',  'primary');
	is_noticed('pmem-drain', 'pmem',  'primary');
}
for my $mutant (PowerMutants::all())
{
	my ($name, $mode, $kind) = @$mutant;

	is_noticed("no-$name", $mode, $kind) if $built{"no-$name"} && (!%wanted || $wanted{$name});
}

done_testing();
