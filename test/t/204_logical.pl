# Logical replication out of and into indexed tables, under sustained writes.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = start_node('publisher', undef, allows_streaming => 'logical');
my $subscriber = start_node('subscriber', 'pmbtree.version_age = 1s');
my $source     = $publisher->connstr('postgres');
my $identity   = 'ALTER TABLE t ADD id serial PRIMARY KEY;';

# With no key, PostgreSQL 18 looks rows up through an index like these.
my $keyless = 'ALTER TABLE keyless REPLICA IDENTITY FULL;';

$publisher->safe_psql('postgres',
	    table_sql('t', 20_000)
	  . table_sql('keyless', 1000)
	  . "$identity $keyless CREATE PUBLICATION p FOR ALL TABLES");
my $churn = start_churn($publisher);

$subscriber->safe_psql('postgres',
	    table_sql('t', 0)
	  . table_sql('keyless', 0)
	  . "$identity $keyless CREATE SUBSCRIPTION s CONNECTION \$\$$source\$\$ PUBLICATION p"
);
$subscriber->wait_for_subscription_sync($publisher, 's');
table_agrees($subscriber, 't', 'after the initial copy');

sub private_kilobytes
{
	my ($pid) = @_;

	return (slurp_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m)[0];
}

my $apply = $subscriber->safe_psql('postgres',
	'SELECT pid FROM pg_stat_subscription WHERE relid IS NULL');
my $before = private_kilobytes($apply);
for (1 .. 5)
{
	$publisher->safe_psql('postgres', rows_sql('t', 10_000));
	$publisher->wait_for_catchup('s');
}
SKIP:
{
	skip 'ASan holds on to freed memory', 1 if $ENV{PMBTREE_SANITIZE};
	cmp_ok(private_kilobytes($apply) - $before,
		'<', 2048, 'the apply worker keeps up in constant memory');
}

$publisher->safe_psql('postgres', <<~'SQL');
	UPDATE keyless SET k = -k WHERE k < 200000;
	DELETE FROM keyless WHERE k > 800000;
	SQL
kill_server($subscriber);
$subscriber->start;
await_churn($publisher);
stop_churn($churn, 'writers');
$publisher->wait_for_catchup('s');

for my $table (qw(t keyless))
{
	is( table_digest($subscriber, $table),
		table_digest($publisher,  $table),
		"rows of $table");
	table_agrees($subscriber, $table, 'subscriber');
}
table_agrees($publisher, 't', 'publisher');

$publisher->safe_psql('postgres', 'TRUNCATE t;' . rows_sql('t', 1000));
$publisher->wait_for_catchup('s');
is( table_digest($subscriber, 't'),
	table_digest($publisher,  't'),
	'rows after TRUNCATE');
table_agrees($subscriber, 't', 'truncated');

# On 16 and 17 a switch would leave the apply worker only sequential scans.
$subscriber->safe_psql('postgres', 'CREATE INDEX t_btree ON t (k); CREATE INDEX keyless_btree ON keyless (k)');
is( $subscriber->safe_psql('postgres', q{SELECT index FROM pmbtree_advise() WHERE reason LIKE '%no key%'}),
	$subscriber->pg_version->major =~ /^1[67]$/ ? 'keyless_btree' : '',
	'the advisor keeps the btree that finds the rows of a table with no key');

done_testing();
