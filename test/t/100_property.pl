# Random indexes, writes and queries, compared with a heap scan and with btree.
#
# PMBTREE_LONG=1 runs more and larger cases, and PMBTREE_SEEDS=7 or 100-200 the
# given ones.  The script of a failed case is left among the logs.
use strict;
use warnings;

use FindBin;
use IPC::Run;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use PropertyCase qw(case_script);
use PropertyTypes qw(type_definitions);
use Test::More;

my $seeds = $ENV{PMBTREE_SEEDS} // ($ENV{PMBTREE_LONG} ? '1-1000' : '1-30');
my ($first, $last) = $seeds =~ /^(\d+)(?:-(\d+))?$/
  or BAIL_OUT("PMBTREE_SEEDS is neither a number nor a range: $seeds");
$last //= $first;

my $node = start_node('property', <<~'CONF');
	timezone = 'Etc/GMT-2'
	client_min_messages = warning
	enable_hashjoin = off
	enable_incremental_sort = off
	enable_material = off
	enable_memoize = off
	parallel_setup_cost = 0
	parallel_tuple_cost = 0
	min_parallel_index_scan_size = 0
	min_parallel_table_scan_size = 0
	max_parallel_workers_per_gather = 0
	restart_after_crash = on
	CONF
my $definitions =
  type_definitions() . slurp_file("$FindBin::RealBin/../lib/property.sql");
$node->safe_psql('postgres', $definitions);

# btree holds that equal bpchars have equal bytes, and fails an assertion when
# their padding differs.  pmbtree's classes keep their copy of that claim.
$node->safe_psql('postgres', <<~'SQL');
	DELETE FROM pg_amproc USING pg_opfamily f, pg_am am
	WHERE f.oid = amprocfamily AND am.oid = opfmethod AND amname = 'btree'
		AND amproclefttype = 'bpchar'::regtype AND amproc::text LIKE '%equalimage'
	SQL

my %plans_seen;

# Returns the error, if there is one.
sub run_script
{
	my ($script) = @_;
	my ($output, $errors) = ('', '');

	$node->poll_query_until('postgres', 'SELECT true');
	my $passed = IPC::Run::run(
		[ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-f', '-', $node->connstr('postgres') ],
		'<', \$script, '>', \$output, '2>', \$errors);
	return $errors || 'psql failed' if !$passed;
	$plans_seen{$_}++ for split /\n/, $output;
	return '';
}

# Some cases go on with a tree that was loaded from its pool and its log.
sub run_case
{
	my ($seed) = @_;
	my $scale = $seed > 30 && $seed % 10 == 0 ? 15 : 1;
	my @halves = case_script($seed, $scale);
	my $error = run_script($halves[0]);

	$node->restart if $seed % 7 == 0;
	$error ||= run_script($halves[1]);
	append_to_file("$PostgreSQL::Test::Utils::log_path/seed_$seed.sql",
		join '', $definitions, @halves)
	  if $error;
	return $error;
}

is(run_case($_), '', "seed $_") for $first .. $last;

if ($last - $first >= 29)
{
	cmp_ok($plans_seen{$_} // 0, '>', 0, "some plan used the index for: $_")
	  for split /\n/, $node->safe_psql('postgres', 'SELECT kind FROM plan_kinds');
}
note "$plans_seen{$_} times: $_" for grep { /[a-z]/ } sort keys %plans_seen;

done_testing();
