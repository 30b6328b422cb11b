#!/usr/bin/env perl
# Checks the layout of src/: that each folder includes only those below it, that
# the files of a folder call each other in no cycle, and that only cache/ looks
# at how nodes are linked.  The order is that of the map in docs/contributing.md.

use strict;
use warnings;

use Carp;

my @faults;

sub slurp
{
	my ($path) = @_;

	open my $file, '<', $path or croak "$path: $!";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub folder_of { my ($path) = @_; return (split m{/}, $path)[1]; }

my @folders = slurp('docs/contributing.md') =~ m{^\| `(\w+)/` \|}gm;
my %rank    = map { $folders[$_] => $_ } 0 .. $#folders;
my %code    = map { $_ => slurp($_) =~ s{/\*.*?\*/}{}gsr } glob 'src/*/*.[ch] src/*/*/*.[ch]';

sub check_includes
{
	my ($path) = @_;
	my $rank = $rank{ folder_of($path) };

	return push @faults, "$path: its folder is not in the map" if !defined $rank;
	for my $header (grep { $code{"src/$_"} } $code{$path} =~ /^#include "(.*)"/gm)
	{
		push @faults, "$path: $header is in a folder above"
		  if ($rank{ folder_of("src/$header") } // $rank) < $rank;
		push @faults, "$path: only hooks/dispatch.c may include $header"
		  if $header =~ m{^hooks/pre18/} && $path !~ m{^src/hooks/(?:pre18/|dispatch\.c)};
	}
	push @faults, "$path: only cache/ may follow the links between nodes"
	  if folder_of($path) ne 'cache' && $code{$path} =~ /(?:\.|->)(?:stub|latch|chain\.first|marked)\b/;
	return;
}

# For each C file, the others of its folder whose functions it names.
sub calls
{
	my (%home, %calls);

	for my $path (grep { /\.c$/ } keys %code)
	{
		$home{$_} = $path for $code{$path} =~ /^(pmb_\w+)\(/gm;
	}
	for my $path (grep { /\.c$/ } keys %code)
	{
		$calls{$path}{$_} = 1
		  for grep { defined && $_ ne $path && folder_of($_) eq folder_of($path) }
		  @home{ $code{$path} =~ /\b(pmb_\w+)/g };
	}
	return %calls;
}

# Take away the files that call no other, and those that no other calls, until only cycles are left.
sub check_cycles
{
	my %calls = calls();
	my @outside;

	do
	{
		my %called = map { %$_ } values %calls;

		@outside = grep { !$called{$_} || !grep { $calls{$_} } keys %{ $calls{$_} } } keys %calls;
		delete @calls{@outside};
	} while (@outside);
	push @faults, map { "$_: is in a cycle of calls" } sort keys %calls;
	return;
}

check_includes($_) for sort keys %code;
check_cycles();
print "$_\n" for @faults;
exit(@faults ? 1 : 0);
