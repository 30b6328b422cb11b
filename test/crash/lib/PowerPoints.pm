# The control file through which a test arms one server's crash points.
# The layout is that of shim/points.c.
package PowerPoints;

use strict;
use warnings;

use Carp;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;

my %ACTIONS = (count => 0, halt => 1, stall => 2, hold => 3, fail => 4);
my $POINT   = 'Z48 L4';
my $SIZE    = 8192;

# The last visit of a rule that has none.
our $FOREVER = 2**32 - 1;

sub _named_in_source
{
	my ($macro) = @_;
	my @names = uniq sort map { slurp_file($_) =~ /\b$macro\("([^"]+)"\)/g } glob 'src/*/*.[ch]';

	return @names;
}

my @CRASHES = _named_in_source('PMB_CRASH_POINT');
my @FAULTS  = _named_in_source('PMB_INJECT_FAULT');
my @SYNCS   = qw(sync-wal sync-file sync-pool pmem-flush pmem-drain);

# The engine's crash points, and those of the shim.
sub crash_points { return (@CRASHES, @SYNCS); }
sub fault_points { return @FAULTS; }

sub new
{
	my ($class, $path) = @_;
	my $self = bless { path => $path, broken => [], reached => {} }, $class;

	append_to_file($path, "\0" x $SIZE);
	return $self;
}

# break_always(name, ...): from now on, these fail at every visit.
sub break_always
{
	my ($self, @names) = @_;

	$self->{broken} = \@names;
	return $self->arm;
}

# From now on, have small indexes meet the thresholds of large ones, and seem to be on disk.  Or not.
sub set_large
{
	my ($self, $large) = @_;

	$self->{large} = $large;
	return $self->arm;
}

sub large { my ($self) = @_; return $self->{large}; }

# arm([name => [action, first visit, last visit], ...])
#
# Disarm all other points, and count visits from zero.
sub arm
{
	my ($self, %rules) = @_;
	my $control = pack 'L', 0;
	my $visits  = $self->visits;

	$self->{reached}{$_} += $visits->{$_} for keys %$visits;
	$rules{$_} = [ 'fail', 1, $FOREVER ] for @{ $self->{broken} }, $self->large ? qw(scale-down uncached) : ();
	for my $name (crash_points(), fault_points())
	{
		my ($action, $from, $to) = @{ delete $rules{$name} // [ 'count', 0 ] };

		$control .= pack $POINT, $name, 0, $ACTIONS{$action}, $from, $to // $from;
	}
	croak "no point is named @{[ keys %rules ]}" if %rules;
	croak 'too many points' if length $control > $SIZE - 128;

	open my $file, '+<:raw', $self->{path} or croak "$self->{path}: $!";
	syswrite $file, $control or croak "$self->{path}: $!";
	close $file;
	return;
}

sub halted
{
	my ($self) = @_;

	return unpack 'L', slurp_file($self->{path});
}

# How often each point was reached since the last arm, by name.
sub visits
{
	my ($self) = @_;
	my %visits = unpack 'x4 (Z48 L x12)127', slurp_file($self->{path});

	delete $visits{''};
	return \%visits;
}

# How often a point has been reached in all.
sub reached
{
	my ($self, $name) = @_;

	return ($self->{reached}{$name} // 0) + ($self->visits->{$name} // 0);
}

1;
