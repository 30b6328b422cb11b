# Dead entries go away, with VACUUM and without, and their room is used again.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('dead_entries', <<~'CONF');
	autovacuum = off
	synchronous_commit = off
	enable_seqscan = off
	enable_bitmapscan = off
	CONF

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

# How many entries a query reads from an index.
sub entries_read
{
	my ($index, $sql) = @_;
	my @lines = split /\n/,
	  query("BEGIN; $sql; SELECT pg_stat_get_xact_tuples_returned('$index'::regclass); COMMIT");

	return $lines[-1];
}

# Hints from scans.
query(<<~'SQL');
	CREATE TABLE hinted AS SELECT generate_series(1, 5000) AS k;
	CREATE INDEX hinted_k ON hinted USING pmbtree (k);
	DELETE FROM hinted WHERE k + 0 < 5000;
	SQL
is(entries_read('hinted_k', 'SELECT min(k) FROM hinted'), 5000, 'a scan meets dead entries');
cmp_ok(entries_read('hinted_k', 'SELECT min(k) FROM hinted'), '<', 50, 'the next one does not');

query(<<~'SQL');
	CREATE TABLE repeated AS SELECT g / 2000 AS k FROM generate_series(0, 9999) g;
	CREATE INDEX repeated_k ON repeated USING pmbtree (k);
	DELETE FROM repeated WHERE k + 0 < 4;
	SELECT min(k) FROM repeated;
	SQL
$node->restart;
cmp_ok(entries_read("${_}_k", "SELECT min(k) FROM $_"), '<', 50, "nor does one of $_ keys after a clean restart") for qw(hinted repeated);

# A hot row.  The index on v keeps updates from being HOT.
for my $unique ('UNIQUE', '')
{
	query(<<~"SQL");
		CREATE TABLE hot AS SELECT generate_series(1, 1000) AS k, 0 AS v;
		CREATE $unique INDEX hot_k ON hot USING pmbtree (k);
		CREATE INDEX ON hot (v);
		DO 'BEGIN FOR i IN 1 .. 20000 LOOP UPDATE hot SET v = i WHERE k = 500; COMMIT; END LOOP; END';
		SQL
	cmp_ok(entries_read('hot_k', 'SELECT v FROM hot WHERE k = 500'),
		'<', 10, "a hot row's lookup reads few entries of a $unique index");
	cmp_ok(index_stat($node, 'hot_k', 'leaves'), '<', 12, 'and the index stays small');
	index_agrees($node, 'hot_k', 'and right');
	query('DROP TABLE hot');
}

# Bottom-up deletion: no scan ever visits this index to leave a hint.
query(<<~'SQL');
	CREATE TABLE churn AS SELECT g AS id, g AS k, 0 AS v FROM generate_series(1, 2000) g;
	CREATE INDEX churn_k ON churn USING pmbtree (k);
	CREATE INDEX churn_btree ON churn (k);
	CREATE INDEX ON churn (id, v);
	DO 'BEGIN FOR i IN 1 .. 4000 LOOP
		UPDATE churn SET v = i WHERE id = ANY (ARRAY(SELECT generate_series(i % 100, 2000, 100)));
		COMMIT;
	END LOOP; END';
	SQL
cmp_ok(index_stat($node, 'churn_k', 'leaves * 4096'),
	'<=', query(q{SELECT pg_relation_size('churn_btree')}),
	'40 versions of each row take no more room than in btree');
query('DROP INDEX churn_btree');
cmp_ok(index_stat($node, 'churn_k', 'leaf_rewrites'), '>', 0, 'leaves were rewritten, not split');
index_agrees($node, 'churn_k', 'the live versions remain');

# An old snapshot keeps its versions through all of that.
my $old = open_session($node);
my $total = 'SELECT count(*), sum(v) FROM churn WHERE k > 0';
my $seen = $old->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $total");
query("UPDATE churn SET v = v + 1; $total;" x 10 . 'VACUUM churn');
is($old->query_safe($total), $seen, 'an old snapshot loses no version');
$old->quit;

# A queue, which leaves a straggler now and then.
query('CREATE TABLE queue (id bigserial); CREATE UNIQUE INDEX queue_id ON queue USING pmbtree (id)');
my $cycle = <<~'SQL';
	INSERT INTO queue SELECT FROM generate_series(1, 20000);
	DELETE FROM queue WHERE id % 500 <> 0;
	VACUUM queue;
	SELECT pmbtree_flush('queue_id');
	SQL
query($cycle x 3);
my ($pool, $memory) = split /\|/, index_stat($node, 'queue_id', 'pool_bytes, shared_bytes');
query($cycle x 15);
cmp_ok(index_stat($node, 'queue_id', 'leaves'), '<', 30, 'a queue keeps few leaves');
cmp_ok(index_stat($node, 'queue_id', 'leaf_merges'), '>', 0, 'because sparse ones are merged');
cmp_ok(index_stat($node, 'queue_id', 'pool_bytes'), '<=', 1.5 * $pool, 'its pool is used again');
cmp_ok(index_stat($node, 'queue_id', 'shared_bytes'), '<=', 2 * $memory, 'and so is its memory');
index_agrees($node, 'queue_id', 'the stragglers remain');

done_testing();
