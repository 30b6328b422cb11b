# Many sessions grow, read, vacuum and check the same indexes at once.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $seconds = $ENV{PMBTREE_LONG} ? 120 : 4;
my $node = start_node('concurrency', 'synchronous_commit = off');

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (serial bigserial, k int, s text);
	CREATE UNIQUE INDEX t_serial ON t USING pmbtree (serial);
	CREATE INDEX t_k ON t USING pmbtree (k);
	CREATE INDEX t_s ON t USING pmbtree (s DESC);

	-- Each scan of a range sees the snapshot's rows once, in order.
	CREATE FUNCTION check_range(low int) RETURNS void LANGUAGE plpgsql STABLE
	SET enable_bitmapscan = off SET enable_seqscan = off AS $$
	DECLARE
		heap CONSTANT int[] := ARRAY(
			SELECT k FROM t WHERE k + 0 BETWEEN low AND low + 5000 ORDER BY k + 0);
	BEGIN
		ASSERT heap = ARRAY(SELECT k FROM t WHERE k BETWEEN low AND low + 5000 ORDER BY k);
		ASSERT ARRAY(SELECT unnest(heap) ORDER BY 1 DESC) = ARRAY(
			SELECT k FROM t WHERE k BETWEEN low AND low + 5000 AND serial + 0 > 0
			ORDER BY k DESC);
	END $$;
	SQL

my $load = start_pgbench(
	$node,
	{
		'insert@40' => <<~'SQL',
			\set k random(1, 20000)
			INSERT INTO t (k, s) SELECT :k + g * 7 % 300, repeat(md5((:k + g)::text), 1 + g % 4)
			FROM generate_series(1, 30) g;
			SQL
		'own_row@20' => <<~'SQL',
			INSERT INTO t (k) VALUES (-1) RETURNING serial \gset
			SELECT 1 / count(*) FROM t WHERE serial = :serial;
			SQL
		'delete@6' => <<~'SQL',
			\set k random(1, 20000)
			DELETE FROM t WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM t WHERE k BETWEEN :k AND :k + 300 FOR UPDATE SKIP LOCKED));
			SQL
		'read@4' => "\\set k random(1, 20000)\nSELECT check_range(:k);",
		'vacuum@1' => 'VACUUM (SKIP_LOCKED, TRUNCATE off) t',
		'flush@1' => q{SELECT pmbtree_flush('t_k')},
		'check@1' => q{SELECT pmbtree_check(i, true) FROM unnest('{t_serial,t_k,t_s}'::regclass[]) i},
	},
	'--client=8', '--jobs=2', "--time=$seconds");
index_agrees($node, $_, "$_ beside writers") for qw(t_serial t_k t_s);
finish_pgbench($load, 'writers, readers, VACUUM and the checker');
index_agrees($node, $_, "$_ afterwards") for qw(t_serial t_k t_s);

# Sessions fight over a few keys.  A key that got in twice would stay.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE u (k int, n int DEFAULT 1);
	CREATE UNIQUE INDEX u_k ON u USING pmbtree (k);
	CREATE SEQUENCE turns;
	CREATE TABLE counters (LIKE u INCLUDING ALL);
	CREATE FUNCTION try_insert(key int) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		INSERT INTO u VALUES (key);
	EXCEPTION WHEN unique_violation THEN NULL;
	END $$;
	SQL
my $turns = 250 * $seconds;
finish_pgbench(
	start_pgbench(
		$node,
		{
			race => <<~'SQL',
				SELECT try_insert((nextval('turns') / 8)::int);
				INSERT INTO counters VALUES (currval('turns') / 4 % 300)
				ON CONFLICT (k) DO UPDATE SET n = counters.n + 1;
				SQL
		},
		'--client=8', '--jobs=2', "--transactions=$turns"),
	'racing inserts and upserts');
is($node->safe_psql('postgres', 'SELECT count(*) FROM u'),
	$turns + 1, 'each key got in once');
is($node->safe_psql('postgres', 'SELECT count(*), sum(n) FROM counters'),
	'300|' . 8 * $turns, 'each upsert counted once');
index_agrees($node, $_, "$_ after the races") for qw(u_k counters_k_idx);

done_testing();
