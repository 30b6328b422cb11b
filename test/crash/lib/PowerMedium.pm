# What a power cut leaves of a data directory.
#
# The medium has the durable bytes of each file (see shim/shim.h).  Whatever
# differs in the file itself was not synced, and may or may not survive.
package PowerMedium;

use strict;
use warnings;

use Carp;
use Fcntl qw(:flock);
use File::Find;
use List::Util qw(min);
use PostgreSQL::Test::Utils;

my $BLOCK = 8192;
my $PAGE  = 4096;
my $LINE  = 64;

my %pieces;

# new(data directory, medium's directory, whether pools are in persistent memory)
sub new
{
	my ($class, $data, $directory, $pmem) = @_;

	mkdir $directory or croak "$directory: $!";
	return bless { data => $data, directory => $directory, pmem => $pmem }, $class;
}

# The files that the server writes, which are those in subdirectories.
sub _files
{
	my ($self) = @_;
	my @files;

	find({ no_chdir => 1, wanted => sub { push @files, $_ if -f } },
		grep { -d } glob "$self->{data}/*");
	@files = sort @files;
	return @files;
}

sub _durable_path
{
	my ($self, $path) = @_;

	return "$self->{directory}/" . ((stat $path)[1] // 'gone');
}

sub _overwrite
{
	my ($path, $bytes) = @_;

	open my $file, -e $path ? '+<:raw' : '>:raw', $path or croak "$path: $!";
	print {$file} $bytes;
	truncate $file, length $bytes or croak "$path: $!";
	close $file or croak "$path: $!";
	return;
}

sub _unit
{
	my ($self, $path) = @_;

	return $self->{pmem} && $path =~ /_fsm\.\d+$/ ? $LINE : $PAGE;
}

# The offsets of the units in which two strings of one length differ.
sub _differences
{
	my ($old, $new, $unit) = @_;
	my $changes = $old ^ $new;
	my @offsets;

	while ($changes =~ /[^\0]/g)
	{
		push @offsets, $-[0] - $-[0] % $unit;
		pos $changes = min($offsets[-1] + $unit, length $changes);
	}
	return @offsets;
}

# A file's old size, its new one, or a block boundary between them.
sub _surviving_size
{
	my ($old, $new) = @_;
	my $between = $old + $BLOCK * int(rand() * ($new - $old) / $BLOCK);

	return ($old, $new, $new, $between)[ rand 4 ];
}

# Each file has a rate of its own, since the worst cuts keep all of one file and
# nothing of another.
sub _tear
{
	my ($self, $path, $old, $new) = @_;
	my $unit = $self->_unit($path);
	my $rate = (0, 1, 0.5, rand)[ rand 4 ];
	my $size = _surviving_size(length $old, length $new);

	$_ = pack "a$size", $_ for $old, $new;
	for my $offset (_differences($old, $new, $unit))
	{
		my $kept = rand() < $rate;

		substr $old, $offset, $unit, substr($new, $offset, $unit) if $kept;
		$pieces{ $kept ? 'kept' : 'dropped' }++;
	}
	return $old;
}

# Make each file, and its durable copy, what a function returns for the two.
sub _reconcile
{
	my ($self, $survivor) = @_;
	my %stale = map { $_ => 1 } glob "$self->{directory}/*";

	for my $path ($self->_files)
	{
		my $durable = $self->_durable_path($path);
		my $old     = -e $durable ? slurp_file($durable) : undef;
		my $new     = slurp_file($path);
		my $bytes   = defined $old && $old eq $new ? $new : $survivor->($path, $old, $new);

		if (!defined $bytes)
		{
			unlink $path or croak "$path: $!";
			next;
		}
		_overwrite($path,    $bytes) if $bytes ne $new;
		_overwrite($durable, $bytes) if !defined $old || $bytes ne $old;
		delete $stale{"$durable.link"} or link $path, "$durable.link" or croak "$durable: $!";
		delete $stale{$durable};
	}
	unlink keys %stale;
	return;
}

# With the server down, make everything durable.
sub settle
{
	my ($self) = @_;

	return $self->_reconcile(sub { $_[2] });
}

# With the server down, drop or keep each unsynced piece.  A file that was never
# synced may vanish, except an init fork: core cannot recover without that.
sub cut
{
	my ($self) = @_;

	return $self->_reconcile(
		sub {
			my ($path, $old, $new) = @_;

			return if !defined $old && $path !~ /_init$/ && rand() < 0.25;
			return $self->_tear($path, $old // '', $new);
		});
}

# With the server up, make half of the pools' unsynced pieces durable, as the
# kernel or the cache may.  A cut can then leave a state between old and new.
sub write_back
{
	my ($self) = @_;

	for my $path (glob "$self->{data}/base/*/*_fsm.*")
	{
		open my $live,    '<:raw',  $path                       or next;
		open my $durable, '+<:raw', $self->_durable_path($live) or next;
		_copy_half($live, $durable, $self->_unit($path)) if flock $durable, LOCK_EX | LOCK_NB;
		close $durable or croak "$path: $!";
		close $live;
	}
	return;
}

sub _copy_half
{
	my ($live, $durable, $unit) = @_;

	sysread $durable, my $old, -s $durable;
	sysread $live,    my $new, length $old;
	for my $offset (_differences(substr($old, 0, length $new), $new, $unit))
	{
		next if rand() < 0.5;
		sysseek $durable, $offset, 0;
		syswrite $durable, $new, $unit, $offset or croak "could not write back: $!";
	}
	return;
}

# How many unsynced pieces were dropped, and how many kept, since the last call.
sub take_counts
{
	return map { delete $pieces{$_} // 0 } qw(dropped kept);
}

1;
