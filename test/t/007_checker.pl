# pmbtree_check catches planted damage.
use strict;
use warnings;

use PmbtreeTest;
use Test::More;

my $node = start_node('checker', 'autovacuum = off');

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

sub caught
{
	my ($name, $check) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', "\\set VERBOSITY verbose\n$check");

	return like($errors, qr/ERROR:  XX00[12]: .*"t_k"/, $name);
}

sub create_index
{
	my ($key) = @_;

	return query(<<~"SQL");
		DROP TABLE IF EXISTS t;
		CREATE TABLE t AS SELECT generate_series(1, 2000) AS k;
		CREATE INDEX t_k ON t USING pmbtree ($key);
		INSERT INTO t SELECT generate_series(2001, 3000);
		SELECT pmbtree_check('t_k', true);
		SQL
}

# The catalog keeps one row from reaching the index.
create_index('k');
query(<<~'SQL');
	UPDATE pg_index SET indisready = false WHERE indexrelid = 't_k'::regclass;
	INSERT INTO t VALUES (77);
	UPDATE pg_index SET indisready = true WHERE indexrelid = 't_k'::regclass;
	SELECT pmbtree_check('t_k');
	SQL
caught('a row with no entry', q{SELECT pmbtree_check('t_k', true)});

query(<<~'SQL');
	CREATE FUNCTION fickle(k int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		RETURN CASE k::text WHEN current_setting('fickle.key', true) THEN k + 5 ELSE k END;
	END $$;
	CREATE FUNCTION fickle_cmp(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE
		RETURN btint4cmp(fickle(a), fickle(b));
	CREATE OPERATOR CLASS fickle_ops FOR TYPE int USING pmbtree AS
		OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
		FUNCTION 1 fickle_cmp(int, int);
	SQL
create_index('fickle(k)');
caught('an entry with the wrong key', q{SET fickle.key = 1000; SELECT pmbtree_check('t_k', true)});

# As after an upgrade of a collation.
create_index('k fickle_ops');
caught('keys out of order', q{SET fickle.key = 1000; SELECT pmbtree_check('t_k')});

# One bit of the pool: in a leaf's header, fingerprints and items, and in the
# directory's stamp and first entry.
for my $offset (4096, 4096 + 20, 4096 + 1000, 0, 128)
{
	create_index('k');
	my $pool = $node->data_dir . '/'
	  . query(q{SELECT pg_relation_filepath('t_k') || '_fsm.1' FROM pmbtree_flush('t_k')});

	$node->stop;
	open my $file, '+<:raw', $pool or die "$pool: $!";
	seek $file, $offset, 0;
	read $file, my $byte, 1;
	seek $file, $offset, 0;
	print {$file} $byte ^ "\x04";
	close $file or die "$pool: $!";
	$node->start;
	caught("a flipped bit at byte $offset", q{SELECT pmbtree_check('t_k')});
}

done_testing();
