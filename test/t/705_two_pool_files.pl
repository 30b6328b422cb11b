# A pool of more than 1 GB, which has a second file.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

plan skip_all => 'it writes gigabytes: set PMBTREE_LONG=1' if !$ENV{PMBTREE_LONG};

my $node = start_node('node', <<~'CONF');
	autovacuum = off
	allow_in_place_tablespaces = on
	max_wal_size = 4GB
	checkpoint_timeout = 1d
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub has_files
{
	my ($count, $name) = @_;

	return is(scalar(pool_files($node, 't_k')), $count, $name);
}

sub is_whole
{
	my ($name) = @_;

	return is(query(<<~'SQL'), 't', $name);
		SELECT FROM pmbtree_check('t_k');
		SET enable_seqscan = off;
		SET enable_sort = off;
		SELECT ARRAY(SELECT k FROM t ORDER BY k) = ARRAY(SELECT generate_series(1, 260100));
		SQL
}

# With one entry in each leaf, this is just short of 1 GB.
query(<<~'SQL');
	CREATE TABLE t AS SELECT generate_series(1, 253000) AS k;
	CREATE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 4, fillfactor = 10);
	SQL
has_files(1, 'the build fits one file');

my $reader = open_session($node);
my $count  = 'SET enable_seqscan = off; SELECT count(*) FROM t WHERE k > 252000';
is($reader->query_safe($count), 1000, 'a session maps it');
query(<<~'SQL');
	INSERT INTO t SELECT generate_series(253001, 260000);
	SELECT pmbtree_flush('t_k');
	INSERT INTO t SELECT generate_series(260001, 260100);
	SQL
has_files(2, 'inserts add the second');
is($reader->query_safe($count), 8100, 'which that session reads too');
$reader->quit;

$node->stop('immediate');
$node->start;
is_whole('redo of the build and the growth');

my @old_files = pool_files($node, 't_k');
query("CREATE TABLESPACE other LOCATION ''; ALTER INDEX t_k SET TABLESPACE other; CHECKPOINT");
has_files(2, 'a move takes both files');
is_deeply([ grep { -e } @old_files ], [], 'and leaves neither');
is_whole('after the move');

@old_files = pool_files($node, 't_k');
$node->stop;
unlink $old_files[1] or die "unlink: $!";
$node->start;
like(($node->psql('postgres', "SELECT pmbtree_check('t_k')"))[2], qr/pool should have/, 'a lost second file is reported');

query('REINDEX INDEX t_k');
has_files(2, 'a build writes both');
is_whole('after REINDEX');

push @old_files, pool_files($node, 't_k');
query('DROP TABLE t; CHECKPOINT');
is_deeply([ grep { -e } @old_files ], [], 'DROP removes them');

done_testing();
