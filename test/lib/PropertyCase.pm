# Turns a seed into an SQL script: a random index, then random writes and
# queries, each passed through a check of property.sql.
#
# The values of a row follow from an integer, at first its id, by arithmetic
# that Perl can repeat.  So a query can aim at rows that exist.
package PropertyCase;

use strict;
use warnings;

use Exporter 'import';
use List::Util qw(any max min shuffle);
use PropertyTypes qw(all_types);

our @EXPORT_OK = qw(case_script);

my @weighted_types = map { ($_) x $_->{weight} } all_types();

sub chance { my ($p) = @_; return rand() < $p; }
sub one_of { my (@choices) = @_; return $choices[ rand @choices ]; }
sub between { my ($low, $high) = @_; return $low + int rand($high - $low + 1); }
sub quoted { my ($sql) = @_; return "\$q\$$sql\$q\$"; }

#
# The index
#

sub choose_text_rules
{
	my ($column) = @_;
	my $sql = $column->{type}{sql};

	return if $sql !~ /^(?:text|varchar|bpchar|name)$/;
	$column->{collation} = one_of(('"C"') x 3, '"default"', 'libc_utf8',
		$column->{type}{long} ? () : ('german', 'caseless'));
	$column->{class} = "${sql}_pattern_ops"
	  if $sql ne 'name' && $column->{collation} ne 'caseless' && chance(0.2);
	return;
}

sub new_column
{
	my ($number, $type, $distinct) = @_;
	my $column = {
		name => "c$number",
		type => $type,
		distinct => $distinct,
		first => one_of(0, 0, between(0, 200)),
		stride => one_of(1, -1, map { between(1000, 999_999) } 1 .. 4),
		run => one_of(1, 1, 1, 7, 400),
		null_every => one_of(0, 0, 2, 11, 301),
		descending => chance(0.35),
		nulls_first => chance(0.5),
		class => '',
	};

	choose_text_rules($column);
	$column->{key} = chance(0.1)
	  ? "coalesce(c$number, $type->{name}_of(1)" . collate($column) . ')'
	  : "c$number";
	return $column;
}

sub new_case
{
	my ($scale) = @_;
	my $keys = chance(0.03) ? 32 : one_of(1, 1, 1, 2, 2, 2, 3, 3, 4);
	my $included = $keys < 32 && chance(0.25) ? between(1, 2) : 0;
	my @types = grep { $keys < 32 || $_->{name} !~ /^near/ && !$_->{long} } @weighted_types;
	@types = one_of(@types) if $keys == 32 && chance(0.5);
	my $case = { unique => chance(0.2), last_id => 0 };

	for my $number (0 .. $keys + $included - 1)
	{
		my $distinct = $number < $keys - 1 ? one_of(1, 3, 12, 40, 900)
		  : $case->{unique} ? 9000
		  : one_of(2, 25, 400, 9000, 9000);

		push @{ $case->{columns} }, new_column($number, one_of(@types), $distinct);
	}
	$case->{keys} = [ @{ $case->{columns} }[ 0 .. $keys - 1 ] ];
	$case->{predicate} = chance(0.15) ? one_of('id % 3 <> 0', 'c0 IS NOT NULL') : 'true';
	$case->{long} = any { $_->{type}{long} } @{ $case->{columns} };
	$case->{batch} = $scale * ($case->{long} || $keys == 32 ? 150 : one_of(200, 1000, 2000));
	return $case;
}

sub collate
{
	my ($column) = @_;

	return $column->{collation} ? " COLLATE $column->{collation}" : '';
}

sub index_definition
{
	my ($case) = @_;
	my @columns = @{ $case->{columns} };
	my @included = map { $_->{name} } @columns[ @{ $case->{keys} } .. $#columns ];
	my $keys = join ', ', map {
		    "($_->{key}) $_->{class}"
		  . ($_->{descending} ? ' DESC' : '')
		  . ($_->{nulls_first} ? ' NULLS FIRST' : ' NULLS LAST')
	} @{ $case->{keys} };

	return "($keys)"
	  . (@included ? ' INCLUDE (' . join(', ', @included) . ')' : '')
	  . ($case->{unique} && chance(0.4) ? ' NULLS NOT DISTINCT' : '');
}

sub create_indexes
{
	my ($case) = @_;
	my $create = $case->{unique} ? 'CREATE UNIQUE INDEX' : 'CREATE INDEX';
	my $definition = index_definition($case);
	my $options = join ', ',
	  'fillfactor = ' . one_of(10, 70, 90, 100),
	  'deduplicate_items = ' . one_of('on', 'on', 'off'),
	  chance(0.4) ? 't_node = ' . one_of(1, 3, 64) : (),
	  chance(0.4) ? 't_split = ' . one_of(4, 9, 60, 320) : ();

	# In a posting list, btree can give a bpchar the padding of an equal one.
	return (
		"$create ours_i ON ours USING pmbtree $definition WITH ($options)"
		  . " WHERE $case->{predicate}",
		"$create theirs_i ON theirs USING btree $definition WITH (deduplicate_items = off)"
		  . " WHERE $case->{predicate}");
}

# The second index finds rows by id, and keeps a new version from being HOT.
sub create_tables
{
	my ($case) = @_;
	my $kind = chance(0.1) ? 'UNLOGGED' : '';
	my $columns = join ', ',
	  map { "$_->{name} $_->{type}{sql}" . collate($_) } @{ $case->{columns} };

	return 'DROP TABLE IF EXISTS ours, theirs', map {
		(   "CREATE $kind TABLE $_ (id int, version int, $columns)"
			  . ' WITH (autovacuum_enabled = off)',
			"CREATE INDEX ON $_ (id, version) WHERE id > 0")
	} qw(ours theirs);
}

#
# Values
#

# Which of its type's values a column has in a row, or undef for NULL.
sub value_number
{
	my ($column, $row) = @_;
	my $stride = $column->{stride} % 1_000_003;

	return if $column->{null_every} && $row * 7919 % 1009 % $column->{null_every} == 0;
	return $column->{first}
	  + int($row / $column->{run}) * $stride % 1_000_003 % $column->{distinct};
}

# The same in SQL, and as a value.  A few rows take the edge cases.
sub value_sql
{
	my ($column, $row) = @_;
	my $stride = $column->{stride} % 1_000_003;
	my $edges = @{ $column->{type}{edges} };
	my $null = $column->{null_every}
	  ? "WHEN ($row)::int8 * 7919 % 1009 % $column->{null_every} = 0 THEN NULL"
	  : '';

	return "$column->{type}{name}_of((CASE $null WHEN ($row) % 53 = 0 THEN ($row) / 53 % $edges"
	  . " ELSE $column->{first} + ($row)::int8 / $column->{run} * $stride % 1000003"
	  . " % $column->{distinct} END)::int)";
}

sub some_row
{
	my ($case) = @_;

	return between(1, max(1, $case->{last_id}));
}

# A value number for a condition: mostly at or near that of the given row.
sub number_near
{
	my ($column, $row) = @_;
	my $exact = value_number($column, $row) // $column->{first};

	return one_of(
		($exact) x 8,
		(map { max(0, $exact + between(-$_, $_)) } 1, 3, 30, 300),
		(map { between(0, $_) } 5, 20, $column->{first} + $column->{distinct}),
		chance(0.3) ? 'NULL' : ());
}

sub argument_type
{
	my ($column) = @_;
	my $type = $column->{type};

	return $type if $column->{class} || chance(0.6);
	return one_of(grep { $_->{family} eq $type->{family} } all_types());
}

# A subquery makes the value known only when the scan starts.
sub argument
{
	my ($column, $row) = @_;
	my $value = argument_type($column)->{name} . '_of(' . number_near($column, $row) . ')';

	return (chance(0.25) ? "(SELECT $value)" : $value) . collate($column);
}

sub array_argument
{
	my ($case, $column, $row) = @_;
	my $type = argument_type($column);
	my $start = value_number($column, $row) // $column->{first};
	my $step = one_of(1, 1, 2, 17);

	# Scattered values, or many that lie close together.
	my $numbers = join ', ', chance(0.8)
	  ? map { number_near($column, one_of($row, some_row($case))) } 1 .. one_of(0, 1, 2, 3, 3, 5, 8, 40)
	  : map { $start + $_ * $step } 0 .. one_of(5, 40, 150);
	my $array = chance(0.25)
	  ? "ARRAY(SELECT $type->{name}_of(n) FROM unnest('{$numbers}'::int[]) n)"
	  : 'ARRAY[' . $numbers =~ s/(\w+)/$type->{name}_of($1)/gr . ']';

	return "$array\::$type->{sql}\[]" . collate($column);
}

#
# Conditions
#

sub inequality
{
	my ($column) = @_;
	my $operator = one_of(qw(< <= >= >));

	return $column->{class} ? "~$operator~" : $operator;
}

sub prefix_condition
{
	my ($column, $row) = @_;
	my $value = "$column->{type}{name}_of(" . number_near($column, $row) . ')';

	return "$column->{key} LIKE (left($value, " . one_of(1, 2, 5, 41) . ") || '%')"
	  . collate($column);
}

sub column_condition
{
	my ($case, $column, $row) = @_;
	my $key = $column->{key};
	my $kind = one_of(('=') x 4, ('<') x 6, ('any') x 4, 'null', 'special');

	return "$key IS " . one_of('NULL', 'NOT NULL') if $kind eq 'null';
	return one_of($key, "NOT $key", "$key IS TRUE")
	  if $kind eq 'special' && $column->{type}{sql} eq 'bool';
	return prefix_condition($column, $row)
	  if $kind eq 'special' && ($column->{collation} // 'caseless') ne 'caseless';
	return "$key " . one_of(('=') x 3, inequality($column))
	  . ' ANY (' . array_argument($case, $column, $row) . ')'
	  if $kind eq 'any' && !$column->{type}{array};

	my @sides = ($key, argument($column, $row));
	return join $kind eq '=' ? ' = ' : ' ' . inequality($column) . ' ',
	  chance(0.1) ? reverse @sides : @sides;
}

# Mostly on adjacent columns, but also with gaps, repeats and another order.
sub row_comparison
{
	my ($case, $row) = @_;
	my @keys = @{ $case->{keys} };
	my $first = one_of(0, between(0, $#keys - 1));
	my @columns = chance(0.75)
	  ? @keys[ $first .. min($#keys, $first + between(1, 3)) ]
	  : map { one_of(@keys) } 1 .. between(2, 3);
	my @sides = ([ map { $_->{key} } @columns ], [ map { argument($_, $row) } @columns ]);

	if (chance(0.1))
	{
		push @{ $sides[0] }, 'id';
		push @{ $sides[1] }, $row;
	}
	return join ' ' . one_of(qw(< <= >= >)) . ' ',
	  map { '(' . join(', ', @$_) . ')' } chance(0.1) ? reverse @sides : @sides;
}

# Conditions on any subset of the columns, often several on one.
sub conditions
{
	my ($case) = @_;
	my $row = some_row($case);
	my @keys = @{ $case->{keys} };
	my @conditions;

	for my $column (@keys)
	{
		next if !chance(@keys > 4 ? 0.08 : @keys > 1 ? 0.55 : 0.9);
		push @conditions, column_condition($case, $column, $row)
		  for 1 .. one_of(1, 1, 1, 1, 2, 2, 3);
	}
	push @conditions, row_comparison($case, one_of($row, $row, some_row($case)))
	  for 1 .. (@keys > 1 ? one_of((0) x 6, 1, 1, 2) : 0);
	return join ' AND ', shuffle(@conditions), $case->{predicate};
}

#
# Queries
#

sub sort_key
{
	my ($column, $backward) = @_;
	my @directions = $column->{class} ? ('USING ~<~', 'USING ~>~') : ('ASC', 'DESC');

	return "$column->{key} "
	  . $directions[ ($column->{descending} xor $backward) ? 1 : 0 ]
	  . (($column->{nulls_first} xor $backward) ? ' NULLS FIRST' : ' NULLS LAST');
}

sub index_order
{
	my ($case) = @_;
	my $backward = chance(0.5);

	return join ', ', map { sort_key($_, $backward) } @{ $case->{keys} };
}

# Without the id, the scan can be index-only.
sub targets
{
	my ($case) = @_;

	return join ', ', (chance(0.5) ? 'id' : ()), map { $_->{name} } @{ $case->{columns} };
}

sub check_query
{
	my ($mode, $query) = @_;

	return "SELECT check_query('$mode', " . quoted($query) . ')';
}

# Ranks show the order without depending on how ties are broken.
sub ordered_query
{
	my ($case, $mode, $conditions) = @_;

	return check_query($mode,
		sprintf 'SELECT %s, rank() OVER (ORDER BY %s) FROM $t WHERE %s',
		targets($case), index_order($case), $conditions // conditions($case));
}

sub bitmap_query
{
	my ($case) = @_;

	return check_query('bitmap', 'SELECT id FROM $t WHERE ' . join ' OR ',
		map { conditions($case) } 1 .. one_of(1, 1, 2));
}

# The outer side of a join, with repeated values to make a merge join go back.
sub outer_side
{
	my ($case, $column) = @_;
	my $numbers = join ', ',
	  map { (number_near($column, some_row($case))) x between(1, 3) } 1 .. 3;

	return ("unnest('{$numbers}'::int[]) n",
		argument_type($column)->{name} . '_of(n)' . collate($column));
}

sub merge_join
{
	my ($case) = @_;
	my $column = $case->{keys}[0];
	my ($outer, $value) = outer_side($case, $column);
	my $conditions = chance(0.5) ? conditions($case) : $case->{predicate};

	return check_query('merge',
		'SELECT n, ' . targets($case)
		  . " FROM $outer JOIN \$t ON $column->{key} = $value WHERE $conditions");
}

# The limit makes each rescan begin in the middle of the last scan.
sub nested_loop
{
	my ($case) = @_;
	my $column = one_of(@{ $case->{keys} });
	my ($outer, $value) = outer_side($case, $column);
	my $order = index_order($case);

	return check_query('loop',
		sprintf 'SELECT * FROM %s, LATERAL (SELECT rank() OVER (ORDER BY %s) FROM $t'
		  . ' WHERE %s %s %s AND %s ORDER BY %s LIMIT %d) inner_side',
		$outer, $order, $column->{key}, one_of('=', inequality($column)), $value,
		chance(0.5) ? conditions($case) : $case->{predicate}, $order, one_of(1, 5, 400));
}

sub scroll_cursor
{
	my ($case) = @_;
	my $query = sprintf 'SELECT md5(ROW(%s)::text) FROM $t WHERE %s ORDER BY %s',
	  targets($case), conditions($case), index_order($case);
	my $moves = join ', ',
	  map { one_of(1, 1, 1, 2, 5, 40, 300, 2000) * one_of(1, -1) } 1 .. 60;

	return sprintf q{SELECT check_cursor(%s, '{%s}', $i$%s$i$)}, quoted($query), $moves,
	  chance(0.3) ? insert_rows($case) : 'SELECT';
}

sub random_query
{
	my ($case) = @_;

	return ordered_query($case, 'parallel') if chance(0.03);
	return one_of((sub { ordered_query($case, 'index') }) x 6,
		\&bitmap_query, \&merge_join, \&nested_loop, \&scroll_cursor)->($case);
}

#
# Writes
#

sub write_ids
{
	my ($statement, $low, $high, $step) = @_;

	return 'SELECT write(' . quoted($statement) . ", $low, $high, $step)";
}

# Rows go in singly where one of them may be refused.
sub insert_rows
{
	my ($case) = @_;
	my $singly = $case->{long} || $case->{unique} && chance(0.3);
	my $count = between(1, $singly && !$case->{long} ? 100 : $case->{batch});
	my $row = chance(0.15) ? some_row($case) . ' + id % 2' : 'id';
	my $values = join ', ', map { value_sql($_, $row) } @{ $case->{columns} };

	$case->{last_id} += $count;
	return write_ids(
		"INSERT INTO \$t SELECT id, 0, $values FROM generate_series(\$ids) id"
		  . ($case->{unique} && !$singly ? ' ON CONFLICT DO NOTHING' : ''),
		$case->{last_id} - $count + 1, $case->{last_id}, $singly ? 1 : $count);
}

sub update_keys
{
	my ($case) = @_;
	my $column = one_of(@{ $case->{columns} });
	my $singly = $case->{long} || $case->{unique};
	my $count = between(1, $singly ? 60 : $case->{batch});
	my $low = some_row($case);

	return write_ids(
		"UPDATE \$t SET $column->{name} = " . value_sql($column, 'id + ' . between(0, 999))
		  . ' WHERE id BETWEEN least($ids) AND greatest($ids)',
		$low, $low + $count - 1, $singly ? 1 : $count);
}

# New versions of a few rows, whose dead entries the index may delete by itself.
sub update_versions
{
	my ($case) = @_;
	my $low = some_row($case);
	my $high = $low + one_of(0, 5, 40);
	my $update = "UPDATE \$t SET version = version + 1 WHERE id BETWEEN $low AND $high";

	return ('SELECT write(' . quoted($update) . ')') x one_of(3, 30);
}

sub delete_rows
{
	my ($case) = @_;
	my $which = one_of(conditions($case), conditions($case),
		'id % ' . one_of(2, 10, 50) . ' ' . one_of('=', '<>') . ' 0',
		'id < ' . some_row($case));

	return q{SELECT use_mode('index'), write(} . quoted("DELETE FROM \$t WHERE $which") . ')';
}

sub rolled_back
{
	my ($case) = @_;

	return 'BEGIN', insert_rows($case), delete_rows($case), random_query($case), 'ROLLBACK';
}

sub maintenance
{
	return one_of(
		('VACUUM (INDEX_CLEANUP on) ours, theirs') x 5,
		(q{SELECT pmbtree_flush('ours_i')}) x 2,
		'ANALYZE ours, theirs', 'REINDEX INDEX ours_i', 'REINDEX INDEX ours_i');
}

sub random_write
{
	my ($case) = @_;

	return one_of((\&insert_rows) x 4, \&update_keys, \&update_versions,
		(\&delete_rows) x 2, \&rolled_back)->($case);
}

sub check_everything
{
	my ($case) = @_;

	return ordered_query($case, 'index', $case->{predicate}),
	  q{SELECT pmbtree_check('ours_i', true)};
}

# case_script(seed, scale)
#
# Two scripts, between which the server may restart.  The scale multiplies the
# number of rows.
sub case_script
{
	my ($seed, $scale) = @_;

	srand $seed;
	my $case = new_case($scale);
	my @halves = ([ create_tables($case), create_indexes($case), insert_rows($case) ], []);

	for my $half (@halves)
	{
		for (1 .. 3)
		{
			push @$half, random_write($case) for 1 .. 2;
			push @$half, maintenance() if chance(0.6);
			push @$half, random_query($case) for 1 .. 8;
		}
		push @$half, check_everything($case);
	}
	return map { join(";\n", @$_) . ";\n" } @halves;
}

1;
