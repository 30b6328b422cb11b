# CREATE DATABASE copies indexes under both strategies.  The copies have the OIDs
# of their sources, and must share nothing else with them.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	allow_in_place_tablespaces = on
	pmbtree.version_age = 1s
	CONF
my $standby = start_standby($primary, 'standby');
my @logged  = qw(t elsewhere);

$primary->safe_psql('postgres',
	"CREATE TABLESPACE $_ LOCATION ''") for qw(one two);
$primary->safe_psql('postgres', table_sql('t', 2000) . 'CREATE DATABASE source');
$primary->safe_psql('source',
	    'CREATE EXTENSION pmbtree;'
	  . table_sql('t',          10_000)
	  . table_sql('unlogged_t', 2000, 'UNLOGGED')
	  . table_sql('dropped',    2000)
	  . 'DROP TABLE dropped; SET default_tablespace = one;'
	  . table_sql('elsewhere', 2000));
my $churn = start_churn($primary);

my %options = (
	by_wal  => 'STRATEGY wal_log TABLESPACE two',
	by_file => 'STRATEGY file_copy');
for my $copy (sort keys %options)
{
	# The source has a live log, and buffered entries on both servers.
	catch_up($standby, $primary);
	index_agrees($standby, 't_k', 'source on the standby', 'source');
	$primary->safe_psql('source', rows_sql('t', 1000) . rows_sql('unlogged_t', 500));
	$primary->safe_psql('postgres',
		"CREATE DATABASE $copy TEMPLATE source $options{$copy}");
	is( table_digest($primary, 'unlogged_t', $copy),
		table_digest($primary, 'unlogged_t', 'source'),
		"$copy: unlogged rows");
	$primary->safe_psql($_, rows_sql('t', 3000)) for $copy, 'source';
	table_agrees($primary, $_, $copy, $copy) for @logged, 'unlogged_t';
	catch_up($standby, $primary);
	table_agrees($standby, $_, "$copy on the standby", $copy) for @logged;
}
table_agrees($primary, 't', 'source', 'source');
stop_churn($churn, 'writers in another database');

# Core has made the directories by the time that a pool turns out unreadable.
sub database_directories
{
	my ($node) = @_;

	return [ glob $node->data_dir . '/{base,pg_tblspc/*/*}/[0-9]*' ];
}

my @before = map { database_directories($_) } $primary, $standby;
my ($unreadable) = pool_files($primary, 'elsewhere_k', 'source');
chmod 0, $unreadable;
my (undef, undef, $error) =
  $primary->psql('postgres', 'CREATE DATABASE failed TEMPLATE source');
chmod 0600, $unreadable;
like($error, qr/could not map file .*Permission denied/, 'a copy that fails');
$primary->safe_psql('postgres', 'CHECKPOINT');
catch_up($standby, $primary);
is_deeply([ map { database_directories($_) } $primary, $standby ],
	\@before, 'leaves no directory on either server');

# No tree of the source is in memory, and only the WAL can bring back the copy.
$primary->restart;
$primary->safe_psql('postgres', 'CREATE DATABASE cold TEMPLATE source');
my @pool = pool_files($primary, 't_k', 'cold');
kill_server($primary);
ok(scalar unlink(@pool), 'lose the copied pool in a crash');
$primary->start;
$primary->safe_psql('cold', rows_sql('unlogged_t', 1000));
table_agrees($primary, $_, 'cold, crashed', 'cold') for qw(t unlogged_t);
index_agrees($primary, 't_k', "$_, crashed", $_) for sort keys %options;
catch_up($standby, $primary);
table_agrees($standby, 't', 'cold on the standby', 'cold');

done_testing();
