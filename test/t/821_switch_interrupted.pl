# A switch is held at each of its steps, used there, and then cancelled or crashed.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $node = start_node('interrupted', 'autovacuum = off');
my $has_partitioned_keys = $node->pg_version >= 18;
my ($observer, $switcher, @holders, $switcher_pid, @holder_pids);

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION amcheck;
	CREATE SEQUENCE keys;
	CREATE TABLE plain (k bigint DEFAULT nextval('keys') CONSTRAINT plain_k PRIMARY KEY);
	CREATE TABLE parted (LIKE plain INCLUDING DEFAULTS) PARTITION BY HASH (k);
	CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);

	-- A build waits at row 500 while another session has the advisory lock.
	CREATE FUNCTION gate(k bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
		IF k = 500 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
		RETURN k;
	END $$;
	CREATE TABLE gated (LIKE plain INCLUDING DEFAULTS);
	CREATE UNIQUE INDEX gated_k ON gated (gate(k));

	INSERT INTO plain SELECT FROM generate_series(1, 1000);
	INSERT INTO parted TABLE plain;
	INSERT INTO gated TABLE plain;

	CREATE FUNCTION refuses_duplicate(tab regclass) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
		EXECUTE format('INSERT INTO %s SELECT max(k) FROM %1$s', tab);
		RETURN false;
	EXCEPTION WHEN unique_violation THEN
		RETURN true;
	END $$;

	-- The one method of an index and its partitions, if all of them are valid and sound.
	CREATE FUNCTION method_in_force(root regclass) RETURNS text LANGUAGE sql AS $$
		SELECT string_agg(DISTINCT CASE
			WHEN NOT indisvalid THEN 'invalid'
			WHEN relkind = 'I' THEN amname
			WHEN amname = 'btree' THEN amname || bt_index_check(c.oid, true)
			ELSE amname || pmbtree_check(c.oid, true) END, ',')
		FROM pg_class c JOIN pg_index ON indexrelid = c.oid JOIN pg_am a ON a.oid = relam
		WHERE c.oid = root OR pg_partition_root(c.oid) = root
	$$;
	SQL
$node->safe_psql('postgres',
	$has_partitioned_keys
	? 'ALTER TABLE parted ADD CONSTRAINT parted_k PRIMARY KEY (k)'
	: 'CREATE INDEX parted_k ON parted (k)');

sub connect_all
{
	($observer, $switcher, @holders) = map { open_session($node) } 1 .. 4;
	($switcher_pid, @holder_pids) = map { $_->query_safe('SELECT pg_backend_pid()') } $switcher, @holders;
	return;
}

sub sql
{
	my ($statement) = @_;

	return $observer->query_safe($statement);
}

sub wait_until_held_by
{
	my ($holder) = @_;

	for (1 .. 200 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return if sql("SELECT pg_blocking_pids($switcher_pid)") eq "{$holder_pids[$holder]}";
		usleep(5_000);
	}
	die 'the switch does not wait';
}

sub progress
{
	return sql(<<~"SQL");
		SELECT command || ': ' || phase FROM pg_stat_progress_create_index
		WHERE pid = $switcher_pid AND relid = (SELECT indrelid FROM pg_index WHERE indexrelid = index_relid)
		SQL
}

# Reads and writes do not wait, or this would never return.
sub is_usable
{
	my ($table) = @_;
	my $is_unique = $table ne 'parted' || $has_partitioned_keys;

	sql("INSERT INTO $table DEFAULT VALUES");
	return sql("SELECT count(*) FROM $table WHERE k = 7") eq '1'
	  && (!$is_unique || sql("SELECT refuses_duplicate('$table')") eq 't');
}

sub index_names
{
	return sql(<<~'SQL');
		SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
		WHERE relkind IN ('i', 'I') AND relnamespace = 'public'::regnamespace
		SQL
}

sub interrupt
{
	my ($how) = @_;

	if ($how eq 'crash')
	{
		# Have the WAL of the step in progress replayed too.
		sql('SELECT pg_logical_emit_message(true, current_user, current_user)');
		kill_server($node);
		$_->{run}->finish for $observer, $switcher, @holders;
		$node->start;
		return connect_all();
	}
	sql("SELECT pg_cancel_backend($switcher_pid)");
	$switcher->query('');
	die "not cancelled: $switcher->{stderr}" if $switcher->{stderr} !~ /canceling statement/;
	$switcher->{stderr} = '';
	$_->query_safe('SET client_min_messages = error; ROLLBACK') for @holders;
	return;
}

connect_all();
my $names = index_names();

sub other_method
{
	my ($table) = @_;

	return sql("SELECT method_in_force('${table}_k')") eq 'btree' ? 'pmbtree' : 'btree';
}

# One test: an index is in force after the interruption, and the same command then finishes the job.
sub recovers
{
	my ($table, $command, $in_force, $name) = @_;
	my ($method) = $command =~ /METHOD (\w+)/;
	my @seen = (sql("SELECT method_in_force('${table}_k')"), is_usable($table));

	$switcher->query_safe($command);
	push @seen, sql("SELECT method_in_force('${table}_k')"), index_names();
	return is_deeply(\@seen, [ $in_force, 1, $method, $names ], "$name, on the way to $method");
}

# Two sessions take turns to keep a write and a snapshot open, so that the switch stops at every wait.
sub interrupt_at_wait
{
	my ($table, $how, $aftermath, @phases) = @_;
	my $old     = sql("SELECT method_in_force('${table}_k')");
	my $new     = other_method($table);
	my $command = "REINDEX (METHOD $new, CONCURRENTLY) INDEX ${table}_k;";
	my @seen;

	for my $step (0 .. $#phases)
	{
		$holders[ $step % 2 ]->query_safe(<<~"SQL");
			BEGIN ISOLATION LEVEL REPEATABLE READ;
			LOCK $table IN ROW EXCLUSIVE MODE;
			INSERT INTO $table DEFAULT VALUES;
			SQL
		if   ($step == 0) { $switcher->query_until(qr/begun/, "\\echo begun\n$command\n") }
		else              { $holders[ 1 - $step % 2 ]->query_safe('COMMIT') }
		wait_until_held_by($step % 2);
		push @seen, is_usable($table) ? progress() : 'unusable';
	}
	is_deeply(\@seen, [ map { "REINDEX CONCURRENTLY: waiting for $_" } @phases ], "$table is usable up to wait " . @phases);
	interrupt($how);
	sql($aftermath) if $aftermath;
	return recovers($table, $command, $phases[-1] =~ /readers/ ? $new : $old, "$table: a $how at wait " . @phases);
}

sub interrupt_in_build
{
	my ($how, $concurrently) = @_;
	my $old     = sql(q{SELECT method_in_force('gated_k')});
	my $command = 'REINDEX (METHOD ' . other_method('gated') . ") INDEX $concurrently gated_k;";

	$holders[0]->query_safe('BEGIN; SELECT pg_advisory_xact_lock(1)');
	$switcher->query_until(qr/begun/, "\\echo begun\n$command\n");
	wait_until_held_by(0);
	is(sql("SELECT command || ': ' || phase FROM pg_stat_progress_create_index WHERE relid = 'gated'::regclass"),
		join(' ', 'REINDEX', $concurrently || ()) . ': building index: scanning table',
		'progress of a build');
	ok(is_usable('gated'), 'the table is usable during a concurrent build') if $concurrently;
	interrupt($how);
	return recovers('gated', $command, $old, "a $how in the build $concurrently");
}

# A switch without CONCURRENTLY has committed when it waits for a reader of the old index.
sub interrupt_before_drop
{
	my ($table, $how) = @_;
	my $new     = other_method($table);
	my $command = "REINDEX (METHOD $new) INDEX ${table}_k;";

	$holders[0]->query_safe("BEGIN; LOCK $table IN ACCESS SHARE MODE");
	$switcher->query_until(qr/begun/, "\\echo begun\n$command\n");
	wait_until_held_by(0);
	is(is_usable($table) && progress(), 'REINDEX: waiting for readers before marking dead', "$table is usable before the drop");
	interrupt($how);
	return recovers($table, $command, $new, "$table: a $how before the drop");
}

my @building = ('writers before build', 'writers before validation', 'old snapshots');
my @dropping = ('readers before marking dead', 'readers before dropping');
my %waits    = (plain => [ @building, @dropping ], parted => [ @building, @building, 'old snapshots', @dropping ]);

# A partition that comes while there are leftovers gets its share of them.
my $repartition = <<~'SQL';
	ALTER TABLE parted DETACH PARTITION parted_1;
	ALTER TABLE parted ATTACH PARTITION parted_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	SQL

# Each case ends in the other method.  Both lists are of odd length, so the next pass takes each step the other way.
for my $pass ([ 'cancel', '' ], [ 'crash', '' ], [ 'cancel', $repartition ], $ENV{PMBTREE_LONG} ? [ 'crash', $repartition ] : ())
{
	my ($how, $aftermath) = @$pass;

	for my $table ($aftermath ? 'parted' : sort keys %waits)
	{
		my @phases = @{ $waits{$table} };

		# Restarts are slow, and the first waits of a partition are those of a plain table.
		my $first = $how eq 'crash' && $table eq 'parted' && !$ENV{PMBTREE_LONG} ? 4 : 0;

		interrupt_at_wait($table, @$pass, @phases[ 0 .. $_ ]) for $first .. $#phases;
	}
}
for my $concurrently ('', 'CONCURRENTLY')
{
	interrupt_in_build($_, $concurrently) for qw(crash cancel cancel), $ENV{PMBTREE_LONG} ? qw(crash crash) : ();
}
for my $table (sort keys %waits)
{
	interrupt_before_drop($table, $_) for qw(crash cancel);
}

$_->quit for $observer, $switcher, @holders;
done_testing();
