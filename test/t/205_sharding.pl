# A table sharded over two servers with postgres_fdw returns ordered ranges from
# the indexes on the shards.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $coordinator = start_node('coordinator');
my @shards      = map { start_node("shard$_") } 0, 1;

$coordinator->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION postgres_fdw;
	CREATE TABLE t (k bigint, s text) PARTITION BY HASH (k);
	SQL
for my $n (0, 1)
{
	my ($host, $port) = ($shards[$n]->host, $shards[$n]->port);

	$shards[$n]->safe_psql('postgres', table_sql('t', 0));
	$coordinator->safe_psql('postgres', <<~"SQL");
		CREATE SERVER shard$n FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres',
					 batch_size '500', use_remote_estimate 'on');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$n;
		CREATE FOREIGN TABLE t$n PARTITION OF t
			FOR VALUES WITH (MODULUS 2, REMAINDER $n)
			SERVER shard$n OPTIONS (table_name 't');
		SQL
}
$coordinator->safe_psql('postgres', rows_sql('t', 40_000));

# The shards should sort by their indexes, and show that they did.
for my $shard (@shards)
{
	$shard->safe_psql('postgres', 'VACUUM ANALYZE t');
	$shard->append_conf('postgresql.conf', <<~'CONF');
		session_preload_libraries = auto_explain
		auto_explain.log_min_duration = 0
		random_page_cost = 1
		CONF
	$shard->reload;
}

my $writers = start_pgbench($coordinator, { insert => rows_sql('t', 20) },
	qw(--rate=100 --time=3600));
await($coordinator, 'SELECT count(*) > 40100 FROM t');

for my $order ('ASC', 'DESC')
{
	my $range =
	  "SELECT k FROM t WHERE k BETWEEN 500000 AND 520000 ORDER BY k $order";
	my @offsets = map { -s $_->logfile } @shards;

	like(
		$coordinator->safe_psql('postgres', "EXPLAIN (COSTS OFF) $range"),
		qr/\AMerge Append\n.*\n.*Foreign Scan on t0.*\n.*Foreign Scan on t1.*\z/,
		"$order: the coordinator only merges");
	is( $coordinator->safe_psql(
			'postgres', <<~"SQL"),
			SELECT ARRAY($range) = array_agg(k ORDER BY k $order), count(*) > 500
			FROM t WHERE k + 0 BETWEEN 500000 AND 520000
			SQL
		't|t', "$order: the range is complete and in order");
	ok( $shards[$_]->log_contains(
			qr/ORDER BY k $order.*\n\s*Index (Only )?Scan (Backward )?using t_k/,
			$offsets[$_]),
		"$order: shard $_ reads it from its index") for 0, 1;
}

unlike(stop_pgbench($writers), qr/error/, 'writers');
table_agrees($_, 't', $_->name) for @shards;

done_testing();
