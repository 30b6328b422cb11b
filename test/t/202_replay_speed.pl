# Replay keeps up with a primary that inserts flat out.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	autovacuum = off
	synchronous_commit = off
	max_wal_size = 1GB
	shared_buffers = 128MB
	CONF
$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (k bigint);
	CREATE INDEX t_k ON t USING pmbtree (k);
	SQL
my $standby = start_standby($primary, 'standby');
my $startup = process_of($standby, "backend_type = 'startup'");

# Redo has more to do for a tree that is in memory.
index_agrees($standby, 't_k', 'empty');

my $writer = open_session($primary);
my $pid    = $writer->query_safe('SELECT pg_backend_pid()');
my $before = cpu_seconds($startup);
$writer->query_safe(
	'INSERT INTO t SELECT random() * 1e9 FROM generate_series(1, 10000);' x 40);
my $inserting = cpu_seconds($pid);
$writer->quit;
catch_up($standby, $primary);
my $replaying = cpu_seconds($startup) - $before;

note "inserts took $inserting s of processor time, replay $replaying s";
cmp_ok($replaying, '<', 1.5 * $inserting,
	'replay costs about what the inserts did, or less');
index_agrees($standby, 't_k', 'replayed');

done_testing();
