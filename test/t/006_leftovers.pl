# DDL and its rollback leave no file and no shared memory behind.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('leftovers', 'autovacuum = off');

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

my $directory = $node->data_dir . '/base/'
  . query('SELECT oid FROM pg_database WHERE datname = current_database()');

# Files of no relation.  Core removes a main fork only at a checkpoint.
sub orphans
{
	query('CHECKPOINT');
	my %live = map { $_ => 1 } split /\n/,
	  query('SELECT pg_relation_filenode(oid) FROM pg_class');

	return join ' ', grep { /^t\d/ || /^(\d+)/ && !$live{$1} } slurp_dir($directory);
}

sub nothing_left
{
	my ($name, $memory) = @_;

	ok($node->poll_query_until('postgres', "SELECT pmbtree_shared_bytes() = $memory"),
		"no memory is left by $name");
	return is(orphans(), '', "no file is left by $name");
}

my $fill = 'INSERT INTO t SELECT hashint4(g) FROM generate_series(1, 10000) g';
my $create = "CREATE TABLE t (k int); CREATE INDEX t_k ON t USING pmbtree (k); $fill";
my $idle = query('SELECT pmbtree_shared_bytes()');
my $one_tree = "$idle + (SELECT shared_bytes FROM pmbtree_stats('t_k'))";

query($create);
cmp_ok(query('SELECT pmbtree_shared_bytes()'), '>', $idle, 'an index takes shared memory');
ok(grep({ /_fsm\.1$/ } slurp_dir($directory)), 'and has a pool');

for my $command (
	'TRUNCATE t',
	'REINDEX INDEX t_k',
	'CLUSTER t USING t_k',
	'ALTER TABLE t ALTER k TYPE bigint USING k / 2',
	'DROP INDEX t_k; CREATE INDEX t_k ON t USING pmbtree (k)')
{
	query("BEGIN; $command; $fill; ROLLBACK");
	query("BEGIN; SAVEPOINT s; $command; $fill; ROLLBACK TO s; COMMIT");
	query("$command; $fill");
	query(q{SELECT pmbtree_stats('t_k')});
	nothing_left($command, $one_tree);
}

query("TRUNCATE t; $fill");
for my $command ('VACUUM FULL t', 'REINDEX INDEX CONCURRENTLY t_k', 'REINDEX TABLE t')
{
	query("$command; INSERT INTO t VALUES (1);" x 10);
	nothing_left("a loop of $command", $one_tree);
}

my ($failed) = $node->psql('postgres', 'CREATE UNIQUE INDEX ON t USING pmbtree (k)');
ok($failed, 'a build fails');
nothing_left('a failed build', $one_tree);
index_agrees($node, 't_k', 'the index that remains');

# This keeps the index's files, under a new OID that the rollback takes back.
query('CREATE TABLE s (k varchar(10)); CREATE INDEX s_k ON s USING pmbtree (k)');
my $widen = q{ALTER TABLE s ALTER k TYPE varchar(20); INSERT INTO s VALUES ('a'), ('b')};
for my $command ("$widen; ROLLBACK", "SAVEPOINT s; $widen; ROLLBACK TO s; COMMIT")
{
	query("BEGIN; $command; INSERT INTO s VALUES ('c')");
	is(query(q{SELECT loaded FROM pg_stat_pmbtree WHERE indexrelname = 's_k'}), 't', "the tree has its index's OID");
}
query('DROP TABLE s');

# Another session still has the pool mapped.
my $session = open_session($node);
$session->query_safe('SET enable_seqscan = off; SELECT count(*) FROM t WHERE k > 0');
query('DROP TABLE t');
nothing_left('DROP TABLE', $idle);
$session->quit;

query("BEGIN; $create; ROLLBACK; $create; DROP TABLE t;" x 5);
nothing_left('a loop of CREATE and DROP', $idle);

query($create =~ s/TABLE/UNLOGGED TABLE/r . '; DROP TABLE t');
nothing_left('an unlogged table', $idle);

query($create =~ s/TABLE/TEMPORARY TABLE/r);
$node->poll_query_until('postgres', q{SELECT count(*) = 0 FROM pg_class WHERE relname = 't'});
nothing_left('a session with a temporary table', $idle);

done_testing();
