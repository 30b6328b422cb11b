# Reading a WAL segment, and adding records to one.  The framing is core's, and
# the same in PostgreSQL 15 to 19.
#
# A record is { xid, info, rmgr, body }, where the body is all that follows the
# XLogRecord: the headers of the blocks and of the main data, then their data.
package PmbtreeWal;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use PmbtreeDamage;
use PostgreSQL::Test::Utils;

our @EXPORT = qw(
  pmbtree_rmgr
  wal_kind
  read_segment
  append_to_segment
  main_data_offset
  locator_offsets
);

my $BLOCK         = 8192;
my $LONG_HEADER   = 40;
my $SHORT_HEADER  = 24;
my $RECORD_HEADER = 24;

sub pmbtree_rmgr
{
	my ($node) = @_;

	return $node->safe_psql('postgres',
		"SELECT rm_id FROM pg_get_wal_resource_managers() WHERE rm_name = 'pmbtree'");
}

sub wal_kind
{
	my ($record) = @_;
	my @kinds = qw(APPEND EXTEND RETIRE RESET_POOL POOL_PAGES CONFLICT WAIT_FOR_SCANS FORGET_DATABASE
	  REMOVE_DIRECTORY SPARSE_PAGES APPEND_LEAVES BUNDLES);

	return $kinds[ $record->{info} >> 4 ];
}

sub _aligned { my ($length) = @_; return ($length + 7) & ~7 }

# read_segment(path)
#
# The records of a segment that begins with a whole one.
sub read_segment
{
	my ($path) = @_;
	my ($first, @others) = unpack "(a$BLOCK)*", slurp_file($path);
	my $stream = join '', substr($first, $LONG_HEADER), map { substr $_, $SHORT_HEADER } @others;
	my ($at, @records) = 0;

	while (my $length = unpack 'L', substr $stream, $at, 4)
	{
		my %record;

		@record{qw(xid info rmgr body)} = unpack 'x4 L x8 C2 x6 a*', substr $stream, $at, $length;
		push @records, \%record;
		$at += _aligned($length);
	}
	return @records;
}

# append_to_segment(path, records...)
#
# The segment must have been begun by pg_resetwal, so that writing its records
# again changes none.  Returns the LSNs at which its records begin and end.
sub append_to_segment
{
	my ($path, @records) = @_;
	my $bytes = read_bytes($path, 0, $LONG_HEADER);
	my ($magic, $timeline, $base) = unpack 'S x2 L Q', $bytes;
	my $previous   = 0;
	my $begin_page = sub {
		my ($continued) = @_;

		return if length($bytes) % $BLOCK != 0;
		$bytes .= pack 'S2 L Q L x4', $magic, $continued ? 1 : 0, $timeline, $base + length $bytes, $continued;
	};

	for my $record (read_segment($path), @records)
	{
		my $body   = $record->{body};
		my $header = pack 'L2 Q C2 x2', $RECORD_HEADER + length $body, $record->{xid}, $previous,
		  @$record{qw(info rmgr)};
		my $rest   = $header . pack('L', crc32c(0, $body . $header)) . $body;

		$begin_page->(0);
		$previous = $base + length $bytes;
		while ($rest ne '')
		{
			$begin_page->(length $rest);
			$bytes .= substr $rest, 0, $BLOCK - length($bytes) % $BLOCK, '';
		}
		$bytes .= "\0" x (_aligned(length $bytes) - length $bytes);
	}
	length $bytes <= -s $path or croak 'the records do not fit one segment';
	write_bytes($path, 0, $bytes);
	return map { sprintf '%X/%X', $_ >> 32, $_ & 0xffffffff } $base + $LONG_HEADER, $base + length $bytes;
}

# Where the main data is in a record's body, and where its blocks' locators are.
sub _layout
{
	my ($body) = @_;
	my ($at, $end, @locators) = (0, length $body);

	while ($at < $end)
	{
		my ($id, $flags, $length) = unpack "\@$at C2 S", "$body\0\0";

		return length($body) - unpack("\@$at x C", $body), @locators if $id == 255;
		return length($body) - unpack("\@$at x L", $body), @locators if $id == 254;
		croak 'the record has a page image' if $flags & 0x10;
		push @locators, $at + 4 unless $flags & 0x80;
		$at  += $flags & 0x80 ? 8 : 20;
		$end -= $length;
	}
	return length($body), @locators;
}

sub main_data_offset
{
	my ($record) = @_;

	return (_layout($record->{body}))[0];
}

# The places in the body of a pmbtree record that name an index.
sub locator_offsets
{
	my ($record) = @_;
	my ($main_data, @locators) = _layout($record->{body});

	return if wal_kind($record) =~ /FORGET_DATABASE|REMOVE_DIRECTORY/;
	return @locators ? @locators : $main_data;
}

1;
