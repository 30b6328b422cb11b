# Switches, to and fro, beside writers that compete for keys and readers that check them.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node('load');
my $partitioned = $node->pg_version >= 18;

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE immediate (k int PRIMARY KEY);
	CREATE TABLE deferred (k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED);
	CREATE FUNCTION check_key(tab regclass, k int) RETURNS void LANGUAGE plpgsql STABLE AS $$
	DECLARE
		found bigint;
		there bigint;
	BEGIN
		EXECUTE format('SELECT count(*) FROM %s WHERE k = $1', tab) INTO found USING k;
		EXECUTE format('SELECT count(*) FROM %s WHERE k + 0 = $1', tab) INTO there USING k;
		ASSERT found = there AND there <= 1, format('%s has %s rows for %s, and its index %s', tab, there, k, found);
	END $$;
	CREATE PROCEDURE try_insert(tab regclass, k int) LANGUAGE plpgsql AS $$ BEGIN
		EXECUTE format('INSERT INTO %s VALUES ($1)', tab) USING k;
		SET CONSTRAINTS ALL IMMEDIATE;
	EXCEPTION WHEN unique_violation OR deadlock_detected THEN
	END $$;
	ALTER DATABASE postgres SET enable_seqscan = off;
	ALTER DATABASE postgres SET deadlock_timeout = '100ms';
	SQL
$node->safe_psql('postgres', $partitioned ? <<~'PARTITIONED' : <<~'PLAIN');
	CREATE TABLE counters (k int PRIMARY KEY, n int) PARTITION BY HASH (k);
	CREATE TABLE counters_0 PARTITION OF counters FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE counters_1 PARTITION OF counters FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	PARTITIONED
	CREATE TABLE counters (k int PRIMARY KEY, n int);
	PLAIN
$node->safe_psql('postgres', 'CREATE TABLE counted ()');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;

my %scripts = map { $_ => <<~"SQL" } qw(immediate deferred);
	\\set k random(1, 8)
	DELETE FROM $_ WHERE k = :k;
	CALL try_insert('$_', :k);
	SELECT check_key('$_', :k);
	SQL

# Each client has its own keys: as under REINDEX CONCURRENTLY, two upserts of one new key may fail.
$scripts{upsert} = <<~'SQL';
	\set k 1000 * :client_id + random(1, 500)
	WITH tally AS (INSERT INTO counted DEFAULT VALUES)
	INSERT INTO counters VALUES (:k, 1) ON CONFLICT (k) DO UPDATE SET n = counters.n + 1;
	WITH tally AS (INSERT INTO counted DEFAULT VALUES)
	INSERT INTO counters VALUES (:k, 1) ON CONFLICT ON CONSTRAINT counters_pkey DO UPDATE SET n = counters.n + 1;
	SQL

my $load = start_pgbench($node, \%scripts, '--client=4', '--time=3600');
$node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM counted') or die 'pgbench does not run';
for my $method ((qw(pmbtree btree)) x ($ENV{PMBTREE_LONG} ? 200 : 10), 'pmbtree')
{
	$node->safe_psql('postgres',
		join '', map { "REINDEX (METHOD $method, CONCURRENTLY) INDEX ${_}_pkey;" } qw(immediate deferred counters));
}
for my $method ((qw(btree pmbtree)) x ($ENV{PMBTREE_LONG} ? 200 : 5))
{
	$node->safe_psql('postgres', join '', map { "REINDEX (METHOD $method) INDEX ${_}_pkey;" } qw(immediate deferred counters));
}
is(stop_pgbench($load) =~ s/^pgbench \(.*\n//r, '', 'no client met an error, a duplicate or a missing row');
is($node->safe_psql('postgres', 'SELECT sum(n) = (SELECT count(*) FROM counted) FROM counters'),
	't', 'no upsert was lost');

$node->wait_for_catchup($standby);
for my $server ($node, $standby)
{
	index_agrees($server, "${_}_pkey", "$_ on " . $server->name)
	  for qw(immediate deferred), $partitioned ? qw(counters_0 counters_1) : 'counters';
}

done_testing();
