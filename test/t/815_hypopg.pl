# hypopg refuses a hypothetical pmbtree, and its btrees are planned beside real pmbtrees.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node');
need_extension($node, 'hypopg');

$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION hypopg;
	CREATE TABLE t AS SELECT n AS k, n AS v FROM generate_series(1, 10000) n;
	ALTER TABLE t ADD PRIMARY KEY (k) WITH (pmbtree);
	ANALYZE t;
	SQL
like(($node->psql('postgres', q{SELECT hypopg_create_index('CREATE INDEX ON t USING pmbtree (v)')}))[2],
	qr/access method "pmbtree" is not supported/, 'a hypothetical pmbtree');
like(
	$node->safe_psql('postgres', <<~'SQL'),
		SELECT FROM hypopg_create_index('CREATE INDEX ON t (v)');
		EXPLAIN (COSTS OFF) SELECT * FROM t WHERE k = 1 OR v = 2;
		SQL
	qr/Index Scan on t_pkey.*Index Scan on "<\d+>btree_t_v"/s, 'one plan uses both');

done_testing();
