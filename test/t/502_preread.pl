# Where the pool is on disk, the worker reads the leaves that inserts are bound
# for, before a writer has to wait for them.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my $PAGE = 4096;

my $node = start_node('node', <<~'CONF');
	autovacuum = off
	pmbtree.version_age = 1h
	CONF
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t AS SELECT hashint8extended(g, 0) AS k FROM generate_series(1::bigint, 800000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (fillfactor = 60);
	SQL
my ($pool) = pool_files($node, 't_k');

# The pages that a process has had read from the device.
sub pages_read
{
	my ($pid) = @_;
	my ($bytes) = -r "/proc/$pid/io" ? slurp_file("/proc/$pid/io") =~ /^read_bytes: (\d+)/m : 0;

	return $bytes / $PAGE;
}

$node->stop;
evict_pool($pool);
my $before = pages_read($$);
slurp_file($pool);
plan skip_all => 'this file system does not show reads from a device' if pages_read($$) - $before < 1000;
evict_pool($pool);
$node->start;

my $worker = process_of($node, "backend_type = 'pmbtree worker'");
my $leaves = index_stat($node, 't_k', 'leaves');
$before = pages_read($worker);
$node->safe_psql('postgres', 'INSERT INTO t SELECT hashint8extended(g, 1) FROM generate_series(1::bigint, 1000) g');
for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if pages_read($worker) - $before >= 250;
	usleep(100_000);
}
cmp_ok(pages_read($worker) - $before, '>=', 250, 'the worker reads the leaves of buffered entries');
is(index_stat($node, 't_k', 'buffered_entries, retired_versions'), '1000|0', 'before any of them is flushed');
cmp_ok(pages_read($worker) - $before, '<', 0.75 * $leaves, 'and does not simply read the whole index');
index_agrees($node, 't_k', 'the index is whole');

done_testing();
