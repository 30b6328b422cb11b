# A server under the shim, whose power can be cut.
#
# The postmaster is started here and not by pg_ctl, so that the shim is loaded
# into nothing else, and so that a start may end at a crash point.
package PowerServer;

use strict;
use warnings;

use Carp;
use POSIX qw(WNOHANG _exit);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use PowerMedium;
use PowerPoints;
use Time::HiRes qw(sleep time);

my $SETTINGS = <<~'CONF';
	shared_preload_libraries = 'pmbtree'
	fsync = on
	wal_sync_method = fdatasync
	# Little enough that log pages are evicted, and torn.
	shared_buffers = 1MB
	max_connections = 10
	# WAL stays unflushed, and checkpoints come only when they are asked for.
	wal_buffers = 4MB
	wal_writer_delay = 10s
	wal_writer_flush_after = 1GB
	max_wal_size = 1GB
	min_wal_size = 2MB
	wal_recycle = off
	checkpoint_flush_after = 0
	autovacuum = off
	log_statement = none
	log_min_error_statement = panic
	jit = off
	max_parallel_workers = 0
	dynamic_shared_memory_type = mmap
	wal_retrieve_retry_interval = 20ms
	max_standby_streaming_delay = -1
	pmbtree.max_memory = 1GB
	CONF

my %running;

# So that the END block runs.
$SIG{$_} = sub { exit 1 } for qw(INT TERM); ## no critic (RequireLocalizedPunctuationVars)

END
{
	local $? = $?;
	$_->kill_all for values %running;
}

sub _shim
{
	my $library = "$PostgreSQL::Test::Utils::tmp_check/shim.so";

	system_or_bail(qw(gcc -shared -fPIC -O2 -Wall -D_GNU_SOURCE -o), $library, glob 'test/crash/shim/*.c')
	  if !-e $library;
	return $library;
}

sub _new
{
	my ($class, $node, $mode) = @_;
	my $rig = $node->basedir . '/rig';

	mkdir $rig or croak "$rig: $!";
	return bless {
		node   => $node,
		mode   => $mode,
		rig    => $rig,
		points => PowerPoints->new("$rig/control"),
		medium => PowerMedium->new($node->data_dir, "$rig/medium", $mode eq 'pmem'),
	}, $class;
}

# The media that this build tells apart.
sub modes
{
	return ($ENV{WITH_LIBPMEM} // '') eq 'no' ? 'cache' : ('cache', 'pmem');
}

# primary(name, 'cache' or 'pmem'): a running server with the extension.
sub primary
{
	my ($class, $name, $mode) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(
		allows_streaming => 1,
		extra            => [qw(--no-locale --encoding=UTF8 --data-checksums --wal-segsize=1)]);
	$node->append_conf('postgresql.conf', $SETTINGS);

	my $self = $class->_new($node, $mode);
	$self->medium->settle;
	$self->start;

	# Each recovery syncs every file, and each cut reads it.
	$self->query(<<~'SQL');
		UPDATE pg_database SET datistemplate = false;
		DROP DATABASE template0;
		DROP DATABASE template1;
		CREATE EXTENSION pmbtree;
		SQL
	return $self;
}

# standby(name, [upstream]): a running standby from a backup of this server.
sub standby
{
	my ($self, $name, $upstream) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$upstream //= $self;
	$upstream->query("SELECT pg_create_physical_replication_slot('$name', true)");
	$self->node->backup($name);
	$node->init_from_backup($self->node, $name, has_streaming => 1);
	$node->append_conf('postgresql.conf', <<~"CONF");
		primary_conninfo = '@{[ $upstream->node->connstr ]}'
		primary_slot_name = '$name'
		CONF

	my $standby = ref($self)->_new($node, $self->mode);
	$standby->set_scarce($self->scarce);
	$standby->medium->settle;
	$standby->start;
	return $standby;
}

sub node   { my ($self) = @_; return $self->{node}; }
sub mode   { my ($self) = @_; return $self->{mode}; }
sub points { my ($self) = @_; return $self->{points}; }
sub medium { my ($self) = @_; return $self->{medium}; }
sub scarce { my ($self) = @_; return $self->{scarce}; }

# spawn(log file, command ...): the pid of a background process.
sub spawn
{
	my ($log, @command) = @_;
	my $pid = fork // croak "could not fork: $!";

	return $pid if $pid;
	POSIX::dup2(POSIX::open($log, POSIX::O_WRONLY | POSIX::O_APPEND | POSIX::O_CREAT, oct 600), $_) for 1, 2;
	exec { $command[0] } @command or _exit(127);
}

# wait_until(what, condition): returns what the condition did, or dies.
sub wait_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my $result = $condition->();
		return $result if $result;
		sleep 0.003;
	}
	die "timed out waiting for $what\n";
}

sub _state
{
	my ($self) = @_;

	return 'halted' if $self->points->halted;
	if (waitpid $self->{pid}, WNOHANG)
	{
		delete $running{ delete $self->{pid} };
		return 'exited';
	}
	my $status = eval { slurp_file($self->node->data_dir . '/postmaster.pid') } // '';
	return $status =~ /^(ready|standby) *$/m && 'ready';
}

# try_start({ rules of PowerPoints::arm }, setting=value ...)
#
# Returns 'ready', 'halted' at a crash point, or 'exited'.
sub try_start
{
	my ($self, $rules, @settings) = @_;
	my $node = $self->node;

	local $ENV{LD_PRELOAD} = join ' ', $ENV{LD_PRELOAD} // (), _shim();
	local $ENV{POWER_RIG}  = $self->{rig};
	local $ENV{PMEM_IS_PMEM_FORCE} = 1;
	delete $ENV{PMEM_IS_PMEM_FORCE} if $self->mode ne 'pmem';

	$self->points->arm(%$rules);
	$self->{pid} = spawn($node->logfile, 'postgres', '-D', $node->data_dir, map { ('-c', $_) } @settings);
	$running{ $self->{pid} } = $self;
	return wait_until('the server to start', sub { $self->_state });
}

sub start
{
	my ($self, @settings) = @_;

	$self->try_start({}, @settings) eq 'ready'
	  or die 'the server did not start: ' . $self->new_log . "\n";
	return;
}

# A clean shutdown, unless it halts at a crash point.
sub stop
{
	my ($self) = @_;

	kill 'INT', $self->{pid};
	wait_until('the server to stop', sub { $self->_state =~ /exited|halted/ });
	return;
}

# From now on, give the trees so little memory that nodes are evicted constantly, or plenty.
sub set_scarce
{
	my ($self, $scarce) = @_;

	$self->{scarce} = $scarce;
	$self->node->adjust_conf('postgresql.conf', 'pmbtree.max_memory', $scarce ? '32kB' : '1GB');
	return if !defined $self->{pid};
	kill 'HUP', $self->{pid};
	return $self->await("SELECT current_setting('pmbtree.max_memory') = '@{[ $scarce ? '32kB' : '1GB' ]}'");
}

sub set_large
{
	my ($self, $large) = @_;

	return $self->points->set_large($large);
}

# The state letter and the parent of a process, or nothing if it is gone.
sub _status
{
	my ($pid) = @_;

	return (eval { slurp_file("/proc/$pid/stat") } // '') =~ /.*\) (\S) (\d+)/;
}

# Kill the server's processes, which leaves its files as they are.
sub kill_all
{
	my ($self) = @_;
	my $node = $self->node;
	my $pid  = delete $self->{pid} // return;

	# A stopped postmaster can neither fork nor react to a child's death.
	kill 'STOP', $pid;
	wait_until('the postmaster to stop', sub { (_status($pid))[0] =~ /[TZ]/ });
	my @children = grep { /^\d+$/ && ((_status($_))[1] // 0) == $pid } slurp_dir('/proc');
	kill $_, @children, $pid for qw(STOP KILL);
	waitpid $pid, 0;
	wait_until('the server to die', sub { !grep { ((_status($_))[0] // 'Z') ne 'Z' } @children });

	delete $running{$pid};
	unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	return;
}

sub cut_power
{
	my ($self) = @_;

	$self->kill_all;
	$self->medium->cut;
	return;
}

# What the server has logged since the last call.
sub new_log
{
	my ($self) = @_;
	my $log = slurp_file($self->node->logfile, $self->{log_offset} //= 0);

	$self->{log_offset} += length $log;
	return $log;
}

# begin_script(name, SQL, options of psql ...): run psql in the background.
sub begin_script
{
	my ($self, $name, $sql, @options) = @_;
	my $path = "$self->{rig}/$name";

	unlink "$path.sql", "$path.out";
	append_to_file("$path.sql", $sql);
	append_to_file("$path.out", '');
	my $pid = spawn("$path.out", qw(psql -XAtq -f), "$path.sql", @options, $self->node->connstr('postgres'));
	return { pid => $pid, output => "$path.out" };
}

sub script_has_ended
{
	my ($script) = @_;

	return $script->{ended} ||= waitpid $script->{pid}, WNOHANG;
}

# Give a script so many seconds to end.  One that is kept waiting shows no sign of it.
sub be_patient
{
	my ($script, $seconds) = @_;
	my $deadline = time + $seconds;

	return wait_until('psql', sub { script_has_ended($script) || time > $deadline });
}

sub script_output
{
	my ($script) = @_;

	return slurp_file($script->{output});
}

# Wait for a script, and return what it printed.
sub finish_script
{
	my ($script) = @_;

	wait_until('psql to end', sub { script_has_ended($script) });
	return script_output($script);
}

# The output of some SQL.  Dies of an error.
sub query
{
	my ($self, $sql) = @_;
	my $output = finish_script($self->begin_script('query', $sql, '--set=ON_ERROR_STOP=1'));

	die "$output\n" if $output =~ /^psql:.*(ERROR|FATAL|error):/m;
	chomp $output;
	return $output;
}

sub await_visit
{
	my ($self, $point) = @_;

	return wait_until("a visit to $point", sub { $self->points->visits->{$point} });
}

sub await
{
	my ($self, $sql) = @_;

	return wait_until($sql, sub { $self->query($sql) eq 't' });
}

1;
