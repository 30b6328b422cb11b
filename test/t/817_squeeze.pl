# pg_squeeze rebuilds a table under writes, which it applies by way of a pmbtree primary key.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node');
need_extension($node, 'pg_squeeze');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pmbtree, pg_squeeze'\nwal_level = logical");
$node->restart;

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION pg_squeeze;
	CREATE TABLE t (k uuid PRIMARY KEY WITH (pmbtree), n int, v int DEFAULT 0);
	CREATE INDEX t_n ON t USING pmbtree (n);
	INSERT INTO t SELECT md5(n::text)::uuid, n FROM generate_series(1, 50000) n;
	CREATE TABLE tally AS SELECT 0 AS updates;
	SQL
my $standby = start_standby($node, 'standby');
my $files   = q{SELECT pg_relation_filenode('t_pkey')};
my $writers = start_pgbench($node, { write => <<~'SQL' }, '--time=600', '--rate=300');
	\set n random(1, 50000)
	WITH counted AS (UPDATE tally SET updates = updates + 1) UPDATE t SET v = v + 1 WHERE k = md5(:n::text)::uuid;
	SQL
await_churn($node);

for my $order ('NULL', q{'t_n'})
{
	my $old_files = $node->safe_psql('postgres', $files);

	$node->safe_psql('postgres', "SELECT squeeze.squeeze_table('public', 't', $order)");
	isnt($node->safe_psql('postgres', $files), $old_files, "in the order of $order: the key has new files");
}
await_churn($node);
unlike(stop_pgbench($writers), qr/error/i, 'the writers met no error');

is($node->safe_psql('postgres', 'SELECT sum(upd) > 0 FROM squeeze.log'), 't', 'it has applied concurrent updates');
is($node->safe_psql('postgres', 'SELECT count(*), sum(v) = (TABLE tally) FROM t'), '50000|t', 'and lost none');
catch_up($standby, $node);
for my $server ($node, $standby)
{
	index_agrees($server, $_, $server->name . ": $_") for qw(t_pkey t_n);
}

done_testing();
