# Stored WAL of each format, with every kind of record, still builds its indexes.
#
# The records are spliced into this server's WAL, so that they do not depend on
# its version.  Only the indexes that each names and the horizon are changed.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeStored;
use PmbtreeWal;
use Test::More;

my @COMMON_KINDS = qw(APPEND EXTEND RETIRE RESET_POOL CONFLICT WAIT_FOR_SCANS FORGET_DATABASE);
my %OWN_KINDS    = (1 => ['POOL_PAGES'], 2 => [qw(SPARSE_PAGES APPEND_LEAVES BUNDLES REMOVE_DIRECTORY)]);

# A stopped server that has the stored table but none of its indexes' files, its WAL segment, and the stored records for it.
sub prepare
{
	my ($name, $format) = @_;
	my $node = start_stored_node($name, $format);
	my $rmgr = pmbtree_rmgr($node);
	my ($relations, $segment) = stop_for_stored_files($node);

	# A standby refuses the wal_level that pg_resetwal has noted.
	$node->start;
	$node->stop;

	put_stored_files($relations, 'stored');
	for my $index (stored_indexes())
	{
		unlink($relations->{$index}{main} . $_) or die "unlink: $!" for stored_forks($index);
	}

	my @fields = unpack '(C/a C L/a)*', stored_file('wal');
	my $horizon = read_bytes($segment, 8, 8) | pack 'Q', 0xffffff;    # the end of the segment
	my @records;

	while (my ($names, $info, $body) = splice @fields, 0, 3)
	{
		my $record = { xid => 0, info => $info, rmgr => $rmgr, body => $body };
		my @names  = split ' ', $names;

		substr $record->{body}, $_, 12, $relations->{ shift @names }{locator} for locator_offsets($record);
		substr $record->{body}, main_data_offset($record), 8, $horizon if wal_kind($record) eq 'RETIRE';
		push @records, $record;
	}
	return $node, $segment, @records;
}

sub replay
{
	my ($format) = @_;
	my ($node, $segment, @records) = prepare('replay', $format);
	my %stored = map { wal_kind($_) => 1 } @records;
	is(join(' ', grep { !$stored{$_} } @COMMON_KINDS, @{ $OWN_KINDS{$format} }), '', 'every kind of record is stored');
	my ($start, $end) = append_to_segment($segment, @records);

	my @directories = map { $node->data_dir . '/base/' . unpack '@' . main_data_offset($_) . ' L', $_->{body} }
	  grep { wal_kind($_) eq 'REMOVE_DIRECTORY' } @records;
	mkdir $_ or die "mkdir: $!" for @directories;

	# Only a hot standby acts on every kind.
	$node->set_standby_mode;
	$node->start;
	$node->poll_query_until('postgres', "SELECT pg_last_wal_replay_lsn() >= '$end'") or die 'replay did not finish';
	stored_rows_are_there($node, 'replayed');
	ok(!-e $_, 'the directory of a database that was never created is removed') for @directories;

	# The last number of a record that changes no file shows in its description.
	my %last_number = (CONFLICT => 12, WAIT_FOR_SCANS => 8, FORGET_DATABASE => 0);
	my @expected;
	for my $record (grep { defined $last_number{ wal_kind($_) } } @records)
	{
		my $offset = main_data_offset($record) + $last_number{ wal_kind($record) };

		push @expected, wal_kind($record) . '|' . unpack "\@$offset L", $record->{body};
	}
	is($node->safe_psql('postgres', <<~"SQL"), join("\n", @expected), 'the other records are read as they were written');
		SELECT record_type, substring(description FROM '\\d+\$') FROM pg_get_wal_records_info('$start', '$end')
		WHERE record_type IN ('CONFLICT', 'WAIT_FOR_SCANS', 'FORGET_DATABASE') ORDER BY start_lsn
		SQL

	ok($node->safe_psql('postgres', <<~"SQL"), 'leaves are merged too');
		SELECT count(*) FROM pg_get_wal_records_info('$start', '$end') WHERE description ~ 'replace ([2-9]|1\\d) leaves'
		SQL

	$node->promote;
	stored_indexes_go_on($node);
	$node->stop;
	return;
}

sub refuse_later_format
{
	my ($format) = @_;
	my ($node, $segment, @records) = prepare('later', $format);
	my ($extend) = grep { wal_kind($_) eq 'EXTEND' } @records;
	my $later = $format + 1;

	substr $extend->{body}, index($extend->{body}, 'MBMP') + 4, 4, pack 'L', $later;
	append_to_segment($segment, @records);
	$node->set_standby_mode;
	$node->start(fail_ok => 1);
	ok($node->wait_for_log(qr/FATAL: +WAL for index "[^"]+" has format version $later, but/), 'recovery stops');
	$node->wait_for_log(qr/database system is shut down/);
	$node->stop('immediate', fail_ok => 1);
	return;
}

subtest "format $_", \&replay, $_ for stored_formats();
subtest 'a later format', \&refuse_later_format, (stored_formats())[-1];

done_testing();
