# A full disk is an ERROR with the system's message, and work resumes after it.
# Reading, recovery and VACUUM need no more of it than they do with btree.
#
# scripts/test provides XFS and ext4 if it can.  Otherwise the disk is a tmpfs.
use strict;
use warnings;

use File::Temp;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $SETTINGS = "autovacuum = off\nrestart_after_crash = on";
my ($node, $ballast);

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# Fill the disk but for so many kilobytes.  XFS refuses to allocate some of what it lets be written.
sub leave_free
{
	my ($kilobytes) = @_;

	open my $file, '>>:raw', $ballast or die "open $ballast: $!";
	for my $step (map { 4**$_ } reverse 9 .. 13)
	{
		1 while run_log([ qw(fallocate --offset), -s $file || 0, '--length', $step, $ballast ], '2>', \my $ignored);
	}
	1 while syswrite $file, "\0" x 4096;
	$!{ENOSPC} or die "write $ballast: $!";
	truncate $file, (-s $file) - 1024 * $kilobytes or die "truncate $ballast: $!";
	close $file;
	return;
}

sub make_room
{
	truncate $ballast, 0 or die "truncate $ballast: $!";
	return;
}

sub runs_out
{
	my ($sql, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql, extra_params => ['--set=VERBOSITY=verbose']);

	# Where core can write half a block of the log, the system has no message.
	return like($error, qr/ERROR:  53100: could not extend file .*: (?:No space left on device|wrote only)/, $name);
}

sub succeeds
{
	my ($sql, $name) = @_;

	return is(($node->psql('postgres', $sql))[2], '', $name);
}

sub insert_sql
{
	my ($rows) = @_;

	return "INSERT INTO t SELECT hashint8(nextval('s')) FROM generate_series(1, $rows);";
}

# The postmaster stays, and with it any mount namespace.
sub crash
{
	my $session = open_session($node);
	my $offset  = -s $node->logfile;

	kill 'KILL', $session->query_safe('SELECT pg_backend_pid()');
	$node->wait_for_log(qr/ready to accept connections|shutting down/, $offset);
	$session->{run}->finish;
	return;
}

sub run_out_of_room
{
	value(<<~'SQL' . insert_sql(1000));
		CREATE SEQUENCE s;
		CREATE TABLE t (k bigint);
		CREATE INDEX t_k ON t USING pmbtree (k) TABLESPACE small;
		SQL

	# With different room, now the log is the first to run out and now the pool.
	for my $kilobytes (0, 4, 40, 100, 300, 700)
	{
		leave_free($kilobytes);
		runs_out(insert_sql(500) x 1000, "inserts with $kilobytes kB free");
		index_agrees($node, 't_k', 'what was committed can be read');
		make_room();
	}

	value(insert_sql(20_000));
	leave_free(200);
	runs_out('CREATE INDEX second ON t USING pmbtree (k) TABLESPACE small', 'CREATE INDEX');
	runs_out('REINDEX INDEX t_k', 'REINDEX');

	leave_free(0);
	runs_out(insert_sql(500) x 1000, 'inserts again');
	succeeds("SELECT pmbtree_flush('t_k'); CHECKPOINT", 'retiring needs no room');

	# Recovery and the load must make do with the space that the files have.
	$node->psql('postgres', insert_sql(1) x 100);
	crash();
	index_agrees($node, 't_k', 'a crash on the full disk loses nothing');
	return make_room();
}

# What VACUUM does to each index, its keys, and the rows to delete.  Each is fresh from its build.
my %VACUUMS = (
	deletes  => [ 'hashint8(i)',                     'i % 10 = 0' ],
	postings => [ 'repeat(md5((i / 2)::text), 8)',   'i % 2 = 0' ],
	fences   => [ "repeat('x', 100) || i / 4",       'i % 2 = 0' ],
	merges   => [ 'md5(i::text)::uuid',              'i % 10 <> 0' ],
	tiny     => [ 'i / 100',                         'i % 2 = 0', 2000 ],
	one_leaf => [ 'i / 10',                          'i % 2 = 0', 100 ]);

sub manage_without_room
{
	my ($can_restart) = @_;
	my @tables = sort keys %VACUUMS;

	for my $table (@tables)
	{
		my ($key, $doomed, $rows) = @{ $VACUUMS{$table} };

		value(<<~"SQL");
			CREATE TABLE $table AS SELECT i, $key AS k FROM generate_series(1, @{[ $rows // 20_000 ]}) i;
			CREATE INDEX ${table}_k ON $table USING pmbtree (k) TABLESPACE small;
			CREATE INDEX ON $table (k) TABLESPACE small WHERE i < 5000;
			DELETE FROM $table WHERE $doomed;
			SQL
	}
	value(insert_sql(20_000));
	leave_free(0);
	crash();
	index_agrees($node, 't_k', 'recovery replays builds, growth and retirements');

	if ($can_restart)
	{
		$node->stop;
		leave_free(0);
		$node->start;
	}
	for my $table (@tables)
	{
		my $leaves = index_stat($node, "${table}_k", 'leaves');

		leave_free(0);
		succeeds("VACUUM (INDEX_CLEANUP ON) $table", "$table: VACUUM");
		is(index_stat($node, "${table}_k", 'entries'), value("SELECT count(*) FROM $table"), 'removes the dead entries');
		cmp_ok(index_stat($node, "${table}_k", 'leaves'), '<', $leaves / 3, 'and merges leaves') if $table eq 'merges';
	}
	crash();
	index_agrees($node, "${_}_k", "$_: recovery replays that") for @tables;

	value('DROP TABLE ' . join(', ', @tables) . '; CHECKPOINT');
	succeeds(insert_sql(20_000), 'DROP makes room, and inserts resume');
	return index_agrees($node, 't_k', 'with every row indexed');
}

# test_disk(name, directory, whether the disk outlasts the server)
sub test_disk
{
	my ($name, $directory, $can_restart) = @_;

	value("CREATE TABLESPACE small LOCATION '$directory'");
	subtest "$name fills up" => \&run_out_of_room;
	subtest "$name stays full" => \&manage_without_room, $can_restart;
	$node->stop;
	return unlink $ballast;
}

my @disks = grep { $ENV{"PMBTREE_\U$_"} } qw(xfs ext4);

for my $name (@disks)
{
	my $directory = File::Temp->newdir(DIR => $ENV{"PMBTREE_\U$name"});

	$node    = start_node($name, $SETTINGS);
	$ballast = "$directory/ballast";
	test_disk($name, $directory, 1);
}

# Only the server, in a mount namespace, can see this disk.
if (!@disks || $ENV{PMBTREE_LONG})
{
	my $directory = PostgreSQL::Test::Utils::tempdir('disk');
	my @private   = qw(unshare --user --map-current-user --keep-caps --mount sh -ec);
	my $mount     = "mount -t tmpfs -o size=40m,mode=700 tmpfs '$directory'";

	if (run_log([ @private, $mount ]))
	{
		$node = start_node('tmpfs', $SETTINGS);
		$node->stop;
		system_or_bail(@private, "$mount; exec \"\$@\"", 'sh', 'pg_ctl', 'start',
			'-D' => $node->data_dir, '-l' => $node->logfile);
		$node->_update_pid(1);

		my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
		$ballast = "/proc/$postmaster/root$directory/ballast";
		test_disk('tmpfs', $directory, 0);
	}
}

plan skip_all => 'neither a disk nor a mount namespace is to be had' if !defined $node;
done_testing();
