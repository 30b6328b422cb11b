# A standby that has loaded a tree by itself groups the leaves into other nodes
# than the primary.  Redo must regroup them to follow splits and merges.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', 'autovacuum = off');
$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (k int);
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4);
	INSERT INTO t SELECT 10 * generate_series(1, 3000);
	SQL
my $standby = start_standby($primary, 'standby');
my $loaded  = "SELECT counted_since FROM pg_stat_pmbtree WHERE indexrelid = 't_k'::regclass";

sub follows
{
	my ($change, $name) = @_;

	$primary->safe_psql('postgres', "$change; VACUUM (INDEX_CLEANUP ON) t");
	catch_up($standby, $primary);
	is(index_stat($standby, 't_k', 'leaves, entries'), index_stat($primary, 't_k', 'leaves, entries'), $name);
	return index_agrees($standby, 't_k', "$name: the rows");
}

index_agrees($standby, 't_k', 'the standby loads the tree');
my $since = $standby->safe_psql('postgres', $loaded);

follows('INSERT INTO t SELECT k + i FROM t, generate_series(1, 2) i WHERE k > 15000', 'nodes fill and split');
follows('DELETE FROM t WHERE k % 2300 > 1400', 'merges begin within a node');
follows('DELETE FROM t WHERE k < 29000',       'and at the start of one');

isnt($since, '', 'the time of the load is known');
is($standby->safe_psql('postgres', $loaded), $since, 'and the tree was never loaded again');
unlike(slurp_file($standby->logfile), qr/dropping pmbtree index/, 'nor dropped');

done_testing();
