# What pmbtree_check does where the table and a sound index cannot agree.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('node', 'autovacuum = off');

sub define_key
{
	my ($expression) = @_;

	return "CREATE OR REPLACE FUNCTION key_of(k int) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $expression; END';";
}

# 1 and 1.0 are equal, but an index-only scan would return the wrong one.
$node->safe_psql('postgres', define_key('k') . <<~'SQL');
	CREATE TABLE t AS SELECT 1 AS k, 1 AS v;
	CREATE INDEX t_k ON t USING pmbtree (key_of(k));
	SELECT pmbtree_check('t_k', true);
	SQL
my (undef, undef, $error) = $node->psql('postgres', define_key('k + 0.0') . "SELECT pmbtree_check('t_k', true)");
like($error, qr/Row \(0,1\) of the table has no matching entry/, 'an equal key with other bytes is reported');

# The index has only the new value of a HOT chain whose old one this snapshot sees.
my $old = open_session($node);
$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$node->safe_psql('postgres', 'UPDATE t SET v = 2; CREATE INDEX t_v ON t USING pmbtree (v)');
$old->query("SELECT pmbtree_check('t_v', true)");
like($old->{stderr}, qr/ERROR:  index "t_v" is too new to be checked/, 'an older snapshot is refused');
$old->quit;
is($node->psql('postgres', "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pmbtree_check('t_v', true)"),
	0, 'a newer one is not');

done_testing();
