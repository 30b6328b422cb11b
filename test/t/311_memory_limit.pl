# At pmbtree.max_memory idle trees make way, and a tree that cannot fit is an ERROR.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node', "autovacuum = off\npmbtree.version_age = 1d");

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub set_limit
{
	my ($limit) = @_;

	value("ALTER SYSTEM SET pmbtree.max_memory = '$limit'; SELECT pg_reload_conf()");
	$node->poll_query_until('postgres', 'SHOW pmbtree.max_memory', $limit) or die 'no reload';
	return;
}

sub runs_out
{
	my ($sql, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql, extra_params => ['--set=VERBOSITY=verbose']);

	return like($error, qr/ERROR:  53200: out of shared memory for pmbtree.*HINT: .*pmbtree\.max_memory/s, $name);
}

# Small leaves make a tree large in memory.
sub table_sql
{
	my ($name, $rows) = @_;

	return <<~"SQL";
		CREATE TABLE $name (k int);
		CREATE INDEX ${name}_k ON $name USING pmbtree (k) WITH (t_split = 8);
		INSERT INTO $name SELECT hashint4(i) FROM generate_series(1, $rows) i;
		SQL
}

value(join '', map { table_sql("t$_", 2000) } 1 .. 8);
cmp_ok(value('SELECT pmbtree_shared_bytes()'), '>', 900 * 1024, 'eight trees need over 900 kB');
set_limit('640kB');
ok($node->poll_query_until('postgres', 'SELECT pmbtree_shared_bytes() <= 640 * 1024'),
	'lowering the limit frees memory');

# Every use now evicts a tree that has buffered entries, and loads another.
my $script = <<~'SQL';
	\set t random(1, 8)
	\set k random(1, 1000000000)
	INSERT INTO t:t VALUES (:k);
	SET enable_seqscan = off;
	SELECT 1 / count(*) FROM t:t WHERE k = :k;
	SQL
finish_pgbench(start_pgbench($node, { evict => $script }, '--client=2', '--transactions=100'),
	'writers find their rows while trees come and go');
ok($node->log_contains(qr/LOG: +pmbtree is using \d+ kB of the 640 kB.*?HINT: .*pmbtree\.max_memory/s),
	'the log warns before the limit is reached');
index_agrees($node, "t${_}_k", "t$_ has lost nothing") for 1 .. 8;
cmp_ok(value('SELECT pmbtree_shared_bytes()'), '<=', 640 * 1024, 'the limit holds');
is( value(<<~'SQL'), 't', 'a cursor outlives its tree');
	BEGIN;
	SET enable_seqscan = off;
	CREATE TEMP TABLE seen (k int);
	DO $$
	DECLARE r record; n int := 0;
	BEGIN
		FOR r IN SELECT k FROM t1 ORDER BY k LOOP
			INSERT INTO seen VALUES (r.k);
			n := n + 1;
			PERFORM pmbtree_stats(format('t%s_k', i)::regclass) FROM generate_series(2, 8) i WHERE n % 500 = 0;
		END LOOP;
	END $$;
	SET enable_indexscan = off;
	SELECT ARRAY(TABLE seen) = ARRAY(SELECT k FROM t1 ORDER BY k);
	SQL

my $batch = 'INSERT INTO t1 SELECT random() * 1e9 FROM generate_series(1, 200);';
runs_out($batch x 200, 'a tree that outgrows the limit');
my $size = -s $node->data_dir . '/' . value("SELECT pg_relation_filepath('t1_k')") . '_fsm.1';
$node->psql('postgres', $batch x 300, on_error_stop => 0);
cmp_ok(-s $node->data_dir . '/' . value("SELECT pg_relation_filepath('t1_k')") . '_fsm.1',
	'<', $size + 200 * 4096, 'failed inserts do not use up the pool');
index_agrees($node, 't2_k', 'other indexes still work');

set_limit('256kB');
runs_out('SET enable_seqscan = off; SELECT min(k) FROM t1', 'a tree that is too large to load');
index_agrees($node, 't3_k', 'the failed load keeps no memory from others');

set_limit('16MB');
is($node->psql('postgres', $batch x 20), 0, 'work resumes without a restart');
index_agrees($node, 't1_k', 'and nothing committed was lost');

set_limit('256kB');
value('DROP TABLE ' . join ', ', map { "t$_" } 1 .. 8);
is(value('SELECT pmbtree_shared_bytes()'), 0, 'DROP needs no memory, and frees all');

done_testing();
