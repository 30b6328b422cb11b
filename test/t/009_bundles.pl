# The inserts of one statement share WAL records, and none is lost for it.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('bundles', <<~'CONF');
	autovacuum = off
	max_prepared_transactions = 1
	allow_in_place_tablespaces = on
	wal_keep_size = 256MB
	pmbtree.version_age = 1h
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# Each call gives new keys.  A dozen rows are less than a bundle.
sub rows { return q{SELECT nextval('keys') FROM generate_series(1, 12)}; }

sub survives_crash
{
	my ($name) = @_;

	query('SELECT pg_switch_wal()');
	kill_server($node);
	$node->start;
	return index_agrees($node, 't_k', $name);
}

# Run a statement that stops after some inserts, do something, and let it commit.
sub meanwhile
{
	my ($action, $resume) = @_;
	my ($gate, $writer) = map { open_session($node) } 1 .. 2;

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	$writer->query_until(qr/begun/, <<~'SQL');
		\echo begun
		INSERT INTO t SELECT nextval('keys') FROM generate_series(1, 12) g
		WHERE CASE WHEN g = 12 THEN pg_advisory_xact_lock(1) IS NULL ELSE true END;
		SQL
	$node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted')
	  or die "the writer did not stop\n";
	$action->();
	if ($resume)
	{
		$gate->quit;
		$writer->query_safe('SELECT 1');
		$writer->quit;
		return;
	}
	kill_server($node);
	$_->{run}->kill_kill for $gate, $writer;
	$node->start;
	return;
}

query(<<~'SQL');
	CREATE EXTENSION pg_walinspect;
	CREATE TABLESPACE other LOCATION '';
	CREATE SEQUENCE keys;
	CREATE TABLE t (k bigint);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k);
	SQL

my $start = $node->lsn('insert');
query(q{INSERT INTO t SELECT nextval('keys') FROM generate_series(1, 1000)});
my $records = query(<<~"SQL");
	SELECT count(*) FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
	WHERE resource_manager = 'pmbtree' AND record_type = 'APPEND'
	SQL
ok($records > 0 && $records < 100, "1000 rows take $records WAL records");

my $copy = sub {
	return "COPY t FROM STDIN;\n" . query(rows()) . "\n\\.\n";
};
my %statements = (
	'INSERT'         => 'INSERT INTO t ' . rows(),
	'UPDATE'         => q{UPDATE t SET k = nextval('keys') WHERE k < 12},
	'COPY'           => $copy->(),
	'WITH'           => 'WITH w AS (INSERT INTO t ' . rows() . ') SELECT 1',
	'PREPARE'        => 'BEGIN; INSERT INTO t ' . rows() . q{; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'},
	'SET TABLESPACE' => 'BEGIN; ' . $copy->() . 'ALTER INDEX t_k SET TABLESPACE other; COMMIT',
	'a drop that is rolled back' =>
	  'BEGIN; INSERT INTO t ' . rows() . '; SAVEPOINT s; DROP INDEX t_k; ROLLBACK TO s; COMMIT',
	'an error caught within the statement' => <<~'SQL',
		CREATE FUNCTION catch(k bigint) RETURNS bigint LANGUAGE plpgsql AS $$
		BEGIN
			INSERT INTO t SELECT nextval('keys') / (5 - g) * (5 - g) * -1000 - g FROM generate_series(1, 5) g;
		EXCEPTION WHEN division_by_zero THEN
			RETURN k;
		END $$;
		INSERT INTO t SELECT catch(nextval('keys')) FROM generate_series(1, 4);
		SQL
);
for my $name (sort keys %statements)
{
	query($statements{$name});
	survives_crash("a crash after $name");
}

# Consecutive sessions have different partitions.
meanwhile(
	sub {
		my @others = map { open_session($node) } 1 .. 2;

		$_->query_safe(q{INSERT INTO t VALUES (nextval('keys'))}) for @others;
		$_->quit for @others;
	},
	0);
index_agrees($node, 't_k', 'a crash after others have filled the next slots');

meanwhile(sub { query(q{SELECT pmbtree_flush('t_k'); CHECKPOINT}) }, 1);
survives_crash('a version is retired under a bundle');

meanwhile(sub { is(query(q{SELECT pmbtree_check('t_k')}), '', 'a check passes beside a bundle') }, 1);

# Other trees come and go around the one that has a bundle.
query(<<~'SQL');
	CREATE TABLE u (k int);
	SELECT 'CREATE INDEX ON u USING pmbtree (k)' FROM generate_series(1, 100) \gexec
	ALTER SYSTEM SET pmbtree.max_memory = '1MB';
	SQL
$node->restart;
meanwhile(sub { query('SELECT pg_sleep(1.1); INSERT INTO u VALUES (1)') }, 1);
survives_crash('memory runs short beside a bundle');
query('DROP TABLE u; ALTER SYSTEM RESET pmbtree.max_memory');
$node->restart;

$node->psql('postgres', q{INSERT INTO t SELECT nextval('keys') + 0 / (5 - g) FROM generate_series(1, 5) g});
query('VACUUM (INDEX_CLEANUP ON) t; INSERT INTO t ' . rows());
survives_crash('VACUUM removes the entries of an aborted bundle');

is( query(
		'BEGIN; ' . $copy->() . q{SELECT count(*) FROM pg_locks WHERE relation = 't_k'::regclass; COMMIT}),
	0,
	'as with btree, the index is not locked after the statement');

meanwhile(
	sub {
		my (undef, undef, $errors) = $node->psql('postgres', 'SET lock_timeout = 50; DROP INDEX CONCURRENTLY t_k');

		like($errors, qr/lock timeout/, 'a concurrent drop waits for the writer, which then commits');
	},
	1);

done_testing();
