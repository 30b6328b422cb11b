# A running primary and standby go from release 1.0 to this source, with live
# logs and across a crash.  test/upgrade/run supplies both builds.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @indexes = qw(t_id t_n t_word t_amount t_ratio);
my $primary = start_node('primary', <<~'CONF', extra => ['--data-checksums']);
	autovacuum = off
	pmbtree.version_age = 1d
	wal_keep_size = 1GB
	allow_in_place_tablespaces = on
	CONF
my $standby = PostgreSQL::Test::Cluster->new('standby');

sub sql
{
	my ($statements, $database) = @_;

	return $primary->safe_psql($database // 'postgres', $statements);
}

sub files_of
{
	my ($index) = @_;

	return { main => $primary->data_dir . '/' . sql("SELECT pg_relation_filepath('$index')") };
}

sub formats
{
	sql('CHECKPOINT');
	return join '', map { unpack 'L', read_bytes(files_of($_)->{main}, 28, 4) } @indexes;
}

# The installation has replaced the file that a server of 1.0 has mapped.
sub runs_old_library
{
	my ($node) = @_;
	my ($pid) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	return scalar slurp_file("/proc/$pid/maps") =~ /pmbtree\.so \(deleted\)/;
}

sub write_rows
{
	return sql(<<~'SQL');
		DELETE FROM t WHERE n % 7 = (SELECT last_value % 7 FROM numbers) OR n > (SELECT last_value - 500 FROM numbers);
		VACUUM (INDEX_CLEANUP ON) t;
		CALL add_rows(3000);
		SQL
}

sub both_agree
{
	my ($name) = @_;

	$primary->wait_for_catchup($standby);
	for my $node ($primary, $standby)
	{
		index_agrees($node, $_, "$name: $_ on the " . $node->name) for @indexes;
	}
	return;
}

# Kill the primary while it inserts, with versions live, and start it again.
sub crash_while_writing
{
	my ($name) = @_;
	my $target = sql('SELECT count(*) + 5000 FROM t');
	my $run    = start_pgbench($primary, { add => 'CALL add_rows(20)' }, '--client=2', '--time=180');

	$primary->poll_query_until('postgres', "SELECT count(*) > $target FROM t") or die 'pgbench inserts nothing';
	is(sql('SELECT count(*) FROM pg_stat_pmbtree WHERE log_bytes > 0'), scalar @indexes, "$name: the logs are live");
	kill_server($primary);
	stop_pgbench($run);
	$primary->start;
	cmp_ok(sql('SELECT count(*) FROM t'), '>', $target, "$name: the commits are there");
	return both_agree($name);
}

# Every SQL example of the 1.0 manual, in a database that has the extension.
sub old_manual_works
{
	my ($database, $name) = @_;
	my @examples = map { slurp_file($_) =~ /^ *```sql\n(.*?)^ *```$/msg } glob "$ENV{PMBTREE_RELEASE}/{,docs/,bench/}*.md";
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my $run       = sub {
		my ($text) = @_;
		my ($at) = grep { index($examples[$_], $text) >= 0 } 0 .. $#examples or die "no example has $text";
		my $example = splice @examples, $at, 1;

		# The standby, on this machine, needs a directory of its own for a tablespace.
		$example =~ s/^CREATE EXTENSION pmbtree;$//m;
		$example =~ s/LOCATION '.*?'/LOCATION ''/;
		return sql("\\cd $directory\n$example", $database);
	};
	my $has_method = sub {
		my ($index, $method, $what) = @_;

		return is(sql("SELECT amname FROM pg_class JOIN pg_am ON pg_am.oid = relam WHERE relname = '$index'", $database),
			$method, "$name: $what");
	};

	$run->('CREATE TABLE events');
	$has_method->('events_id_idx', 'pmbtree', 'the first index');
	sql('ALTER TABLE events ADD device uuid; CREATE INDEX ON events (device)', $database);
	like($run->('verdict'), qr/^events_device_idx\|little\|/m, "$name: the advice");
	$run->('undo.sql');
	$has_method->('events_device_idx', 'pmbtree', 'the switch');
	$run->('pmbtree_check');
	sql("\\i $directory/undo.sql", $database);
	$has_method->('events_device_idx', 'btree', 'the way back');
	$run->('pmbtree_switch_16412');
	$has_method->('events_device_idx', 'pmbtree', 'the switch by hand');

	sql('DROP INDEX events_device_idx', $database);
	is($run->('CREATE TABLESPACE'), 'f', "$name: an index in a tablespace");
	sql('DROP INDEX events_device_idx; DROP TABLESPACE pmem', $database);
	$run->('orders');
	$has_method->('orders_id', 'pmbtree', 'a unique index in place of a primary key');
	$run->('CREATE EXTENSION citext');
	$has_method->('users_email_idx', 'pmbtree', "another extension's type");
	$run->('DROP EXTENSION citext');
	return is("@examples", '', "$name: no example is left out");
}

# Under 1.0.
is(sql(q{SELECT max(version) FROM pg_available_extension_versions WHERE name = 'pmbtree'}), '1.0', '1.0 is installed');
sql(<<~'SQL');
	CREATE DATABASE not_updated;
	CREATE SEQUENCE numbers;
	CREATE TABLE t (id uuid, n bigint, word text, amount numeric, ratio float8);
	CREATE PROCEDURE add_rows(nrows int) LANGUAGE sql AS $$
		INSERT INTO t SELECT md5(n::text)::uuid, n, repeat(md5(n::text), 1 + n::int % 3), hashint8(n) % 1000 / 8.0, sin(n)
		FROM (SELECT nextval('numbers') FROM generate_series(1, nrows)) numbered(n)
	$$;
	CALL add_rows(20000);
	CREATE UNIQUE INDEX t_id ON t USING pmbtree (id);
	CREATE INDEX t_n ON t USING pmbtree (n DESC) WHERE n % 2 = 0;
	CREATE INDEX t_word ON t USING pmbtree (word) INCLUDE (n);
	CREATE INDEX t_amount ON t USING pmbtree (amount, word);
	CREATE INDEX t_ratio ON t USING pmbtree (ratio);
	CALL add_rows(5000);
	SELECT pmbtree_flush(indexrelid) FROM pg_stat_pmbtree;
	CALL add_rows(1000);
	SQL
sql('CREATE EXTENSION pmbtree', 'not_updated');
$primary->backup('base');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;
write_rows();
both_agree('under 1.0');

system_or_bail('sh', '-c', $ENV{PMBTREE_INSTALL});
ok(runs_old_library($primary) && runs_old_library($standby), 'both servers go on with 1.0 after the installation');
write_rows();

$standby->restart;
ok(!runs_old_library($standby), 'the standby has the new library');
write_rows();
both_agree('the standby restarted');

crash_while_writing('the new library recovers a crash of 1.0');
ok(!runs_old_library($primary), 'the primary has the new library');
write_rows();
crash_while_writing('and one of its own');
is(formats(), '11111', 'the indexes keep format 1');
old_manual_works('not_updated', 'before the update');

sql('ALTER EXTENSION pmbtree UPDATE; CREATE DATABASE fresh');
sql('CREATE EXTENSION pmbtree', 'fresh');
$primary->wait_for_catchup($standby);
isnt(sql(q{SELECT extversion FROM pg_extension WHERE extname = 'pmbtree'}), '1.0', 'the extension is updated');
is_deeply(extension_members($_, 'postgres'), extension_members($primary, 'fresh'),
	'the catalogs of the ' . $_->name . ' are those of a new installation')
  for $primary, $standby;
old_manual_works('postgres', 'after the update');

sql(<<~'SQL');
	ALTER TABLE t ADD CONSTRAINT t_id PRIMARY KEY USING INDEX t_id;
	REINDEX INDEX CONCURRENTLY t_amount;
	SQL
is(formats(), '11121', 'REINDEX gives an index the new format');
write_rows();
$primary->restart;
both_agree('both formats');

$primary->stop;
$standby->promote;
$standby->safe_psql('postgres', 'CALL add_rows(3000)');
my (undef, undef, $error) = $standby->psql('postgres', 'INSERT INTO t SELECT * FROM t ORDER BY n LIMIT 1');
like($error, qr/violates unique constraint "t_id"/, 'a key from 1.0 is still unique');
index_agrees($standby, $_, "promoted: $_") for @indexes;

done_testing();
