# Damage that redo meets, and pmbtree.skip_redo, cost an index but not the server.
use strict;
use warnings;

use PmbtreeDamage;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

# Without page images, redo has to append to the pages that it finds.
my $node  = start_damage_node('primary', 'full_page_writes = off');
my @names = qw(bad_log no_log no_pool short_pool);
my $files = make_samples($node, { map { $_ => 'packed' } @names, qw(healed whole idle) });

sub change
{
	my @samples = @_;

	return $node->safe_psql('postgres',
		join '', map { "CALL add_rows('$_', 1, 100); SELECT pmbtree_flush('${_}_k');" } @samples);
}

sub warns
{
	my ($server, $offset, $pattern, $name) = @_;
	my ($number) = $files->{$name}{main} =~ /(\d+)$/;

	return like(slurp_file($server->logfile, $offset),
		qr{WARNING:  $pattern "base/\d+/$number".*\n(?:.*DETAIL.*\n)?.*HINT:  Please REINDEX it},
		"redo warns of $name");
}

sub reindex_repairs
{
	my @samples = @_;

	$node->safe_psql('postgres', join '', map { "REINDEX INDEX ${_}_k;" } @samples);
	sample_works($node, $_, "REINDEX repairs $_") for @samples;
	return;
}

$node->safe_psql('postgres', 'CHECKPOINT');
change(qw(no_pool short_pool healed whole));
$node->safe_psql('postgres', "CALL add_rows('bad_log', 1, 10); CALL add_rows('no_log', 1, 10)");
$node->stop('immediate');
flip_bit($files->{$_}{main}, (live_log_blocks($files->{$_}))[-1]{start} + 60) for qw(bad_log healed);
unlink $files->{no_log}{main}, $files->{no_pool}{pool};
truncate $files->{short_pool}{pool}, 8 * 4096;

my $offset = -s $node->logfile;
$node->start;
warns($node, $offset, 'could not replay a change to pmbtree index', $_) for qw(short_pool no_pool);
reports_damage($node, $_, '', "$_ needs REINDEX") for @names;
sample_works($node, 'whole', 'an undamaged index is recovered');
sample_works($node, 'healed', 'so is one whose damaged log page the WAL restores');
truncate $files->{short_pool}{pool}, 256 * 4096;
reports_damage($node, 'short_pool', 'not replayed', 'the mark stays when the file has its size again');
reindex_repairs(@names);

# Redo meets pools that are newer than its records: one whose index was dropped,
# of which a recovery that crashed has left a part, and one that was built again.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE dropped AS SELECT generate_series(1, 20000) AS k;
	CREATE INDEX dropped_k ON dropped USING pmbtree (k);
	BEGIN;
	CREATE TABLE emptied AS TABLE dropped;
	CREATE INDEX emptied_k ON emptied USING pmbtree (k);
	CHECKPOINT;
	INSERT INTO dropped VALUES (0);
	INSERT INTO emptied VALUES (0);
	SELECT pmbtree_flush('dropped_k'), pmbtree_flush('emptied_k');
	TRUNCATE emptied;
	INSERT INTO emptied VALUES (7);
	COMMIT;
	SQL
my $dropped = $node->safe_psql('postgres', "SELECT pg_relation_filepath('dropped_k'); DROP TABLE dropped");
$node->stop('immediate');
append_to_file($node->data_dir . "/${dropped}$_", "\0" x (16 * 4096)) for qw(_fsm _fsm.1);
$offset = -s $node->logfile;
$node->start;
unlike(slurp_file($node->logfile, $offset), qr/WARNING/, 'damage that later WAL undoes is not reported');
is($node->safe_psql('postgres', "SELECT k FROM emptied, pmbtree_check('emptied_k', true)"),
	7, 'and the index that was built again is whole');
is_deeply([ glob $node->data_dir . "/${dropped}_fsm*" ], [], 'and nothing is left of the dropped pool');

# A standby's copy is damaged while its tree is in use.
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'shared_buffers = 1MB');
$standby->start;
is(try_sample($standby, 'whole', 'forward')->{forward}, 'ok', 'a standby reads its copy');

# The filler pushes a fresh log page out to the standby's disk.
$node->safe_psql('postgres', <<~'SQL');
	CALL add_rows('healed', 1, 10);
	CREATE TABLE filler (s text) WITH (fillfactor = 10);
	INSERT INTO filler SELECT repeat('x', 500) FROM generate_series(1, 2000);
	SQL
$node->wait_for_catchup($standby);

sub on_standby
{
	my ($name) = @_;

	return { map { $_ => $standby->data_dir . substr $files->{$name}{$_}, length $node->data_dir } qw(main pool) };
}
truncate on_standby('whole')->{pool}, 0;
flip_bit(on_standby('healed')->{main}, $_->{start} + 60) for live_log_blocks(on_standby('healed'));
$node->safe_psql('postgres', "SELECT pmbtree_flush('healed_k')");
change('whole', 'no_pool');
$node->safe_psql('postgres', 'DROP TABLE filler');
$node->wait_for_catchup($standby);
warns($standby, 0, 'could not replay a change to pmbtree index', 'healed');
reports_damage($standby, 'healed', 'not replayed', 'a damaged log page marks the index');
reports_damage($standby, 'whole',  '',             'a lost pool is reported');
is(try_sample($standby, 'no_pool', 'check')->{check}, 'ok', 'other indexes follow');
$node->safe_psql('postgres', 'REINDEX INDEX whole_k');
$node->wait_for_catchup($standby);
is_deeply(try_sample($standby, 'whole', qw(forward check)),
	{ forward => 'ok', check => 'ok' }, 'REINDEX on the primary repairs the standby');
$standby->stop;

# With skip_redo, exactly the indexes that the WAL names are lost.
$node->safe_psql('postgres', "CHECKPOINT; CALL add_rows('whole', 1, 10)");
change('no_pool');
$files->{$_}{main} = $node->safe_psql('postgres', "SELECT pg_relation_filepath('${_}_k')") for qw(whole no_pool);
$files->{new} = make_samples($node, { new => 'posting' })->{new};
my $rows = $node->safe_psql('postgres', 'SELECT count(*) FROM whole');
$node->stop('immediate');
$node->append_conf('postgresql.conf', 'pmbtree.skip_redo = on');
$offset = -s $node->logfile;
$node->start;
warns($node, $offset, 'skipping WAL for pmbtree index', $_) for qw(whole no_pool new);
reports_damage($node, $_, '', "$_ was skipped") for qw(whole no_pool new);
is($node->safe_psql('postgres', 'SET enable_indexscan = off; SELECT count(*) FROM whole'),
	$rows, 'the table is recovered');
sample_works($node, 'idle', 'an index with no WAL to skip stays usable');

$node->append_conf('postgresql.conf', 'pmbtree.skip_redo = off');
$node->restart;
reports_damage($node, 'whole', 'not replayed', 'turning the setting off does not hide the loss');
reindex_repairs(qw(whole no_pool new));

done_testing();
