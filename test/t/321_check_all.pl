# pmbtree_check_all goes on past damage, shows its progress, and damage is counted.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_damage_node('node', undef, checksums => 1);

sub sql
{
	my ($statements, $server) = @_;

	return ($server // $node)->safe_psql('postgres', $statements);
}

my $verdicts = 'SELECT index, status, message FROM pmbtree_check_all';
my $counts   = <<~'SQL';
	SELECT string_agg(format('%s %s/%s', indexrelname, checksum_failures, damage_reports), ', ' ORDER BY indexrelname)
	FROM pg_stat_pmbtree WHERE damage_reports > 0 OR checksum_failures > 0 OR last_damage IS NOT NULL
	SQL
my $core_count = q{SELECT checksum_failures FROM pg_stat_database WHERE datname = 'postgres'};
is(sql("$verdicts()"), '', 'a database without indexes has no rows');

my $files = make_samples($node, { map { $_ => 'packed' } qw(a_leaf b_sound c_entry d_missing e_log) }, flush => 1);
sql(<<~'SQL');
	CALL add_rows('e_log', 401, 410);
	CREATE UNLOGGED TABLE u AS SELECT 1 AS k FROM generate_series(1, 2);
	CREATE INDEX u_k ON u USING pmbtree (k);
	CREATE TABLE parted (k int) PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF parted DEFAULT;
	CREATE INDEX ON parted USING pmbtree (k);
	CREATE INDEX ON parted (k);
	SQL
$node->psql('postgres', 'CREATE UNIQUE INDEX CONCURRENTLY u_invalid ON u USING pmbtree (k)');
$node->backup('sound');

$node->stop;
my $leaf = (leaves_of($files->{a_leaf}))[3];
flip_bit($files->{a_leaf}{pool},  (leaf_items($files->{a_leaf}, $leaf))[0]{offset});
flip_bit($files->{c_entry}{pool}, (leaves_of($files->{c_entry}))[2]{entry} + 20);
flip_bit($files->{e_log}{main},   (live_log_blocks($files->{e_log}))[0]{start} + 60);
unlink $files->{d_missing}{pool} or die "unlink: $!";
$node->start;

my $other = open_session($node);
$other->query_safe('CREATE TEMP TABLE theirs (k int PRIMARY KEY WITH (pmbtree))');
is(sql($counts), '', 'nothing is counted before damage is met');

my (undef, $rows, $notices) = $node->psql('postgres', <<~"SQL");
	CREATE TEMP TABLE mine (k int PRIMARY KEY WITH (pmbtree));
	BEGIN;
	$verdicts(heapallindexed => true);
	SELECT count(*) FROM pg_locks JOIN pg_class ON oid = relation
	WHERE pid = pg_backend_pid() AND relnamespace <> 'pg_catalog'::regnamespace;
	SQL
is("$rows\n", <<~'ROWS', 'each index has a row, and no lock is kept');
	a_leaf_k|corrupted|index "a_leaf_k" is corrupted
	b_sound_k|ok|
	c_entry_k|corrupted|index "c_entry_k" is corrupted
	d_missing_k|corrupted|index "d_missing_k" is corrupted
	e_log_k|corrupted|index "e_log_k" is corrupted
	u_k|ok|
	part_k_idx|ok|
	u_invalid|skipped|index is not valid
	mine_pkey|ok|
	0
	ROWS
is(join(' ', $notices =~ /NOTICE:  checking index "\w+" \((\d) of 9\)/g), '1 2 3 4 5 6 7 8 9', 'and a notice');

# The server itself finds, and counts, the bad checksum of the log's block.
is(sql($counts), 'a_leaf_k 1/1, c_entry_k 1/1, d_missing_k 0/1, e_log_k 0/1', 'damage is counted for its index');
is(sql($core_count), 3, 'and checksum failures in pg_stat_database');
is( sql(q{SELECT detail FROM pmbtree_check_all() WHERE index = 'a_leaf_k'::regclass AND duration > '0'}),
	"Leaf $leaf->{id}, in page $leaf->{page} of the pool, fails its checksum.",
	'a row says where the damage is');

reports_damage($node, 'a_leaf', 'fails its checksum', 'a scan meets it', 'forward');
like(($node->psql('postgres', "SELECT $_('a_leaf_k')"))[2], qr/fails its checksum/, "so does $_")
  for qw(pmbtree_prewarm pmbtree_bloat);
is(sql($counts), 'a_leaf_k 5/5, c_entry_k 2/2, d_missing_k 0/2, e_log_k 0/2', 'each time counts');
sql(q{REINDEX INDEX e_log_k; SELECT pmbtree_stat_reset('c_entry_k')});
is(sql($counts), 'a_leaf_k 5/5, d_missing_k 0/2', 'REINDEX and a reset each end the count of one index');
sql('SELECT pmbtree_stat_reset(); DROP TABLE a_leaf, c_entry, d_missing, e_log; DROP INDEX u_invalid');
is(sql($counts), '', 'a reset of all');

# An index whose function can wait, fail or change its mind.
sql(<<~'SQL');
	CREATE FUNCTION moody(k bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF k = 50 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
		RETURN k / coalesce(current_setting('test.divisor', true), '1')::int;
	END $$;
	CREATE TABLE m AS SELECT generate_series(1, 5000)::bigint AS k;
	CREATE INDEX m_k ON m USING pmbtree (moody(k));
	CREATE TABLE z (k int PRIMARY KEY WITH (pmbtree));
	SQL
my $problems = "$verdicts(true) WHERE status <> 'ok'";
my $before   = sql($core_count);
is(sql("SET test.divisor = 0; $problems"), 'm_k|failed|division by zero', 'another error is not called damage');
is(sql("SET test.divisor = 2; $problems"), 'm_k|corrupted|index "m_k" is corrupted', 'a missing row is');
is(sql("$counts; $core_count"), "m_k 0/1\n$before", 'but it is no checksum failure');

$other->query_safe('BEGIN; LOCK u');
is( sql("SET lock_timeout = 50; $problems"),
	'u_k|failed|canceling statement due to lock timeout',
	'lock_timeout passes over a locked table');
$other->query_safe('COMMIT; SELECT pg_advisory_lock(1)');

my $progress = <<~'SQL';
	SELECT indexes_done, indexes_total, index, phase, leaves_done = leaves_total, leaves_done, rows_done
	FROM pg_stat_progress_pmbtree_check JOIN pg_stat_activity USING (pid) WHERE wait_event = 'advisory'
	SQL
my $at_row  = 'm_k|checking rows|t|' . index_stat($node, 'm_k', 'leaves') . '|49';
my $reports = 'SELECT count(*) FROM pg_stat_progress_pmbtree_check';
my $checker = open_session($node);
$checker->query_safe('SET client_min_messages = warning');

for ([ "$problems", '3|5' ], [ q{SELECT pmbtree_check('m_k', true)}, '0|1' ])
{
	my ($statement, $indexes) = @$_;

	$checker->query_until(qr/begun/, "\\echo begun\n$statement;\n");
	ok($node->poll_query_until('postgres', $progress, "$indexes|$at_row"), "progress of $statement");
	sql('SELECT pg_cancel_backend(pid) FROM pg_stat_progress_pmbtree_check');
	is(($checker->query('SELECT 1'))[0], 1, 'a cancel ends the whole call');
	like($checker->{stderr}, qr/canceling statement due to user request/, 'with an error');
	$checker->{stderr} = '';
	is(sql($reports), 0, 'and its report');
}

$checker->query_until(qr/begun/, "\\echo begun\n$problems;\n");
ok($node->poll_query_until('postgres', $progress, "3|5|$at_row"), 'a check waits again');
sql('DROP TABLE b_sound, z');
$other->query_safe('SELECT pg_advisory_unlock(1)');
like(
	$checker->query_safe(''),
	qr/^\d+\|skipped\|index was dropped during the check$/,
	'the tables before and after can be dropped meanwhile');
is(sql($reports), 0, 'a finished check has no report');
$_->quit for $checker, $other;
$node->stop;

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'sound');
$standby->set_standby_mode;
my %copy = map { $_ => $files->{b_sound}{$_} =~ s/\Q${\$node->data_dir}\E/$standby->data_dir/er } qw(main pool);
flip_bit($copy{pool}, (leaves_of(\%copy))[3]{start});
$standby->start;
is(sql($problems, $standby) . "\n", <<~'ROWS', 'on a standby');
	b_sound_k|corrupted|index "b_sound_k" is corrupted
	u_k|skipped|unlogged index cannot be read during recovery
	u_invalid|skipped|index is not valid
	ROWS
is(sql("$counts; $core_count", $standby), "b_sound_k 1/1\n1", 'which has counts of its own');

done_testing();
