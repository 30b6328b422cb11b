# Trees take no room in /dev/shm, which containers keep at 64 MB.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('node');
$node->stop;

# In a private mount namespace, /dev/shm has 64 MB, of which 2 MB are free.
my @private = qw(unshare --user --map-current-user --keep-caps --mount sh -ec);
my $shrink  = 'mount -t tmpfs -o size=64m tmpfs /dev/shm;'
  . ' fallocate --length 62MiB /dev/shm/ballast';

if (run_log([ @private, $shrink ]))
{
	system_or_bail(@private, "$shrink; exec \"\$@\"",
		'sh', 'pg_ctl', 'start',
		'-D' => $node->data_dir,
		'-l' => $node->logfile);
	$node->_update_pid(1);
}
else
{
	note 'no mount namespace is to be had, so /dev/shm keeps its size';
	$node->start;
}

my $session = open_session($node);
my $pid     = $session->query_safe('SELECT pg_backend_pid()');

sub mapped_from_dev_shm
{
	my $maps  = slurp_file("/proc/$pid/maps");
	my $bytes = 0;

	# The low 32 bits of two addresses are enough to give their distance.
	$bytes += (hex($2) - hex($1)) % 2**32
	  while $maps =~ m{^\w*(\w{8})-\w*(\w{8}) .* /dev/shm/}mg;
	return $bytes;
}

my $before = mapped_from_dev_shm();
my $tables = 0;
while ($session->query_safe('SELECT pmbtree_shared_bytes()') < 4 * 2**20
	&& $tables < 200)
{
	$session->query_safe(table_sql('t' . ++$tables, 20_000));
}
cmp_ok($session->query_safe('SELECT pmbtree_shared_bytes()'),
	'>=', 4 * 2**20, 'the trees outgrow what is free there');
cmp_ok(mapped_from_dev_shm() - $before, '<', 2**20, 'and are not there');
$session->quit;
table_agrees($node, $_, 'usable') for 't1', "t$tables";

done_testing();
