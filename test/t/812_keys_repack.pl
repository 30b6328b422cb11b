# pg_repack rebuilds a table, or only its indexes, by way of a pmbtree primary key.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node');
need_extension($node, 'pg_repack');

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION pg_repack;
	CREATE TABLE t (k uuid PRIMARY KEY WITH (pmbtree), n serial UNIQUE WITH (pmbtree) DEFERRABLE);
	INSERT INTO t SELECT gen_random_uuid() FROM generate_series(1, 5000);
	SQL
my $definitions = <<~'SQL';
	SELECT pg_get_constraintdef(oid), pg_get_indexdef(conindid) FROM pg_constraint
	WHERE conrelid = 't'::regclass ORDER BY 1
	SQL
my $files  = q{SELECT pg_relation_filenode('t_pkey')};
my $before = $node->safe_psql('postgres', $definitions);

for my $mode ('--no-order', '--order-by=k', '--only-indexes')
{
	my $old_files = $node->safe_psql('postgres', $files);
	my $writers   = start_pgbench(
		$node,
		{ write => "INSERT INTO t VALUES (gen_random_uuid());\nDELETE FROM t WHERE n = (SELECT min(n) FROM t);\n" },
		'--time=600', '--rate=200');

	$node->command_ok([ 'pg_repack', $mode, '--table=t', '--dbname=postgres' ], "pg_repack $mode");
	unlike(stop_pgbench($writers), qr/error/i, "$mode: the writers met no error");
	isnt($node->safe_psql('postgres', $files), $old_files, "$mode: the key has new files");
	is($node->safe_psql('postgres', $definitions), $before, "$mode: definitions");
	index_agrees($node, $_, "$mode: $_") for qw(t_pkey t_n_key);
	like(($node->psql('postgres', 'INSERT INTO t SELECT k FROM t LIMIT 1'))[2],
		qr/duplicate key .* "t_pkey"/, "$mode: the key is in force");
}

done_testing();
