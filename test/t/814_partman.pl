# pg_partman creates, fills, detaches and drops partitions that have pmbtree indexes.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $node = start_node('node');

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', "SET search_path = public, partman; $statements");
}

my $version = need_extension($node, 'pg_partman');

# Version 5 knows only native partitioning, and has no argument for it.
my $type = $version =~ /^4\./ ? q{p_type => 'native',} : '';

sql(<<~"SQL");
	CREATE SCHEMA partman;
	CREATE EXTENSION pg_partman SCHEMA partman;
	CREATE TABLE t (n bigint NOT NULL, id uuid NOT NULL, device text) PARTITION BY RANGE (n);
	CREATE INDEX t_device ON t USING pmbtree (device);
	CREATE TABLE template (LIKE t, PRIMARY KEY (n) WITH (pmbtree), UNIQUE (id) WITH (pmbtree));
	SELECT create_parent('public.t', 'n', $type p_interval => '1000', p_premake => 1, p_template_table => 'public.template');
	INSERT INTO t SELECT n, md5(n::text)::uuid, md5((n % 100)::text) FROM generate_series(0, 2999) n;
	SQL
is(sql('SELECT count(*) FROM t_default'), 1000, 'rows beyond the last partition');
sql(q{CALL partition_data_proc('public.t', p_wait => 0); CALL run_maintenance_proc()});
is(sql('SELECT count(*) FROM t_default'), 0, 'move to one of their own');

sub indexes_of
{
	my ($table) = @_;

	return sql(<<~"SQL");
		SELECT string_agg(concat_ws(' ', amname, pg_get_indexdef(indexrelid, 1, true), nullif(indisunique, false)), ', ' ORDER BY indkey[0])
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
		WHERE indrelid = '$table'::regclass
		SQL
}

# It copies only the columns of a template's primary key, as the manual says.
is(indexes_of($_), 'btree n t, pmbtree id t, pmbtree device', "the indexes of $_") for qw(t_p0 t_p2000 t_p3000);
index_agrees($node, $_, "moved rows: $_") for qw(t_p2000_id_idx t_p2000_device_idx);
like(($node->psql('postgres', q{UPDATE t SET id = md5('2501')::uuid WHERE n = 2500}))[2],
	qr/duplicate key .* "t_p2000_id_idx"/, 'a unique index of the template is in force');

sql('REINDEX (METHOD pmbtree, CONCURRENTLY) INDEX t_p3000_pkey');
is(indexes_of('t_p3000'), 'pmbtree n t, pmbtree id t, pmbtree device', "a partition's primary key can be switched");

my @pools = map { pool_files($node, $_) } qw(t_p0_id_idx t_p0_device_idx);
is(scalar(grep { -s } @pools), 2, 'the oldest partition has its pools');
sql(q{UPDATE part_config SET retention = '1500', retention_keep_table = false; CALL run_maintenance_proc()});
is(sql('SELECT min(n) FROM t'), 1000, 'retention drops it');
is(scalar(grep { -e } @pools),  0,    'and them');

sql(q{UPDATE part_config SET retention = '500', retention_keep_table = true; CALL run_maintenance_proc()});
is(sql('SELECT min(n) FROM t'), 2000, 'or detaches one');
index_agrees($node, 't_p1000_device_idx', 'which keeps its indexes');
is(sql(q{SELECT string_agg(DISTINCT status, ' ') FROM pmbtree_check_all(true)}), 'ok', 'all indexes are sound');

done_testing();
