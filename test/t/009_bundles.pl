# The inserts of one transaction share WAL records, and none is lost for it.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('bundles', <<~'CONF');
	autovacuum = off
	max_prepared_transactions = 1
	allow_in_place_tablespaces = on
	wal_level = logical
	wal_keep_size = 256MB
	pmbtree.version_age = 1h
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# Each call gives new keys.  A dozen rows are less than a bundle.
sub rows { return q{SELECT nextval('keys') FROM generate_series(1, 12)}; }

sub row { return q{INSERT INTO t VALUES (nextval('keys'));}; }

# The count and the bytes of the WAL records with which some SQL adds entries.
sub appends
{
	my ($sql) = @_;
	my $start = $node->lsn('insert');

	query($sql);
	return split /[|]/, query(<<~"SQL");
		SELECT count(*), sum((record_length + 7) & ~7) FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
		WHERE resource_manager = 'pmbtree' AND record_type IN ('APPEND', 'BUNDLES')
		SQL
}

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

my ($records) = appends(q{INSERT INTO t SELECT nextval('keys') FROM generate_series(1, 1000)});
ok($records > 0 && $records < 100, "1000 rows take $records WAL records");

# So few rows split no leaf.  A session's first insert has a record of its own, and so has one that opens a log page.
for my $shape ([ 1, 1 ], [ 2, 1 ], [ 5, 1 ], [ 1, 2 ], [ 1, 4 ])
{
	my ($nrows, $nindexes) = @$shape;
	my $table = "m_${nrows}_$nindexes";

	query("CREATE TABLE $table (k bigint);" . "CREATE INDEX ON $table USING pmbtree (k);" x $nindexes);
	my $transaction = 'BEGIN;' . "INSERT INTO $table VALUES (nextval('keys'));" x $nrows . 'COMMIT;';
	my ($count, $bytes) = appends($transaction x 20);

	cmp_ok($count, '<=', 20 + $nindexes, "transactions of $nrows rows with $nindexes indexes take a record each");
	cmp_ok($bytes / 20 / $nrows / $nindexes, '<', 64, 'and less for each entry than a btree insert') if $nrows * $nindexes > 1;
}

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
	'single rows'    => 'BEGIN;' . row() x 5 . 'COMMIT',
	'single rows, prepared' => 'BEGIN;' . row() x 5 . q{PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'},
	'savepoints'     => 'BEGIN;' . row() . join(row() x 2, 'SAVEPOINT a;', 'ROLLBACK TO a;', 'RELEASE a; SAVEPOINT b;', 'ROLLBACK TO b; COMMIT'),
	'a block that commits' => 'DO $$BEGIN ' . row() x 3 . 'COMMIT;' . row() x 3 . 'ROLLBACK;' . row() x 3 . 'END$$',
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

# Redo takes a record of several indexes apart.
query('INSERT INTO m_1_4 VALUES (0);' x 3 . 'SELECT pg_switch_wal()');
kill_server($node);
$node->start;
is(query("SELECT entries FROM pmbtree_check('m_1_4_k_idx$_', true), pmbtree_stats('m_1_4_k_idx$_')"),
	23, "a crash after rows of four indexes: m_1_4_k_idx$_")
  for '', 1 .. 3;

# An idle transaction keeps no command waiting that it would not with btree.
my %commands = (
	'a move'                   => 'ALTER INDEX t_k SET TABLESPACE pg_default',
	'a move that is abandoned' => 'BEGIN; ALTER INDEX t_k SET TABLESPACE other; ROLLBACK',
	'a retirement'             => q{SELECT pmbtree_flush('t_k'); CHECKPOINT},
	'a VACUUM'                 => 'VACUUM (INDEX_CLEANUP ON) t');
for my $name (sort keys %commands)
{
	my $idle = open_session($node);

	# The worker would write the bundle if it had a version to retire.
	$idle->query_safe(q{SELECT pmbtree_flush('t_k'); BEGIN;} . row() x 4);
	query("SET lock_timeout = '1min'; $commands{$name}");
	$idle->query_safe('COMMIT');
	$idle->quit;
	survives_crash("$name beside an idle transaction");
}

# Core reads the files that it moves, so no page of them may change once it has begun.
for my $move ('t_k SET TABLESPACE other', 'ALL IN TABLESPACE other SET TABLESPACE pg_default')
{
	my $idle = open_session($node);

	$idle->query_safe(q{SELECT pmbtree_flush('t_k'); BEGIN;} . row() x 4);
	my $start = $node->lsn('insert');
	query("ALTER INDEX $move");
	$idle->query_safe('COMMIT');
	$idle->quit;
	is( query(<<~"SQL"), 'APPEND,CREATE', "ALTER INDEX $move writes the bundles before it copies");
		SELECT string_agg(record_type, ',' ORDER BY first) FROM (
			SELECT record_type, min(start_lsn) AS first FROM pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
			WHERE (resource_manager, record_type) IN (('pmbtree', 'APPEND'), ('Storage', 'CREATE')) GROUP BY 1) s
		SQL
}

query(<<~'SQL');
	CREATE FUNCTION twice(k bigint) RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 2 * k;
	CREATE INDEX ON t USING pmbtree (twice(k));
	SQL
my $writer = open_session($node);
$writer->query_safe('BEGIN;' . row() x 4);
like(
	($node->psql('postgres', 'SET lock_timeout = 50; DROP FUNCTION twice CASCADE'))[2],
	qr/lock timeout/,
	'a cascading drop waits for an idle writer');
$writer->query_safe('COMMIT');
$writer->quit;
is(query(q{SELECT pmbtree_check('t_twice_idx', true); DROP INDEX t_twice_idx}), '', 'which then commits');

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
	SELECT 'CREATE INDEX ON u USING pmbtree (k)' FROM generate_series(1, 40) \gexec
	ALTER SYSTEM SET pmbtree.max_memory = '32kB';
	SQL
$node->restart;

query(q{SELECT pmbtree_flush('t_k'), pmbtree_flush('m_5_1_k_idx')});
$writer = open_session($node);
$writer->query_safe('BEGIN;' . (row() . 'INSERT INTO m_5_1 VALUES (0);') x 4);
query('SELECT pg_sleep(2.1);' . 'INSERT INTO u VALUES (1);' x 10);
is( query(<<~'SQL'), 't|t', 'an idle transaction keeps its trees while others leave memory');
	SELECT bool_and(loaded) FILTER (WHERE relname <> 'u'), bool_or(NOT loaded)
	FROM pg_stat_pmbtree WHERE relname IN ('t', 'm_5_1', 'u')
	SQL
$writer->query_safe('COMMIT');
$writer->quit;
survives_crash('memory runs short beside a bundle');
index_agrees($node, 'm_5_1_k_idx', 'and beside that of a tiny tree');
query('DROP TABLE u; ALTER SYSTEM RESET pmbtree.max_memory');
$node->restart;

$node->psql('postgres', q{INSERT INTO t SELECT nextval('keys') + 0 / (5 - g) FROM generate_series(1, 5) g});
query('VACUUM (INDEX_CLEANUP ON) t; INSERT INTO t ' . rows());
survives_crash('VACUUM removes the entries of an aborted bundle');

# The apply worker runs no command, and its second TRUNCATE empties the files in place.
query('CREATE DATABASE source');
$node->safe_psql('source', <<~'SQL');
	CREATE TABLE t (k bigint);
	CREATE PUBLICATION p FOR TABLE t;
	SELECT pg_create_logical_replication_slot('s', 'pgoutput');
	SQL
query("CREATE SUBSCRIPTION s CONNECTION '@{[ $node->connstr('source') =~ s/'//gr ]}' PUBLICATION p WITH (create_slot = off, copy_data = off)");
$node->safe_psql('source', 'BEGIN;' . join('TRUNCATE t;', ('INSERT INTO t SELECT -generate_series(1, 3) * 1e12;') x 3) . 'COMMIT');
ok($node->poll_query_until('postgres', 'SELECT count(*) = 3 FROM t'), 'logical replication applies inserts around TRUNCATE');
query('DROP SUBSCRIPTION s');
survives_crash('a crash after logical replication');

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
