# REINDEX (METHOD ...) keeps all that hangs on an index, and refuses what would stop working.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node('schema', 'allow_in_place_tablespaces = on');
my $version = $node->pg_version;

sub sql
{
	my ($statements, $database) = @_;

	return $node->safe_psql($database // 'postgres', $statements);
}

sub error_of
{
	my ($statements, $database) = @_;

	return ($node->psql($database // 'postgres', $statements))[2];
}

# Without the lines that hold pg_dump's random key.
sub dump_of
{
	my ($database, @options) = @_;
	my ($dump, $errors) = run_command([ 'pg_dump', @options, $node->connstr($database) ]);

	die $errors if $errors ne '';
	return $dump =~ s/^\\(?:un)?restrict .*$//mgr;
}

# A condition, for each index that the tests have made.
sub for_all_indexes
{
	my ($condition, $database) = @_;

	return sql(<<~"SQL", $database);
		SELECT bool_and(indisvalid AND $condition)
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
		WHERE relnamespace = 'public'::regnamespace
		SQL
}

sql(<<~'SQL');
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE TABLE orders (
		id int PRIMARY KEY WITH (fillfactor = 70) USING INDEX TABLESPACE elsewhere,
		code text NOT NULL CONSTRAINT "Code" UNIQUE,
		place int UNIQUE DEFERRABLE INITIALLY DEFERRED,
		note varchar,
		UNIQUE NULLS NOT DISTINCT (note) INCLUDE (place),
		EXCLUDE (id WITH =, code WITH =));
	ALTER TABLE orders RENAME note TO remark;
	ALTER TABLE orders CLUSTER ON orders_pkey, REPLICA IDENTITY USING INDEX "Code";
	CREATE INDEX a_name_of_the_greatest_length_that_any_relation_is_able_to_have
		ON orders (lower(code) text_pattern_ops DESC) WITH (deduplicate_items = off) WHERE id > 1;
	ALTER INDEX a_name_of_the_greatest_length_that_any_relation_is_able_to_have ALTER 1 SET STATISTICS 7;
	ALTER INDEX a_name_of_the_greatest_length_that_any_relation_is_able_to_have DEPENDS ON EXTENSION plpgsql;
	COMMENT ON INDEX orders_pkey IS 'on the index';
	COMMENT ON CONSTRAINT orders_pkey ON orders IS 'on the constraint';
	CREATE VIEW grouped AS SELECT id, code FROM orders GROUP BY id;
	INSERT INTO orders SELECT g, g, g, g FROM generate_series(1, 1000) g;

	CREATE TABLE events (id int NOT NULL, day int NOT NULL) PARTITION BY LIST (day);
	CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
	CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2) PARTITION BY HASH (id);
	CREATE TABLE events_2a PARTITION OF events_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	CREATE INDEX events_id ON events (id) TABLESPACE elsewhere;
	COMMENT ON INDEX events_id IS 'on the parent';
	ALTER INDEX events_1_id_idx SET TABLESPACE pg_default;
	ALTER TABLE events_1 CLUSTER ON events_1_id_idx;
	INSERT INTO events SELECT g, 1 + g % 2 FROM generate_series(1, 1000) g;
	SQL

# The roles that need PostgreSQL 18.
my $late_roles = <<~'SQL';
	CREATE TABLE items (order_id int REFERENCES orders ON DELETE CASCADE, id int, day int);
	ALTER TABLE events ADD PRIMARY KEY (id, day);
	ALTER TABLE events REPLICA IDENTITY USING INDEX events_pkey;
	ALTER TABLE items ADD FOREIGN KEY (id, day) REFERENCES events;
	INSERT INTO items VALUES (1, 1, 2);
	CREATE MATERIALIZED VIEW summary AS SELECT id FROM orders;
	CREATE UNIQUE INDEX summary_id ON summary (id);
	SQL
sql($late_roles) if $version >= 18;

my @indexes = split /\n/, sql(<<~'SQL');
	SELECT oid::regclass FROM pg_class
	WHERE relkind IN ('i', 'I') AND NOT relispartition AND relnamespace = 'public'::regnamespace
	SQL

sub switch_all
{
	my ($method, $concurrently) = @_;

	return sql(join '',
		map { "REINDEX (METHOD $method, CONCURRENTLY " . ($concurrently && !/excl/ ? 'on' : 'off') . ") INDEX $_;\n" } @indexes);
}

sub works_as_pmbtree
{
	my ($database, $name) = @_;
	my @refused = (
		[ q{INSERT INTO orders VALUES (1, 'x', -1, 'x')},  'unique constraint "orders_pkey"' ],
		[ q{INSERT INTO orders VALUES (-1, '1', -1, 'x')}, 'unique constraint "Code"' ],
		[ q{INSERT INTO orders VALUES (-1, 'x', 1, 'x')},  'unique constraint "orders_place_key"' ],
		[ 'ALTER TABLE orders DROP CONSTRAINT orders_pkey', 'view grouped depends' ],
		[ 'DROP INDEX orders_pkey',                         'constraint orders_pkey on table orders requires it' ],
		[ 'DROP INDEX events_2a_id_idx',                    'index events_2_id_idx requires it' ]);

	push @refused,
	  [ 'INSERT INTO items VALUES (-1, 1, 2)', 'foreign key constraint "items_order_id_fkey"' ],
	  [ 'INSERT INTO events VALUES (1, 2)',    'unique constraint "events_2a_pkey"' ],
	  [ 'DELETE FROM events WHERE id = 1',     'foreign key constraint "items_id_day_fkey' ]
	  if $version >= 18;

	return subtest $name => sub {
		is(for_all_indexes(<<~'SQL', $database), 't', 'all are sound pmbtrees, and just the keys say so');
			amname = 'pmbtree' AND (relkind = 'I' OR pmbtree_check(c.oid, true) IS NOT NULL)
			AND coalesce('pmbtree=true' = ANY (reloptions), false)
				= EXISTS (SELECT FROM pg_constraint WHERE conindid = c.oid AND contype IN ('p', 'u'))
			SQL
		like(error_of($_->[0], $database), qr/\Q$_->[1]/, $_->[0]) for @refused;
		is(error_of(<<~'SQL', $database), '', 'deferred checks, upserts and CLUSTER');
			UPDATE orders SET place = 1001 - place;
			INSERT INTO orders VALUES (1, 'x', -1, 'x') ON CONFLICT ON CONSTRAINT orders_pkey DO NOTHING;
			CLUSTER orders;
			SQL
		is(error_of('REFRESH MATERIALIZED VIEW CONCURRENTLY summary', $database), '', 'a refresh') if $version >= 18;
	};
}

is(for_all_indexes('(relispartition OR pmbtree_switch_obstacle(c.oid) IS NULL)'), 't', 'no obstacle is foreseen');

my $before = dump_of('postgres', '--schema-only');
for my $concurrently (0, 1)
{
	my $mode = $concurrently ? 'concurrent' : 'blocking';

	switch_all('pmbtree', $concurrently);
	works_as_pmbtree('postgres', "after a $mode switch");
	sql("CREATE DATABASE $mode");
	sql(dump_of('postgres'), $mode);
	works_as_pmbtree($mode, "restored after a $mode switch");

	switch_all('btree', $concurrently);
	is(for_all_indexes(q{amname = 'btree'}), 't', "a $mode switch back");
	is(dump_of('postgres', '--schema-only'), $before, '... leaves the schema as it was');
}

# No index still depends on a class of pmbtree's.
sql('BEGIN; DROP EXTENSION pmbtree; ROLLBACK');

sql('REINDEX (METHOD pmbtree, TABLESPACE elsewhere, CONCURRENTLY) INDEX "Code"');
like(sql(q{SELECT pg_relation_filepath('"Code"')}), qr/^pg_tblspc/, 'TABLESPACE moves the index');
sql('REINDEX (METHOD btree, TABLESPACE pg_default) INDEX "Code"');
is(dump_of('postgres', '--schema-only'), $before, '... and moves it back');

sql('CREATE ROLE keeper; GRANT ALL ON orders TO keeper');
for my $options ('', ', CONCURRENTLY')
{
	is( error_of("SET ROLE keeper; REINDEX (METHOD pmbtree$options) INDEX orders_pkey"),
		error_of('SET ROLE keeper; REINDEX INDEX orders_pkey'),
		"all privileges short of ownership allow METHOD$options just where they allow REINDEX");
}
sql('REINDEX (METHOD btree) INDEX orders_pkey');

if ($version >= 17)
{
	like(error_of(<<~'SQL'), qr/(?:NOTICE:  REINDEX public."Code".*){2}/s, 'event triggers see the switch');
		CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			RAISE NOTICE '%', (SELECT command_tag || ' ' || object_identity FROM pg_event_trigger_ddl_commands());
		END $$;
		CREATE EVENT TRIGGER report ON ddl_command_end EXECUTE FUNCTION report();
		REINDEX (METHOD pmbtree) INDEX "Code";
		REINDEX (METHOD btree, CONCURRENTLY) INDEX "Code";
		DROP EVENT TRIGGER report;
		SQL
}

if ($version < 18)
{
	my %reasons = (orders_pkey => 'a foreign key', events_pkey => 'partitioned table', summary_id => 'REFRESH');

	sql($late_roles);
	$before = dump_of('postgres', '--schema-only');
	for my $index (sort keys %reasons)
	{
		like(
			error_of("REINDEX (METHOD pmbtree, CONCURRENTLY $_) INDEX $index"),
			qr/cannot switch index "$index" to pmbtree\nDETAIL: .*$reasons{$index}.*\nHINT: /,
			"$index is refused with CONCURRENTLY $_") for qw(on off);
		like(sql("SELECT pmbtree_switch_obstacle('$index')"), qr/$reasons{$index}/, '... as foreseen');
	}
	is(dump_of('postgres', '--schema-only'), $before, 'refusals change nothing');
}
is(for_all_indexes(q{amname = 'btree'}), 't', 'nothing is left over');

done_testing();
