# After kill -9 under load, the indexes agree with the heap.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node('kill', 'synchronous_commit = off');

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (k int, s text);
	INSERT INTO t SELECT g * 10, g FROM generate_series(1, 5000) g;
	CREATE INDEX t_k ON t USING pmbtree (k);
	CREATE INDEX t_s ON t USING pmbtree (s);
	SQL

my %scripts = (
	'insert@5' => <<~'SQL',
		\set k random(1, 50000)
		INSERT INTO t SELECT :k + g * 37, md5((:k + g)::text) FROM generate_series(1, 20) g;
		SELECT pg_sleep(0.002);
		SQL
	'delete@1' => <<~'SQL',
		\set k random(1, 50000)
		DELETE FROM t WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM t WHERE k BETWEEN :k AND :k + 200 FOR UPDATE SKIP LOCKED));
		SQL
);

# What happens shortly before the kill.
my @preludes = (
	'SELECT',
	'CHECKPOINT',
	q{SELECT pmbtree_flush('t_k')},
	'VACUUM t',
	q{SELECT pmbtree_flush('t_s'); CHECKPOINT; VACUUM t},
	'REINDEX INDEX t_k');

for my $round (1 .. ($ENV{PMBTREE_LONG} ? 60 : @preludes))
{
	my $prelude = $preludes[ ($round - 1) % @preludes ];
	my $load = start_pgbench($node, \%scripts, '--client=3', '--time=600');

	sleep 0.3;
	$node->safe_psql('postgres', <<~"SQL");
		$prelude;
		SET synchronous_commit = on;
		INSERT INTO t VALUES (-$round);
		SQL
	sleep rand 0.2;
	kill_server($node);
	stop_pgbench($load);
	$node->start;

	# These take the TIDs of lost rows, so a leftover entry would find one.
	$node->safe_psql('postgres',
		q{INSERT INTO t SELECT g, 'new' FROM generate_series(1, 2000) g});
	is( $node->safe_psql(
			'postgres', 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k < 0'),
		$round, "committed rows are found after $prelude");
	index_agrees($node, $_, "$_ after $prelude") for qw(t_k t_s);
}

done_testing();
