# The queries of docs/prometheus.yaml give the metrics that it declares, to a role with pg_monitor.
use strict;
use warnings;

use File::Basename qw(dirname);
use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_damage_node('node');
my $yaml = slurp_file(dirname(__FILE__) . '/../../docs/prometheus.yaml');

# The rows of one of the file's queries, as { column => value }.
sub scrape
{
	my ($name) = @_;
	my ($query, $metrics) = $yaml =~ /^$name:\n.*?^  query: \|\n(.*?)^  metrics:\n(.*?)(?:^$|\z)/ms or die "no $name";
	my @declared = $metrics =~ /^    - (\w+): \{usage: (?:LABEL|COUNTER|GAUGE), description: [\w ]+\}$/mg;
	my ($header, @lines) = split /\n/,
	  $node->safe_psql('postgres', "SET ROLE exporter;\n\\pset tuples_only off\n\\pset footer off\n$query");
	my @rows;

	is($header, join('|', @declared), "$name has the declared columns");
	@{ $rows[@rows] }{@declared} = split /\|/, $_, -1 for @lines;
	return @rows;
}

is_deeply([ $yaml =~ /^(\w+):/mg ], [qw(pmbtree_index pmbtree_server)], 'all queries are tested here');

my $files = make_samples($node, { bad => 'packed', busy => 'packed', idle => 'packed' }, flush => 1);
$node->safe_psql('postgres', 'CREATE ROLE exporter IN ROLE pg_monitor; ANALYZE');
$node->stop;
flip_bit($files->{bad}{pool}, (leaves_of($files->{bad}))[1]{start});
$node->start;
reports_damage($node, 'bad', 'page header', 'a query meets damage', 'forward');
$node->safe_psql('postgres', q{CALL add_rows('busy', 401, 403)});

my $holder = open_session($node);
$holder->query_safe('BEGIN; LOCK busy; REINDEX INDEX idle_k');
my %index = map { $_->{indexrelname} => $_ } scrape('pmbtree_index');
$holder->quit;

is_deeply([ map { $index{$_}{damage_reports_total} } qw(bad_k busy_k idle_k) ],    [ 1, 0, 0 ], 'damage');
is_deeply([ map { $index{$_}{checksum_failures_total} } qw(bad_k busy_k idle_k) ], [ 1, 0, 0 ], 'checksum failures');
is($index{idle_k}{size_bytes}, $node->safe_psql('postgres', q{SELECT pg_table_size('idle_k') - 8192}),
	'size, without the block that precedes the pool');
is(join(' ', @{ $index{busy_k} }{qw(datname schemaname relname loaded)}), 'postgres public busy 1', 'labels');
like($index{busy_k}{$_}, qr/^\d+(\.\d+)?$/, "$_ is a number")
  for grep { /_(bytes|entries|seconds|total)$/ } sort keys %{ $index{busy_k} };

my ($server) = scrape('pmbtree_server');
cmp_ok($server->{shared_bytes}, '>=', $index{busy_k}{shared_bytes}, 'memory');
is("$server->{max_memory_bytes} $server->{workers}", 2**30 . ' 1', 'its limit, and the worker');

done_testing();
