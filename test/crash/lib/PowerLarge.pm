# Rounds that cut the power amid what only large indexes do.  Each has a table of
# its own, and servers whose thresholds are scaled down.  Any standby is cut too.
package PowerLarge;

use strict;
use warnings;

use PowerServer;
use PowerTrial;

my $KEYS = 2400;

# The size of a long version, as retire/pace.c scales it.
my $LONG_BYTES = 12 * 8192;

my $FLUSH = "SELECT pmbtree_flush('l_k')";

sub _begin
{
	my ($trial) = @_;

	$trial->begin_round;
	$_->set_large(1) for $trial->servers;
	$trial->primary->query(<<~"SQL");
		CREATE TABLE l AS SELECT generate_series(1, $KEYS) AS k;
		CREATE INDEX l_k ON l USING pmbtree (k) WITH (t_split = 32, fillfactor = 40);
		SELECT pg_reload_conf();
		SQL

	# This loads the standby's tree.
	PowerTrial::check_rows($trial->standby, 'l', $KEYS) if $trial->standby && $trial->catch_up($trial->standby);
	return;
}

# Commit rows whose keys are spread over all leaves, and return a column of pmbtree_stats.
sub _insert
{
	my ($trial, $rows, $column) = @_;
	my $offset = int rand $KEYS / $rows;

	return $trial->primary->query("INSERT INTO l SELECT g * $KEYS / $rows - $offset FROM generate_series(1, $rows) g;"
		  . (defined $column ? "SELECT $column FROM pmbtree_stats('l_k')" : ''));
}

sub _checkpoint
{
	my ($trial) = @_;

	$trial->primary->query('CHECKPOINT');
	$trial->standby->query('CHECKPOINT') if $trial->standby && $trial->catch_up($trial->standby);
	return;
}

# _end(trial, what to count the crash as, scripts that it ends ...)
sub _end
{
	my ($trial, $name, @scripts) = @_;

	# Committing a message flushes the WAL, or the last steps would leave no trace.
	my $rows = $trial->primary->query("SELECT count(*) FROM l, pg_logical_emit_message(true, 'flush', '')");

	$trial->crash($_, $name) for reverse $trial->servers;
	PowerServer::finish_script($_) for @scripts;
	$trial->recover($_) for $trial->servers;
	$trial->catch_up($trial->standby) if $trial->standby;
	PowerTrial::check_rows($_, 'l', $rows) for $trial->servers;
	$trial->primary->query('DROP TABLE l');
	PowerTrial::check_log($_) for $trial->servers;
	return;
}

sub _hold
{
	my ($server, @points) = @_;

	return $server->points->arm(map { $_ => [ 'hold', 1, $PowerPoints::FOREVER ] } @points);
}

# A checkpoint overtakes a flusher that has taken a node.  The cut comes while
# that is 'held', or once it is 'done' and another checkpoint has passed.
sub flusher_round
{
	my ($trial, $when) = @_;
	my $primary = $trial->primary;

	_begin($trial);
	_hold($primary, qw(large-flusher-started large-flusher));
	_insert($trial, 100);
	my $flush = $primary->begin_script('flush', $FLUSH);
	$primary->await_visit('large-flusher');
	_hold($primary, 'large-flusher');
	PowerServer::be_patient($flush, 0.1);
	_checkpoint($trial);
	return _end($trial, 'flusher', $flush) if $when eq 'held';

	$primary->points->arm;
	PowerServer::finish_script($flush);
	_checkpoint($trial);
	return _end($trial, 'flusher');
}

# A leaf is flushed after a scan has read its page, and before the scan has locked it again.
sub staged_round
{
	my ($trial) = @_;

	_begin($trial);
	_insert($trial, 240);
	$trial->overtake('large-staged', PowerWorkload::check_sql('l_k'), $FLUSH);
	return _end($trial, 'staged');
}

# A retirer retires a long version, and the log then shrinks.  The cut comes while
# the next version keeps the log's end 'live', or is 'unretired' by one step, or
# once the log has 'regrown', or has done so on a standby that was 'promoted'.
sub shrink_round
{
	my ($trial, $when) = @_;
	my $primary = $trial->primary;

	_begin($trial);
	_hold($primary, 'large-retirer');
	PowerServer::wait_until('a long version', sub { _insert($trial, 400, 'log_bytes') >= $LONG_BYTES });
	$primary->await_visit('large-retirer');
	_insert($trial, 20);
	$primary->points->arm;
	$primary->await("SELECT log_bytes < $LONG_BYTES FROM pmbtree_stats('l_k')");
	return _end($trial, 'shrink') if $when eq 'live';

	_hold($primary, 'retire-before-sync') if $when eq 'unretired';
	_insert($trial, 20);
	my $flush = $primary->begin_script('flush', $FLUSH);
	if ($when eq 'unretired')
	{
		$primary->await_visit('retire-before-sync');
		return _end($trial, 'shrink', $flush);
	}
	PowerServer::finish_script($flush);
	$primary->await_visit('large-shrunk');

	$trial->promote if $when eq 'promoted';
	_hold($trial->primary, 'retire-after-wal-flush');
	_insert($trial, 600);
	_end($trial, 'shrink');
	$trial->add_standby if $when eq 'promoted';
	return;
}

# Those rounds by name, as a function and its argument.
our %ROUNDS = (
	staged => [ \&staged_round ],
	(map { ("flusher-$_" => [ \&flusher_round, $_ ]) } qw(held done)),
	(map { ("shrink-$_"  => [ \&shrink_round,  $_ ]) } qw(live unretired regrown promoted)));

sub play
{
	my ($trial, $name) = @_;
	my ($round, @arguments) = @{ $ROUNDS{$name} };

	return $round->($trial, @arguments);
}

1;
