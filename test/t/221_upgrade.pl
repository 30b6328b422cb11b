# pg_upgrade carries indexes whole, by copy and by link.
#
# The old cluster is of the same version, unless PMBTREE_OLD_INSTALL names the
# directory above the bin/ of an older server that has pmbtree installed.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $settings = "shared_preload_libraries = 'pmbtree'\njit = off";
my @initdb   = qw(--no-locale --encoding=UTF8 --data-checksums);
my @tables   = qw(t unlogged_t empty_t);

my $old = PostgreSQL::Test::Cluster->new('old',
	install_path => $ENV{PMBTREE_OLD_INSTALL});
$old->init(extra => \@initdb);
$old->append_conf('postgresql.conf', $settings);
$old->start;
$old->safe_psql('postgres',
	    'CREATE EXTENSION pmbtree;'
	  . table_sql('t',          20_000)
	  . table_sql('unlogged_t', 4000, 'UNLOGGED')
	  . table_sql('empty_t',    0));

# The writers leave a live version log for the new server to load.
stop_churn(start_churn($old), 'writers');
$old->restart;
my %rows = map { $_ => table_digest($old, $_) } @tables;
$old->stop;

# pg_upgrade writes its scripts and its socket to the current directory.
chdir $old->basedir or die "could not change directory: $!";

for my $mode (qw(copy link))
{
	my $new = PostgreSQL::Test::Cluster->new($mode);

	$new->init(extra => \@initdb);
	$new->append_conf('postgresql.conf', $settings);
	command_ok(
		[
			'pg_upgrade', '--no-sync', $mode eq 'link' ? '--link' : (),
			'--old-datadir' => $old->data_dir,
			'--new-datadir' => $new->data_dir,
			'--old-bindir'  => $old->config_data('--bindir'),
			'--old-port'    => $old->port,
			'--new-port'    => $new->port,
			'--socketdir'   => $new->host
		],
		"pg_upgrade by $mode");
	$new->start;
	for my $table (@tables)
	{
		is(table_digest($new, $table), $rows{$table}, "$mode: rows of $table");
		table_agrees($new, $table, $mode);
	}

	$new->safe_psql('postgres', 'SELECT pmbtree_mirror_opclasses(builtin_only => true)');
	is( $new->safe_psql('postgres', <<~'SQL'), 't', "$mode: operator classes");
		SELECT bool_and(amvalidate(c.oid))
		FROM pg_opclass c JOIN pg_am a ON a.oid = opcmethod WHERE amname = 'pmbtree'
		SQL
	$new->safe_psql('postgres',
		    rows_sql('empty_t', 2000)
		  . rows_sql('t', 5000)
		  . "SELECT pmbtree_flush('t_k')");
	kill_server($new);
	$new->start;
	table_agrees($new, $_, "$mode, written and crashed") for @tables;
	$new->stop;
}
chdir $PostgreSQL::Test::Utils::tmp_check
  or die "could not change directory: $!";

done_testing();
