# Changes to one leaf from many partitions of the log are put back in their order.
use strict;
use warnings;

use List::Util qw(uniq);
use PmbtreeDamage;
use PmbtreeTest;
use Test::More;

my $node = start_node('partitions', <<~'CONF');
	autovacuum = off
	pmbtree.version_age = 1h
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# Four keys to a leaf make a pool of 100 MB, which gets 16 partitions.
query(<<~'SQL');
	CREATE SEQUENCE keys START 1000000;
	CREATE TABLE t AS SELECT 10::bigint * g AS k FROM generate_series(1, 100000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 40, fillfactor = 10);
	SQL

my %scripts = (
	'ascending@4' => q{INSERT INTO t VALUES (nextval('keys'));},
	'hot@4'       => <<~'SQL',
		BEGIN;
		INSERT INTO t VALUES (random() * 3000);
		INSERT INTO t SELECT random() * 1000000 FROM generate_series(1, 3);
		COMMIT;
		SQL
	'rollback@1' => <<~'SQL');
		BEGIN;
		INSERT INTO t SELECT random() * 3000 FROM generate_series(1, 3);
		ROLLBACK;
		SQL

sub start_writers
{
	my @limits = @_;
	return start_pgbench($node, \%scripts, '--client=16', @limits);
}

sub survives_crash
{
	my ($name) = @_;

	kill_server($node);
	$node->start;
	return index_agrees($node, 't_k', $name);
}

finish_pgbench(start_writers('--transactions=30'), 'sixteen clients write');
query('CHECKPOINT');
my $main = $node->data_dir . '/' . query(q{SELECT pg_relation_filepath('t_k')});
cmp_ok(scalar(uniq map { read_bytes($main, $_->{start} + 40, 4) } live_log_blocks({ main => $main })),
	'>', 8, 'to more than eight partitions');

# The saved tree goes on with the same version.
$node->restart;
finish_pgbench(start_writers('--transactions=30'), 'and again after a restart');
survives_crash('a load merges the partitions');

# VACUUM joins nodes under the writers, and then retires what they have logged.
my $writers = start_writers('--rate=1000', '--time=600');
query('VACUUM (INDEX_CLEANUP ON) t');
stop_pgbench($writers);
survives_crash('and so does retiring');

done_testing();
