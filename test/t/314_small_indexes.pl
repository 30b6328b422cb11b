# An empty index and a tiny busy one take little disk and WAL, and grow from
# there through the spread directory of the first group into the second.
use strict;
use warnings;

use List::Util qw(min);
use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node    = start_node('primary', "autovacuum = off\npmbtree.version_age = 1d");
my $standby = start_standby($node, 'standby');

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# The least of several, since some also log images of the catalogs' pages.
sub wal_of_empty_index
{
	my ($method) = @_;

	return min split /\n/, value("CREATE TABLE empty_$method (k int);" . <<~"SQL" x 5);
		SELECT pg_current_wal_insert_lsn() AS start \\gset
		CREATE INDEX ON empty_$method USING $method (k);
		SELECT pg_current_wal_insert_lsn() - :'start';
		SQL
}

cmp_ok(wal_of_empty_index('pmbtree'), '<', 2 * wal_of_empty_index('btree'), "an empty index logs under twice btree's");
is(value("SELECT pg_table_size('empty_pmbtree_k_idx')"), 32 * 1024, 'and takes 32 kB');

# The index on n keeps the updates from being HOT.
value(<<~'SQL');
	CREATE TABLE busy (k int, n int);
	CREATE INDEX busy_k ON busy USING pmbtree (k);
	CREATE INDEX ON busy (n);
	INSERT INTO busy SELECT g, 0 FROM generate_series(1, 20) g;
	SQL
catch_up($standby, $node);
index_agrees($standby, 'busy_k', 'a standby loads a pool of one leaf');
value('DO $$ BEGIN FOR i IN 1..5000 LOOP UPDATE busy SET n = i WHERE k = 1 + i % 20; COMMIT; END LOOP; END $$');
cmp_ok(value("SELECT pg_table_size('busy_k')"), '<=', 64 * 1024, 'a tiny busy index settles within 64 kB');
cmp_ok(index_stat($node, 'busy_k', 'retired_versions'), '>=', 3, 'by reusing its log');

# From then on the worker retires one half of the log while the other fills.  These inserts fill a page and a half.
value(<<~'SQL');
	SELECT pmbtree_flush('busy_k');
	SELECT pmbtree_stat_reset('busy_k');
	DO $$ BEGIN FOR i IN 1..500 LOOP UPDATE busy SET n = -i WHERE k = 1 + i % 20; COMMIT; END LOOP; END $$;
	SQL
ok($node->poll_query_until('postgres', "SELECT retired_versions > 0 FROM pmbtree_stats('busy_k')"),
	'a version is retired before that log is full');

# The index then grows, so slowly that no writer finds its log full.
value(<<~'SQL');
	SELECT pmbtree_stat_reset('busy_k');
	DO $$ BEGIN FOR i IN 1..100 LOOP
		INSERT INTO busy SELECT hashint4(i * 200 + g), 0 FROM generate_series(1, 200) g; COMMIT; PERFORM pg_sleep(0.01);
	END LOOP; END $$;
	SQL
cmp_ok(index_stat($node, 'busy_k', 'retired_versions'), '<', 20, 'once the index grows, its versions do too');

# The largest change takes more pages than the least log has.
value(<<~'SQL');
	CREATE TABLE wide (k text COLLATE "C");
	CREATE INDEX wide_k ON wide USING pmbtree (k);
	INSERT INTO wide SELECT (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 80) i) || g
	FROM generate_series(1, 10) g;
	SQL

# A writer that retired a version would have waited for the WAL.
for ([ ascending => 'g' ], [ random => 'hashint8(g)' ], [ uuids => 'md5(g::text)::uuid' ])
{
	my ($name, $key) = @$_;

	value(<<~"SQL");
		CREATE TABLE $name AS SELECT $key AS k FROM generate_series(1, 0) g;
		CREATE INDEX ${name}_k ON $name USING pmbtree (k);
		INSERT INTO $name SELECT $key FROM generate_series(1, 4000) g;
		SQL
	is(index_stat($node, "${name}_k", 'retired_versions'), 0, "$name: an index that only grows does not fill its log");
}

# Pools that end before, at and after each kind of boundary, built and then grown.
my @sizes = (1, 2, 31, 32, 247, 248, 249);
value(join '', map { <<~"SQL" } @sizes);
	CREATE TABLE built_$_ AS SELECT generate_series(1, 16 * $_) AS k;
	CREATE INDEX built_${_}_k ON built_$_ USING pmbtree (k) WITH (t_split = 16, fillfactor = 100);
	SQL
is(value("SELECT count(*) FROM pmbtree_leaves('built_${_}_k')"), $_, "a build of $_ leaves") for @sizes;
value(join '', map { "INSERT INTO built_$_ SELECT generate_series(1, 100);" } @sizes);
value("SELECT pmbtree_flush('built_${_}_k')") for 31, 248;

my @indexes = ('busy_k', 'wide_k', 'random_k', map { "built_${_}_k" } @sizes);
catch_up($standby, $node);
index_agrees($standby, $_, "standby: $_") for @indexes;
$standby->stop;
kill_server($node);
$node->start;
index_agrees($node, $_, "after a crash: $_") for @indexes;

is(value(<<~'SQL'), "0\n2\n0\n1", 'a temporary index is emptied in place, whatever it had grown to');
	CREATE TEMP TABLE t (k int) ON COMMIT DELETE ROWS;
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
	SET enable_seqscan = off;
	INSERT INTO t VALUES (1), (2);
	BEGIN; INSERT INTO t VALUES (1), (3); SELECT FROM pmbtree_flush('t_k'); COMMIT;
	SELECT entries FROM pmbtree_stats('t_k');
	BEGIN; INSERT INTO t SELECT generate_series(1, 2000); SELECT count(*) FROM t WHERE k < 3; COMMIT;
	SELECT pg_table_size('t_k') - 24 * 1024;
	BEGIN; INSERT INTO t VALUES (1); SELECT FROM pmbtree_check('t_k', true); SELECT count(*) FROM t WHERE k < 3; COMMIT;
	SQL

# Each directory page is verified, wherever it lies.
my $pool = $node->data_dir . '/' . value("SELECT pg_relation_filepath('built_249_k')") . '_fsm.1';
value('CHECKPOINT');
for my $page (0, 32, 224, 256, 263)
{
	flip_bit($pool, $page * 4096 + 16);
	my (undef, undef, $error) = $node->psql('postgres', "SELECT pmbtree_check('built_249_k')");
	like($error, qr/Directory page $page of the pool is damaged/, "damage to the label of page $page is found");
	flip_bit($pool, $page * 4096 + 16);
}

done_testing();
