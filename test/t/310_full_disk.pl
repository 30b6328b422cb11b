# A full disk is an ERROR with the system's message, and work resumes after it.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# The disk is a tmpfs that only the server, in a mount namespace, can see.
my $disk    = PostgreSQL::Test::Utils::tempdir('disk');
my @private = qw(unshare --user --map-current-user --keep-caps --mount sh -ec);
my $mount   = "mount -t tmpfs -o size=24m,mode=700 tmpfs '$disk'";
plan skip_all => 'no mount namespace is to be had' if !run_log([ @private, $mount ]);

my $node = start_node('node', "autovacuum = off\nrestart_after_crash = on");
$node->stop;
system_or_bail(@private, "$mount; exec \"\$@\"", 'sh', 'pg_ctl', 'start',
	'-D' => $node->data_dir, '-l' => $node->logfile);
$node->_update_pid(1);

my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
my $ballast = "/proc/$postmaster/root$disk/ballast";

# Fill the disk but for so many kilobytes.
sub leave_free
{
	my ($kilobytes) = @_;

	open my $file, '>>:raw', $ballast or die "open $ballast: $!";
	1 while syswrite $file, "\0" x 65536;
	truncate $file, (-s $file) - 1024 * $kilobytes or die "truncate $ballast: $!";
	close $file;
	return;
}

sub runs_out
{
	my ($sql, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql, extra_params => ['--set=VERBOSITY=verbose']);

	# Where core can write half a block of the log, the system has no message.
	return like($error, qr/ERROR:  53100: could not extend file .*: (?:No space left on device|wrote only)/, $name);
}

sub insert_sql
{
	my ($rows) = @_;

	return "INSERT INTO t SELECT hashint8(nextval('s')) FROM generate_series(1, $rows);";
}

$node->safe_psql('postgres', <<~"SQL" . insert_sql(1000));
	CREATE TABLESPACE small LOCATION '$disk';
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
	unlink $ballast;
}

$node->safe_psql('postgres', insert_sql(20_000));
leave_free(200);
runs_out('CREATE INDEX second ON t USING pmbtree (k) TABLESPACE small', 'CREATE INDEX');
runs_out('REINDEX INDEX t_k', 'REINDEX');

leave_free(0);
runs_out(insert_sql(500) x 1000, 'inserts again');
is($node->psql('postgres', "SELECT pmbtree_flush('t_k'); CHECKPOINT"), 0, 'retiring needs no room');

# Recovery and the load must make do with the space that the files have.
$node->psql('postgres', insert_sql(1) x 100);
my $session = open_session($node);
my $offset  = -s $node->logfile;
kill 'KILL', $session->query_safe('SELECT pg_backend_pid()');
$node->wait_for_log(qr/ready to accept connections/, $offset);
$session->{run}->finish;
index_agrees($node, 't_k', 'a crash on the full disk loses nothing');

# This index is several times the free space, and VACUUM rewrites all its leaves.
unlink $ballast;
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE wide AS SELECT i, repeat(md5((i / 2)::text), 8) AS k FROM generate_series(1, 70000) i;
	CREATE INDEX wide_k ON wide USING pmbtree (k) TABLESPACE small;
	DELETE FROM wide WHERE i % 2 = 0;
	SQL
cmp_ok(index_stat($node, 'wide_k', 'pool_bytes'), '>', 9 * 2**20, 'a large index');
leave_free(3 * 1024);
is($node->psql('postgres', 'VACUUM wide'), 0, 'VACUUM needs only 3 MB');
is(index_stat($node, 'wide_k', 'entries'), 35_000, 'and removes the dead entries');
index_agrees($node, 'wide_k', 'and no others');

leave_free(0);
$node->safe_psql('postgres', 'DROP TABLE wide; CHECKPOINT');
is($node->psql('postgres', insert_sql(20_000)), 0, 'DROP makes room, and inserts resume');
index_agrees($node, 't_k', 'with every row indexed');

done_testing();
