# The library works under the SQL objects of version 1.0, and ALTER EXTENSION
# UPDATE then leaves the objects that a new installation has.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('update');

sub sql
{
	my ($statements, $database) = @_;

	return $node->safe_psql($database // 'postgres', $statements);
}

sub methods
{
	return sql(<<~'SQL');
		SELECT string_agg(relname || ' ' || amname, ', ' ORDER BY relname)
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
		WHERE indrelid = 't'::regclass
		SQL
}

sql(<<~'SQL');
	CREATE DATABASE fresh;
	DROP EXTENSION pmbtree;
	CREATE EXTENSION pmbtree VERSION '1.0';
	CREATE TABLE t (k uuid PRIMARY KEY WITH (pmbtree), a int, b int, c int);
	CREATE INDEX t_a ON t USING pmbtree (a);
	CREATE INDEX t_b ON t (b);
	CREATE INDEX t_c ON t (c);
	INSERT INTO t SELECT md5(n::text)::uuid, n, n, n FROM generate_series(1, 5000) n;
	ANALYZE t;
	REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX t_b;
	SELECT unnest(switch) FROM pmbtree_advise() WHERE index = 't_c'::regclass \gexec
	SQL
is(methods(), 't_a pmbtree, t_b pmbtree, t_c pmbtree, t_pkey pmbtree', 'under 1.0, each way to get an index works');

my $inspection = <<~'SQL';
	SELECT pmbtree_flush('t_a'), pmbtree_check('t_a', true), pmbtree_stat_reset('t_a');
	SELECT entries, (SELECT sum(entries) FROM pmbtree_leaves('t_a')), pmbtree_shared_bytes() > 0,
		(SELECT count(*) FROM pg_stat_pmbtree), (SELECT count(*) FROM pmbtree_mirror_opclasses())
	FROM pmbtree_stats('t_a');
	SQL
is(sql($inspection), "||\n5000|5000|t|4|0", 'and so does each function');
index_agrees($node, 't_pkey', 'and the primary key');

my $grant = 'CREATE ROLE inspector; GRANT EXECUTE ON FUNCTION pmbtree_check TO inspector';
sql("$grant; ALTER EXTENSION pmbtree UPDATE");
is(sql(q{SELECT has_function_privilege('inspector', 'pmbtree_check(regclass, boolean)', 'EXECUTE')}),
	't', "the update keeps a user's grant");
sql('REVOKE EXECUTE ON FUNCTION pmbtree_check FROM inspector');

sql('CREATE EXTENSION pmbtree', 'fresh');
my $updated = extension_members($node, 'postgres');
ok((grep { /^1\.1\|/ } @$updated), 'the version is 1.1');
is_deeply($updated, extension_members($node, 'fresh'), 'its objects are those of a new installation');

is(sql($inspection), "||\n5000|5000|t|4|0", 'each function still works');
sql('REINDEX (METHOD btree, CONCURRENTLY) INDEX t_c');
is( sql('SELECT switch[1] FROM pmbtree_advise()'),
	'REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX public.t_c',
	'and the advisor is the new one');

done_testing();
