# Makes formatN.tar.gz beside this file.  test/stored/make runs it.
use strict;
use warnings;

use Archive::Tar;
use File::Basename qw(dirname);
use PmbtreeDamage;
use PmbtreeStored;
use PmbtreeWal;
use PostgreSQL::Test::Utils;
use Test::More;

my $directory = dirname(__FILE__);
my $format    = $ENV{PMBTREE_FORMAT};
my $node      = start_stored_node('maker', $format);
my $rmgr      = pmbtree_rmgr($node);

$node->safe_psql('postgres', 'SELECT pg_switch_wal(); CHECKPOINT');
my $segment = $node->safe_psql('postgres', 'SELECT pg_walfile_name(pg_current_wal_lsn())');
$node->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('keep', true)");
$node->safe_psql('postgres', slurp_file("$directory/history.sql"));

# A database that cannot be copied.
$node->safe_psql('postgres', 'CREATE DATABASE source');
my $pool = $node->data_dir . '/' . $node->safe_psql('source', <<~'SQL') . '_fsm.1';
	CREATE EXTENSION pmbtree;
	CREATE TABLE t (k int PRIMARY KEY WITH (pmbtree));
	SELECT pg_relation_filepath('t_pkey');
	SQL
chmod 0, $pool;
$node->psql('postgres', 'CREATE DATABASE failed TEMPLATE source') or die 'the copy did not fail';
chmod 0600, $pool;

my $relations = stored_relations($node);
$node->stop;

my $archive = Archive::Tar->new;
my %name_of = map { $relations->{$_}{locator} => $_ } keys %$relations;
my $wal     = '';

sub add
{
	my ($name, $bytes) = @_;

	return $archive->add_data($name, $bytes, { mtime => 1, uid => 0, gid => 0, uname => '', gname => '' });
}

for my $name (sort keys %$relations)
{
	add("$name$_", slurp_file($relations->{$name}{main} . $_)) for stored_forks($name);
}

# Each record is stored after the names of its indexes.
my %missing = map { $_ => 1 } slurp_file("$directory/../../src/log/wal.h") =~ /^#define PMB_WAL_(\w+)\s+0x/mg;
for my $record (grep { $_->{rmgr} == $rmgr } read_segment($node->data_dir . "/pg_wal/$segment"))
{
	my @names = map { $name_of{ substr $record->{body}, $_, 12 } } locator_offsets($record);

	next if grep { !defined } @names;
	$wal .= pack 'C/a C L/a', "@names", @$record{qw(info body)};
	delete $missing{ wal_kind($record) };
}
add('wal', $wal);

is(join(' ', sort keys %missing), 'POOL_PAGES', 'every kind of WAL record is stored, but for the one that only 1.0 writes');
is(unpack('L', read_bytes($relations->{packed}{main}, 28, 4)), $format, "the indexes have format $format");
ok($archive->write("$directory/format$format.tar.gz", COMPRESS_GZIP), 'the archive is written');

done_testing();
