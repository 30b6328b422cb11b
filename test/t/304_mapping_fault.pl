# A pool that is cut short or removed under a live mapping gives an ERROR.
use strict;
use warnings;

use PmbtreeDamage;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node  = start_damage_node('node');
my @names = qw(cut regrown removed retired);
my $files = make_samples($node, { map { $_ => 'posting' } @names, 'whole' });

# One session maps every pool, and must outlive all that follows.
my $session = open_session($node);
my $pid     = $session->query_safe('SELECT pg_backend_pid()');
is($session->query_safe("SELECT DISTINCT try(name, 'forward') FROM samples"), 'ok', 'all are mapped');

sub fails
{
	my ($name, $step, $detail) = @_;

	return like($session->query_safe("SELECT try('$name', '$step')"),
		qr/^XX002: index "${name}_k" is corrupted .*$detail.*REINDEX/, "$name: $step");
}

truncate $files->{cut}{pool}, 4096;
fails('cut', $_, 'ends before byte') for qw(forward backward lookups bitmap insert flush);
fails('cut', 'check', 'pool should have');
my (undef, undef, $error) = $node->psql('postgres',
	'SET enable_indexscan = off; SET enable_bitmapscan = off; DELETE FROM cut; VACUUM cut');
like($error, qr/ERROR:  index "cut_k" is corrupted/, 'cut: VACUUM');

# Keys that all go to the last leaf fill the pool without touching the lost pages.
sub append_keys
{
	my ($name) = @_;

	return ($node->psql('postgres', "INSERT INTO $name SELECT 'z' || i FROM generate_series(10000, 20000) i"))[2];
}
$node->safe_psql('postgres', "SELECT pmbtree_flush('regrown_k')");
my $size = (-s $files->{regrown}{pool}) - 4096;
truncate $files->{regrown}{pool}, $size;
like(append_keys('regrown'), qr/ERROR:  index "regrown_k" is corrupted/, 'regrown: insert');
is(-s $files->{regrown}{pool}, $size, 'the lost page does not come back as zeros');

unlink $files->{removed}{pool};
fails('removed', $_, '(missing|pool should have)') for qw(flush check);

# The worker meets the fault too, and goes on with the other indexes.
my $worker_sql = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pmbtree worker'";
my $worker     = $node->safe_psql('postgres', $worker_sql);
my ($number)   = $files->{retired}{main} =~ /(\d+)$/;
truncate $files->{retired}{pool}, 4096;
$node->safe_psql('postgres', "ALTER SYSTEM SET pmbtree.version_age = '10ms'; SELECT pg_reload_conf()");
$node->wait_for_log(qr{ERROR:  index "base/\d+/$number" is corrupted});
ok($node->poll_query_until('postgres', "SELECT log_bytes = 0 FROM pmbtree_stats('whole_k')"),
	'the worker retires the log of another index');
is($node->safe_psql('postgres', $worker_sql), $worker, 'without a restart');

$session->query_safe("REINDEX INDEX ${_}_k") for @names;
is($session->query_safe("SELECT DISTINCT try(name, 'check') FROM samples"), 'ok', 'REINDEX repairs each');
is($session->query_safe('SELECT pg_backend_pid()'), $pid, 'in the same session');
$session->quit;
is($node->psql('postgres', 'CHECKPOINT'), 0, 'a checkpoint succeeds');

done_testing();
