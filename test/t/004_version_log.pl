# The version log: who retires it, and that it does not grow without end.
use strict;
use warnings;

use List::Util qw(max);
use PmbtreeTest;
use Test::More;

my $node = start_node('version_log', <<~'CONF');
	autovacuum = off
	pmbtree.version_age = 1h
	CONF

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT g * 10 AS k FROM generate_series(1, 20000) g;
	CREATE INDEX t_k ON t USING pmbtree (k);
	INSERT INTO t SELECT g * 10000 + 1 FROM generate_series(1, 10) g;
	SQL
my $state = 'buffered_entries, flushes, retired_versions';
is(index_stat($node, 't_k', $state), '10|0|0', 'new entries are buffered');
cmp_ok(index_stat($node, 't_k', 'log_bytes'), '>', 0, 'and logged');

$node->safe_psql('postgres', 'CHECKPOINT');
is(index_stat($node, 't_k', $state), '10|0|0', 'a checkpoint flushes no buffer');

# The WAL of those inserts now lies before the redo point.
kill_server($node);
$node->start;
index_agrees($node, 't_k', 'the log alone brings them back');

$node->safe_psql('postgres', q{INSERT INTO t VALUES (2); SELECT pmbtree_flush('t_k')});
is(index_stat($node, 't_k', 'buffered_entries, log_bytes, retired_versions > 0'),
	'0|0|t', 'pmbtree_flush empties the buffers and retires the log');

$node->safe_psql('postgres', <<~'SQL');
	INSERT INTO t VALUES (3);
	ALTER SYSTEM SET pmbtree.version_age = '1s';
	SQL
$node->reload;
ok( $node->poll_query_until(
		'postgres', q{SELECT buffered_entries = 0 AND log_bytes = 0 FROM pmbtree_stats('t_k')}),
	'the worker retires an old version');

# The same few entries are sparse in an index of many leaves.  That one gets
# them first, so it is the older when the other is retired.
$node->safe_psql('postgres', <<~'SQL');
	ALTER SYSTEM SET pmbtree.version_age = '2s';
	SELECT pg_reload_conf();
	CREATE TABLE wide AS TABLE t;
	CREATE INDEX wide_k ON wide USING pmbtree (k) WITH (t_split = 16);
	INSERT INTO wide SELECT g * 10000 + 2 FROM generate_series(1, 10) g;
	INSERT INTO t SELECT g * 10000 + 2 FROM generate_series(1, 10) g;
	SQL
$node->poll_query_until('postgres', q{SELECT log_bytes = 0 FROM pmbtree_stats('t_k')});
is(index_stat($node, 'wide_k', 'buffered_entries, retired_versions'), '10|0', 'a sparse version is carried forward');
$node->safe_psql('postgres', "ALTER SYSTEM SET pmbtree.version_age = '10ms'; SELECT pg_reload_conf()");
ok($node->poll_query_until('postgres', q{SELECT log_bytes = 0 FROM pmbtree_stats('wide_k')}), 'but not for ever');

$node->safe_psql('postgres', 'ALTER SYSTEM RESET pmbtree.version_age');
$node->reload;

# Long keys fill the log quickly.  The main fork holds every log page ever used, and a temporary index's pool.
sub check_bounded
{
	my ($kind) = @_;
	my $rounds = $ENV{PMBTREE_LONG} ? 100 : 12;
	my @sizes = split /\n/, $node->safe_psql('postgres', <<~"SQL"
		CREATE $kind TABLE endless (k text COLLATE "C");
		CREATE INDEX endless_k ON endless USING pmbtree (k);
		SQL
		. <<~'SQL' x $rounds . 'DROP TABLE endless');
		INSERT INTO endless SELECT rpad(random()::text, 400) FROM generate_series(1, 5000);
		SELECT pg_relation_size('endless_k') + pg_relation_size('endless_k', 'fsm') - pool_bytes FROM pmbtree_stats('endless_k');
		SQL

	note "$kind log: @sizes";
	return cmp_ok(max(@sizes), '<', $rounds * 5000 * 400 / 4,
		"the log of a $kind index stays far smaller than what went through it");
}

check_bounded($_) for 'UNLOGGED', 'TEMPORARY', '';

done_testing();
