# Helpers for the TAP tests.  Nodes are plain PostgreSQL::Test::Cluster objects.
# A helper that runs SQL uses the database "postgres" unless it is given one.
package PmbtreeTest;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(
  start_node
  need_extension
  kill_server
  open_session
  index_stat
  index_agrees
  extension_members
  start_pgbench
  finish_pgbench
  stop_pgbench
);

# start_node(name, [settings], [parameters of init])
#
# A running server that preloads pmbtree, with the extension created.  The
# settings come last in postgresql.conf, so they override the ones here.
sub start_node
{
	my ($name, $settings, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$init{extra} = [ '--no-locale', '--encoding=UTF8', @{ $init{extra} // [] } ];
	$node->init(allows_streaming => 1, %init);
	$node->append_conf('postgresql.conf', <<~'CONF');
		shared_preload_libraries = 'pmbtree'
		shared_buffers = 32MB
		max_connections = 30
		log_statement = none
		jit = off
		CONF
	$node->append_conf('postgresql.conf', $settings) if defined $settings;
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION pmbtree');
	return $node;
}

# need_extension(node, name)
#
# Returns the version that the server has of an extension, or skips all tests.
sub need_extension
{
	my ($node, $name) = @_;

	return $node->safe_psql('postgres', "SELECT default_version FROM pg_available_extensions WHERE name = '$name'")
	  || plan skip_all => "$name is not installed for this server";
}

# The state letter and the parent of a process, or nothing if it is gone.
sub _process_status
{
	my ($pid) = @_;

	open my $file, '<', "/proc/$pid/stat" or return;
	my $line = <$file> // '';
	close $file;
	return $line =~ /.*\) (\S) (\d+)/;
}

# Wait until a process is gone, or in one of the given states.
sub _wait_for_state
{
	my ($pid, $states) = @_;

	for (1 .. 100 * $PostgreSQL::Test::Utils::timeout_default)
	{
		my ($state) = _process_status($pid);
		return if !defined $state || index($states, $state) >= 0;
		usleep(10_000);
	}
	croak "process $pid ignored its signal";
}

# kill_server(node)
#
# SIGKILL the postmaster and all its children at once.  $node->start recovers.
sub kill_server
{
	my ($node) = @_;
	my $pidfile = $node->data_dir . '/postmaster.pid';
	my ($postmaster) = slurp_file($pidfile) =~ /^(\d+)/;

	# A stopped postmaster can neither fork nor react to a child's death.
	kill 'STOP', $postmaster;
	_wait_for_state($postmaster, 'TZ');
	my @children = grep { ((_process_status($_))[1] // 0) == $postmaster }
	  grep { /^\d+$/ } slurp_dir('/proc');
	kill 'KILL', @children;
	$node->kill9;
	_wait_for_state($_, 'Z') for $postmaster, @children;

	# An unreaped postmaster would seem to hold its lock files still.
	unlink $pidfile, $node->host . '/.s.PGSQL.' . $node->port . '.lock';
	return;
}

# open_session(node, [database])
#
# A psql that stays connected, also after an error: a BackgroundPsql object,
# with query_safe, query, query_until and quit.
sub open_session
{
	my ($node, $database) = @_;
	my $session =
	  $node->background_psql($database // 'postgres', on_error_stop => 0);

	$session->set_query_timer_restart;
	return $session;
}

# index_stat(node, index, column, [database])
#
# One column of pmbtree_stats, or an expression over its columns.
sub index_stat
{
	my ($node, $index, $column, $database) = @_;

	return $node->safe_psql($database // 'postgres',
		"SELECT $column FROM pmbtree_stats('$index')");
}

# Two queries, one for each direction, that digest which rows the index covers
# and where each one ranks in the index's order.
sub _digest_queries
{
	my ($node, $index, $database) = @_;

	return split /\n/, $node->safe_psql($database, <<~"SQL");
		SELECT format('SELECT count(*), sum(hashtextextended(ctid || %L || rank, 0))'
					  ' FROM (SELECT ctid, rank() OVER (ORDER BY %s)'
					  ' FROM %s WHERE %s) ranked',
					  ':', sort_keys, indrelid::regclass,
					  coalesce(pg_get_expr(indpred, indrelid), 'true'))
		FROM pg_index, (VALUES (0), (3)) direction(flip),
			LATERAL (SELECT string_agg(concat(
						'(', pg_get_indexdef(indexrelid, k + 1, false), ')',
						' COLLATE ' || nullif(indcollation[k], 0)::regcollation,
						(ARRAY[' ASC NULLS LAST', ' DESC NULLS LAST',
							   ' ASC NULLS FIRST', ' DESC NULLS FIRST'])
							[(indoption[k] # flip) + 1]), ', ' ORDER BY k)
					 FROM generate_series(0, indnkeyatts - 1) k) keys(sort_keys)
		WHERE indexrelid = '$index'::regclass
		SQL
}

# index_agrees(node, index, test name, [database])
#
# One test: forward and backward scans of the index return the heap's rows, no
# others, in order, and pmbtree_check passes.  Works beside writers and on a
# standby.  The index must use default operator classes, and be the only one
# of its table that gives its order.
sub index_agrees
{
	my ($node, $index, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$database //= 'postgres';

	my @queries = _digest_queries($node, $index, $database);
	my $digests = join '', map { "$_;\n" } @queries;
	my $plans   = join '', map { "EXPLAIN (COSTS OFF) $_;\n" } @queries;
	my ($status, $output, $errors) = $node->psql($database, <<~"SQL");
		BEGIN ISOLATION LEVEL REPEATABLE READ;
		SET max_parallel_workers_per_gather = 0;
		SET enable_bitmapscan = off;
		SET enable_indexscan = off;
		$digests
		\\echo ---
		SET enable_indexscan = on;
		SET enable_seqscan = off;
		SET enable_sort = off;
		$digests
		\\echo ---
		$plans
		COMMIT;
		SELECT pmbtree_check('$index', heapallindexed => true);
		SQL
	return fail($name) || diag($errors) if $status != 0;

	my ($from_heap, $from_index, $plan) = split /^---\n/m, $output;
	my $bare_name = $index =~ s/.*\.//r;
	my $scans = () = $plan =~ /Index Scan (?:Backward )?using \Q$bare_name\E /g;
	return fail($name) || diag("$index does not give the order:\n$plan")
	  if $scans != 2 || $plan =~ /Sort/;
	return is($from_index, $from_heap, $name);
}

# extension_members(node, database)
#
# Each member of the extension, with its definition, grants and comment.
sub extension_members
{
	my ($node, $database) = @_;

	return [ split /\n/, $node->safe_psql($database, <<~'SQL') ];
		SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
			pg_get_functiondef(p.oid), p.proacl, pg_get_viewdef(c.oid), c.relacl, i.initprivs
		FROM pg_depend
		JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
		LEFT JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
		LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
		LEFT JOIN pg_init_privs i ON classid = i.classoid AND objid = i.objoid
		WHERE extname = 'pmbtree' ORDER BY 1;
		SELECT extversion, obj_description(oid, 'pg_extension') FROM pg_extension WHERE extname = 'pmbtree';
		SELECT proname FROM pg_proc WHERE proname LIKE 'pmbtree%' ORDER BY 1;
		SELECT pg_describe_object(o.tableoid, o.oid, 0) FROM pg_amop o JOIN pg_am a ON a.oid = amopmethod WHERE amname = 'pmbtree'
		UNION ALL
		SELECT pg_describe_object(p.tableoid, p.oid, 0)
		FROM pg_amproc p JOIN pg_opfamily f ON f.oid = amprocfamily JOIN pg_am a ON a.oid = opfmethod WHERE amname = 'pmbtree'
		ORDER BY 1;
		SQL
}

# start_pgbench(node, { script name => text, ... }, options of pgbench ...)
#
# Run pgbench in the background.  A script name may end in "@weight".
sub start_pgbench
{
	my ($node, $scripts, @options) = @_;
	my $directory = PostgreSQL::Test::Utils::tempdir('pgbench');
	my $run = { output => '' };

	for my $script (sort keys %$scripts)
	{
		append_to_file("$directory/" . ($script =~ s/@\d+$//r),
			$scripts->{$script});
		push @options, "--file=$directory/$script";
	}
	$run->{harness} = IPC::Run::start(
		[ 'pgbench', '--no-vacuum', @options, $node->connstr('postgres') ],
		'<', \undef, '>&', \$run->{output});
	return $run;
}

# finish_pgbench(run, test name)
#
# One test: pgbench runs to its end, and no client meets an error.
sub finish_pgbench
{
	my ($run, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok($run->{harness}->finish, $name) || diag($run->{output});
}

# stop_pgbench(run)
#
# End pgbench now, if it still runs, and return what it printed.
sub stop_pgbench
{
	my ($run) = @_;

	$run->{harness}->signal('TERM');
	$run->{harness}->finish;
	return $run->{output};
}

1;
