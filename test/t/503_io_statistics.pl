# The server's statistics count leaves, and a leaf that comes from the device is verified.
use strict;
use warnings;

use JSON::PP qw(decode_json);
use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', <<~'CONF');
	autovacuum_naptime = 1s
	track_io_timing = on
	enable_seqscan = off
	enable_bitmapscan = off
	max_parallel_workers_per_gather = 0
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub plan_of
{
	my ($sql, $setup) = @_;

	return decode_json(query(($setup // '') . "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) $sql"))->[0]{Plan};
}

# The fork has one block of its own, before the pool's files.
sub relpages_is_whole
{
	my ($index) = @_;

	return "SELECT relpages > 50 AND abs(pg_table_size(oid) / 8192 - relpages) <= 1 FROM pg_class WHERE relname = '$index'";
}

query(<<~'SQL');
	CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 200000)::bigint AS k;
	CREATE INDEX t_k ON t USING pmbtree (k);
	SQL
is(query(relpages_is_whole('t_k')), 't', 'relpages after CREATE INDEX');
for my $command (
	'ANALYZE t', 'VACUUM ANALYZE t', 'VACUUM (ANALYZE, INDEX_CLEANUP OFF) t', 'BEGIN; ANALYZE t',
	'REINDEX INDEX t_k', 'REINDEX INDEX CONCURRENTLY t_k', 'VACUUM FULL t', 'VACUUM ANALYZE')
{
	is(query("$command; " . relpages_is_whole('t_k') . ' AND reltuples = 200000'), 't', "relpages after $command");
}

query(<<~'SQL');
	CREATE TABLE auto (k bigint) WITH (autovacuum_vacuum_insert_threshold = -1);
	CREATE INDEX auto_k ON auto USING pmbtree (k);
	BEGIN;
	INSERT INTO auto SELECT generate_series(1, 50000);
	SELECT pmbtree_flush('auto_k');
	COMMIT;
	SQL
ok($node->poll_query_until('postgres', relpages_is_whole('auto_k')), "relpages after autovacuum's ANALYZE");

my $leaves = index_stat($node, 't_k', 'leaves');
my $scan   = 'SELECT k FROM t ORDER BY k';
my $statio = "FROM pg_statio_user_indexes WHERE indexrelname = 't_k'";
query('SELECT pg_stat_reset()');
my $plan = plan_of($scan);
cmp_ok($plan->{'Shared Hit Blocks'}, '>=', $leaves,     'EXPLAIN counts each leaf of a scan');
cmp_ok($plan->{'Shared Hit Blocks'}, '<',  2 * $leaves, 'once');
ok($node->poll_query_until('postgres', "SELECT idx_blks_hit >= $leaves $statio"), 'as does pg_statio_user_indexes');
is(query("SELECT pmbtree_prewarm('t_k')"), $leaves, 'pmbtree_prewarm counts them too');

$plan = plan_of('SELECT k FROM temporary ORDER BY k', <<~'SQL');
	CREATE TEMP TABLE temporary AS SELECT generate_series(1, 20000) AS k;
	CREATE INDEX ON temporary USING pmbtree (k);
	VACUUM temporary;
	SQL
cmp_ok($plan->{'Local Hit Blocks'}, '>=', 30, "a temporary index's leaves are local");

# Each of the inserted keys goes to another leaf.
query(<<~'SQL');
	CREATE UNLOGGED TABLE w WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 100000)::bigint AS k;
	CREATE INDEX w_k ON w USING pmbtree (k);
	INSERT INTO w SELECT generate_series(1, 100000, 1000);
	SQL
cmp_ok(plan_of("SELECT pmbtree_flush('w_k')")->{'Shared Dirtied Blocks'}, '>=', 100, 'a flush dirties its leaves');

my ($pool) = pool_files($node, 't_k');

# The kernel keeps what a process has mapped, so the sessions must have gone.
sub evict_pool
{
	await($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'");
	system_or_bail('sync', $pool);
	system_or_bail('dd', "if=$pool", 'iflag=nocache', 'count=0', 'status=none');
	return;
}

sub bytes_read { return -r "/proc/$$/io" ? (slurp_file("/proc/$$/io") =~ /^read_bytes: (\d+)/m)[0] : 0 }

evict_pool();
my $before = bytes_read();
slurp_file($pool);
SKIP:
{
	skip 'this file system does not show reads from a device', 14 if bytes_read() - $before < $leaves * 2048;

	evict_pool();
	$plan = plan_of($scan);
	cmp_ok($plan->{'Shared Read Blocks'}, '>=', 0.9 * $leaves, 'a scan of an uncached pool counts reads');
	cmp_ok($plan->{'Shared I/O Read Time'} // $plan->{'I/O Read Time'}, '>', 0, 'and times them');
	ok($node->poll_query_until('postgres', "SELECT idx_blks_read >= 0.9 * $leaves $statio"), 'pg_statio_user_indexes has them');
	cmp_ok(plan_of($scan)->{'Shared Read Blocks'}, '<', 5, 'the next scan finds them cached');

	evict_pool();
	my $lookups = 'SELECT count(*) FROM generate_series(1::bigint, 200000, 2000) g WHERE (SELECT true FROM t WHERE k = g)';
	cmp_ok(plan_of($lookups)->{'Shared Read Blocks'}, '>=', 95, 'so do lookups');

	evict_pool();
	cmp_ok(plan_of("SELECT pmbtree_prewarm('t_k')")->{'Shared Read Blocks'}, '>=', 0.9 * $leaves, 'pmbtree_prewarm reads the pool');
	$before = bytes_read();
	slurp_file($pool);
	cmp_ok(bytes_read() - $before, '<', 10 * 4096, 'all of it, the directory too');

	# Every leaf has been verified by now.
	my $files = { pool => $pool };
	my $leaf  = (leaves_of($files))[ $leaves / 2 ];
	my $key   = 1;
	$key += $_->{count} for (leaves_of($files))[ 0 .. $leaves / 2 - 1 ];
	flip_bit($pool, (leaf_items($files, $leaf))[0]{offset});
	my $near  = "SELECT count(*) FROM t WHERE k = $key";
	my $error = qr/index "t_k" is corrupted.*fails its checksum/s;
	for my $case ([ $near, 'a lookup' ], [ $scan, 'a scan that reads ahead' ], [ "SELECT pmbtree_prewarm('t_k')", 'pmbtree_prewarm' ])
	{
		my ($sql, $name) = @$case;

		evict_pool();
		like(($node->psql('postgres', $sql))[2], $error, "$name verifies a leaf that comes from the device");
		like(($node->psql('postgres', $sql))[2], $error, 'and the leaf stays damaged once it is cached');
		flip_bit($pool, (leaf_items($files, $leaf))[0]{offset});
		query($scan);
		flip_bit($pool, (leaf_items($files, $leaf))[0]{offset});
	}

	evict_pool();
	query("INSERT INTO t VALUES ($key + 1); SELECT pmbtree_flush('t_k')");
	like(($node->psql('postgres', $near))[2], $error, 'a leaf that a flush has brought in is verified too');
}

done_testing();
