# Busy leaves of a large unique index get filters even while it is cached, and these let no duplicate in.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('filters', "autovacuum = off\npmbtree.version_age = 1d");

sub value { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# The leaves that 2,000 new keys read.  They fall into a few dozen.
sub reads_of_inserts
{
	my ($table, $round) = @_;

	value(<<~"SQL");
		SELECT pmbtree_stat_reset('${table}_k');
		INSERT INTO $table SELECT (hashint4(g) & 511) * 100000::bigint + 2000 * $round + g FROM generate_series(1, 2000) g;
		SQL
	return value("SELECT leaf_reads FROM pg_stat_pmbtree WHERE indexrelname = '${table}_k'");
}

# A low fillfactor makes a pool of 20 MB from few rows.
value(<<~'SQL');
	CREATE TABLE large AS SELECT g * 100000::bigint AS k FROM generate_series(0, 150000) g;
	CREATE UNIQUE INDEX large_k ON large USING pmbtree (k) WITH (fillfactor = 10);
	CREATE TABLE small AS SELECT * FROM large WHERE k < 1e8;
	CREATE UNIQUE INDEX small_k ON small USING pmbtree (k) WITH (fillfactor = 10);
	CREATE FUNCTION gets_in(key bigint) RETURNS boolean LANGUAGE plpgsql AS
		'BEGIN INSERT INTO large VALUES (key); RETURN true; EXCEPTION WHEN unique_violation THEN RETURN false; END';
	SQL

cmp_ok(reads_of_inserts('small', 0), '>=', 2000, 'each new key of a small index reads its leaf');
cmp_ok(reads_of_inserts('large', 0), '<',  300,  'few of a large one do');
cmp_ok(reads_of_inserts('large', $_), '<', 300, "nor in round $_, as the leaves split") for 1 .. 4;
cmp_ok(value("SELECT count(*) FROM pmbtree_leaves('large_k')"), '>', 4096, 'that pool is large');

my $duplicates = 'SELECT count(*) FILTER (WHERE gets_in(k)) FROM large WHERE k < 6e7';
is(value($duplicates), 0, 'no duplicate gets in, of a built key or a waiting one');
value("SELECT pmbtree_flush('large_k')");
is(value($duplicates), 0, 'nor of a flushed one');

value('DELETE FROM large WHERE k BETWEEN 1 AND 99999; VACUUM (INDEX_CLEANUP on) large');
is(value('SELECT count(*) FILTER (WHERE gets_in(g / 2)) FROM generate_series(2, 2001) g'), 1000, 'a deleted key gets in once');
index_agrees($node, 'large_k', 'the filters lose nothing');

done_testing();
