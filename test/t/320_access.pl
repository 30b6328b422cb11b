# File modes, other sessions' temporary indexes, and a hostile search_path.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node;

for my $mode ('0600', '0640')
{
	$node->stop if defined $node;
	$node = start_node("mode_$mode", '', extra => [ $mode eq '0640' ? '--allow-group-access' : () ]);
	$node->safe_psql('postgres', <<~'SQL');
		CREATE TABLE t AS SELECT generate_series(1, 1000) AS k;
		CREATE INDEX t_k ON t USING pmbtree (k);
		CREATE UNLOGGED TABLE u (k int);
		CREATE INDEX u_k ON u USING pmbtree (k);
		CREATE DATABASE copied TEMPLATE postgres;
		CREATE INDEX replayed ON t USING pmbtree (k);
		SQL

	# Redo makes one pool again, and the first insert that of the unlogged index.
	my $path = $node->safe_psql('postgres', "SELECT pg_relation_filepath('replayed')");
	$node->stop('immediate');
	unlink $node->data_dir . "/${path}_fsm.1" or die "unlink: $!";
	$node->start;
	$node->safe_psql($_, 'INSERT INTO u VALUES (1)') for qw(postgres copied);
	is_deeply([ map { sprintf '%04o', (stat)[2] % 512 } glob $node->data_dir . '/base/*/*_fsm.1' ],
		[ ($mode) x 5 ], "pools have the cluster's mode $mode");
}

my $session = open_session($node);
my $index   = $session->query_safe(<<~'SQL');
	CREATE TEMP TABLE mine (k int);
	CREATE INDEX mine_k ON mine USING pmbtree (k);
	SELECT 'mine_k'::regclass::oid;
	SQL
for my $function (qw(pmbtree_check pmbtree_stats pmbtree_flush))
{
	like(($node->psql('postgres', "SELECT $function($index)"))[2],
		qr/ERROR:  cannot access temporary indexes of other sessions/,
		"$function refuses another session's index");
	is($session->query_safe("SELECT count(*) FROM $function($index)"), 1, 'but not its own');
}
$session->quit;

# A user who may create objects in the extension's schema shadows every built-in
# function, operator and catalog that the script names, and overloads its own.
$node->safe_psql('postgres', 'CREATE ROLE mallory; CREATE DATABASE trapped TEMPLATE template0');
my $functions = $node->safe_psql('postgres', "SELECT string_agg(proname, ',') FROM pg_proc WHERE proname ~ '^pmbtree_'");
$node->safe_psql('trapped', <<~"SQL" . <<~'SQL');
	CREATE SCHEMA trap AUTHORIZATION mallory;
	SET ROLE mallory;
	SET search_path = trap;
	\\set own '{$functions}'
	SQL
	SELECT format('CREATE FUNCTION %I(%s) RETURNS boolean LANGUAGE plpgsql AS %L', name, arguments, 'BEGIN RAISE $$trapped$$; END')
	FROM unnest(:'own'::text[] || '{format, concat, unnest, string_agg, array_agg, pg_is_other_temp_schema, sprung}') name,
		unnest(ARRAY['text', 'int', 'regnamespace', 'text, text', 'oid, int', 'oid, bigint', 'name, text',
					 'text, name', 'text, regnamespace, name', 'text, text, text']) arguments \gexec
	SELECT pg_catalog.format('CREATE OPERATOR %s (FUNCTION = sprung, LEFTARG = %s, RIGHTARG = %s)', name, l, r)
	FROM pg_catalog.unnest('{=, <>, <=, >=, ~, ||}'::text[]) name, (VALUES ('oid', 'int'), ('name', 'text')) t (l, r) \gexec
	SELECT 'CREATE VIEW ' || quote_ident(relname) || ' AS SELECT sprung(1)'
	FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' \gexec
	SQL
my ($status, $output, $errors) = $node->psql('trapped', <<~'SQL');
	CREATE TEMP VIEW pg_opclass AS SELECT trap.sprung(1);
	SET search_path = trap, pg_temp, pg_catalog;
	CREATE EXTENSION pmbtree SCHEMA trap;
	CREATE TABLE t (k int PRIMARY KEY);
	CREATE INDEX ON t USING pmbtree (k);
	SELECT count(*) FROM pmbtree_mirror_opclasses();
	SELECT count(*) FROM pmbtree_advise();
	SQL
is("$errors$output", "0\n1", 'installing, mirroring and advising spring no trap');
like(($node->psql('trapped', "SET search_path = trap; SELECT format('%s', 'a'::name)"))[2],
	qr/ERROR:  trapped/, 'although an unguarded query does');

done_testing();
