# Extensions that rebuild a table online exchange the files of two indexes.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', "autovacuum = off\npmbtree.version_age = 100ms");
my $library = PostgreSQL::Test::Utils::tempdir() . '/exchange.so';
my ($headers) = run_command([ 'pg_config', '--includedir-server' ]);
my ($others)  = run_command([ 'pg_config', '--includedir' ]);

system_or_bail('gcc', '-shared', '-fPIC', '-D_GNU_SOURCE', "-I$headers", "-I$others", '-Itest/lib/include',
	'-o', $library, 'test/lib/exchange.c');
$primary->safe_psql('postgres', <<~"SQL");
	CREATE FUNCTION exchange(regclass, regclass, announce boolean) RETURNS void AS '$library' LANGUAGE C;
	CREATE TABLE t (id int PRIMARY KEY, k uuid DEFAULT gen_random_uuid());
	CREATE INDEX t_k ON t USING pmbtree (k);
	INSERT INTO t SELECT generate_series(1, 5000);
	SQL
my $standby = start_standby($primary, 'standby');
my $rows    = 5000;

sub survives
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($primary->safe_psql('postgres', "SELECT bool_and(leaves > 0) FROM pg_stat_pmbtree WHERE loaded"),
		't', "$name: the statistics view has the tree");
	$primary->safe_psql('postgres', "INSERT INTO t SELECT generate_series($rows + 1, $rows + 500)");
	$rows += 500;
	ok( $primary->poll_query_until('postgres',
			"SELECT log_bytes = 0 FROM pg_stat_pmbtree WHERE indexrelname = 't_k'"),
		"$name: the worker retires its log");
	index_agrees($primary, 't_k', "$name: primary");
	catch_up($standby, $primary);
	index_agrees($standby, 't_k', "$name: standby");
	return;
}

for my $announce (qw(true false))
{
	for my $end (qw(COMMIT ROLLBACK))
	{
		$primary->safe_psql('postgres', <<~"SQL");
			BEGIN;
			CREATE INDEX spare ON t USING pmbtree (k);
			SELECT pmbtree_check('spare'), pmbtree_check('t_k');
			SELECT exchange('t_k', 'spare', $announce);
			SELECT pmbtree_check('spare'), pmbtree_check('t_k');
			DROP INDEX spare;
			$end;
			SELECT pmbtree_check('t_k');
			SQL
		survives("announced: $announce, $end");
	}
}

# The worker must respect a lock on the index that has the files now, before any query has used it.
$primary->safe_psql('postgres', <<~'SQL');
	CREATE INDEX spare ON t USING pmbtree (k);
	ALTER SYSTEM SET pmbtree.version_age = '1d';
	SELECT pg_reload_conf(), pg_sleep(0.3);
	INSERT INTO t VALUES (0);
	SELECT exchange('t_k', 'spare', false);
	DROP INDEX CONCURRENTLY spare;
	SQL
my $locker = open_session($primary);
$locker->query_safe('BEGIN; ALTER INDEX t_k SET TABLESPACE pg_default');
is( $primary->safe_psql('postgres', <<~'SQL'), "t\n\nt", 'the worker locks the new owner of the files');
	ALTER SYSTEM RESET pmbtree.version_age;
	SELECT pg_reload_conf();
	SELECT pg_sleep(1.5);
	SELECT log_bytes > 0 FROM pg_stat_pmbtree;
	SQL
$locker->quit;

SKIP:
{
	skip 'pg_repack is not installed', 1
	  if !$primary->safe_psql('postgres', "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_repack'");
	$primary->safe_psql('postgres', 'CREATE EXTENSION pg_repack');
	for my $options ([], ['--only-indexes'])
	{
		$primary->command_ok([ 'pg_repack', @$options, '--table=t', '--dbname=postgres' ], "pg_repack @$options");
		$primary->safe_psql('postgres', "SELECT pmbtree_check('t_k')");
		survives("pg_repack @$options");
	}
}

done_testing();
