# Barman's full and incremental backups by rsync, taken under writes, restore.
# PMBTREE_LONG=1 adds its other method, which calls pg_basebackup.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node('source', undef, extra => ['--data-checksums']);
my $home   = $source->basedir . '/barman';
my $user   = getpwuid $>;
my $server = $source->connstr('postgres');

mkdir $_ or die "mkdir $_: $!" for $home, "$home/s", "$home/s/incoming";
append_to_file("$home/$_.conf", <<~"CONF") for qw(postgres local-rsync);
	[barman]
	barman_user = $user
	barman_home = $home
	log_file = $home/log

	[s]
	conninfo = $server
	backup_method = $_
	backup_options = concurrent_backup
	archiver = on
	immediate_checkpoint = true
	CONF

sub barman
{
	my ($method, @arguments) = @_;

	return $source->command_ok([ 'barman', "--config=$home/$method.conf", @arguments ], "$method: barman $arguments[0]");
}

$source->append_conf('postgresql.conf', <<~"CONF");
	archive_mode = on
	archive_command = 'cp %p $home/%f && mv $home/%f $home/s/incoming'
	CONF
$source->restart;
$source->safe_psql('postgres', table_sql('t', 4000) . table_sql('quiet', 4000) . 'SELECT pg_switch_wal()');
await($source, 'SELECT archived_count > 0 FROM pg_stat_archiver');
barman('local-rsync', 'archive-wal', 's');

# Recover the last backup, and no later WAL.
sub restores
{
	my ($method) = @_;
	my $restored = PostgreSQL::Test::Cluster->new($method);

	barman($method, 'recover', '--target-immediate', '--target-action=promote', 's', 'last', $restored->data_dir);
	$restored->append_conf('postgresql.conf', 'port = ' . $restored->port);
	$restored->start;
	await($restored, 'SELECT NOT pg_is_in_recovery()');
	is(table_digest($restored, 'quiet'), table_digest($source, 'quiet'), "$method: rows");
	table_agrees($restored, $_, $method) for qw(t quiet);
	$restored->stop;
	return;
}

my $churn = start_churn($source);
if ($ENV{PMBTREE_LONG})
{
	barman('postgres', 'backup', '--wait', 's');
	restores('postgres');
}

# rsync goes by sizes and times, which stores to one mapped page need not change.
my $writer = open_session($source);
for my $reuse (qw(off link))
{
	$writer->query_safe(<<~'SQL');
		INSERT INTO quiet VALUES (5, 'a');
		SELECT pmbtree_flush('quiet_k'), pmbtree_flush('quiet_s')
		SQL
	barman('local-rsync', 'backup', '--wait', "--reuse-backup=$reuse", 's');
}
$writer->quit;
stop_churn($churn, 'writers');
restores('local-rsync');

done_testing();
