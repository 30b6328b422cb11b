# Thousands of indexes, with few file descriptors and with too little memory for all.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $tables  = $ENV{PMBTREE_LONG} ? 1000 : 100;
my $indexes = 20 * $tables;
my $node    = start_node('node', <<~'CONF');
	autovacuum = off
	max_files_per_process = 100
	max_locks_per_transaction = 1024
	CONF

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub on_each_table
{
	my ($sql) = @_;

	return value(join '', map { $sql =~ s/TABLE_NAME/t$_/gr } 1 .. $tables);
}

sub all_hold
{
	my ($entries, $name) = @_;

	return is(value(<<~"SQL"), $indexes, $name);
		SELECT count(pmbtree_check(c.oid, true)) FROM pg_class c
		WHERE CASE WHEN relam = (SELECT oid FROM pg_am WHERE amname = 'pmbtree')
			THEN (pmbtree_stats(c.oid)).entries = $entries END
		SQL
}

on_each_table('BEGIN; CREATE TABLE TABLE_NAME (k int);'
	  . join('', map { "CREATE INDEX TABLE_NAME_$_ ON TABLE_NAME USING pmbtree (k);" } 1 .. 20)
	  . 'INSERT INTO TABLE_NAME VALUES (1), (2); COMMIT;');
all_hold(2, "one transaction uses $indexes indexes");
cmp_ok(value('SELECT pmbtree_shared_bytes()') / $indexes, '<', 12 * 1024, 'each takes under 12 kB of memory');

$node->stop('immediate');
$node->append_conf('postgresql.conf', 'pmbtree.max_memory = 1MB');
$node->start;
on_each_table('INSERT INTO TABLE_NAME VALUES (3);');
all_hold(3, 'after a crash, they take turns in memory');
cmp_ok(value('SELECT pmbtree_shared_bytes()'), '<=', 2**20, 'within the limit');

on_each_table('DROP TABLE TABLE_NAME;');
is(value('SELECT pmbtree_shared_bytes()'), 0, 'dropping them frees the memory');
is_deeply([ glob $node->data_dir . '/base/*/*_fsm.*' ], [], 'and the pools');

done_testing();
