# A chain of incremental backups, taken under writes, combines into a whole.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'incremental backup needs PostgreSQL 17'
  if PostgreSQL::Test::Cluster->new('probe')->pg_version < 17;

my $source = start_node('source', <<~'CONF');
	summarize_wal = on
	pmbtree.version_age = 1s
	wal_keep_size = 256MB
	CONF
my $backups = $source->backup_dir;
$source->safe_psql('postgres',
	table_sql('t', 20_000) . table_sql('quiet', 20_000));
my $churn = start_churn($source);
$source->backup(0);

# Only the pool holds these changes by the time of the next backup.
for my $n (1, 2)
{
	$source->safe_psql('postgres',
		    rows_sql('quiet', 2000)
		  . table_sql("new$n", 2000)
		  . "SELECT pmbtree_flush('quiet_k'), pmbtree_flush('quiet_s')");
	await_churn($source);
	$source->backup($n,
		backup_options =>
		  [ '--incremental' => "$backups/" . ($n - 1) . '/backup_manifest' ]);
}
stop_churn($churn, 'writers');

command_ok(
	[
		'pg_combinebackup', '--no-sync',
		'--output' => "$backups/combined",
		map { "$backups/$_" } 0 .. 2
	],
	'pg_combinebackup');
command_ok([ 'pg_verifybackup', "$backups/combined" ], 'pg_verifybackup');

my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($source, 'combined');
$restored->start;
is( table_digest($restored, 'quiet'),
	table_digest($source,   'quiet'),
	'rows of the last backup');
table_agrees($restored, $_, 'combined') for qw(t quiet new1 new2);

done_testing();
