# A large tree outlasts a clean restart in its node file, and nothing else does.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node      = start_node('node', "autovacuum = off\npmbtree.version_age = 1d");
my $directory = $node->data_dir . '/pg_stat_tmp/pmbtree';

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }
sub saved { my @files = glob "$directory/*.saved"; return @files }

sub add_rows
{
	my ($count) = @_;

	return value("INSERT INTO t SELECT hashint4(nextval('s')::int) FROM generate_series(1, $count)");
}

# Hints are in no file of the index, so only a tree that was not loaded anew has them.
sub hints { return value("SELECT sum(hinted_slots) FROM pmbtree_leaves('t_k')") }

sub set_hints
{
	value('DELETE FROM t WHERE k IN (SELECT k FROM t ORDER BY k LIMIT 100)');
	value('SELECT min(k) FROM t');
	return hints() || die "no hints were set\n";
}

value(<<~'SQL');
	CREATE SEQUENCE s;
	CREATE TABLE t AS SELECT hashint4(nextval('s')::int) k FROM generate_series(1, 30000);
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 8);
	CREATE UNLOGGED TABLE u AS TABLE t;
	CREATE INDEX u_k ON u USING pmbtree (k) WITH (t_split = 8);
	CREATE TABLE small AS SELECT 1 k;
	CREATE INDEX small_k ON small USING pmbtree (k);
	INSERT INTO small VALUES (2);
	SQL
$node->stop;
is(scalar saved(), 2, 'large trees are saved, though no query has used them');
$node->start;

# Entries wait in buffers, and an aborted statement leaves some in a bundle.
add_rows(500);
value('INSERT INTO u VALUES (1)');
$node->psql('postgres', 'INSERT INTO t SELECT g / (5 - g) FROM generate_series(1, 5) g');
my $hints = set_hints();
my $state = 'entries, leaves, nodes, buffered_entries, free_bytes, log_bytes';
my $before = index_stat($node, 't_k', $state);
$node->restart;
is(index_stat($node, 't_k', $state), $before, 'a restart changes nothing');
is(hints(), $hints, 'not even hints');
add_rows(500);
value('INSERT INTO u VALUES (2)');
index_agrees($node, $_, "$_ goes on") for qw(t_k u_k);

# The first query brings back one path, and the worker the rest.
value("SELECT pmbtree_flush('t_k')");
my $memory = "FROM pg_stat_pmbtree WHERE indexrelname = 't_k'";
my $whole  = value("SELECT shared_bytes $memory");
$node->restart;
my (undef, $read) = split /\n/, value("SELECT min(k) FROM t; SELECT shared_bytes $memory");
cmp_ok($read, '<', $whole / 4, 'the first query reads little of the tree');
ok($node->poll_query_until('postgres', "SELECT shared_bytes > $whole * 0.8 $memory"), 'what was in memory comes back unasked');
ok($node->poll_query_until('postgres', "SELECT loaded FROM pg_stat_pmbtree WHERE indexrelname = 'u_k'"), 'also for an unused index');

add_rows(500);
kill_server($node);
$node->start;
is(hints(), 0, 'a crash voids the node files');
index_agrees($node, 't_k', 'and loses nothing of a restored tree');

# An old copy of the directory, as a careless restore might leave it.
$node->stop;
my %old = map { $_ => slurp_file($_) } glob "$directory/*";
$node->start;
add_rows(10);
$node->stop;
for my $path (keys %old)
{
	unlink $path;
	append_to_file($path, $old{$path});
}
$node->start;
index_agrees($node, 't_k', 'the files of an earlier shutdown are not used');

set_hints();
$node->stop;
flip_bit($_, 20) for saved();
$node->start;

# The worker asks for each saved tree before a query can say that its index is unlogged.
process_of($node, "backend_type = 'pmbtree worker' AND wait_event IS NOT NULL");
my $start = value('SELECT pg_current_wal_insert_lsn()');
value("INSERT INTO u VALUES (3); ALTER SYSTEM SET pmbtree.version_age = '10ms'; SELECT pg_reload_conf()");
is(hints(), 0, 'nor is a damaged one');
index_agrees($node, 't_k', 'the index is loaded instead');
await($node, "SELECT log_bytes = 0 FROM pg_stat_pmbtree WHERE indexrelname = 'u_k'");
value('ALTER SYSTEM RESET pmbtree.version_age; SELECT pg_reload_conf(); CHECKPOINT');
my ($wal) = run_command([ 'pg_waldump', '--path', $node->data_dir, '--start', $start ]);
my $file = value("SELECT pg_relation_filenode('u_k')");
ok($wal =~ /CHECKPOINT/ && $wal !~ m{rel \d+/\d+/$file }, 'and an unlogged one still writes no WAL');

# A leaf that was verified before the restart is verified again.
my ($pool) = pool_files($node, 't_k');
value("SELECT pmbtree_flush('t_k')");
$node->stop;
my $item = (leaf_items({ pool => $pool }, (grep { $_->{count} } leaves_of({ pool => $pool }))[-1]))[0];
flip_bit($pool, $item->{offset});
$node->start;
like(($node->psql('postgres', 'SELECT max(k) FROM t'))[2], qr/fails its checksum/, 'damage done meanwhile is noticed');
value('REINDEX INDEX t_k');

# A standby with nothing to replay runs no redo, and loads the tree beside its saved file.
$node->stop;
$node->set_standby_mode;
$node->start;
value('SELECT min(k) FROM t');
$node->promote;
add_rows(10);
$file = value("SELECT pg_relation_filenode('t_k')");
is_deeply([ grep { /_${file}_/ } saved() ], [], 'a load removes the saved file, which writes would make stale');

# A primary that comes back as a standby replays changes that its saved trees lack.
my $standby = start_standby($node, 'standby');
catch_up($standby, $node);    # Only a standby that streams gets the shutdown's checkpoint.
$node->stop;
$standby->promote;
$standby->safe_psql('postgres', 'INSERT INTO t SELECT generate_series(1, 10)');
$node->enable_streaming($standby);
$node->start;
catch_up($node, $standby);
$node->promote;
index_agrees($node, 't_k', 'recovery voids them too');
$standby->stop;

$node->restart;
value('DROP TABLE t, u');
is_deeply([ grep { !/clean$/ } glob "$directory/*" ], [], 'DROP removes a saved tree');

done_testing();
