# Base backups taken under writes, and the tools that verify files.
use strict;
use warnings;

use Digest::MD5 qw(md5_hex);
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node(
	'source',
	"pmbtree.version_age = 1s\nwal_keep_size = 256MB",
	extra => ['--data-checksums']);
$source->safe_psql('postgres',
	table_sql('t', 40_000) . table_sql('u', 4000, 'UNLOGGED'));
my @pool = map { pool_files($source, $_) } qw(t_k t_s);

# The copy is slow, so that retirements and checkpoints fall between its files.
my $churn = start_churn($source, 't', 'checkpoint@1' => 'CHECKPOINT');
command_checks_all(
	[
		'pg_basebackup', '--no-sync', '--checkpoint=fast', '--max-rate=12M',
		'--dbname' => $source->connstr,
		'--pgdata' => $source->backup_dir . '/slow'
	],
	0,
	[qr/\A\z/],
	[qr/\A\z/],
	'pg_basebackup finds no bad checksum');
stop_churn($churn, 'writers');
command_ok([ 'pg_verifybackup', $source->backup_dir . '/slow' ],
	'pg_verifybackup');
$source->stop;

sub source_pool
{
	return [ map { (stat)[9] . ' ' . md5_hex(slurp_file($_)) } @pool ];
}

my $untouched = source_pool();
my $restored  = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($source, 'slow');
$restored->start;
table_agrees($restored, 't', 'restored');
$restored->safe_psql('postgres',
	    rows_sql('t', 10_000)
	  . rows_sql('u', 1000)
	  . "SELECT pmbtree_flush('t_k'); REINDEX INDEX t_s");
table_agrees($restored, $_, 'written after the restore') for qw(t u);
$restored->stop;
cmp_ok(scalar @pool, '>=', 2, 'the source has pool files');
is_deeply(source_pool(), $untouched, 'the restored server left them alone');

command_ok([ 'pg_checksums', '--no-sync', $_, '--pgdata' => $source->data_dir ],
	"pg_checksums $_")
  for qw(--check --disable --enable --check);
is_deeply(source_pool(), $untouched, 'pg_checksums wrote nothing to the pool');
$source->start;
table_agrees($source, 't', 'after enabling checksums');

done_testing();
