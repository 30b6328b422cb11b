# Damage in a node file's spilled cells, and a fault in its mapping, fail one statement and give no wrong rows.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node', "autovacuum = off\npmbtree.max_memory = 32kB\npmbtree.version_age = 1h\nenable_seqscan = off\nenable_sort = off");

my $UNREADABLE = qr{ERROR: +could not read file "pg_stat_tmp/pmbtree/};
my $DIGEST     = 'SELECT count(*), sum(hashtext(k)) FROM';
my $SCAN       = "$DIGEST (SELECT k FROM t ORDER BY k OFFSET 0) s";

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }
sub node_file { return (glob $node->data_dir . '/pg_stat_tmp/pmbtree/*')[0] }

# The check seals a version.  Left to the worker, its flush would meet the next damage first.
sub is_whole
{
	my ($name) = @_;

	return is(value("$SCAN; SELECT FROM pmbtree_check('t_k', true); SELECT FROM pmbtree_flush('t_k')"),
		value("SET enable_indexscan = off; SET enable_bitmapscan = off; $DIGEST t"), $name);
}

value(<<~'SQL');
	CREATE TABLE t AS SELECT md5(g::text) COLLATE "C" k FROM generate_series(1, 20000) g;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 16, fillfactor = 50);
	SQL

for my $case ([ 'a scan', $SCAN ], [ 'a flush', "SELECT pmbtree_flush('t_k')" ])
{
	my ($name, $sql) = @$case;

	# No fence has the end of a key, so only cells do.
	value("INSERT INTO t SELECT md5('$name' || g) || 'spilled' FROM generate_series(1, 1000) g");
	my $bytes = slurp_file(node_file());
	my $cells = 0;

	open my $file, '+<:raw', node_file() or die "$!\n";
	for (; $bytes =~ /spilled/g; $cells++)
	{
		sysseek $file, $-[0], 0;
		syswrite $file, 'spoiled' or die "$!\n";
	}
	close $file;

	cmp_ok($cells, '>', 100, "$name: cells have spilled");
	like(($node->psql('postgres', $sql))[2], $UNREADABLE, "$name: meets their damage");
	is_whole("$name: the log still has them");
}

# With memory to spare, the session writes nothing that would make the file long again.
my ($output, $errors);
$node->psql('postgres', <<~"SQL", stdout => \$output, stderr => \$errors, on_error_stop => 0);
	SELECT count((SELECT k FROM t WHERE k = md5(g::text))) FROM generate_series(1, 2000) g;
	SELECT pg_read_file('/proc/self/maps') LIKE '%/pg_stat_tmp/pmbtree/%';
	ALTER SYSTEM SET pmbtree.max_memory = '1GB';
	SELECT FROM pg_reload_conf(), pg_sleep(0.1);
	\\! truncate --size=0 '@{[ $node->data_dir ]}'/pg_stat_tmp/pmbtree/*
	$SCAN;
	$SCAN;
	SQL
is($output, "2000\nt\n" . value($SCAN), 'a session that has mapped the file survives its truncation');
like($errors, $UNREADABLE, 'and reports it');
is_whole('nothing is lost');

done_testing();
