# A backend's page tables do not grow with the pool.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'it writes gigabytes: set PMBTREE_LONG=1' if !$ENV{PMBTREE_LONG};

my $node    = start_node('node', "autovacuum = off\nenable_seqscan = off\nmax_parallel_workers_per_gather = 0");
my $session = open_session($node);
my $pid     = $session->query_safe('SELECT pg_backend_pid()');

sub tables_are_small
{
	my ($name) = @_;
	my ($kb)   = slurp_file("/proc/$pid/status") =~ /^VmPTE:\s*(\d+)/m;

	note "$name: $kb kB";
	return cmp_ok($kb, '<', 8192, "page tables after $name");
}

# With one entry in each leaf this is 4.5 GB, which would take 9 MB to map.
$session->query_safe(<<~'SQL');
	CREATE UNLOGGED TABLE t AS SELECT generate_series(1, 1150000) AS k;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4, fillfactor = 10);
	SQL
tables_are_small('a build');

is($session->query_safe('SELECT count(*) FROM generate_series(1, 1150000, 50) g WHERE (SELECT true FROM t WHERE k = g)'),
	23000, 'lookups find their keys');
tables_are_small('lookups');

$session->query_safe("INSERT INTO t SELECT generate_series(1, 1150000, 200); SELECT pmbtree_flush('t_k')");
tables_are_small('a flush');

is($session->query_safe('SELECT count(*) FROM (SELECT k FROM t ORDER BY k) s'), 1155750, 'a scan finds all');
tables_are_small('a scan');
$session->quit;
$node->stop('immediate');

done_testing();
