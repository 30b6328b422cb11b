# Opening the indexes of test/stored, and checking what they hold.
package PmbtreeStored;

use strict;
use warnings;

use Archive::Tar;
use Carp;
use Exporter 'import';
use File::Basename qw(dirname);
use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  stored_formats
  start_stored_node
  stored_relations
  stored_forks
  stored_file
  stored_indexes
  stop_for_stored_files
  put_stored_files
  stored_rows_are_there
  stored_indexes_go_on
);

my $directory = dirname(__FILE__) . '/../stored';
my ($format, $archive);

# The values of n that history.sql leaves.
my @rows = grep { $_ % 31 && ($_ % 290 || $_ > 1300) && ($_ % 23 || $_ > 1150) } 1 .. 99, 161 .. 1504;

# Every format up to the one that the source writes.  Each must have an archive.
sub stored_formats
{
	my ($latest) = slurp_file("$directory/../../src/format/page.h") =~ /^#define PMB_FORMAT (\d+)$/m;

	return 1 .. $latest;
}

# start_stored_node(name, format)
#
# A server with a format's schema but no indexes, which leaves logs live and tables
# alone.  Data checksums make core verify the stored pages.  The other functions
# then use that format's archive.
sub start_stored_node
{
	(my $name, $format) = @_;
	undef $archive;
	my $node = start_node("$name$format", <<~'CONF', extra => ['--data-checksums']);
		autovacuum = off
		pmbtree.version_age = 1d
		CONF

	plan skip_all => 'the stored files are little-endian, with 8 kB blocks'
	  if pack('S', 1) ne "\1\0" || $node->safe_psql('postgres', 'SHOW block_size') != 8192;
	$node->safe_psql('postgres', slurp_file("$directory/schema$_.sql")) for '', 2 .. $format;
	return $node;
}

# The table and its indexes: { name => { main => path, pool => path, locator => bytes } }.
sub stored_relations
{
	my ($node) = @_;
	my %relations;

	for (split /\n/, $node->safe_psql('postgres', <<~'SQL'))
		SELECT relation, dattablespace, oid, pg_relation_filenode(relation), pg_relation_filepath(relation)
		FROM (SELECT indexrelid::regclass FROM pg_index WHERE indrelid = 'stored'::regclass
			  UNION VALUES ('stored'::regclass)) relations(relation), pg_database
		WHERE datname = current_database()
		SQL
	{
		my ($name, @locator) = split /\|/;
		my $path = $node->data_dir . '/' . pop @locator;

		$relations{$name} = { main => $path, pool => "${path}_fsm.1", locator => pack 'L3', @locator };
	}
	return \%relations;
}

# The suffixes of the files that are stored for a relation.
sub stored_forks
{
	my ($name) = @_;

	return $name eq 'stored' ? '' : ('', '_fsm', '_fsm.1');
}

sub _archive
{
	return $archive //= Archive::Tar->new("$directory/format$format.tar.gz") // croak Archive::Tar->error;
}

sub stored_file
{
	my ($name) = @_;

	return _archive()->get_content($name) // croak "$name is not stored";
}

sub stored_indexes
{
	return map { /(.*)_fsm$/ } _archive()->list_files;
}

# stop_for_stored_files(node)
#
# Create the indexes, stop the server and, as pg_upgrade does, move its WAL past
# the LSNs of the stored pages.  Returns the relations and the new WAL segment.
sub stop_for_stored_files
{
	my ($node) = @_;
	my $segment = '000000010000000100000000';

	$node->safe_psql('postgres', 'CALL create_indexes()');
	my $relations = stored_relations($node);
	$node->stop;
	system_or_bail('pg_resetwal', '--next-wal-file', $segment, $node->data_dir);
	return $relations, $node->data_dir . "/pg_wal/$segment";
}

# put_stored_files(relations, names...)
sub put_stored_files
{
	my ($relations, @names) = @_;

	for my $name (@names)
	{
		for my $fork (stored_forks($name))
		{
			my $path = $relations->{$name}{main} . $fork;

			truncate $path, 0 or croak "truncate $path: $!";
			write_bytes($path, 0, stored_file("$name$fork"));
		}
	}
	return;
}

# The index's columns, its key columns, its predicate, and the order of its first column.
sub _definition
{
	my ($node, $index) = @_;

	return split /\|/, $node->safe_psql('postgres', <<~"SQL");
		SELECT string_agg(name, ', ' ORDER BY k), string_agg(name, ', ' ORDER BY k) FILTER (WHERE k <= indnkeyatts),
			   coalesce(pg_get_expr(indpred, indrelid), 'true'),
			   (ARRAY['ASC', 'DESC NULLS LAST', 'NULLS FIRST', 'DESC'])[indoption[0] + 1]
		FROM pg_index, generate_series(1, indnatts) k, pg_get_indexdef(indexrelid, k, false) name
		WHERE indexrelid = '$index'::regclass GROUP BY 3, 4
		SQL
}

# An index-only scan decodes every column, and a lookup of each key goes by its
# fingerprint.
sub _values_agree
{
	my ($node, $index, $name) = @_;
	my ($columns, $keys, $predicate, $order) = _definition($node, $index);
	my $sought = $keys =~ s/(\w+)/sought.$1/gr;
	my $groups = "(SELECT $keys, sum(n) FROM stored WHERE ($predicate) AND ($keys) IS NOT NULL GROUP BY $keys)";
	my $values = "SELECT r::text FROM (SELECT $columns FROM stored WHERE $predicate ORDER BY 1 $order) r";
	my $lookup = "SELECT sum(n) FROM stored WHERE ($predicate) AND ($keys) = ($sought)";
	my $misses = "SELECT count(*) FILTER (WHERE sum IS DISTINCT FROM ($lookup)) FROM $groups sought";
	my ($from_heap, $from_index, $missed, $plans) = split /^---\n/m, $node->safe_psql('postgres', <<~"SQL");
		SET enable_bitmapscan = off;
		SET enable_indexscan = off;
		$values;
		\\echo ---
		SET enable_indexscan = on;
		SET enable_seqscan = off;
		SET enable_sort = off;
		$values;
		\\echo ---
		$misses;
		\\echo ---
		EXPLAIN (COSTS OFF) $misses;
		EXPLAIN (COSTS OFF) $values;
		SQL

	return fail($name) || diag("$index is not used:\n$plans")
	  if $plans !~ /SubPlan.*Scan using $index [^\n]*\n *Index Cond.*Index Only Scan using $index /s;
	return is_deeply([ $missed, sort split /\n/, $from_index ], [ "0\n", sort split /\n/, $from_heap ], $name);
}

# stored_rows_are_there(node, test name)
#
# The heap has the rows that were stored, and each index has the heap's.
sub stored_rows_are_there
{
	my ($node, $name) = @_;

	is($node->safe_psql('postgres', 'SELECT n FROM stored ORDER BY n'), join("\n", @rows), "$name: the heap");
	for my $index (stored_indexes())
	{
		index_agrees($node, $index, "$name: order of $index");
		_values_agree($node, $index, "$name: values of $index");
	}
	return;
}

# stored_indexes_go_on(node)
#
# The indexes take more changes, and survive a crash before and after they
# retire the stored log.
sub stored_indexes_go_on
{
	my ($node) = @_;
	my $indexes = "pg_index WHERE indrelid = 'stored'::regclass";

	my (undef, undef, $error) = $node->psql('postgres', 'CALL add_rows(1500, 1500)');
	like($error, qr/violates unique constraint "packed"/, 'a key of the stored log is still unique');

	$node->safe_psql('postgres', 'CALL add_rows(1505, 2000)');
	kill_server($node);
	$node->start;
	$node->safe_psql('postgres', <<~"SQL");
		SELECT pmbtree_check(indexrelid, heapallindexed => true) FROM $indexes;
		DELETE FROM stored WHERE n % 3 = 0;
		VACUUM (INDEX_CLEANUP ON) stored;
		SELECT pmbtree_flush(indexrelid) FROM $indexes;
		CALL add_rows(2001, 2100);
		SQL
	kill_server($node);
	$node->start;
	index_agrees($node, $_, "$_ after more changes") for stored_indexes();
	return;
}

1;
