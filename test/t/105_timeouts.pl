# statement_timeout interrupts scans, builds and waits, and breaks nothing.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;
use Time::HiRes qw(time);

my $node = start_node('timeouts', <<~'CONF');
	autovacuum = off
	enable_seqscan = off
	max_parallel_workers_per_gather = 0
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# The statement would run, or wait, for much longer than it is given.
sub interrupted
{
	my ($name, $sql) = @_;
	my $start = time;
	my (undef, undef, $errors) = $node->psql('postgres', "SET statement_timeout = 100; $sql");

	like($errors, qr/canceling statement due to statement timeout/, "$name is interrupted");
	return cmp_ok(time - $start, '<', 3, 'promptly');
}

# ICU reads these keys to their ends to compare them, and checks for no interrupt.
query(<<~'SQL');
	CREATE TABLE t AS SELECT g AS a, g % 1000 AS b FROM generate_series(1, 200000) g;
	CREATE UNIQUE INDEX t_ab ON t USING pmbtree (a, b);
	CREATE TABLE long_keys AS SELECT rpad(c, 150000, 'x') AS s FROM unnest('{x,X}'::text[]) c;
	CREATE TABLE slow AS SELECT row_number() OVER () AS a, s FROM generate_series(1, 5000), long_keys;
	CREATE INDEX slow_as ON slow USING pmbtree (a, s COLLATE "de-x-icu");
	VACUUM t;
	SQL

# These scans return no row, so the executor never regains control.
my $none = q{SELECT * FROM slow WHERE s COLLATE "de-x-icu" > repeat('X', 150000)};
interrupted('a skip scan', "SET enable_bitmapscan = off; $none");
interrupted('a backward skip scan', "SET enable_bitmapscan = off; $none ORDER BY a DESC");
interrupted('a bitmap scan', "SET enable_indexscan = off; $none");
interrupted('a build', 'CREATE INDEX ON slow USING pmbtree (s COLLATE "de-x-icu")');
interrupted('the checker', q{SELECT pmbtree_check('t_ab', true) FROM generate_series(1, 1000)});
interrupted('an insert', 'INSERT INTO t SELECT -generate_series(1, 100000000), 0');

my $other = open_session($node);
$other->query_safe('BEGIN; INSERT INTO t VALUES (0, 0)');
interrupted('a wait for a key', 'INSERT INTO t VALUES (0, 0)');
interrupted('a wait for a conflict', 'INSERT INTO t VALUES (0, 0) ON CONFLICT DO NOTHING');
$other->query_safe('COMMIT');

query('VACUUM t; DELETE FROM t WHERE a + 0 BETWEEN 2 AND 50');
$other->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT a FROM t ORDER BY a; FETCH 2 c');
interrupted('a wait of VACUUM for an index-only scan', 'VACUUM (INDEX_CLEANUP on) t');
$other->query_safe('COMMIT');
$other->quit;

query(q{VACUUM (INDEX_CLEANUP on) t; SELECT pmbtree_flush('t_ab')});
index_agrees($node, 't_ab', 'the index is whole, and holds no lock');

done_testing();
