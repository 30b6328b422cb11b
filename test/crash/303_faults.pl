# A failed allocation, mapping or extension of a file, wherever it happens, gives
# a clear error and loses nothing, and work resumes once the fault is gone.  A
# node that cannot be evicted gives no error at all.
use strict;
use warnings;

use lib 'test/crash/lib';
use List::Util qw(min);
use PowerStandbyTrial;
use Test::More;

my %MESSAGES = (
	alloc  => qr/out of shared memory for pmbtree indexes/,
	map    => qr/could not map file ".*_fsm\.1": Cannot allocate memory/,
	extend => qr/could not extend file ".*_fsm\.1": No space left on device/);

# The visits to try of each fault in each operation.
my $TRIES = $ENV{PMBTREE_LONG} ? 60 : 2;

my $ROWS = 'INSERT INTO t SELECT 0, k, text_key(k) FROM generate_series(1, 1500) g, hashint8extended(g, 9) k';
my $CLEAR = 'DELETE FROM t WHERE batch = 0;';
my $VACUUM = 'VACUUM (INDEX_CLEANUP ON) t;';

# name, what comes before it, the operation.  A build leaves no free pages.
my @OPERATIONS = (
	[ 'insert', "$CLEAR $VACUUM REINDEX TABLE t",              $ROWS ],
	[ 'vacuum', "$CLEAR $ROWS; REINDEX TABLE t; $CLEAR",       $VACUUM ],
	[ 'retire', "$CLEAR $ROWS",                                "SELECT pmbtree_flush('t_k')" ],
	[ 'build',  '',                                            'REINDEX INDEX t_s' ],
	[ 'scan',   "$CLEAR $ROWS",                                PowerWorkload::check_sql() ],
	[ 'load',   "$CLEAR $ROWS",                                PowerWorkload::check_sql() ]);

my $trial   = PowerStandbyTrial->new('faults', 'cache');
my $primary = $trial->primary;
my $standby = $trial->standby;
my %errors;

# Of so many visits, those to try.
sub sample
{
	my ($visits, $most) = @_;
	my $tries = min($most // $TRIES, $visits);

	return map { 1 + int(($_ + rand) * $visits / $tries) } 0 .. $tries - 1;
}

# A fault lasts for one visit or until it is mended.
sub fault_rule
{
	my ($fault, $visit) = @_;

	return ($fault => [ 'fail', $visit, rand() < 0.5 ? $visit : $PowerPoints::FOREVER ]);
}

sub prepare
{
	my ($name, $before) = @_;

	$primary->query($before);
	return if $name ne 'load';
	$primary->cut_power;
	return $primary->start;
}

# The session that meets the fault waits for it to be mended, and then goes on.
sub attempt
{
	my ($fault, $visit, $operation) = @_;
	my $mended = $primary->node->basedir . '/mended';
	my $sql    = "\\set ON_ERROR_ROLLBACK on\n$operation;\n\\echo ---\n";

	unlink $mended;
	$primary->points->arm(fault_rule($fault, $visit));
	my $script = $primary->begin_script('operation',
		$sql . "\\! while [ ! -e '$mended' ]; do sleep 0.01; done\n$CLEAR $operation;\n" . PowerWorkload::check_sql());
	PowerServer::wait_until('the operation',
		sub { PowerServer::script_has_ended($script) || PowerServer::script_output($script) =~ /^---/m });
	$primary->points->arm;
	PostgreSQL::Test::Utils::append_to_file($mended, '');

	my ($during, $after) = split /^---$/m, PowerServer::finish_script($script);
	die "$fault at visit $visit ended the session: $during\n" if !defined $after;
	die "work did not resume after $fault at visit $visit: $after\n" if $after =~ /^psql:/m;
	for my $message ($during =~ /^psql:.*(?:ERROR|FATAL|WARNING): +(.*)/mg)
	{
		die "$fault at visit $visit gave: $message\n" if !$MESSAGES{$fault} || $message !~ $MESSAGES{$fault};
		$errors{$fault}++;
	}
	return;
}

sub try_faults
{
	my ($faults, $name, $before, $operation) = @_;

	prepare($name, $before);
	$primary->points->arm;
	$primary->query($operation);
	my $visits = $primary->points->visits;

	for my $fault (@$faults)
	{
		for my $visit (sample($visits->{$fault}, $primary->scarce ? $TRIES / 2 : $TRIES))
		{
			prepare($name, $before);
			attempt($fault, $visit, $operation);
		}
	}
	return;
}

sub try_operation
{
	my (@operation) = @_;

	try_faults([ sort keys %MESSAGES ], @operation);
	$primary->set_scarce(1);
	try_faults([qw(alloc evict)], @operation);
	$primary->set_scarce(0);

	# What the errors left behind must also survive a crash.
	$primary->cut_power;
	$primary->start;
	return $trial->workload->verify($primary);
}

# Redo gives up a tree that it cannot keep current, and replay goes on.
sub try_following
{
	my ($visit) = @_;

	$primary->query("$CLEAR $VACUUM");
	$trial->catch_up($standby);
	$standby->query(PowerWorkload::check_sql());
	$standby->new_log;
	$standby->points->arm(fault_rule('alloc', $visit));
	$primary->query($ROWS);
	$trial->catch_up($standby);
	$standby->points->arm;
	$standby->new_log =~ /dropping pmbtree index .*$MESSAGES{alloc}/ or die "no tree was dropped\n";
	return $trial->workload->verify($standby);
}

# Recovery cannot do without the pool.  It stops, and succeeds at the next start.
sub try_recovery
{
	my ($fault, $visit) = @_;

	$primary->query("$CLEAR CHECKPOINT; REINDEX TABLE t; $ROWS; SELECT pmbtree_flush('t_k'); $CLEAR");
	$primary->cut_power;
	$primary->new_log;
	$primary->try_start({ fault_rule($fault, $visit) }) eq 'exited' or die "recovery ignored $fault\n";
	$primary->new_log =~ /FATAL: +$MESSAGES{$fault}/ or die "recovery did not name $fault\n";
	$primary->start;
	return $trial->workload->verify($primary);
}

# A tree that cannot be saved at a shutdown is loaded at the next start.
sub try_saving
{
	my ($visit) = @_;
	my $rows = $trial->unsettle($primary);

	$primary->points->arm(fault_rule('evict', $visit));
	$primary->new_log;
	$primary->stop;
	$primary->new_log =~ /could not save the nodes of pmbtree index/ or die "the shutdown did not name the fault\n";
	$primary->cut_power;
	$primary->start;
	PowerTrial::check_rows($primary, 'c', $rows);
	return $trial->workload->verify($primary);
}

sub passes
{
	my ($name, $test) = @_;

	$trial->begin_round;
	return ok(eval { $test->(); 1 }, $name) || diag($@);
}

$trial->write_rows;
passes('a standby goes on without memory for a tree', sub { try_following($_) for sample(20) });
$standby->kill_all;
$primary->await('SELECT NOT active FROM pg_replication_slots');
$primary->query('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');

passes("faults in $_->[0] are harmless", sub { try_operation(@$_) }) for @OPERATIONS;
ok($errors{$_}, "$_ has caused errors") for sort keys %MESSAGES;
like(PostgreSQL::Test::Utils::slurp_file($primary->node->logfile),
	qr/LOG: +could not write to a file in "pg_stat_tmp/, 'a failure to evict is logged');
note join ', ', map { "$_: $errors{$_} errors" } sort keys %errors;
passes('a failure to save a tree is harmless', sub { try_saving($_) for sample(4, $TRIES / 2) });

for my $fault (qw(extend map))
{
	passes("recovery resumes after a failure to $fault", sub { try_recovery($fault, $_) for sample(3) });
}

# A file system may keep its own cache, so that a page which was just read still seems to be on disk.
$primary->points->arm(uncached => [ 'fail', 1, $PowerPoints::FOREVER ]);
is($primary->query(<<~'SQL'), "2000\n4000\n1333", 'unique inserts, splits and merges go on where no page stays cached');
	SET statement_timeout = '60s';
	SET enable_seqscan = off;
	CREATE TABLE elusive AS SELECT generate_series(2, 4000, 2) k;
	CREATE UNIQUE INDEX ON elusive USING pmbtree (k) WITH (t_split = 8);
	SELECT count(*) FROM (SELECT k FROM elusive ORDER BY k OFFSET 0) s;
	INSERT INTO elusive SELECT generate_series(1, 4000, 2);
	SELECT count(*) FROM elusive WHERE k > 0;
	DELETE FROM elusive WHERE k % 3 > 0;
	VACUUM elusive;
	SELECT count(*) FROM elusive WHERE k > 0;
	SQL

done_testing();
