# Entries wait until their leaves are worth writing, and a large tree at rest is small.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', "autovacuum = off\nshared_buffers = 64MB");

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }
sub stat_of { my ($columns) = @_; return value("SELECT $columns FROM pg_stat_pmbtree WHERE indexrelname = 't_k'") }

sub add_rows
{
	my ($count) = @_;

	return value("INSERT INTO t SELECT hashint8extended(nextval('s'), 0) FROM generate_series(1, $count)");
}

# The low fillfactor makes a large pool of few keys.
value(<<~'SQL');
	CREATE SEQUENCE s START 2000000 CACHE 1000;
	CREATE TABLE t AS SELECT hashint8extended(g, 0) k FROM generate_series(1::bigint, 140000) g;
	CREATE INDEX t_k ON t USING pmbtree (k);
	SQL
cmp_ok(index_stat($node, 't_k', 'shared_bytes') / 140_000, '<', 0.5, 'a bigint takes under half a byte of shared memory');
value('DROP INDEX t_k; CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) WITH (fillfactor = 10)');
my $standby = start_standby($node, 'standby');

# A trickle, as the worker sees it, into a pool that is on disk.
my ($pool) = pool_files($node, 't_k');
$node->stop;
evict_pool($pool);
$node->start;
my $on_disk = (run_command([ 'fincore', '--noheadings', '--output=PAGES', $pool ]))[0] < 100;
add_rows(300);
value('SELECT pg_sleep(2.5)');

SKIP:
{
	skip 'this file system keeps its files in memory', 3 if !$on_disk;

	add_rows(10_000);
	value("SELECT pmbtree_stat_reset('t_k')");
	add_rows(10_000);
	cmp_ok(stat_of('leaf_reads'), '<', 2500, 'most new keys of a unique index read no leaf');
	is( value(<<~'SQL'), 0, 'but no duplicate gets in, of an old key or a waiting one');
		WITH again AS (INSERT INTO t SELECT k FROM t WHERE k % 50 = 0 ON CONFLICT DO NOTHING RETURNING 1) SELECT count(*) FROM again
		SQL
	is( value(<<~'SQL'), 0, 'nor past the unique check');
		CREATE FUNCTION gets_in(key bigint) RETURNS boolean LANGUAGE plpgsql AS
			'BEGIN INSERT INTO t VALUES (key); RETURN true; EXCEPTION WHEN unique_violation THEN RETURN false; END';
		SELECT count(*) FILTER (WHERE gets_in(k)) FROM t WHERE k % 300 = 0;
		SQL
}

value("SELECT pmbtree_flush('t_k')");
index_agrees($node, 't_k', 'the filters lose nothing');

# A short version of this pool has some 13,000 entries.
add_rows(1000);
value("SELECT pg_sleep(5), pmbtree_stat_reset('t_k')");
add_rows(17_000);
is(stat_of('retired_versions, flushes, buffered_entries > 15000'), '0|0|t', 'a slow version grows past the short size');
value('CHECKPOINT');
add_rows(1000);
kill_server($node);
$node->start;
cmp_ok(index_stat($node, 't_k', 'buffered_entries'), '>', 15_000, 'a load puts it back in the buffers');
value("SELECT pmbtree_flush('t_k')");
is(stat_of('buffered_entries, log_bytes'), '0|0', 'pmbtree_flush leaves nothing waiting');

# Redo retires it again, without a tree, in a pool that is on disk.
kill_server($node);
evict_pool($pool);
$node->start;
index_agrees($node, 't_k', 'recovery repeats a long retirement');
catch_up($standby, $node);
is($standby->safe_psql('postgres', "SELECT pmbtree_check('t_k', true)"), '', 'so does a standby');

done_testing();
