# Blocks that the kernel really cannot read.
#
# Btrfs answers EIO for data that fails its checksum, so a block is spoiled by
# changing a bit of it in the file system's image.  See scripts/lib/disks.sh.
package PmbtreeBadBlock;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use PmbtreeDamage;
use PostgreSQL::Test::Utils;

our @EXPORT = qw(spoil_block mend_block is_unreadable);

my $PAGE          = 4096;
my $FS_IOC_FIEMAP = 0xc020660b;

sub _image { return "$ENV{PMBTREE_BTRFS}.img" }

sub _uncache
{
	my ($path) = @_;

	return system_or_bail('dd', "of=$path", 'conv=notrunc,fsync', qw(oflag=nocache count=0 status=none));
}

# Where a byte of a synced file is in the image.
sub _place_in_image
{
	my ($path, $offset) = @_;
	my $request = pack 'Q2 L4 x56', $offset, $PAGE, 0, 0, 1, 0;

	open my $file, '<', $path or croak "open $path: $!";
	ioctl $file, $FS_IOC_FIEMAP, $request or croak "map $path: $!";
	close $file;
	my ($start, $address) = unpack 'x32 Q2', $request;
	$address += $offset - $start;

	my ($chunks) = run_command([ qw(btrfs inspect-internal dump-tree -t chunk), _image() ]);
	while ($chunks =~ /CHUNK_ITEM (\d+)\).*?length (\d+).*?stripe 0 devid \d+ offset (\d+)/sg)
	{
		return $3 + $address - $1 if $address >= $1 && $address < $1 + $2;
	}
	croak "no chunk has byte $offset of $path";
}

sub is_unreadable
{
	my ($block) = @_;

	open my $file, '<:raw', $block->{path} or croak "open $block->{path}: $!";
	sysseek $file, $block->{offset}, 0;
	my $failed = !defined sysread($file, my $bytes, $PAGE) && $!{EIO};
	close $file;

	# That may have read its neighbours into one folio with it.
	_uncache($block->{path});
	return $failed;
}

# spoil_block(path, offset): returns the block.  Nobody may be using the file, though it may be mapped.
sub spoil_block
{
	my ($path, $offset) = @_;
	my $bytes = read_bytes($path, $offset, $PAGE);

	# A hole takes the page out of the mappings, which would keep it in the cache.
	system_or_bail(qw(fallocate --punch-hole --offset), $offset, '--length', $PAGE, $path);
	write_bytes($path, $offset, $bytes);
	system_or_bail(qw(sync --file-system), $path);

	my $block = { path => $path, offset => $offset, place => _place_in_image($path, $offset) };
	read_bytes(_image(), $block->{place}, $PAGE) eq $bytes or croak "the image has other bytes for $path";
	flip_bit(_image(), $block->{place});
	_uncache($path);
	is_unreadable($block) or croak "byte $offset of $path can still be read";
	return $block;
}

# Make a block readable again, which nothing has overwritten.
sub mend_block
{
	my ($block) = @_;

	is_unreadable($block) or croak "byte $block->{offset} of $block->{path} has been overwritten";
	return flip_bit(_image(), $block->{place});
}

1;
