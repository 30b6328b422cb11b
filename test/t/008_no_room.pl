# Running out of disk is an error, and loses nothing.
use strict;
use warnings;

use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('no_room', 'autovacuum = off');

sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

my $flood = 'INSERT INTO t SELECT generate_series(1001, 200000)';

# Long keys make the index grow much faster than its table.
query(<<~'SQL');
	CREATE TABLE t AS SELECT generate_series(1, 1000) AS k;
	CREATE INDEX t_k ON t USING pmbtree (rpad(k::text, 300));
	SQL

sub recovers
{
	my ($name) = @_;

	query('INSERT INTO t SELECT generate_series(1, 1000); VACUUM t');
	return index_agrees($node, 't_k', "work resumes after $name");
}

# One backend may not grow a file beyond the size of a WAL segment.
my $session = open_session($node);
query('REINDEX INDEX t_k');
system_or_bail('prlimit', '--fsize=' . 2**24, '--pid=' . $session->query_safe('SELECT pg_backend_pid()'));
$session->query($flood);
like($session->{stderr}, qr/ERROR:  could not extend file ".*_fsm\.1": File too large/, 'no disk');
$session->quit;
recovers('there is room again');

is(query('SELECT count(*) FROM t'), 2000, 'every committed row is there');

done_testing();
