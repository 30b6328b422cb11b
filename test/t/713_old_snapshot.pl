# With old_snapshot_threshold, a scan fails where entries have gone since its snapshot expired.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'PostgreSQL 17 removed old_snapshot_threshold'
  if (run_command([ 'pg_config', '--version' ]))[0] !~ /PostgreSQL 1[56]/;

# Zero expires a snapshot after five seconds, but prunes nothing early: so the rows die beforehand.
my $node = start_node('main', "autovacuum = off\nold_snapshot_threshold = 0");
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT g k, g v FROM generate_series(1, 50000) g;
	CREATE INDEX ON t USING pmbtree (k);
	VACUUM ANALYZE t;
	DELETE FROM t WHERE k <= 9000;
	SQL

my %scans = (
	lookup       => 'SELECT count(v) FROM t WHERE k = 500',
	'index-only' => 'SELECT count(*) FROM t WHERE k <= 30000',
	bitmap       => 'SET enable_indexscan = off; SET enable_bitmapscan = on; SELECT count(v) FROM t WHERE k <= 4000',
	minimum      => 'SELECT min(k) FROM t',
	untouched    => 'SELECT count(*) FROM t WHERE k > 49000');
my %readers = map { $_ => open_session($node) } keys %scans;

$readers{$_}->query_safe(
	'SET enable_seqscan = off; SET enable_bitmapscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1')
  for keys %scans;
$node->safe_psql('postgres', 'SELECT txid_current(), pg_sleep(6); VACUUM t');
is(index_stat($node, 't_k_idx', 'entries'), 41000, 'VACUUM has removed the entries');

is($readers{untouched}->query_safe($scans{untouched}), 1000, 'a scan far from the removed entries goes on');
for my $name (grep { $_ ne 'untouched' } sort keys %scans)
{
	$readers{$name}->query($scans{$name});
	like($readers{$name}{stderr}, qr/snapshot too old/, "$name: the snapshot is too old");
}
$_->quit for values %readers;

done_testing();
