# An index with a pattern class under a nondeterministic collation, as version
# 1.0 could create: using it is an error, and it blocks neither reading its
# table, nor pg_upgrade, nor its own removal.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @initdb = qw(--no-locale --encoding=UTF8);
my $old    = start_node('old', '', extra => \@initdb);

# Only a change to the catalog can make such an index now.
$old->safe_psql('postgres', <<~'SQL');
	CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2');
	CREATE TABLE t (k text COLLATE caseless);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k text_pattern_ops);
	CREATE INDEX t_other ON t USING pmbtree (k varchar_pattern_ops);
	INSERT INTO t VALUES ('Alice'), ('alice');
	CREATE TABLE p (k text COLLATE caseless) PARTITION BY LIST (k);
	CREATE INDEX p_k ON p USING pmbtree (k text_pattern_ops);
	UPDATE pg_collation SET collisdeterministic = false WHERE collname = 'caseless';
	SQL

my $scan = "SET enable_seqscan = off; SELECT * FROM t WHERE k = 'alice'";
my $refusal = qr/cannot use index "t_\w+"\nDETAIL: .*"caseless".*\nHINT:  Drop the index/;

sub error_of
{
	my ($node, $statement) = @_;

	return ($node->psql('postgres', $statement))[2];
}

like(error_of($old, $_), $refusal, "refused: $_")
  for $scan, "INSERT INTO t VALUES ('ALICE')", 'REINDEX INDEX t_k', "SELECT pmbtree_check('t_k')";
like(
	error_of($old, $_),
	qr/nondeterministic collations are not supported for operator class "text_pattern_ops"/,
	"not copied: $_")
  for 'CREATE TABLE copy (LIKE t INCLUDING INDEXES)', 'REINDEX INDEX CONCURRENTLY t_k',
  'CREATE TABLE p1 PARTITION OF p DEFAULT';
is( $old->safe_psql('postgres', <<~'SQL'), 2, 'the table is readable, and its key is not taken to be unique');
	ANALYZE t;
	SET enable_indexscan = off;
	SET enable_bitmapscan = off;
	SELECT count(*) FROM (VALUES ('ALICE'), ('Bob')) v (k) LEFT JOIN t ON t.k = v.k WHERE v.k = 'ALICE';
	SQL
$old->stop;

my $new = PostgreSQL::Test::Cluster->new('new');
$new->init(extra => \@initdb);
$new->append_conf('postgresql.conf', "shared_preload_libraries = 'pmbtree'");

# pg_upgrade writes its scripts to the current directory.
chdir $old->basedir or die "could not change directory: $!";
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir'  => $old->config_data('--bindir'),
		'--old-port'    => $old->port,
		'--new-port'    => $new->port,
		'--socketdir'   => $new->host
	],
	'pg_upgrade');
chdir $PostgreSQL::Test::Utils::tmp_check or die "could not change directory: $!";

$new->start;
like(error_of($new, $scan), $refusal, 'still refused after pg_upgrade');
$new->safe_psql('postgres', <<~'SQL');
	DROP INDEX t_k, p_k;
	DROP INDEX CONCURRENTLY t_other;
	CREATE INDEX ON t USING pmbtree (k);
	SQL
is($new->safe_psql('postgres', "$scan ORDER BY k COLLATE \"C\""), "Alice\nalice", 'following the hint finds both rows');

done_testing();
