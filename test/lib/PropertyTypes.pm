# The column types of the property test.  Each maps an integer n to a value:
# the first few to its edge cases, the rest through an expression.
package PropertyTypes;

use strict;
use warnings;

use Digest::SHA qw(sha512_base64);
use Exporter 'import';

our @EXPORT_OK = qw(all_types type_definitions);

my @int2_edges = qw(0 -1 32767 -32768 1 255 256 -256 32766 -32767);
my @int4_edges =
  (qw(2147483647 -2147483648 32768 -32769 65536 65535), @int2_edges);
my @int8_edges = (
	qw(9223372036854775807 -9223372036854775808 2147483648 -2147483649
	  4294967296 4294967295), @int4_edges);
my @float_edges = qw(0 -0 NaN -NaN Infinity -Infinity 1e-40 -1e-40 0.1 3e38);
my @numeric_edges = qw(1 1.0 1.00 NaN Infinity -Infinity 0 0.000 -1 -1.0 1e100 1e-300 -1e300 9999 10000);
my @time_edges = ('infinity', '-infinity', '2000-01-01', '4713-01-01 BC');
my @text_edges = (
	'', 'a', 'A', 'a ', ' ', "a\x01", 'ä', 'ß', 'ss', 'abcdefg', 'abcdefgh',
	'abcdefghi', '😀');

my $word = q{translate(left(md5((n / 2)::text), 1 + n / 2 % 19), 'abc',
					   CASE n % 2 WHEN 0 THEN 'äbC' ELSE 'ABc' END)};

# Keys that share a beginning and differ at the end, or the other way round.
sub _long_text
{
	my ($length) = @_;

	return "CASE WHEN n % 3 = 0 THEN n || noise($length)"
	  . " ELSE noise($length) || n END";
}

# name, SQL type, expression, edge cases, and then:
#   family   types of one family are compared with each other
#   weight   how often it is drawn; the default is 1
#   long     a key may exceed what an index takes
#   array    there is no array of it for ANY
my @types = map {
	my ($name, $sql, $value, $edges, %more) = @$_;
	+{ name => $name, sql => $sql, value => $value, edges => $edges,
		family => $name, weight => 1, %more };
} (
	[ 'int2', 'int2', 'n * 3 - 600', \@int2_edges, family => 'int', weight => 4 ],
	[ 'int4', 'int4', 'n * 3 - 600', \@int4_edges, family => 'int', weight => 8 ],
	[ 'int8', 'int8', 'n * 3 - 600', \@int8_edges, family => 'int', weight => 6 ],
	[ 'wide', 'int8', '(n - 200) * 4294967297', \@int8_edges,
		family => 'int', weight => 2 ],
	[ 'domain', 'quantity', 'n * 2 - 600', \@int4_edges, family => 'int' ],
	[ 'float4', 'float4', '(n - 200) / 5.0', \@float_edges, family => 'float' ],
	[ 'float8', 'float8', '(n - 200) / 5.0', [ @float_edges, '1e300', '-1e-300' ],
		family => 'float', weight => 2 ],
	[ 'numeric', 'numeric', 'round((n / 3 - 70) / 4.0, 2 + n % 3)',
		\@numeric_edges, family => 'numeric', weight => 2 ],
	[ 'any_weight', 'numeric', q{round(((n / 2 % 7 - 3) || '.01e' || (n / 14 * 37 % 560 - 280))::numeric, 282 + n % 2)},
		\@numeric_edges, family => 'numeric' ],
	[ 'many_digits', 'numeric', q{round((n % 3 - 1) * (repeat('7', 980 + n / 6 % 60) || n / 6)::numeric, n % 2 * 70)},
		\@numeric_edges, family => 'numeric', long => 1 ],
	[ 'bool', 'bool', 'n % 2 = 0', ['true'], weight => 2 ],
	[ 'oid', 'oid', 'n * 400000::int8', [qw(0 4294967295 2147483648 2147483647)] ],
	[ 'char', '"char"', '(n % 256 - 128)::"char"', [ '', 'a' ] ],
	[ 'money', 'money', 'n - 200', [qw(0 -92233720368547758.08)] ],
	[ 'date', 'date', q{date '1999-06-01' + n}, [ @time_edges, '5874897-12-31' ],
		family => 'time', weight => 2 ],
	[ 'timestamp', 'timestamp', q{date '1999-06-01' + n + n % 3 * interval '1 us'},
		[ @time_edges, '294276-12-31 23:59:59' ], family => 'time', weight => 2 ],
	[ 'timestamptz', 'timestamptz', q{date '1999-06-01' + n + n % 2 * interval '1 h'},
		\@time_edges, family => 'time', weight => 2 ],
	[ 'time', 'time', q{time '00:00' + n * interval '7.1 s'}, [qw(00:00 24:00)],
		family => 'clock' ],
	[ 'timetz', 'timetz', q{(time '00:00' + n / 3 * interval '1 min') || '+0' || n % 3},
		[qw(12:00+00 13:00+01)] ],
	[ 'interval', 'interval', q{make_interval(months => n % 3 - 1, days => n % 7 * 10 - 30, hours => n / 21 * 12 - 96)},
		[ '1 day', '24 hours', '1 month', '30 days', '0', '1 day -24 hours', '-1 us', '178000000 years', '-178000000 years' ],
		weight => 2 ],
	[ 'uuid', 'uuid', q{CASE n % 2 WHEN 0 THEN md5(n::text) ELSE lpad(to_hex(n), 32, '8') END},
		[ '0' x 32, 'f' x 32, '7' . 'f' x 31, '8' . '0' x 31, '0' x 16 . 'f' x 16 ],
		weight => 3 ],
	[ 'lsn', 'pg_lsn', q{to_hex(n % 5 * 1000000000::int8) || '/' || to_hex(n)},
		[qw(0/0 FFFFFFFF/FFFFFFFF)] ],
	[ 'xid8', 'xid8', '(n * 1e15)::text', [qw(0 18446744073709551615)] ],
	[ 'macaddr', 'macaddr', 'left(md5(n::text), 12)', [ '0' x 12, 'f' x 12 ] ],
	[ 'inet', 'inet', q{set_masklen(inet '10.0.0.0' + n * 37, 32 - n % 3 * 4)},
		[qw(::1 0.0.0.0/0 10.0.0.0/8)], family => 'inet' ],
	[ 'inet6', 'inet', q{set_masklen(inet 'fe80::' + n / 4 * 40503, 128 - n % 4 * 7)},
		[qw(::/0 ::1/0 255.255.255.255 8000::/1)], family => 'inet' ],
	[ 'cidr', 'cidr', q{set_masklen(inet '10.0.0.0' + n * 37, 32 - n % 11)},
		[qw(::/0 0.0.0.0/0 10.0.0.0/8 10.0.0.0/9)], family => 'inet' ],
	[ 'enum', 'mood', '(enum_range(NULL::mood))[1 + n % 4]', ['calm'] ],
	[ 'varbit', 'varbit', 'substring((n * 40503)::bit(32) FROM 1 + n % 30)',
		[ '', '0', '00' ] ],
	[ 'bytea', 'bytea', 'substring(int8send(n::int8 << n % 40) FOR 3 + n % 6)',
		[ '', '\x00', '\x0000', '\xff', '\x00ff', '\x' . 'ff' x 9 ], weight => 2 ],
	[ 'text', 'text', $word, \@text_edges, family => 'text', weight => 6 ],
	[ 'url', 'text', q{'https://example.org/a/long/common/path/' || n}, \@text_edges,
		family => 'text', weight => 2 ],
	[ 'varchar', 'varchar', $word, \@text_edges, family => 'text' ],
	[ 'name', 'name', $word, [ @text_edges, 'z' x 63 ], family => 'text' ],
	[ 'bpchar', 'bpchar', "$word || repeat(' ', n % 3)", \@text_edges, weight => 2 ],
	[ 'padded', 'bpchar', q{noise(n / 4 % 3 * 250) || n / 12 || repeat(' ', (ARRAY[0, 9, 520, 9000])[1 + n % 4])},
		[ '', ' ' ], family => 'bpchar', long => 1 ],
	[ 'near128', 'text', _long_text('115 + n % 20'), [''], family => 'text' ],
	[ 'near512', 'text', _long_text('485 + n % 40'), [''],
		family => 'text', long => 1, weight => 2 ],
	[ 'near2700', 'text', _long_text('2640 + n % 60'), [''],
		family => 'text', long => 1, weight => 2 ],
	[ 'any_length', 'text', _long_text('(n * 7919 % 2700) >> (n % 4 * 2)'), [''],
		family => 'text', long => 1, weight => 2 ],
	[ 'compressible', 'text', q{repeat('ab', (ARRAY[9, 250, 260, 1100, 5000])[1 + n % 5]) || n},
		[''], family => 'text', long => 1, weight => 2 ],
	[ 'long_bytea', 'bytea', q{decode(repeat('00', n * 7 % 700), 'hex') || int4send(n)},
		[''], family => 'bytea', long => 1 ],
	[ 'jsonb', 'jsonb', q{jsonb_build_object('a', round(n / 2, n % 2))},
		[qw(null 1 1.0 {} "a" true)] ],
	[ 'array', 'int[]', '(ARRAY[n % 5, nullif(n % 7, 0), n])[:1 + n % 3]',
		[ '{}', '{NULL}', '[2:2]={1}' ], array => 1 ],
	[ 'range', 'numrange', 'numrange(nullif(n % 50, 0), round(50 + n / 100, n % 2))',
		[ 'empty', '(,)' ] ],
	[ 'record', 'pair', 'ROW(nullif(n % 9, 0), round(n / 18, n % 2))', ['(1,)'] ],
);

sub all_types
{
	return @types;
}

sub _value_function
{
	my ($type) = @_;
	my @edges = @{ $type->{edges} };
	my $cases = join ' ',
	  map { "WHEN $_ THEN '$edges[$_]'::$type->{sql}" } 0 .. $#edges;

	return <<~"SQL";
		CREATE FUNCTION $type->{name}_of(n int) RETURNS $type->{sql}
		LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = public AS \$\$
		BEGIN RETURN CASE n $cases ELSE ($type->{value})::$type->{sql} END; END \$\$;
		SQL
}

# SQL that creates the types, the collations, and NAME_of(n) for each type.
sub type_definitions
{
	my $noise = join '', map { sha512_base64($_) } 1 .. 32;

	return <<~"SQL" . join '', map { _value_function($_) } @types;
		CREATE DOMAIN quantity AS int;
		CREATE TYPE pair AS (a int, b numeric);
		CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
		ALTER TYPE mood ADD VALUE 'mad' BEFORE 'calm';
		CREATE COLLATION german (provider = icu, locale = 'de');
		CREATE COLLATION caseless
			(provider = icu, locale = 'und-u-ks-level1', deterministic = false);
		CREATE COLLATION libc_utf8 (provider = libc, locale = 'C.UTF-8');
		CREATE FUNCTION noise(length int) RETURNS text
			LANGUAGE sql IMMUTABLE RETURN left('$noise', length);
		SQL
}

1;
