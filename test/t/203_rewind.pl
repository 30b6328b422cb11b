# pg_rewind turns a primary that wrote on after a failover into a standby.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $old = start_node('old', "wal_keep_size = 256MB\nhot_standby_feedback = on");
$old->safe_psql('postgres',
	join '', map { table_sql($_, 10_000) } qw(t only_old only_new));
my $churn = start_churn($old);
my $new   = start_standby($old, 'new');

# Versions that are live at the checkpoint are retired on one side only.
$old->safe_psql('postgres', 'CHECKPOINT');
catch_up($new, $old);
$new->promote;
for ([ $old, 'old' ], [ $new, 'new' ])
{
	my ($node, $side) = @$_;

	$node->safe_psql('postgres',
		    rows_sql("only_$side", 10_000)
		  . "SELECT pmbtree_flush('only_${side}_k');"
		  . table_sql("made_on_$side", 4000));
}
stop_churn($churn, 'writers on the old primary');
$old->stop('immediate');

# pg_rewind first recovers the old primary, in single-user mode.
$churn = start_churn($new);
$new->safe_psql('postgres', 'CHECKPOINT');
command_ok(
	[
		'pg_rewind', '--no-sync',
		'--target-pgdata' => $old->data_dir,
		'--source-server' => $new->connstr('postgres')
	],
	'pg_rewind');
$old->append_conf('postgresql.conf',
	"primary_slot_name = ''\nport = " . $old->port);
$old->enable_streaming($new);
$old->start;
stop_churn($churn, 'writers on the new primary');
catch_up($old, $new);

for my $table (qw(t only_old only_new made_on_new))
{
	is(table_digest($old, $table), table_digest($new, $table), "rows of $table");
	table_agrees($old, $table, 'rewound');
}

$new->stop;
$old->promote;
$old->safe_psql('postgres', rows_sql('only_old', 10_000));
table_agrees($old, 'only_old', 'promoted again');

done_testing();
