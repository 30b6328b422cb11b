# Reading and damaging the files of an index, and seeing what queries make of it.
#
# A sample is a table NAME with a column k and an index NAME_k.  The layouts
# here are those of src/pool and src/log on a little-endian machine.
package PmbtreeDamage;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use File::Basename qw(dirname);
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(
  start_damage_node
  make_samples
  read_bytes
  write_bytes
  flip_bit
  crc32c
  leaves_of
  leaf_items
  live_log_blocks
  reseal_entry
  reseal_leaf
  reseal_log_block
  reseal_meta
  try_sample
  reports_damage
  sample_works
);

my $PAGE  = 4096;
my $BLOCK = 8192;

# start_damage_node(name, [settings], [checksums => 1])
#
# A server that leaves logs live and tables alone, with the functions of damage.sql.
sub start_damage_node
{
	my ($name, $settings, %option) = @_;
	my ($help) = run_command([ 'initdb', '--help' ]);
	my @extra =
	  $option{checksums} ? '--data-checksums' : $help =~ /(--no-data-checksums)/;
	my $node = start_node($name, <<~'CONF' . ($settings // ''), extra => \@extra);
		autovacuum = off
		pmbtree.version_age = 1d
		statement_timeout = 60s
		CONF

	$node->safe_psql('postgres', slurp_file(dirname(__FILE__) . '/damage.sql'));
	return $node;
}

# make_samples(node, { name => kind, ... }, [flush => 1])
#
# Returns each one's files: { name => { main => path, pool => path } }.  Unless
# it is flushed, a sample's log has live records of every type.
sub make_samples
{
	my ($node, $kinds, %option) = @_;
	my $script = '';
	my %files;

	for my $name (sort keys %$kinds)
	{
		$script .= <<~"SQL";
			CALL make_sample('$name', '$kinds->{$name}');
			VACUUM (INDEX_CLEANUP ON) $name;
			CALL add_rows('$name', 301, 400);
			SELECT '$name', pg_relation_filepath('${name}_k');
			SQL
		$script .= "SELECT FROM pmbtree_flush('${name}_k');\n" if $option{flush};
	}
	for (grep { /\|/ } split /\n/, $node->safe_psql('postgres', $script))
	{
		my ($name, $path) = split /\|/;

		$path = $node->data_dir . "/$path";
		$files{$name} = { main => $path, pool => "${path}_fsm.1" };
	}
	return \%files;
}

sub read_bytes
{
	my ($path, $offset, $length) = @_;
	my $bytes;

	open my $file, '<:raw', $path or croak "open $path: $!";
	seek $file, $offset, 0;
	read($file, $bytes, $length) == $length or croak "$path ends early";
	close $file;
	return $bytes;
}

sub write_bytes
{
	my ($path, $offset, $bytes) = @_;

	open my $file, '+<:raw', $path or croak "open $path: $!";
	seek $file, $offset, 0;
	print {$file} $bytes;
	close $file or croak "write $path: $!";
	return;
}

# flip_bit(path, offset, [bit])
sub flip_bit
{
	my ($path, $offset, $bit) = @_;

	return write_bytes($path, $offset,
		read_bytes($path, $offset, 1) ^ chr(1 << ($bit // 0)));
}

sub _crc_of_byte
{
	my ($crc) = @_;

	$crc = $crc >> 1 ^ ($crc & 1) * 0x82f63b78 for 1 .. 8;
	return $crc;
}

my @crc_table = map { _crc_of_byte($_) } 0 .. 255;

# As pmb_crc.
sub crc32c
{
	my ($seed, $bytes) = @_;
	my $crc = $seed ^ 0xffffffff;

	$crc = $crc >> 8 ^ $crc_table[ ($crc ^ $_) & 255 ] for unpack 'C*', $bytes;
	return $crc ^ 0xffffffff;
}

# leaves_of(files)
#
# The published leaves in key order.  "entry" and "start" are the offsets in the
# pool of a leaf's directory entry and of its page.
sub leaves_of
{
	my ($files) = @_;
	my @leaves;
	my $spread = unpack('x4 L', read_bytes($files->{pool}, 0, 8)) != 1;

	for (my $id = $spread ? 1 : 8; $id != 0; $id = $leaves[-1]{next})
	{
		my $rank = $id % 256 - 8;
		my ($page, $cell) =
		  $spread && $id < 256 ? ($id - $id % 32, $id % 32) : ($id - $id % 256 + int($rank / 31), 1 + $rank % 31);
		my %leaf = (id => $id, entry => $page * $PAGE + $cell * 128);

		@leaf{qw(count low page next fence_page nsorted width prefix fence_size)} =
		  unpack 'S2 x52 L3 S C2 S', read_bytes($files->{pool}, $leaf{entry}, 128);
		push @leaves, { %leaf, start => $leaf{page} * $PAGE };
	}
	return @leaves;
}

# leaf_items(files, leaf)
#
# For each slot, its length and the offsets in the pool of its item, its
# fingerprint and, unless the leaf is packed, its pointer.
sub leaf_items
{
	my ($files, $leaf) = @_;
	my ($start, $width) = @$leaf{qw(start width)};
	my $page  = read_bytes($files->{pool}, $start, $PAGE);
	my $end   = unpack 'x12 S', $page;
	my $slots = int(4080 / ($width + 1));
	my @items;

	$slots = 320 if $slots > 320;
	for my $slot (0 .. $leaf->{count} - 1)
	{
		my $group   = 16 + 3 * ($slot - $slot % 16);
		my $pointer = $group + 16 + 2 * ($slot % 16);
		my $offset  = $width ? 16 + $slots + $slot * $width : unpack "x$pointer S", $page;

		push @items,
		  { offset      => $start + $offset,
			length      => $width || $end - $offset,
			fingerprint => $start + ($width ? 16 + $slot : $group + $slot % 16),
			pointer     => $width ? undef : $start + $pointer };
		$end = $offset;
	}
	return @items;
}

# live_log_blocks(files)
#
# The blocks with live records, as { start => offset, used => bytes }.
sub live_log_blocks
{
	my ($files) = @_;
	my ($retired, $nblocks) = unpack 'x40 Q x8 L', read_bytes($files->{main}, 0, 64);
	my @blocks;

	for my $start (map { $_ * $BLOCK } 1 .. $nblocks - 1)
	{
		my ($used, $version) = unpack 'x12 S x18 Q', read_bytes($files->{main}, $start, 40);

		push @blocks, { start => $start, used => $used } if $version > $retired;
	}
	return @blocks;
}

# The reseal functions make checksums agree with what has been changed.
sub reseal_entry
{
	my ($files, $leaf) = @_;
	my ($fill, $dead, $shape) =
	  unpack 'a6 x2 a40 x8 a72', read_bytes($files->{pool}, $leaf->{entry}, 128);
	my @crcs = map { crc32c($leaf->{id}, $_) } $fill, $dead, $shape;

	return write_bytes($files->{pool}, $leaf->{entry},
		pack 'a6 S a40 L2 a72', $fill, $crcs[0] & 0xffff, $dead, @crcs[ 1, 2 ], $shape);
}

sub reseal_leaf
{
	my ($files, $leaf) = @_;
	my ($slot,  $sum)  = (0, 0);

	for my $item (leaf_items($files, $leaf))
	{
		my $seed = $slot++ << 8 | ord read_bytes($files->{pool}, $item->{fingerprint}, 1);

		next if $item->{length} <= 0 || $item->{offset} + $item->{length} > $leaf->{start} + $PAGE;
		$sum += crc32c($seed, read_bytes($files->{pool}, @$item{qw(offset length)}));
	}
	write_bytes($files->{pool}, $leaf->{entry} + 4, pack 'S', $sum & 0xffff);
	return reseal_entry($files, $leaf);
}

sub reseal_log_block
{
	my ($files, $block) = @_;
	my ($header, $records) = unpack 'x24 a28 x4 a*',
	  read_bytes($files->{main}, @$block{qw(start used)});

	return write_bytes($files->{main}, $block->{start} + 52, pack 'L', crc32c(0, $header . $records));
}

sub reseal_meta
{
	my ($files) = @_;

	return write_bytes($files->{main}, 60, pack 'L', crc32c(0, read_bytes($files->{main}, 24, 36)));
}

# try_sample(node, name, [steps])
#
# Returns { step => outcome }, where an outcome is "ok", "wrong rows", or an
# error as "SQLSTATE: message / detail / hint".  Dies if the connection is lost.
sub try_sample
{
	my ($node, $name, @steps) = @_;

	@steps = qw(forward backward lookups bitmap check insert flush) if !@steps;
	return {
		map { split /\|/, $_, 2 } split /\n/,
		$node->safe_psql('postgres', join '', map { "SELECT '$_', try('$name', '$_');\n" } @steps)
	};
}

# reports_damage(node, name, pattern of the detail, test name, [steps])
#
# One test: each step, by default a scan and the check, names the index as
# corrupted and says to REINDEX it.
sub reports_damage
{
	my ($node, $name, $detail, $test, @steps) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $outcomes = try_sample($node, $name, @steps ? @steps : qw(forward check));
	my $report = qr{^XX002: index "${name}_k" is corrupted / .*$detail.* / Please REINDEX it\.$};

	return ok(!grep({ $_ !~ $report } values %$outcomes), $test) || diag explain $outcomes;
}

# sample_works(node, name, test name)
#
# One test: every step succeeds.
sub sample_works
{
	my ($node, $name, $test) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $outcomes = try_sample($node, $name);

	return is_deeply($outcomes, { map { $_ => 'ok' } keys %$outcomes }, $test);
}

1;
