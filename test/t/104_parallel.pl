# Parallel scans, scans inside workers and parallel builds, forced on a small table.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('parallel', <<~'CONF');
	autovacuum = off
	cpu_tuple_cost = 1
	parallel_setup_cost = 0
	parallel_tuple_cost = 0
	min_parallel_index_scan_size = 0
	min_parallel_table_scan_size = 0
	enable_hashjoin = off
	enable_mergejoin = off
	enable_material = off
	enable_memoize = off
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

query(<<~'SQL');
	CREATE TABLE t (a int, b int, s text) WITH (parallel_workers = 2);
	CREATE INDEX t_ab ON t USING pmbtree (a, b);
	CREATE INDEX t_s ON t USING pmbtree (s);
	INSERT INTO t SELECT nullif(g % 50, 7), hashint4(g) % 1000, md5(g::text)
	FROM generate_series(1, 50000) g;
	VACUUM ANALYZE t;
	SQL

my $from_heap = 'SET enable_indexscan = off; SET enable_bitmapscan = off';
my $from_index = 'SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off';

sub parallel_agrees
{
	my ($sql, $plan, $settings) = @_;

	$settings //= $from_index;
	like(query("$settings; EXPLAIN ANALYZE $sql"), qr/Workers Launched: [12].*$plan/s,
		"$plan: $sql");
	return ok(query("$settings; $sql") eq query("$from_heap; $sql"), 'gives the rows of the heap');
}

parallel_agrees('SELECT a, b FROM t WHERE a > 3 ORDER BY a, b', 'Parallel Index Only Scan');
parallel_agrees('SELECT s, a FROM t ORDER BY s', 'Parallel Index Scan');
parallel_agrees("SELECT count(*), sum(hashtext(s)) FROM t WHERE $_", 'Parallel Index Scan')
  for 'a = 5', 'a IS NULL', 'a IN (1, 20, 21, 49, 99)', 'b BETWEEN 0 AND 90', 'a > 60',
  'a IN (3, 30) AND b > 0', '(a, b) > (20, 500) AND (a, b) < (30, 0)',
  'a = ANY (ARRAY(SELECT generate_series(1, 49, 2))) AND b IN (1, 2, 3, 500)';
parallel_agrees('SELECT a, b FROM t WHERE (a, b) < (3, 0) ORDER BY a DESC, b DESC',
	'Parallel Index Only Scan Backward.*Cond: \(ROW');
parallel_agrees('SELECT count(*), sum(b) FROM t WHERE a < 20', 'Parallel Bitmap Heap Scan',
	'SET enable_seqscan = off; SET enable_indexscan = off');

# The shared state of a parallel scan is reset for each outer row.
parallel_agrees(
	'SELECT * FROM (SELECT count(s) FROM t WHERE a < 30) c RIGHT JOIN (VALUES (1), (2), (3)) v ON true',
	'Parallel Index Scan');

# A plain scan under a nested loop, in workers alone.  Each process reports how
# much it holds at every 5000th outer row.
query(<<~'SQL');
	CREATE FUNCTION memory() RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE AS
		$$SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint$$;
	CREATE TABLE outer_rows WITH (parallel_workers = 2) AS
	SELECT g, md5((g % 50000 + 1)::text) AS s FROM generate_series(1, 200000) g;
	ANALYZE outer_rows;
	SQL
my $in_worker = 'SET parallel_leader_participation = off; SET enable_bitmapscan = off';
my $join = <<~'SQL';
	SELECT count(*), max(kb) - min(kb) FROM (
		SELECT CASE WHEN g % 5000 = 0 THEN memory() END AS kb
		FROM outer_rows o LEFT JOIN t ON t.s = ANY (ARRAY[o.s, o.s || 'x'])) sampled
	SQL
like(query("$in_worker; EXPLAIN $join"), qr/Gather.*Nested Loop.*-> +Index (Only )?Scan using t_s/s,
	'a worker rescans the index');
my ($rows, $growth) = split /\|/, query("$in_worker; $join");
is($rows, 200_000, 'and finds every row');
SKIP:
{
	skip 'ASan holds on to freed memory', 1 if $ENV{PMBTREE_SANITIZE};
	cmp_ok($growth, '<', 1024, 'in memory that stays flat');
}

# Each row is returned once although leaves split under the workers.
my $load = start_pgbench($node,
	{ insert => q{INSERT INTO t SELECT random() * 49, random() * 999 FROM generate_series(1, 20)} },
	'--rate=500', '--time=600');
is(query("$from_index; " . "SELECT count(s) FROM t WHERE a >= 0;" x 20),
	join("\n", (49_000) x 20), 'parallel scans beside a writer');
stop_pgbench($load);

my $spill = "SET maintenance_work_mem = '1MB'; SET client_min_messages = debug1";
for my $build ('INDEX built ON t USING pmbtree (b, a)', 'INDEX CONCURRENTLY built ON t USING pmbtree (s DESC) INCLUDE (a)')
{
	my (undef, undef, $messages) = $node->psql('postgres', "$spill; CREATE $build", on_error_die => 1);

	like($messages, qr/launched 2 workers to build/, "workers take part in CREATE $build");
	index_agrees($node, 'built', "after a parallel CREATE $build");
	$node->safe_psql('postgres', 'DROP INDEX built');
}

my (undef, undef, $error) = $node->psql('postgres', 'CREATE UNIQUE INDEX ON t USING pmbtree (a)');
like($error, qr/Key \(a\)=\(\d+\) is duplicated/, 'a parallel build finds duplicates');
(undef, undef, $error) = $node->psql('postgres', 'CREATE INDEX ON t USING pmbtree ((1 / (a - 7)))');
like($error, qr/division by zero/, 'an error in any process ends the build');

# The processes of a scan order their leaves at the same time.  A scan without
# conditions compares keys only to do that, and here each comparison waits for a lock.
query(<<~'SQL');
	CREATE FUNCTION gated_cmp(a int, b int) RETURNS int LANGUAGE sql PARALLEL SAFE
		AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT btint4cmp(a, b)';
	CREATE OPERATOR CLASS gated_ops FOR TYPE int USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 gated_cmp(int, int);
	CREATE TABLE gated WITH (parallel_workers = 2) AS SELECT 2 * g k FROM generate_series(1, 1000) g;
	CREATE INDEX ON gated USING pmbtree (k gated_ops) WITH (t_split = 32, fillfactor = 50);
	INSERT INTO gated SELECT k + 1 FROM gated WHERE k % 8 = 0;
	VACUUM ANALYZE gated;
	SQL
my ($gate, $scanner) = map { open_session($node) } 1, 2;
$gate->query_safe('SELECT pg_advisory_lock(1)');
$scanner->query_until(qr/begun/, "$from_index;\n\\echo begun\nSELECT count(k) FROM gated;\n");
ok( $node->poll_query_until('postgres',
		q{SELECT count(*) = 3 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted}),
	'no process of a parallel scan waits while another orders its leaf');
$gate->quit;
is($scanner->query_safe(''), '1250', 'and together they read each entry once');
$scanner->quit;

done_testing();
