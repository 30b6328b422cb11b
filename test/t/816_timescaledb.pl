# TimescaleDB's hypertables work with pmbtree indexes, within the limits that the manual states.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node');
need_extension($node, 'timescaledb');
$node->append_conf('postgresql.conf', <<~'CONF');
	shared_preload_libraries = 'pmbtree, timescaledb'
	timescaledb.telemetry_level = off
	timescaledb.max_background_workers = 0
	CONF
$node->restart;

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub error_of
{
	my ($statements) = @_;

	return ($node->psql('postgres', $statements))[2];
}

my $sound = q{SELECT count(*) FILTER (WHERE status = 'ok'), count(*) FROM pmbtree_check_all(true)};
my $query = q{SELECT v FROM m WHERE device = md5('1')::uuid ORDER BY at DESC LIMIT 9};

sql(<<~'SQL');
	CREATE EXTENSION timescaledb;
	CREATE TABLE m (at int NOT NULL, device uuid, v int, UNIQUE (at, device));
	CREATE INDEX m_device ON m USING pmbtree (device, at DESC);
	SELECT create_hypertable('m', by_range('at', 2500));
	INSERT INTO m SELECT n, md5((n % 500)::text)::uuid, n FROM generate_series(0, 9999) n;
	CREATE INDEX m_v ON m USING pmbtree (v) WITH (timescaledb.transaction_per_chunk);
	INSERT INTO m VALUES (9501, md5('1')::uuid) ON CONFLICT (at, device) DO UPDATE SET v = -1;
	ANALYZE m;
	SQL
is(sql($sound), '10|10', 'the hypertable and four chunks have two indexes each');
like(sql("EXPLAIN $query"), qr/ChunkAppend.*Index Scan using _hyper_1_4_chunk_m_device/s, 'they give the order');
is(sql($query), join("\n", -1, map { 9501 - 500 * $_ } 1 .. 8), 'and the rows');

sql(q{CLUSTER m USING m_v; REINDEX TABLE m; SELECT drop_chunks('m', 5000)});
is(sql($sound), '6|6', 'CLUSTER, REINDEX and drop_chunks');

like(error_of('REINDEX (METHOD pmbtree) INDEX m_at_idx'), qr/ERROR: .*hypertable/, 'an index cannot be switched');
is(sql('SELECT index, switch FROM pmbtree_advise(0, 0) ORDER BY index::text'),
	"m_at_device_key|\nm_at_idx|", "the advisor lists the hypertable's btrees, and not the chunks'");

sql(<<~'SQL');
	CREATE TABLE k (at int PRIMARY KEY WITH (pmbtree));
	SELECT create_hypertable('k', by_range('at', 100), create_default_indexes => false);
	INSERT INTO k VALUES (1);
	SQL
is( sql(<<~'SQL'), 'btree', 'TimescaleDB gives the chunks of a pmbtree key btrees');
	SELECT amname FROM show_chunks('k') chunk JOIN pg_index ON indrelid = chunk
	JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
	SQL

SKIP:
{
	skip 'core knows unique pmbtrees', 2 if sql('SHOW server_version_num') >= 180_000;

	like(error_of('CREATE UNIQUE INDEX ON m USING pmbtree (at, v)'),
		qr/cannot create a unique pmbtree index on hypertable/, 'a unique index is refused');
	like(error_of(<<~'SQL'), qr/non-btree speculative unique index/, 'since one from before breaks upserts');
		CREATE TABLE u (at int NOT NULL);
		CREATE UNIQUE INDEX ON u USING pmbtree (at);
		SELECT create_hypertable('u', by_range('at', 100));
		INSERT INTO u VALUES (1) ON CONFLICT DO NOTHING;
		SQL
}

done_testing();
