# A pool that is on disk: who waits for it, who writes it, and entries that wait in the node file.
use strict;
use warnings;

use List::Util qw(any);
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', "autovacuum = off\nshared_buffers = 64MB\nlog_min_messages = debug1");

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }
sub stat_of { my ($columns) = @_; return value("SELECT $columns FROM pg_stat_pmbtree WHERE indexrelname = 't_k'") }
sub rows { my ($count) = @_; return "INSERT INTO t SELECT hashint8extended(nextval('s'), 0) FROM generate_series(1, $count)" }

# Small leaves make a large pool of few keys, and split soon.
value(<<~'SQL');
	CREATE SEQUENCE s START 2000000 CACHE 1000;
	CREATE TABLE t AS SELECT hashint8extended(g, 0) k FROM generate_series(1::bigint, 200000) g;
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 24);
	VACUUM ANALYZE t;
	SQL

sub start_cold
{
	my ($pool) = pool_files($node, 't_k');

	$node->stop;
	evict_pool($pool);
	$node->start;
	return $pool;
}

# The reads from the device that a statement makes: all, and those with a node locked.
sub reads_of
{
	my ($sql) = @_;
	my $count = "SELECT idx_blks_read FROM pg_statio_user_indexes WHERE indexrelname = 't_k'";

	start_cold();
	my $before = value($count);
	my (undef, undef, $messages) =
	  $node->psql('postgres', "SET client_min_messages = debug2; $sql; SELECT pg_stat_force_next_flush()", on_error_die => 1);
	return (value($count) - $before, scalar(() = $messages =~ /from disk with a node locked/g));
}

plan skip_all => 'this file system keeps its files in memory'
  if (run_command([ 'fincore', '--noheadings', '--output=PAGES', start_cold() ]))[0] > 100;

my $PLAN = 'SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off';
my @WORK = (
	lookups => "$PLAN; SELECT count(*) FROM generate_series(1::bigint, 500) g JOIN t ON k = hashint8extended(g, 0)",
	'a backward scan' => "$PLAN; SELECT count(*) FROM (SELECT k FROM t ORDER BY k DESC LIMIT 20000) s",
	'a parallel scan' => "$PLAN; SET parallel_setup_cost = 0; SET min_parallel_index_scan_size = 0;"
	  . 'SET min_parallel_table_scan_size = 0; SELECT count(*) FROM t WHERE k > 0',
	(map { ($_ => "SELECT $_('t_k')") } qw(pmbtree_check pmbtree_prewarm pmbtree_bloat)),
	'unique inserts' => rows(1000),
	VACUUM           => "DELETE FROM t WHERE ctid < '(50,0)'; VACUUM (INDEX_CLEANUP on) t");
while (my ($name, $sql) = splice @WORK, 0, 2)
{
	my ($reads, $locked) = reads_of($sql);

	cmp_ok($reads,  '>', 300, "$name: reads leaves from disk");
	cmp_ok($locked, '<', 10,  "$name: holds no node meanwhile, once it has met the disk");
}

# VACUUM lists a part of the leaves at a time, and they split before it comes to them.
value("DELETE FROM t WHERE ctid < '(300,0)'; SELECT pmbtree_flush('t_k')");
start_cold();
my $writer = start_pgbench($node, { insert => rows(200) }, qw(--client=1 --transactions=100));
value('SET maintenance_work_mem = 1024; SET vacuum_cost_delay = 1; VACUUM (INDEX_CLEANUP on) t');
finish_pgbench($writer, 'leaves split beside VACUUM');
is(index_stat($node, 't_k', 'entries'), value('SELECT count(*) FROM t'), 'which leaves no dead entry');

# Each leaf has room for one more entry, and few get two.  So only those that are split ahead of need split at all.
value(<<~'SQL');
	CREATE TABLE nearly_full AS SELECT hashint8extended(g, 0) k FROM generate_series(1::bigint, 200000) g;
	CREATE INDEX nearly_full_k ON nearly_full USING pmbtree (k) WITH (t_split = 10);
	SQL
my ($nearly_full) = pool_files($node, 'nearly_full_k');
$node->stop;
evict_pool($nearly_full);
$node->start;
my $ten_more = <<~'SQL';
	SELECT FROM pmbtree_stat_reset('nearly_full_k');
	INSERT INTO nearly_full SELECT hashint8extended(nextval('s'), 0) FROM generate_series(1, 10);
	SELECT pg_sleep(0.1);
	SELECT leaf_splits >= 8 FROM pg_stat_pmbtree WHERE indexrelname = 'nearly_full_k';
	SQL

# It takes the worker a moment to find that the pool is on disk.
ok((any { value($ten_more) =~ /t$/ } 1 .. 100), 'a full leaf on disk is split before its next entry comes');
value("SELECT pmbtree_check('nearly_full_k', true); DROP TABLE nearly_full");

# On a primary, the check seals the open version.
sub is_whole
{
	my ($server, $name, $skip_check) = @_;
	my $check  = $skip_check ? '' : "SELECT FROM pmbtree_check('t_k')";
	my $digest = 'SELECT count(*), sum(k) FROM t';

	return is($server->safe_psql('postgres', "$PLAN; $digest WHERE k IS NOT NULL; $check"),
		$server->safe_psql('postgres', "SET enable_indexscan = off; $digest"), $name);
}

# The length of the log, as the metapage has it.
sub log_blocks
{
	value('CHECKPOINT');
	return unpack 'x56 L', slurp_file($node->data_dir . '/' . value("SELECT pg_relation_filepath('t_k')"));
}

# With memory for the bodies but not for the entries, those wait in the node file.  The pause makes the version a slow one.
value(<<~'SQL');
	DROP INDEX t_k;
	TRUNCATE t;
	INSERT INTO t SELECT hashint8extended(g, 0) FROM generate_series(1::bigint, 240000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (fillfactor = 10);
	ALTER SYSTEM SET pmbtree.max_memory = '1MB';
	SELECT pg_reload_conf();
	SQL
my $began = value(rows(2000) . '; SELECT now()');
my $standby = start_standby($node, 'standby');
value("SELECT pg_sleep_until(timestamptz '$began' + '14 s'), pmbtree_stat_reset('t_k')");
value(rows(130_000));
is(stat_of('retired_versions, flushes, buffered_entries > 130000'), '0|0|t', 'a version outgrows pmbtree.max_memory');
ok($node->poll_query_until('postgres', 'SELECT pmbtree_shared_bytes() <= 1024 * 1024'), 'which holds');
is_whole($node, 'scans find spilled entries', 1);
catch_up($standby, $node);
is_whole($standby, 'on a standby too');

# A standby retires nothing of its own accord, though the replay after its load may flush a few leaves.
kill_server($standby);
$standby->start;
catch_up($standby, $node);
cmp_ok(index_stat($standby, 't_k', 'buffered_entries'), '>', 100_000, 'a load takes them up again, in portions');
is_whole($standby, 'and loses none');

my ($offset, $blocks) = (-s $node->logfile, log_blocks());
value("ALTER SYSTEM SET pmbtree.version_age = '100ms'; SELECT pg_reload_conf()");
await($node, "SELECT buffered_entries = 0 AND log_bytes = 0 FROM pg_stat_pmbtree WHERE indexrelname = 't_k'");
ok($node->log_contains(qr/starting background worker process "pmbtree $_"/, $offset), "a $_ has worked on it") for qw(retirer flusher);
value("SELECT pmbtree_flush('t_k')");
cmp_ok(log_blocks(), '<', $blocks / 2, 'the log shrinks');

catch_up($standby, $node);
$standby->restart;
is_whole($standby, 'a standby restores a tree that was saved with the shorter log');

value(rows(30_000));
kill_server($node);
$node->start;
is_whole($node, 'it grows again, and is loaded');
catch_up($standby, $node);
$standby->promote;
$standby->safe_psql('postgres', rows(30_000));
is_whole($standby, 'a standby that has followed all that can be promoted');

done_testing();
