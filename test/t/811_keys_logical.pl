# A pmbtree as the replica identity, on a publisher and on a subscriber.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $publisher  = start_node('publisher', undef, allows_streaming => 'logical');
my $subscriber = start_node('subscriber', 'wal_retrieve_retry_interval = 100ms');
my $source     = $publisher->connstr('postgres');
my $subscribe  = "CREATE SUBSCRIPTION s CONNECTION \$\$$source\$\$ PUBLICATION p";
my @tables     = qw(keyed indexed typed parted);

$_->safe_psql('postgres', <<~'SQL') for $publisher, $subscriber;
	CREATE TABLE keyed (k text, n int, v int, PRIMARY KEY (k, n) INCLUDE (v) WITH (pmbtree));
	CREATE TABLE indexed (k text NOT NULL, n int NOT NULL, v int);
	CREATE UNIQUE INDEX indexed_k ON indexed USING pmbtree (k, n);
	ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_k;
	CREATE TYPE mood AS ENUM ('low', 'high');
	CREATE TABLE typed (k varchar(32), n numeric, v int, m mood DEFAULT 'high', a int[] DEFAULT '{1,2}',
		PRIMARY KEY (m, a, k, n) WITH (pmbtree));
	SQL
$publisher->safe_psql('postgres', <<~'SQL');
	CREATE TABLE parted (LIKE keyed INCLUDING ALL);
	CREATE PUBLICATION p FOR ALL TABLES;
	SQL
$subscriber->safe_psql('postgres', <<~'SQL');
	CREATE TABLE parted (LIKE keyed) PARTITION BY RANGE (n);
	CREATE TABLE low PARTITION OF parted (PRIMARY KEY (k, n) WITH (pmbtree)) FOR VALUES FROM (MINVALUE) TO (0);
	CREATE TABLE high PARTITION OF parted (PRIMARY KEY (k, n) WITH (pmbtree)) FOR VALUES FROM (0) TO (10000);
	SQL
$publisher->safe_psql('postgres', "INSERT INTO $_ SELECT md5(g::text), g FROM generate_series(1, 1000) g") for @tables;

sub refused
{
	my ($statement, $index) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like(
		($subscriber->psql('postgres', $statement))[2],
		qr/pmbtree index "$index" cannot identify the rows.*HINT: .*replica identity/s,
		"refused: $statement");
}

# 17's apply worker cannot search a pmbtree, so there a btree must be each table's identity.
my $needs_btree = $subscriber->pg_version->major eq '17';
if ($needs_btree)
{
	refused($subscribe, '\w+');
	is($publisher->safe_psql('postgres', 'SELECT count(*) FROM pg_replication_slots'), 0, 'no slot is left behind');
	$subscriber->safe_psql('postgres',
		"CREATE UNIQUE INDEX ${_}_btree ON $_ (k, n); ALTER TABLE $_ REPLICA IDENTITY USING INDEX ${_}_btree")
	  for qw(keyed indexed typed low high);
}
$subscriber->safe_psql('postgres', $subscribe);
$subscriber->wait_for_subscription_sync($publisher, 's');

if ($needs_btree)
{
	refused('ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_k', 'indexed_k');
	refused($_, 'keyed_pkey')
	  for 'ALTER TABLE keyed REPLICA IDENTITY DEFAULT', 'ALTER TABLE keyed REPLICA IDENTITY FULL',
	  'DROP INDEX keyed_btree', 'DROP INDEX CONCURRENTLY keyed_btree';
	refused('ALTER TABLE indexed REPLICA IDENTITY DEFAULT; ALTER TABLE indexed ADD PRIMARY KEY USING INDEX indexed_k',
		'indexed_k');
	$subscriber->safe_psql('postgres', 'ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_btree');
	refused('CREATE TABLE rest PARTITION OF parted (PRIMARY KEY (k, n) WITH (pmbtree)) DEFAULT', 'rest_pkey');

	$_->safe_psql('postgres', 'CREATE TABLE late (k text, n int, v int, PRIMARY KEY (k, n) WITH (pmbtree))')
	  for $publisher, $subscriber;
	refused('ALTER TABLE parted ATTACH PARTITION late DEFAULT', 'late_pkey');
	refused('ALTER SUBSCRIPTION s REFRESH PUBLICATION',         'late_pkey');
}

# The changes include a new key, and a row that moves to another partition.
$publisher->safe_psql('postgres', <<~"SQL") for @tables;
	UPDATE $_ SET v = n WHERE n % 3 = 0;
	UPDATE $_ SET n = -n WHERE n % 5 = 0;
	DELETE FROM $_ WHERE n % 7 = 0;
	SQL
$publisher->wait_for_catchup('s');
for my $table (@tables)
{
	my $digest = "SELECT count(*), sum(hashtext(t::text)) FROM $table t";

	is($subscriber->safe_psql('postgres', $digest), $publisher->safe_psql('postgres', $digest), "rows of $table");
}
is( $subscriber->safe_psql(
		'postgres',
		"SELECT count(pmbtree_check(i, true)) FROM unnest('{keyed_pkey,indexed_k,typed_pkey,low_pkey,high_pkey}'::regclass[]) i"),
	5,
	"the subscriber's indexes are sound");
is($subscriber->safe_psql('postgres', 'SELECT apply_error_count FROM pg_stat_subscription_stats'),
	0, 'the apply worker met no error');

# A key that the subscriber already has stops the worker until that row is gone.
my $offset = -s $subscriber->logfile;
$subscriber->safe_psql('postgres', "INSERT INTO keyed VALUES ('taken', 0, 1)");
$publisher->safe_psql('postgres', "INSERT INTO keyed VALUES ('taken', 0, 2)");
$subscriber->wait_for_log(qr/ERROR: .*(?:duplicate key .* "keyed_pkey"|conflict=insert_exists)/, $offset);
$subscriber->safe_psql('postgres', "DELETE FROM keyed WHERE k = 'taken'");
ok($subscriber->poll_query_until('postgres', "SELECT v = 2 FROM keyed WHERE k = 'taken'"), 'a conflict is resolved');

done_testing();
