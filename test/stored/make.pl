# Makes formatN.tar.gz beside this file, for the format that the installed
# pmbtree writes.  Use the oldest supported server:
#
#   make installcheck REGRESS= ISOLATION= PROVE_TESTS=test/stored/make.pl
#
# The archive of a released format is never made again: it stands for the
# indexes and the WAL that users have.  If a change breaks its tests, the change
# is wrong.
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
my $node      = start_stored_node('maker');
my $rmgr      = pmbtree_rmgr($node);

$node->safe_psql('postgres', 'SELECT pg_switch_wal(); CHECKPOINT');
my $segment = $node->safe_psql('postgres', 'SELECT pg_walfile_name(pg_current_wal_lsn())');
$node->safe_psql('postgres', "SELECT pg_create_physical_replication_slot('keep', true)");
$node->safe_psql('postgres', slurp_file("$directory/history.sql"));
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
for my $record (grep { $_->{rmgr} == $rmgr } read_segment($node->data_dir . "/pg_wal/$segment"))
{
	my ($locator) = locator_offsets($record);
	my $index = defined $locator ? $name_of{ substr $record->{body}, $locator, 12 } : '';

	$wal .= pack 'C/a C L/a', $index, @$record{qw(info body)} if defined $index;
}
add('wal', $wal);

my $format = unpack 'L', read_bytes($relations->{packed}{main}, 28, 4);
my $path   = "$directory/format$format.tar.gz";

BAIL_OUT("$path exists, and a released format is never stored again") if -e $path;
ok($archive->write($path, COMPRESS_GZIP), "wrote $path");

done_testing();
