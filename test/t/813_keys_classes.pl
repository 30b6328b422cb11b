# A key on another extension's type never takes the equality of a type that it can be cast to.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node');
plan skip_all => 'citext is not installed for this server'
  unless $node->safe_psql('postgres', q{SELECT count(*) FROM pg_available_extensions WHERE name = 'citext'});

sub error_of
{
	my ($statement, $database) = @_;

	return ($node->psql($database // 'postgres', $statement))[2];
}

# The index on "early" is as 1.0 made them: it took text's class for want of citext's.
$node->safe_psql('postgres', <<~'SQL');
	CREATE EXTENSION citext;
	CREATE DOMAIN email AS citext;
	CREATE TABLE plain (k citext, t text UNIQUE WITH (pmbtree));
	CREATE TABLE early (k citext);
	BEGIN;
	UPDATE pg_opclass SET opcdefault = false WHERE opcname = 'citext_ops' AND opcdefault AND opcmethod = 403;
	CREATE UNIQUE INDEX early_k ON early USING pmbtree (k);
	UPDATE pg_opclass SET opcdefault = true WHERE opcname = 'citext_ops' AND opcmethod = 403;
	COMMIT;
	SQL
my @statements = (
	'CREATE TABLE keyed (k citext PRIMARY KEY WITH (pmbtree))',
	'ALTER TABLE plain ADD e email UNIQUE WITH (pmbtree)',
	'ALTER TABLE plain ALTER t TYPE citext',
	'CREATE UNIQUE INDEX ON plain USING pmbtree (k)');
my $adopt = 'ALTER TABLE early ADD PRIMARY KEY USING INDEX early_k';

like(error_of($_), qr/lacks the default operator class.*HINT: .*pmbtree_mirror_opclasses/s, "refused: $_")
  for @statements, $adopt;
is(error_of('CREATE UNIQUE INDEX ON early USING pmbtree (k text_pattern_ops)'), '', 'another class may be named');

$node->safe_psql('postgres', 'SELECT pmbtree_mirror_opclasses()');
is(error_of($_), '', "mirrored: $_") for @statements;
like(error_of($adopt), qr/does not have the default operator class/, "an index with text's class is still no key");

my $archive = $node->basedir . '/archive';
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '--format=custom', '--file' => $archive, 'postgres' ], 'pg_dump');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', '--dbname=restored', $archive ], 'pg_restore');
for my $database (qw(postgres restored))
{
	like(error_of("INSERT INTO $_ VALUES ('a'), ('A')", $database), qr/duplicate key/, "$database: $_ ignores case")
	  for 'keyed', 'plain (k)', 'plain (t)', 'plain (e)';
}

done_testing();
