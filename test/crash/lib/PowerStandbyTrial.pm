# A trial in which it is the standby that crashes.
package PowerStandbyTrial;

use strict;
use warnings;

use parent 'PowerTrial';

use PowerServer;
use PowerWorkload;

sub new
{
	my ($class, @arguments) = @_;
	my $self = $class->SUPER::new(@arguments);

	$self->add_standby;
	return $self;
}

sub add_standby
{
	my ($self, $upstream) = @_;

	$self->{standby} = $self->primary->standby("$self->{name}_" . (1 + $self->rounds), $upstream);
	return;
}

# Go on with the standby alone, as the primary.
sub promote
{
	my ($self) = @_;

	$self->catch_up($self->standby);
	$self->primary->kill_all;
	$self->{primary} = delete $self->{standby};
	return $self->primary->query('SELECT pg_promote()');
}

sub catch_up
{
	my ($self, $standby) = @_;

	# Committing the message flushes the WAL before it.
	my $lsn = $self->primary->query("SELECT pg_logical_emit_message(true, 'catch_up', '')");

	return $standby->await("SELECT pg_last_wal_replay_lsn() >= '$lsn'");
}

# Restartpoints, and reads that load the trees.  Replay may cancel a read.
sub _begin_reader
{
	my ($self) = @_;
	my @steps = ('CHECKPOINT', 'CHECKPOINT', map { "SELECT pmbtree_stats('t_$_')" } qw(batch k s));
	my $sql   = join '', map { "SELECT pg_sleep(" . rand(0.02) . ");\n$steps[rand @steps];\n" } 1 .. 12;

	return $self->standby->begin_script('reader', $sql);
}

# A standby answers queries from its minimum recovery point on, so the pool must
# not be ahead of that.  Only a pause there shows it.
sub _check_when_first_consistent
{
	my ($self) = @_;
	my $standby = $self->standby;

	$standby->start('recovery_target=immediate', 'recovery_target_action=pause');
	$standby->await(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});

	# The pause may have come amid a REINDEX.
	$standby->query(PowerWorkload::check_sql())
	  if !$standby->query(q{SELECT count(*) FROM pg_locks WHERE mode = 'AccessExclusiveLock'});
	$self->{crashes}{consistent}++;
	return $self->crash($standby);
}

# standby_round([point, ...]): work on the primary, and crash the standby, if
# possible at one of these points.
sub standby_round
{
	my ($self, @wanted) = @_;
	my ($primary, $standby) = ($self->primary, $self->standby);

	$self->begin_round;
	my ($point, $visit) = $self->choose($standby, 'replay', @wanted);
	$standby->points->arm(PowerTrial::flushers_first(), PowerTrial::halt_at($point, $visit));
	$primary->set_large($standby->points->large);
	$primary->points->arm(PowerTrial::hazards());
	my $reader = $self->_begin_reader;
	PowerTrial::watch($standby, $reader, $self->workload->begin($primary, $self->wants_rebuild($point)));
	$self->{crashes}{idle}++ if !$self->conclude($standby, 'replay', $point);
	$self->crash($standby);
	PowerServer::finish_script($reader);
	$self->workload->finish;

	$self->draw_size($standby);
	$self->_check_when_first_consistent if rand() < 0.5;
	$self->recover($standby);
	$self->catch_up($standby);
	$self->workload->verify($standby);
	PowerTrial::check_log($_) for $primary, $standby;
	return;
}

sub write_rows
{
	my ($self) = @_;

	$self->workload->begin($self->primary, 0);
	return $self->workload->finish;
}

sub _statement_with
{
	my ($step) = @_;

	return 'REINDEX INDEX u_k' if $step =~ /init-fork/;
	return $step =~ /^build/ ? 'REINDEX INDEX t_k' : "SELECT pmbtree_flush('t_k')";
}

# Let a checkpoint, and a restartpoint at it, overtake a process that is at one
# step of retiring or building.  Then crash both servers before the next.
sub overtaking_round
{
	my ($self, $step) = @_;
	my ($primary, $standby) = ($self->primary, $self->standby);
	my $insert = "INSERT INTO t SELECT 0, k, text_key(k) FROM generate_series(1, 300) g, hashint8extended(g, %d) k";

	$self->begin_round;
	$primary->query("DELETE FROM t WHERE batch = 0; SELECT pmbtree_flush('t_k');" . sprintf $insert, 2 + $self->rounds);

	# The splits have requested a sync of the pool, which would hide a retirement's late request.
	$primary->query('CHECKPOINT') if $step eq 'retire-after-record';
	$self->overtake($step, _statement_with($step), 'CHECKPOINT',
		sub { $self->catch_up($standby); $standby->query('CHECKPOINT') });

	# If the checkpoint had to wait, its restartpoint writes log pages that are reused.
	$primary->query(sprintf $insert, -$self->rounds);
	$self->catch_up($standby);
	$standby->query('CHECKPOINT');
	$self->reseed('crash');
	$_->cut_power for $standby, $primary;
	$self->{crashes}{overtaken} += 2;

	$_->start for $primary, $standby;
	$self->catch_up($standby);
	$self->workload->verify($_) for $primary, $standby;
	$primary->query(PowerWorkload::check_sql('u_k'));
	PowerTrial::check_log($_) for $primary, $standby;
	return;
}

# The primary saves its trees and follows its heir, which changes an index too
# little for the metapage to show it.  Then it takes over again.
sub switchback_round
{
	my ($self) = @_;
	my ($primary, $heir) = ($self->primary, $self->standby);

	$self->begin_round;
	$_->points->arm for $primary, $heir;
	$primary->query("SELECT pmbtree_flush('c_k')");
	$self->unsettle($primary);
	$primary->query("SELECT pmbtree_flush('c_k')");
	$heir->query("SELECT pg_create_physical_replication_slot('back', true)");
	$primary->stop;
	$heir->query('SELECT pg_promote()');
	my $rows = $heir->query('INSERT INTO c VALUES (1); SELECT count(*) FROM c');

	$primary->node->set_standby_mode;
	$primary->start('primary_conninfo=' . $heir->node->connstr, 'primary_slot_name=back');
	$primary->await("SELECT count(*) = $rows FROM c");
	$heir->kill_all;
	$primary->query('SELECT pg_promote(); SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
	PowerTrial::check_rows($primary, 'c', $rows);
	$self->{crashes}{switched}++;

	$self->add_standby;
	return PowerTrial::check_log($primary);
}

# Promote the standby, and have it retire versions before its first checkpoint.
# A second standby follows it, whose recovery began at a later checkpoint than
# the promoted server's last restartpoint.  Then crash both.
sub failover_round
{
	my ($self) = @_;
	my ($primary, $heir) = ($self->primary, $self->standby);

	$self->begin_round;
	$self->write_rows;
	$self->add_standby($heir);
	$primary->query("INSERT INTO t VALUES (0, $self->{round}, '')");
	$self->catch_up($self->standby);
	$primary->kill_all;
	$self->{primary} = $heir;

	kill 'STOP', $heir->query(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'});
	$heir->query('SELECT pg_promote(wait => false)');
	$heir->await('SELECT NOT pg_is_in_recovery()');
	$heir->query(join '', map { "SELECT pmbtree_flush('t_$_');" } qw(batch k s));
	$self->catch_up($self->standby);
	$self->reseed('crash');
	$_->cut_power for $self->standby, $heir;
	$self->{crashes}{promoted} += 2;

	$_->start for $heir, $self->standby;
	$self->catch_up($self->standby);
	$self->workload->verify($_) for $heir, $self->standby;
	PowerTrial::check_log($_) for $heir, $self->standby;
	return;
}

1;
