# Running out of disk or of shared memory is an error, and loses nothing.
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

query(q{ALTER SYSTEM SET pmbtree.max_memory = '512kB'});
$node->restart;
my (undef, undef, $errors) = $node->psql('postgres', $flood);
like($errors, qr/ERROR:  out of shared memory.*HINT: .*pmbtree\.max_memory/s, 'no memory');
query('ALTER SYSTEM RESET pmbtree.max_memory');
$node->reload;
$node->poll_query_until('postgres', q{SELECT current_setting('pmbtree.max_memory') <> '512kB'});
recovers('the limit is raised');

# One backend may not grow a file beyond the size of a WAL segment.
my $session = open_session($node);
query('REINDEX INDEX t_k');
system_or_bail('prlimit', '--fsize=' . 2**24, '--pid=' . $session->query_safe('SELECT pg_backend_pid()'));
$session->query($flood);
like($session->{stderr}, qr/ERROR:  could not extend file ".*_fsm\.1": File too large/, 'no disk');
$session->quit;
recovers('there is room again');

is(query('SELECT count(*) FROM t'), 3000, 'every committed row is there');

done_testing();
