# The advisor's verdicts and estimates agree with the WAL that a switch saves.
#
# Each case's table takes some rounds of rows, with a checkpoint before each.  The
# advisor is asked, its switch is made, and the table takes as many rounds again.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $rows   = 50_000;
my $round  = 200;
my $rounds = 3;

my $node = start_node('advice', "autovacuum = off\nwal_log_hints = off\nshared_buffers = 256MB\nmax_wal_size = 4GB");

my $uuid = 'md5(n::text)::uuid';

# A version 7 uuid begins with the millisecond, in which twenty rows arrive.
my $uuid7 = q{(lpad(to_hex(1790000000000 + n / 20), 12, '0') || left(md5(n::text), 20))::uuid};

# "k" makes the key from a row's number.  "history" follows the load, "write"
# replaces the INSERT of a round, and each says @ for the table.
my %cases = (
	random      => { verdict => 'yes',    k => $uuid },
	ascending   => { verdict => 'little', k => 'n' },
	descending  => { verdict => 'little', k => '-n', on => '(k DESC)' },
	uuid7       => { verdict => 'little', k => $uuid7 },
	now_uuid7   => { verdict => 'little', k => "CASE WHEN n < 48500 THEN $uuid ELSE $uuid7 END" },
	now_random  => { verdict => 'yes',    k => "CASE WHEN n < 25000 THEN $uuid7 ELSE $uuid END" },
	mostly_null => { verdict => 'little', k => "CASE WHEN n % 100 = 0 THEN $uuid END" },
	half_null   => { verdict => 'yes',    k => "CASE WHEN n % 2 = 0 THEN $uuid END" },
	few_values  => { verdict => 'little', k => 'n % 5' },
	few_rising  => { verdict => 'little', k => 'n % 5', on => '(k, n)' },
	few_random  => { verdict => 'yes',    k => $uuid,   on => '((n % 5), k)' },
	many_rising => { verdict => 'yes',    k => 'hashint8(n) & 511', on => '(k, n)' },
	expression  => { verdict => 'yes',    k => 'n',     on => '(md5(k::text))' },
	partial     => { verdict => 'yes',    k => $uuid,   on => '(k) WHERE n % 2 = 0' },
	rarely_met  => { verdict => 'little', k => $uuid,   on => '(k) WHERE n % 100 = 0' },
	in_fives    => { verdict => 'yes',    k => 'md5((n / 5)::text)::uuid' },
	in_hundreds => { verdict => 'little', k => 'md5((n / 100)::text)::uuid' },
	clustered   => { verdict => 'yes',    k => $uuid, history => 'CLUSTER @ USING @_k' },
	frozen      => { verdict => 'yes',    k => $uuid, history => 'VACUUM FREEZE @' },
	refilled    => {
		verdict => 'little',
		k       => 'n',
		history => 'DELETE FROM @ WHERE n <= 20000; VACUUM @; INSERT INTO @ (n) SELECT generate_series(50001, 60000)'
	},

	# As full as inserts leave it.  At 90%, two of these keys would split a leaf.
	long_keys => {
		verdict => 'yes',
		k       => 'n',
		on      => '(repeat(md5(k::text), 10)) WITH (fillfactor = 70)',
		rows    => 20_000
	},
	hot_updated => {
		verdict => 'little',
		k       => 'n',
		with    => 'WITH (fillfactor = 45)',
		history => 'UPDATE @ SET v = 1 WHERE n % 3 = 0; UPDATE @ SET v = 1 WHERE n % 3 = 1; VACUUM @'
	},
	updated_anywhere => {
		verdict => 'yes',
		k       => 'n',
		on      => '(k, v)',
		write   => 'UPDATE @ SET v = 1 WHERE hashint8(n) & 127 = :round'
	},
	updated_at => {
		verdict => 'little',
		k       => 'n',
		on      => '(v)',
		with    => 'WITH (fillfactor = 80)',
		write   => 'UPDATE @ SET v = :round WHERE hashint8(n) & 127 = :round'
	},
	by_hash  => { verdict => 'yes',    k => $uuid, partitions => 'hash' },
	by_range => { verdict => 'yes',    k => $uuid, partitions => 'range' },
	by_range_ascending => { verdict => 'little', k => 'n', partitions => 'range' });

sub partitions_sql
{
	my ($by) = @_;
	my @bounds =
	  $by eq 'hash'
	  ? map { "FOR VALUES WITH (MODULUS 10, REMAINDER $_)" } 0 .. 9
	  : ('FOR VALUES FROM (0) TO (15000)', 'FOR VALUES FROM (15000) TO (30000)', 'DEFAULT');

	return map { "CREATE TABLE \@_$_ PARTITION OF \@ $bounds[$_];" } 0 .. $#bounds;
}

sub load_sql
{
	my ($case) = @_;
	my $by    = $case->{partitions};
	my $type  = $case->{k} =~ /uuid/ ? 'uuid' : 'bigint';
	my $tenth = ($case->{rows} // $rows) / 10;

	return join "\n",
	  "CREATE TABLE \@ (n bigint, v int DEFAULT 0, k $type GENERATED ALWAYS AS ($case->{k}) STORED)",
	  $by ? ("PARTITION BY $by (n);", partitions_sql($by)) : ($case->{with} // '') . ';',
	  (map { "INSERT INTO \@ (n) SELECT $_ * $tenth + generate_series(1, $tenth);" } 0 .. 9),
	  'CREATE INDEX @_k ON @ ' . ($case->{on} // '(k)') . ';',
	  $case->{history} // ();
}

sub round_sql
{
	my ($case, $method, $number) = @_;
	my $sql = $case->{write} // "INSERT INTO \@ (n) SELECT 60000 + :round * $round + generate_series(1, $round)";

	# Images of the table's own pages would drown an update's other costs, so they are logged first.
	my $touch_pages = $case->{write} ? 'SELECT count(*) FROM (SELECT FROM @ WHERE n % 20 = 0 FOR KEY SHARE) locked;' : '';

	return "$touch_pages CALL measure('$method', '\@', '$sql')" =~ s/:round/$number/gr;
}

# One script from the statements that the function makes for each case.
sub for_each_case
{
	my ($make_sql) = @_;

	return join ";\n", (map { $make_sql->($cases{$_}) =~ s/@/t_$_/gr } sort keys %cases), '';
}

sub measure_rounds
{
	my ($method, @numbers) = @_;

	for my $number (@numbers)
	{
		my $calls = for_each_case(sub { round_sql(shift, $method, $number) });

		$node->safe_psql('postgres', "CHECKPOINT; $calls SELECT pg_stat_force_next_flush()");
	}
	return;
}

$node->safe_psql('postgres', <<~'SQL');
	CREATE UNLOGGED TABLE costs (method text, tab regclass, bytes numeric, rows bigint);
	CREATE PROCEDURE measure(method text, tab regclass, statement text) LANGUAGE plpgsql AS $$
	DECLARE
		began pg_lsn := pg_current_wal_insert_lsn();
		written bigint;
	BEGIN
		EXECUTE statement;
		GET DIAGNOSTICS written = ROW_COUNT;
		-- The cost includes the work that pmbtree puts off.
		PERFORM pmbtree_flush(indexrelid) FROM pg_stat_pmbtree WHERE tab IN (relid, pg_partition_root(relid));
		INSERT INTO costs VALUES (method, tab, pg_current_wal_insert_lsn() - began, written);
	END $$;
	SQL
$node->safe_psql('postgres', for_each_case(\&load_sql) . 'SELECT pg_stat_force_next_flush()');

# The advisor's rates of rows and of checkpoints must cover just the rounds.
my $checkpointer = $node->pg_version >= 17 ? 'checkpointer' : 'bgwriter';
$node->safe_psql('postgres', "SELECT pg_stat_reset(), pg_stat_reset_shared('$checkpointer')");
measure_rounds('btree', 1 .. $rounds);
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE advice AS SELECT index::text AS name, verdict, switch, wal_saved_per_hour / writes_per_hour AS estimate
	FROM pmbtree_advise(0, 1);
	SELECT unnest(switch) FROM advice \gexec
	SQL
measure_rounds('pmbtree', $rounds + 1 .. 2 * $rounds);

my @advice = map { [ split /\|/ ] } split /\n/, $node->safe_psql('postgres', <<~'SQL');
	WITH cost AS (SELECT tab || '_k' AS name, method, round(sum(bytes) / sum(rows)) AS a_row FROM costs GROUP BY 1, 2)
	SELECT substring(name FROM 't_(.*)_k'), verdict, estimate, btree.a_row, pmbtree.a_row
	FROM advice JOIN cost btree USING (name) JOIN cost pmbtree USING (name)
	WHERE btree.method = 'btree' AND pmbtree.method = 'pmbtree'
	ORDER BY name
	SQL
is(scalar @advice, scalar keys %cases, 'each case has advice');

for my $row (@advice)
{
	my ($name, $verdict, $estimate, $btree, $pmbtree) = @$row;
	my $saved = $btree - $pmbtree;

	note "$name: $verdict, $estimate bytes a row; measured $btree - $pmbtree = $saved";
	is($verdict, $cases{$name}{verdict}, "$name: the verdict");
	is($saved > 300 ? 'yes' : 'little', $verdict, "$name: the measured saving bears it out");
	cmp_ok(abs($estimate - $saved), '<=', 150 + 0.3 * $saved, "$name: the estimate is near it");
}

# The verdict on an index that seems to have so many rows, and its shared bytes in units of the limit.
sub advice_at
{
	my ($nrows) = @_;

	return $node->safe_psql('postgres', <<~"SQL");
		UPDATE pg_class SET reltuples = $nrows WHERE oid = 'large_k'::regclass;
		SELECT verdict, shared_bytes / 32768 FROM pmbtree_advise(0, 1) WHERE index = 'large_k'::regclass;
		SQL
}

$node->safe_psql('postgres', <<~"SQL");
	CREATE TABLE large AS SELECT $uuid AS k FROM generate_series(1, $rows) n;
	CREATE INDEX large_k ON large (k);
	ALTER SYSTEM SET pmbtree.max_memory = '32kB';
	SQL
$node->restart;
is(advice_at(150_000), 'yes|3', 'an index may be larger than pmbtree.max_memory');
is(advice_at(200_000), 'no|4',  'but not four times as large');

done_testing();
