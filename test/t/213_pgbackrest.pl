# Full and incremental backups by pgBackRest, taken under writes, restore.
# Its page checks object to every pool, and the manual's two ways around that work.
use strict;
use warnings;

use IPC::Run;
use JSON::PP qw(decode_json);
use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use POSIX qw(SIGSEGV);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node('source', undef, extra => ['--data-checksums']);
my $home   = $source->basedir;
my ($data, $host, $port) = ($source->data_dir, $source->host, $source->port);
my @pgbackrest = ('pgbackrest', "--config=$home/pgbackrest.conf", '--stanza=s');

append_to_file("$home/pgbackrest.conf", <<~"CONF");
	[global]
	repo1-path=$home/repository
	repo1-retention-full=9
	repo1-bundle=y
	lock-path=$home/lock
	log-path=$home
	spool-path=$home/spool
	log-level-file=off
	compress-type=none
	start-fast=y
	checksum-page=n

	[s]
	pg1-path=$data
	pg1-socket-path=$host
	pg1-port=$port
	CONF

my $complaint = join '', run_command([ @pgbackrest, 'stanza-create' ]);
plan skip_all => 'this pgBackRest is older than the server'
  if $complaint =~ /unexpected control version/;
is($complaint, '', 'stanza-create');

sub quietly
{
	my (@arguments) = @_;

	return is(join('', run_command([ @pgbackrest, @arguments ])),
		'', "pgbackrest $arguments[0] $arguments[1]");
}

$source->append_conf('postgresql.conf', <<~"CONF");
	archive_mode = on
	archive_command = '@pgbackrest archive-push %p'
	CONF
$source->restart;
$source->safe_psql('postgres',
	table_sql('t', 20_000) . table_sql('quiet', 20_000));
my $churn = start_churn($source);

# An incremental backup skips a file whose size and time have not changed.  A
# store to a mapped page that is dirty already changes neither, so these rows
# all go to one leaf, from one process.
my $writer = open_session($source);
for my $type (qw(full incr))
{
	$writer->query_safe(<<~'SQL');
		INSERT INTO quiet VALUES (5, 'a');
		SELECT pmbtree_flush('quiet_k'), pmbtree_flush('quiet_s')
		SQL
	quietly('backup', "--type=$type");
}
$writer->quit;
stop_churn($churn, 'writers');

my $restored = PostgreSQL::Test::Cluster->new('restored');
quietly('restore', '--type=immediate', '--target-action=promote',
	'--archive-mode=off', '--pg1-path=' . $restored->data_dir);
$restored->append_conf('postgresql.conf', 'port = ' . $restored->port);
$restored->start;
await($restored, 'SELECT NOT pg_is_in_recovery()');
is( table_digest($restored, 'quiet'),
	table_digest($source,   'quiet'),
	'rows of the incremental backup');
table_agrees($restored, $_, 'restored') for qw(t quiet);
$restored->stop;

my $table = $source->safe_psql('postgres', q{SELECT pg_relation_filepath('quiet')});
my @pools = map { s/^\Q$data\E\///r } map { pool_files($source, $_) } qw(t_k t_s quiet_k quiet_s);
my @verify = qw(pg_basebackup --target=blackhole --wal-method=none --checkpoint=fast);
$source->command_ok(\@verify, 'pg_basebackup can verify the other files instead');

$source->stop;
flip_bit("$data/$table", 8000);
$source->start;
$source->command_checks_all(\@verify, 1, [], [qr/checksum verification failed in file "\.\/$table"/],
	'and finds a damaged table');

sub last_backup
{
	my (@options) = @_;
	my ($json) = run_command([ @pgbackrest, qw(info --output=json), @options ]);

	return decode_json($json)->[0]{backup}[-1];
}

SKIP:
{
	my ($minor) = (run_command([ 'pgbackrest', 'version' ]))[0] =~ / 2\.(\d+)/;
	my $output = '';

	IPC::Run::run([ @pgbackrest, qw(backup --type=full --checksum-page) ], '>&', \$output);
	skip 'before 2.57, pgBackRest can crash in reporting bad checksums', 2 if $minor < 57 && ($? & 127) == SIGSEGV;

	like($output, qr/invalid page checksums found in file \S+_fsm\.1 /, 'with its page checks, pgBackRest warns');
	is_deeply(
		[ sort @{ last_backup('--set=' . last_backup()->{label})->{'error-list'} } ],
		[ sort $table, @pools ],
		'and lists that table, and otherwise only the pools');
}

done_testing();
