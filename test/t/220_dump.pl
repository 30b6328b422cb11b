# Dump and restore, with the extension in a schema that is not on the path.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node');
my $dump = $node->basedir . '/dump';

$node->safe_psql('postgres', <<~'SQL' . table_sql('t', 10_000) . <<~'SQL');
	DROP EXTENSION pmbtree;
	CREATE SCHEMA "Add-ons";
	CREATE EXTENSION pmbtree SCHEMA "Add-ons";
	SQL
	CREATE TABLE shapes AS SELECT g a, g % 7 b, g::text c FROM generate_series(1, 3000) g;
	CREATE UNIQUE INDEX shapes_tuned ON shapes USING pmbtree (a DESC, b NULLS FIRST)
		INCLUDE (c) WITH (fillfactor = 60, t_node = 8);
	CREATE INDEX shapes_partial ON shapes USING pmbtree (lower(c)) WHERE b = 3;
	CREATE INDEX shapes_pattern ON shapes USING pmbtree (c text_pattern_ops);
	ALTER TABLE shapes ADD EXCLUDE USING pmbtree ((a + 1) WITH =);
	CREATE TABLE parted (k int) PARTITION BY HASH (k);
	CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE INDEX ON parted USING pmbtree (k);
	INSERT INTO parted SELECT generate_series(1, 3000);
	SQL

# The helpers call the extension's functions by their bare names.  pg_dump and
# pg_restore empty the path for themselves.
$node->append_conf('postgresql.conf', q{search_path = 'public, "Add-ons"'});
$node->restart;

my $churn = start_churn($node);
$node->command_ok([ 'pg_dump', "--format=$_", "--file=$dump.$_", 'postgres' ],
	"pg_dump --format=$_")
  for qw(plain custom);
stop_churn($churn, 'writers');

$node->safe_psql('postgres', 'CREATE DATABASE plain; CREATE DATABASE custom');
$node->safe_psql('plain', slurp_file("$dump.plain"));
$node->command_ok(
	[ 'pg_restore', '--jobs=2', '--dbname=custom', "$dump.custom" ],
	'pg_restore --jobs');

my $definitions = <<~'SQL';
	SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY indexname
	SQL
for my $database (qw(plain custom))
{
	is( $node->safe_psql($database,  $definitions),
		$node->safe_psql('postgres', $definitions),
		"$database: definitions");
	index_agrees($node, $_, "$database: $_", $database)
	  for qw(t_k t_s shapes_tuned shapes_partial part0_k_idx);
}

done_testing();
