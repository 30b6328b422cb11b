# An index keeps the key format of its build, whatever the catalogs say later.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use Test::More;

my $node = start_damage_node('main');

# A text whose equality is that of a setting, and that starts with plain storage.
$node->safe_psql('postgres', <<~'SQL');
	SET client_min_messages = error;
	CREATE FUNCTION word_in(cstring) RETURNS word AS 'textin' LANGUAGE internal IMMUTABLE STRICT;
	CREATE FUNCTION word_out(word) RETURNS cstring AS 'textout' LANGUAGE internal IMMUTABLE STRICT;
	CREATE TYPE word (INPUT = word_in, OUTPUT = word_out, STORAGE = plain);
	CREATE CAST (word AS text) WITHOUT FUNCTION;
	CREATE CAST (text AS word) WITHOUT FUNCTION;
	CREATE FUNCTION word_cmp(a word, b word) RETURNS int IMMUTABLE STRICT
		RETURN bttextcmp(lower(a::text), lower(b::text));
	CREATE FUNCTION word_eq(a word, b word) RETURNS boolean IMMUTABLE STRICT LANGUAGE plpgsql
		AS 'BEGIN RETURN word_cmp(a, b) = 0; END';
	CREATE OPERATOR = (FUNCTION = word_eq, LEFTARG = word, RIGHTARG = word);
	CREATE OPERATOR CLASS word_ops DEFAULT FOR TYPE word USING pmbtree AS
		OPERATOR 3 =, FUNCTION 1 word_cmp(word, word);
	CREATE TABLE t AS SELECT md5(g::text)::word k FROM generate_series(1, 500) g;
	CREATE INDEX unclaimed ON t USING pmbtree (k);
	CREATE TABLE u AS TABLE t;
	CREATE INDEX old_unclaimed ON u USING pmbtree (k);
	CREATE UNLOGGED TABLE v AS TABLE t;
	CREATE INDEX reset_unclaimed ON v USING pmbtree (k);
	ALTER OPERATOR FAMILY word_ops USING pmbtree ADD FUNCTION 4 (word, word) btequalimage(oid);
	CREATE TABLE w AS TABLE t;
	CREATE UNIQUE INDEX claimed ON w USING pmbtree (k);
	SQL

# Make a fresh index of a few leaves one of format 1, whose leaves follow eight pages of directory.
sub make_format_1
{
	my ($files) = @_;
	my @leaves  = leaves_of($files);
	my $label   = read_bytes($files->{pool}, 0, 24);
	my @pages   = map { read_bytes($files->{pool}, $_->{start}, 4096) } @leaves;

	write_bytes($files->{pool}, 4096, "\0" x (15 * 4096));
	write_bytes($files->{pool}, $_ * 4096, pack 'a4 L2 a*', $label, 1, $_, substr $label, 12) for 0 .. 7;
	for my $leaf (@leaves)
	{
		my $page = shift @pages;

		$leaf->{id} += 7;
		substr $page, 8, 4, pack 'L', $leaf->{id};
		write_bytes($files->{pool}, $leaf->{id} * 4096, $page);
		write_bytes($files->{pool}, $leaf->{entry} + 56, pack 'L2', $leaf->{id}, $leaf->{next} && $leaf->{next} + 7);
		reseal_entry($files, $leaf);
	}
	write_bytes($files->{main}, 28, pack 'L', 1);
	write_bytes($files->{main}, 52, pack 'L', 16);
	return reseal_meta($files);
}

# Format 1 has only the signature to go by.
my $path = $node->data_dir . '/' . $node->safe_psql('postgres', "SELECT pg_relation_filepath('old_unclaimed')");
$node->stop;
make_format_1({ main => $path, pool => "${path}_fsm.1" });
$node->start;
$node->stop('immediate');
$node->start;
$node->safe_psql('postgres', 'INSERT INTO v TABLE t');

my %table_of = (unclaimed => 't', old_unclaimed => 'u', reset_unclaimed => 'v', claimed => 'w');
my $rows     = 500;

sub all_work
{
	my ($name) = @_;

	$rows += 100;
	for my $index (sort keys %table_of)
	{
		is( $node->safe_psql('postgres', <<~"SQL"), "$rows\n", "$name: $index");
			SET enable_seqscan = off;
			INSERT INTO $table_of{$index} SELECT md5(g::text)::word FROM generate_series($rows - 99, $rows) g;
			SELECT sum((SELECT count(*) FROM $table_of{$index} WHERE k = md5(g::text)::word))
			FROM generate_series(1, $rows) g;
			SELECT pmbtree_check('$index', true);
			SQL
	}
	return;
}

all_work('the class gains an equal-image function');

$node->safe_psql('postgres', 'ALTER OPERATOR FAMILY word_ops USING pmbtree DROP FUNCTION 4 (word, word)');
all_work('and loses it');
is($node->safe_psql('postgres', "SET enable_seqscan = off; SELECT count(*) FROM w WHERE k = upper(md5('7'))::word"),
	1, 'a claim that was withdrawn no longer decides a lookup');
like(($node->psql('postgres', "INSERT INTO w VALUES (upper(md5('7'))::word)"))[2],
	qr/duplicate key/, 'nor a unique check');

$node->safe_psql('postgres', <<~'SQL');
	ALTER OPERATOR FAMILY word_ops USING pmbtree ADD FUNCTION 4 (word, word) btequalimage(oid);
	ALTER TYPE word SET (STORAGE = extended);
	SQL
all_work('the type may have short headers');

done_testing();
