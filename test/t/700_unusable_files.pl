# A pool that the server may not open or examine is an error, but is not damage:
# nothing is lost once the file can be used again.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node  = start_damage_node('node', 'allow_in_place_tablespaces = on');
my $files = make_samples($node, { map { $_ => 'packed' } qw(denied looped replayed skipped) });

sub error_of
{
	my ($sql) = @_;

	return ($node->psql('postgres', $sql))[2];
}

sub set_mode
{
	my ($name, $mode) = @_;

	chmod oct $mode, $files->{$name}{pool} or die "chmod: $!";
	return;
}

sub does_not_start
{
	my ($pattern, $name) = @_;
	my $offset = -s $node->logfile;

	ok(!$node->start(fail_ok => 1), "$name stops recovery");
	return like(slurp_file($node->logfile, $offset), $pattern, 'and the log says why');
}

# This session has the pool mapped already, and fails only when it must grow.
my $session = open_session($node);
is($session->query_safe("SELECT try('denied', 'forward')"), 'ok', 'a session maps the pool');
$node->safe_psql('postgres', "CREATE TABLESPACE other LOCATION ''; CHECKPOINT");

set_mode('denied', '0400');
my $denied = qr/file ".*_fsm\.1": Permission denied/;
like(try_sample($node, 'denied', $_)->{$_}, qr/^42501: could not map $denied/, "a new session cannot map it: $_")
  for qw(forward check flush);
like(error_of('ALTER INDEX denied_k SET TABLESPACE other'), qr/could not map $denied/, 'nor move it');
$session->query("CALL add_rows('denied', 1, 2000)");
like($session->{stderr}, qr/ERROR:  could not open $denied/, 'the old session cannot grow it');
$session->quit;
set_mode('denied', '0600');
sample_works($node, 'denied', 'work resumes without REINDEX');

my $pool = $files->{looped}{pool};
rename $pool, "$pool.away" or die "rename: $!";
symlink $pool, $pool or die "symlink: $!";
like(error_of('SELECT min(k) FROM looped'), qr/ERROR:  could not stat file ".*_fsm\.1": Too many levels/,
	'a link that leads nowhere is not taken for a missing file');
rename "$pool.away", $pool or die "rename: $!";
sample_works($node, 'looped', 'work resumes when the file is back');

$node->safe_psql('postgres', "CHECKPOINT; CALL add_rows('replayed', 1, 100); SELECT pmbtree_flush('replayed_k')");
$node->safe_psql('postgres', "CALL add_rows('replayed', 1, 1)");
$node->stop('immediate');
set_mode('replayed', '0400');
does_not_start(qr/FATAL:  could not (?:open|map) $denied/, 'a read-only pool');
set_mode('replayed', '0600');
$node->start;
sample_works($node, 'replayed', 'the next recovery loses nothing');

# An index whose WAL is skipped must not pass for whole afterwards.
$node->safe_psql('postgres', "CHECKPOINT; CALL add_rows('skipped', 1, 100)");
$node->stop('immediate');
$node->append_conf('postgresql.conf', 'pmbtree.skip_redo = on');
set_mode('skipped', '0400');
does_not_start(qr/FATAL:  could not mark file .* as damaged: Permission denied\n.*HINT:  Remove the file/,
	'a pool that cannot be marked');
unlink $files->{skipped}{pool} or die "unlink: $!";
$node->start;
reports_damage($node, 'skipped', 'pool should have', 'with the file removed, the index is reported');
$node->safe_psql('postgres', 'REINDEX INDEX skipped_k');
sample_works($node, 'skipped', 'and REINDEX repairs it');

done_testing();
