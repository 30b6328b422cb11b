# The WAL records: redo rebuilds the very pages that the primary had, and
# pg_walinspect describes each record.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', <<~'CONF');
	wal_consistency_checking = pmbtree
	wal_compression = off
	max_wal_size = 1GB
	pmbtree.version_age = 1s
	CONF
$primary->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION pg_walinspect;
	SELECT pg_create_physical_replication_slot('keep', true);
	SQL
my $standby = start_standby($primary, 'standby');
my $start   = $primary->lsn('insert');

$primary->safe_psql('postgres',
	table_sql('t', 2000) . table_sql('unlogged_t', 100, 'UNLOGGED'));
my $churn = start_churn($primary);
$primary->safe_psql('postgres', 'CHECKPOINT');
stop_churn($churn, 'writers');

# Splits with long keys, which span log pages, and then removal of whole leaves.
$primary->safe_psql('postgres', <<~'SQL');
	INSERT INTO t SELECT -g, string_agg(md5(g || '.' || i), '')
	FROM generate_series(1, 50) g, generate_series(1, 60) i GROUP BY g;
	SELECT pmbtree_flush('t_s');
	DELETE FROM t WHERE k < 700000;
	VACUUM t;
	SELECT pmbtree_flush('t_k');
	SQL

# A page that differs ends recovery with FATAL.
catch_up($standby, $primary);
table_agrees($standby, 't', 'standby');

my $records = <<~"SQL";
	pg_get_wal_records_info('$start', pg_current_wal_flush_lsn())
	WHERE resource_manager = 'pmbtree'
	SQL
my @types = split /\n/, $primary->safe_psql('postgres', <<~"SQL");
	SELECT record_type, bool_and(description <> '') FROM $records GROUP BY 1 ORDER BY 1
	SQL
note "@types";
like($_, qr/^[A-Z_+]+\|t$/, "named and described: $_") for @types;
ok((grep { /^RETIRE\|/ } @types), 'retirement is among them');

kill_server($primary);
$primary->start;
table_agrees($primary, 't', 'crash recovery');

done_testing();
