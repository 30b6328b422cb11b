# A block that the device cannot read costs only the keys in it, and gives no wrong row.
use strict;
use warnings;

use File::Temp;
use List::Util qw(first);
use PmbtreeBadBlock;
use PmbtreeDamage;
use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'scripts/test has not mounted a Btrfs image' if !$ENV{PMBTREE_BTRFS};

# Leaves of 16 slots make the index large enough to be saved at a shutdown.
my $ROWS = 8000;

my $disk    = File::Temp->newdir(DIR => $ENV{PMBTREE_BTRFS});
my $primary = start_node('primary', <<~'CONF');
	autovacuum = off
	pmbtree.version_age = 1d
	allow_in_place_tablespaces = on
	shared_buffers = 2MB
	CONF

sub value { my ($sql, $node) = @_; return ($node // $primary)->safe_psql('postgres', $sql) }

value(slurp_file('test/lib/bad_blocks.sql'));
my $standby = start_standby($primary, 'standby');

for my $node ($primary, $standby)
{
	my ($directory) = glob $node->data_dir . '/pg_tblspc/*/PG_*';
	my $target = "$disk/" . $node->name;

	mkdir $target or die "mkdir $target: $!";
	rmdir $directory or die "rmdir $directory: $!";
	symlink $target, $directory or die "symlink $directory: $!";
}

# Each table is named for the kind of block that it loses.  Its index has free pages and free log blocks.
sub make_tables
{
	my (@tables) = @_;

	value(<<~"SQL") for @tables;
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS $_;
		CREATE TABLE $_ AS SELECT generate_series(1, $ROWS) k;
		CREATE INDEX ${_}_k ON $_ USING pmbtree (k) WITH (t_split = 16) TABLESPACE bad;
		INSERT INTO $_ SELECT generate_series(1, $ROWS, 4);
		SELECT pmbtree_flush('${_}_k');
		SQL
	value('CHECKPOINT');
	return;
}

# The file and the offset of the block that a table is to lose.
sub choose_block
{
	my ($node, $table) = @_;
	my $main   = $node->data_dir . '/' . value("SELECT pg_relation_filepath('${table}_k')", $node);
	my $pool   = "${main}_fsm.1";
	my @leaves = leaves_of({ pool => $pool });
	my %used   = map { ($_->{page} => 1, int($_->{entry} / 4096) => 1) } @leaves;
	my $middle = $leaves[ @leaves / 2 ];

	return [ $pool, $middle->{start} ] if $table =~ /^leaf/;
	return [ $pool, $middle->{entry} - $middle->{entry} % 4096 ] if $table eq 'directory';
	return [ $pool, 0 ] if $table eq 'first_directory';
	return [ $pool, 4096 * first { !$used{$_} } 1 .. 512 ] if $table eq 'free_page';
	return [ $main, 8192 ];
}

# Returns { table => block }.  The action comes between the choice and the damage.
sub spoil
{
	my ($node, $action, @tables) = @_;
	my %chosen = map { $_ => choose_block($node, $_) } @tables;

	$action->();
	return { map { $_ => spoil_block(@{ $chosen{$_} }) } @tables };
}

sub empty_shared_buffers
{
	my ($node) = @_;

	return value('SELECT read_filler()', $node);
}

# Returns the first and the last key that is lost.
sub costs_one_leaf
{
	my ($node, $name) = @_;
	my ($low, $high) = split /\|/, value("SELECT min(k), max(k) FROM lost_keys() k", $node);

	ok($low && $high - $low < 16, "$name: only one leaf's keys are lost") or diag("lookups failed from $low to $high");
	return ($low, $high);
}

# Insert until the index has needed the block.
sub costs_nothing
{
	my ($table, $block, $name, $node) = @_;

	for my $round (1 .. 4)
	{
		value("INSERT INTO $table SELECT generate_series(1, $ROWS) FROM generate_series(1, $round)");
		value("SELECT pmbtree_flush('${table}_k'); CHECKPOINT");
		if (defined $node)
		{
			catch_up($node, $primary);
			value('CHECKPOINT', $node);
		}
		last if !is_unreadable($block);
	}
	ok(!is_unreadable($block), "$name, $table: the block has been written anew");
	return index_agrees($node // $primary, "${table}_k", "$name, $table: nothing is lost");
}

# test_leaf(name, how often to insert each other key)
sub test_leaf
{
	my ($name, $rounds) = @_;
	my ($low, $high) = costs_one_leaf($primary, $name);
	my $retired = index_stat($primary, 'leaf_k', 'retired_versions');

	# Entries wait for the lost leaf, and hold up their version until the log is full.
	value("SELECT insert_each('leaf', $low, $high, 3)");

	# A pool that grew would be allowed a longer log.
	value('ALTER INDEX leaf_k RESET (t_split)');
	my (undef, undef, $error) = $primary->psql('postgres', <<~"SQL");
		INSERT INTO leaf SELECT k FROM generate_series(1, $rounds) i, generate_series(1, $ROWS) g, LATERAL (VALUES (1 + g * 7919 % $ROWS)) v (k)
		WHERE k NOT BETWEEN $low AND $high;
		SQL
	unlike($error, qr/ERROR/, "$name: other leaves take inserts");
	cmp_ok(index_stat($primary, 'leaf_k', 'retired_versions'), '>', $retired, "$name: versions retire") if $rounds > 1;
	value("SELECT pmbtree_flush('leaf_k')");
	is_deeply([ costs_one_leaf($primary, "$name, later") ], [ $low, $high ], "$name: the same ones");
	value('REINDEX INDEX leaf_k');
	return index_agrees($primary, 'leaf_k', "$name: REINDEX mends it");
}

sub cannot_load
{
	my ($node, $table, $name) = @_;
	my (undef, undef, $error) = $node->psql('postgres', "SET enable_seqscan = off; SELECT * FROM $table WHERE k = 1");

	return like($error, qr/ERROR: .*index "${table}_k".*HINT: [^\n]*REINDEX/s, "$name, $table: a load says to REINDEX");
}

my @TABLES = qw(leaf free_page directory free_log);
my $blocks;

make_tables(@TABLES, 'leaf_returns');
value("SELECT pmbtree_check('leaf_k')");
$blocks = spoil($primary, sub { empty_shared_buffers($primary) }, @TABLES, 'leaf_returns');
test_leaf('loaded', 9);
costs_nothing($_, $blocks->{$_}, 'loaded') for qw(free_page directory free_log);

# The worker fails to retire what waits for the leaf, and gives nothing up.
my $offset = -s $primary->logfile;
value("SELECT insert_each('leaf_returns', $ROWS / 2 - 100, $ROWS / 2 + 100, 1)");
value("ALTER SYSTEM SET pmbtree.version_age = '10ms'; SELECT pg_reload_conf()");
$primary->wait_for_log(qr/ERROR:  could not read page \d+ of index "pg_tblspc/, $offset);
mend_block($blocks->{leaf_returns});
value("ALTER SYSTEM RESET pmbtree.version_age; SELECT pg_reload_conf(), pmbtree_flush('leaf_returns_k')");
index_agrees($primary, 'leaf_returns_k', 'a leaf that comes back has lost nothing');

make_tables(@TABLES, 'first_directory');
$blocks = spoil($primary, sub { $primary->stop }, @TABLES, 'first_directory');
$primary->start;
test_leaf('restarted', 1);
costs_nothing($_, $blocks->{$_}, 'restarted') for qw(free_page directory first_directory free_log);

# Recovery has a retirement to replay, and the load a live log.
sub write_and_crash
{
	my (@tables) = @_;

	value("INSERT INTO $_ SELECT generate_series(1, $ROWS, 40); SELECT pmbtree_flush('${_}_k')") for @tables;
	value("INSERT INTO $_ SELECT generate_series(1, $ROWS, 8)") for @tables;
	return kill_server($primary);
}

make_tables(@TABLES, 'first_directory');
$blocks = spoil($primary, sub { write_and_crash(qw(leaf free_page directory)) }, @TABLES, 'first_directory');
$primary->start;
test_leaf('crashed', 1);
costs_nothing('free_page', $blocks->{free_page}, 'crashed');

# Only a tree knows what a directory page held, or that a log block is free.
for my $table (qw(first_directory free_log))
{
	cannot_load($primary, $table, 'crashed');
	mend_block($blocks->{$table});
	index_agrees($primary, "${table}_k", "crashed, $table: a block that comes back has lost nothing");
}
cannot_load($primary, 'directory', 'recovery has gone on');

make_tables(@TABLES);
catch_up($standby, $primary);
value('CHECKPOINT; ' . join('', map { "SELECT pmbtree_stats('${_}_k');" } @TABLES), $standby);
$blocks = spoil($standby, sub { empty_shared_buffers($standby) }, @TABLES);
costs_one_leaf($standby, 'standby');
value("INSERT INTO leaf SELECT generate_series(1, $ROWS, 3); SELECT pmbtree_flush('leaf_k')");
costs_nothing($_, $blocks->{$_}, 'standby', $standby) for qw(free_page directory free_log);
$standby->restart;
index_agrees($standby, 'directory_k', 'standby: the new directory page can be loaded');
cmp_ok(value('SELECT count(*) FROM lost_keys()', $standby), '<=', 16, 'standby: replay has passed the lost leaf');

$_->stop for $standby, $primary;
done_testing();
