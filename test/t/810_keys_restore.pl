# Primary keys and unique constraints keep their method through a dump and pg_upgrade.
#
# PMBTREE_OLD_INSTALL may name an older server, as for 221_upgrade.pl.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

sub new_node
{
	my ($name, %parameters) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, %parameters);

	$node->init(extra => [qw(--no-locale --encoding=UTF8 --data-checksums)]);
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pmbtree'\njit = off");
	return $node;
}

# Each index's definition, the constraints that use it, and the rows that it finds.
sub keys_of
{
	my ($node, $database) = @_;

	return $node->safe_psql($database, <<~'SQL');
		SELECT pg_get_indexdef(indexrelid), indisreplident, indisvalid,
			ARRAY(SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint
				  WHERE conindid = indexrelid AND contype IN ('p', 'u') ORDER BY 1),
			CASE WHEN amname = 'pmbtree' AND relkind = 'i' THEN tools.pmbtree_check(indexrelid, true) END
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
		WHERE relnamespace = 'public'::regnamespace ORDER BY 1;
		SELECT conname FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY 1;
		SET enable_seqscan = off;
		SELECT count(*) FROM made WHERE k >= '8c000000-0000-0000-0000-000000000000';
		SQL
}

my $old = new_node('old', install_path => $ENV{PMBTREE_OLD_INSTALL});
$old->start;
$old->safe_psql('postgres', <<~'SQL');
	CREATE SCHEMA tools;
	CREATE EXTENSION pmbtree SCHEMA tools;
	CREATE TABLE made (k uuid PRIMARY KEY WITH (pmbtree), n int, v text UNIQUE,
		UNIQUE NULLS NOT DISTINCT (n) INCLUDE (v) WITH (pmbtree, t_node = 4) INITIALLY DEFERRED);
	INSERT INTO made SELECT md5(g::text)::uuid, g, g FROM generate_series(1, 3000) g;
	ALTER TABLE made ALTER n TYPE bigint;

	CREATE TABLE adopted AS SELECT generate_series(1, 1000) k;
	CREATE UNIQUE INDEX adopted_k ON adopted USING pmbtree (k);
	ALTER TABLE adopted ADD PRIMARY KEY USING INDEX adopted_k, REPLICA IDENTITY USING INDEX adopted_k;

	-- A restore creates both pmbtrees before the btree that the foreign key needs.
	CREATE TABLE twins AS SELECT generate_series(1, 1000) k;
	CREATE UNIQUE INDEX z_btree ON twins (k);
	CREATE TABLE child (k int REFERENCES twins (k));
	CREATE UNIQUE INDEX a_pmbtree ON twins USING pmbtree (k);
	ALTER TABLE twins ADD PRIMARY KEY (k) WITH (pmbtree);

	CREATE TABLE parted (k int) PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF parted (PRIMARY KEY (k) WITH (pmbtree)) DEFAULT;
	SQL
$old->safe_psql('postgres', <<~'SQL') if $old->pg_version >= 18;
	CREATE TABLE p (k int PRIMARY KEY WITH (pmbtree)) PARTITION BY HASH (k);
	CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO p SELECT generate_series(1, 1000);
	CREATE TABLE p_child (k int REFERENCES p, made uuid REFERENCES made);
	SQL
my $keys = keys_of($old, 'postgres');
like($keys, qr/made_pkey ON public.made USING pmbtree/, 'the key is a pmbtree');

my $archive = $old->basedir . '/archive';
$old->command_ok([ 'pg_dump', '--format=custom', '--file' => $archive, 'postgres' ], 'pg_dump');
for my $jobs (1, 4)
{
	$old->safe_psql('postgres', "CREATE DATABASE restored$jobs");
	$old->command_ok([ 'pg_restore', '--exit-on-error', "--jobs=$jobs", "--dbname=restored$jobs", $archive ],
		"pg_restore with $jobs jobs");
	is(keys_of($old, "restored$jobs"), $keys, "keys restored with $jobs jobs");
	$old->safe_psql('postgres', "DROP DATABASE restored$jobs");
}

like(
	($old->psql('postgres', 'DROP EXTENSION pmbtree'))[2],
	qr/(?:index|constraint) made_pkey .*depends on/,
	'a key depends on the extension');

# Without the extension or the library, no key silently becomes a btree.
my $create = 'CREATE TABLE t (k int PRIMARY KEY WITH (pmbtree))';
like(($old->psql('template1', $create))[2], qr/access method "pmbtree" does not exist/, 'without the extension');
$old->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$old->restart;
like(($old->psql('postgres', $_))[2], qr/ERROR: .* parameter "pmbtree"/, "not preloaded: $_")
  for $create, 'ALTER TABLE made ALTER k TYPE text', 'ALTER INDEX made_pkey RESET (pmbtree)';
$old->append_conf('postgresql.conf', "shared_preload_libraries = 'pmbtree'");
$old->stop;

# pg_upgrade writes its scripts and its socket to the current directory.
my $new = new_node('new');
chdir $old->basedir or die "could not change directory: $!";
command_ok(
	[
		'pg_upgrade', '--no-sync', '--link',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir'  => $old->config_data('--bindir'),
		'--old-port'    => $old->port,
		'--new-port'    => $new->port,
		'--socketdir'   => $new->host
	],
	'pg_upgrade');
chdir $PostgreSQL::Test::Utils::tmp_check or die "could not change directory: $!";
$new->start;
is(keys_of($new, 'postgres'), $keys, 'keys after pg_upgrade');
like(($new->psql('postgres', 'INSERT INTO adopted VALUES (500)'))[2], qr/duplicate key .* "adopted_k"/, 'and in force');

done_testing();
