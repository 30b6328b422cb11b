# pmbtree.max_memory is a cache: indexes that are many times as large still work, on a standby too.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $LIMIT = 256 * 1024;
my $node  = start_node('node', "autovacuum = off\npmbtree.version_age = 1d");

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub is_within_limit
{
	my ($server, $name) = @_;

	return ok($server->poll_query_until('postgres', "SELECT pmbtree_shared_bytes() <= $LIMIT"), $name);
}

# Small leaves make a tree large in memory, and long keys that begin alike make its stubs large too.
value(<<~"SQL");
	CREATE TABLE t (k bigint, s text);
	@{[ rows_sql('t', 20_000) ]}
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4);
	CREATE INDEX t_s ON t USING pmbtree (s) WITH (t_split = 8);
	@{[ rows_sql('t', 5000) ]}
	CREATE TABLE long (s text COLLATE "C");
	ALTER TABLE long ALTER s SET STORAGE PLAIN;
	INSERT INTO long SELECT repeat('x', 2000) || md5(g::text) FROM generate_series(1, 2000) g;
	CREATE UNIQUE INDEX long_s ON long USING pmbtree (s);
	SQL
cmp_ok(value('SELECT pmbtree_shared_bytes()'), '>', 12 * $LIMIT, 'the trees would like twelve times the limit');

value("ALTER SYSTEM SET pmbtree.max_memory = '256kB'; SELECT pg_reload_conf()");
is_within_limit($node, 'lowering the limit frees memory');
ok($node->log_contains(qr/LOG: +pmbtree is using \d+ kB of the 256 kB.*?HINT: .*pmbtree\.max_memory/s), 'the log says so');
is( value("SELECT leaves FROM pg_stat_pmbtree WHERE indexrelname = 't_k'"),
	index_stat($node, 't_k', 'leaves'),
	'the view counts evicted leaves');

my $standby = start_standby($node, 'standby');
table_agrees($standby, 't', 'a standby loads more than fits');

# Every use now evicts nodes that have buffered entries, and brings back others.
my $read = <<~'SQL';
	\set k random(1, 1000000)
	BEGIN ISOLATION LEVEL REPEATABLE READ;
	SET LOCAL enable_seqscan = off;
	SELECT 1 / (ARRAY(SELECT k FROM t WHERE k BETWEEN :k AND :k + 9000 ORDER BY k DESC)
		= ARRAY(SELECT k + 0 FROM t WHERE k BETWEEN :k AND :k + 9000 ORDER BY 1 DESC))::int;
	COMMIT;
	SQL
my $churn = start_churn($node, 't', 'read@40' => $read,
	'long@10' => "INSERT INTO long VALUES (repeat('x', 2000) || md5(random()::text));");
my $readers = start_pgbench($standby, { read => $read }, qw(--client=2 --transactions=100));
finish_pgbench($readers, "a standby's readers find their rows while redo goes on");
await_churn($node) for 1 .. ($ENV{PMBTREE_LONG} ? 200 : 2);
stop_churn($churn, 'writers, readers and VACUUM meet no error');
table_agrees($node, 't', 'nothing is lost');
index_agrees($node, 'long_s', 'nor with long keys');
like(($node->psql('postgres', 'INSERT INTO long SELECT * FROM long LIMIT 1'))[2], qr/duplicate key/, 'which stay unique');
is_within_limit($node, 'the limit holds');

catch_up($standby, $node);
table_agrees($standby, 't', 'the standby has followed');
index_agrees($standby, 'long_s', 'with long keys too');
is_within_limit($standby, 'within its limit');
unlike(slurp_file($standby->logfile), qr/dropping pmbtree index/, 'and has dropped no tree');

is( value(<<~'SQL'), 't', 'a cursor outlives its nodes');
	BEGIN;
	SET enable_seqscan = off;
	CREATE TEMP TABLE seen (k bigint);
	DO $$
	DECLARE r record; n int := 0;
	BEGIN
		FOR r IN SELECT k FROM t ORDER BY k LOOP
			INSERT INTO seen VALUES (r.k);
			n := n + 1;
			PERFORM pmbtree_stats('long_s') WHERE n % 5000 = 0;
		END LOOP;
	END $$;
	SET enable_indexscan = off;
	SELECT ARRAY(TABLE seen) = ARRAY(SELECT k FROM t ORDER BY k);
	SQL

value(rows_sql('t', 3000));
kill_server($node);
$node->start;
table_agrees($node, 't', 'after a crash');
value('DELETE FROM t WHERE k % 100000 > 20000; VACUUM t');
table_agrees($node, 't', 'after most leaves have merged');

catch_up($standby, $node);
table_agrees($standby, 't', 'the standby has merged them too');
$standby->promote;
$standby->safe_psql('postgres', rows_sql('t', 3000) . "SELECT pmbtree_flush('t_k')");
table_agrees($standby, 't', 'after a promotion');

# With nowhere to put nodes, the limit gives way.
my $directory = $node->data_dir . '/pg_stat_tmp/pmbtree';
chmod 0500, $directory or die "chmod: $!";
value('CREATE INDEX second ON t USING pmbtree ((-k)) WITH (t_split = 4);' . rows_sql('t', 10_000));
index_agrees($node, 'second', 'an index works without its node file');
ok($node->log_contains(qr/could not write to a file in "pg_stat_tmp\/pmbtree": Permission denied/), 'the log says why');
chmod 0700, $directory or die "chmod: $!";
is_within_limit($node, 'and the limit holds again when it can');

# A node file is only a cache, so its loss costs one statement.
truncate $_, 0 for glob "$directory/*";
like(($node->psql('postgres', "SELECT pmbtree_check('t_k')"))[2], qr/could not read file.*not damaged/s, 'a lost node file is noticed');
index_agrees($node, 't_k', 'and the tree is loaded again');

value('DROP TABLE t, long');
is(value('SELECT pmbtree_shared_bytes()'), 0, 'DROP frees all memory');
is_deeply([ glob "$directory/*" ], [], 'and the node files');

done_testing();
