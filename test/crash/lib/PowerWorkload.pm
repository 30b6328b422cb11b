# Seeded writers, and the record of what they were told is committed.
#
# Each transaction of a writer inserts a batch of rows, and deletes or updates
# older batches of the same writer.  So the table must hold, for each writer,
# the result of some prefix of its script that includes every acknowledgement.
package PowerWorkload;

use strict;
use warnings;

use List::Util qw(max);
use PowerServer;

my $WRITERS      = 2;
my $TRANSACTIONS = 14;
my $MOST_BATCHES = 24;

# Ascending keys with duplicates; random unique ones in tiny leaves, so that
# nodes split; and text that is at times too long for a buffer or a directory.
# t_few has so few entries that it is built as one block, and has the least log.
# c_k has enough leaves to be saved at a shutdown.
my %INDEXES = (t_batch => 'batch', t_k => 'k', t_s => 's', t_few => '-batch', u_k => 'k', w_s => 's', c_k => 'k', l_k => 'k');
my %PREDICATES = (t_few => 'k % 32 = 0');

my $SCHEMA = <<~'SQL';
	CREATE FUNCTION text_key(k bigint) RETURNS text LANGUAGE sql IMMUTABLE RETURN
		CASE WHEN k % 97 = 0 THEN repeat('long', 225) WHEN k % 7 = 0 THEN repeat('mid', 25) ELSE '' END
		|| left(md5(k::text), 3 + (k & 15)::int);
	CREATE TABLE t (batch int, k bigint, s text);
	ALTER TABLE t ALTER s SET STORAGE PLAIN;
	CREATE INDEX t_batch ON t USING pmbtree (batch);
	CREATE UNIQUE INDEX t_k ON t USING pmbtree (k) WITH (t_split = 16, t_node = 2);
	CREATE INDEX t_s ON t USING pmbtree (s);
	CREATE INDEX t_few ON t USING pmbtree ((-batch)) WHERE k % 32 = 0;
	CREATE UNLOGGED TABLE u (k bigint);
	CREATE INDEX u_k ON u USING pmbtree (k) WITH (t_split = 16);
	CREATE TABLE w (s text);
	CREATE INDEX w_s ON w USING pmbtree (s);
	CREATE TABLE c AS SELECT generate_series(1, 3600) AS k;
	CREATE INDEX c_k ON c USING pmbtree (k) WITH (t_split = 8);
	SQL

sub new
{
	my ($class, $server) = @_;

	$server->query($SCHEMA);

	# A state maps each batch to its rows.  Each writer has those still possible.
	return bless { next_batch => 0, states => [ map { [ {} ] } 1 .. $WRITERS ] }, $class;
}

sub _pick
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

sub _any_index
{
	return _pick(qw(t_batch t_k t_s t_few));
}

# The statements of a transaction, whose effect is applied to a state.
sub _transaction
{
	my ($self, $writer, $state) = @_;
	my $batch = ++$self->{next_batch} * $WRITERS + $writer;
	my @old   = sort { $a <=> $b } keys %$state;
	my $rows  = _pick(1, 5, 20, 60, 200);
	my @parts = $rows <= 20 && rand() < 0.6 ? map { "$_, $_" } 1 .. $rows : "1, $rows";
	my $sql   = '';

	# One statement, or one for each row, some after a savepoint's row that is rolled back.
	for my $part (@parts)
	{
		my $insert = "INSERT INTO t SELECT $batch, k, text_key(k) FROM generate_series($part) g,"
		  . " hashint8extended(${batch}000::bigint + g, 0) k;\n";

		$sql .= "SAVEPOINT s;\n${insert}ROLLBACK TO s;\n" if @parts > 1 && rand() < 0.1;
		$sql .= $insert;
	}
	$state->{$batch} = $rows;
	$sql .= 'UPDATE t SET k = hashint8extended(k, 1) WHERE batch = ' . _pick(@old) . ";\n"
	  if @old && rand() < 0.2;
	if (@old > $MOST_BATCHES * (0.5 + rand))
	{
		my @doomed = splice @old, rand @old, _pick(1, 1, 2, 8);

		delete @$state{@doomed};
		$sql .= 'DELETE FROM t WHERE batch IN (' . join(', ', @doomed) . ");\n";
	}
	return $sql;
}

# Asynchronous commits and rollbacks leave WAL unflushed behind the index.
sub _writer_script
{
	my ($self, $writer, $synchronous) = @_;
	my $states = $self->{states}[$writer];
	my $sql    = "SET synchronous_commit = off;\n";

	for (1 .. $TRANSACTIONS)
	{
		my %state = %{ $states->[-1] };

		$sql .= "BEGIN;\n" . $self->_transaction($writer, \%state);
		$sql .= "SELECT pmbtree_flush('" . _any_index() . "');\n" if rand() < 0.15;
		if (rand() < 0.1)
		{
			$sql .= "ROLLBACK;\n";
			next;
		}
		push @$states, \%state;
		$sql .= rand() < $synchronous
		  ? "SET LOCAL synchronous_commit = on; COMMIT;\n\\echo acknowledged $#$states\n"
		  : "COMMIT;\n";
	}
	return $sql;
}

sub _chore
{
	my $index = _any_index();

	return _pick(
		('CHECKPOINT') x 3,
		("SELECT pmbtree_flush('$index')") x 3,
		('VACUUM (INDEX_CLEANUP ON, TRUNCATE OFF) t') x 2,
		'INSERT INTO u SELECT hashint4(g) FROM generate_series(1, 200) g',
		_pick("SELECT pmbtree_flush('u_k')", 'TRUNCATE u; CHECKPOINT'));
}

# Indexes are mostly left to age, since a build would also mend any damage.
sub _chores_script
{
	my ($rebuild) = @_;
	my @chores = map { _chore() } 1 .. 5;

	splice @chores, rand @chores, 0, 'REINDEX INDEX u_k; REINDEX INDEX ' . _any_index() if $rebuild;
	return join '', map { "SELECT pg_sleep(" . rand(0.02) . ");\n$_;\n" } @chores;
}

# begin(server, whether to rebuild an index): start the scripts, and return them.
sub begin
{
	my ($self, $server, $rebuild) = @_;
	my $synchronous = _pick(0.05, 0.3, 0.9);
	my @scripts = map { $self->_writer_script($_, $synchronous) } 0 .. $WRITERS - 1;

	push @scripts, _chores_script($rebuild);
	$self->{scripts} =
	  [ map { $server->begin_script("script$_", $scripts[$_], '--set=ON_ERROR_STOP=1') } 0 .. $#scripts ];
	return @{ $self->{scripts} };
}

# Wait for the scripts, and rule out the states before their acknowledgements.
sub finish
{
	my ($self) = @_;
	my @outputs = map { PowerServer::finish_script($_) } @{ delete $self->{scripts} };

	/ERROR/ and die "a statement failed: $_\n" for @outputs;
	for my $writer (0 .. $WRITERS - 1)
	{
		my @acknowledged = $outputs[$writer] =~ /^acknowledged (\d+)/mg;

		splice @{ $self->{states}[$writer] }, 0, max(0, @acknowledged);
		$self->{acknowledged} += @acknowledged;
	}
	return;
}

sub acknowledged
{
	my ($self) = @_;

	return $self->{acknowledged} // 0;
}

# SQL that raises an error unless an index passes pmbtree_check, and returns the
# heap's rows, no others, in order.
sub _index_check
{
	my ($index) = @_;
	my ($table) = split /_/, $index;
	my $predicate = $PREDICATES{$index} // 'true';
	my $digest = "SELECT count(*), sum(hashtext(ctid || ':' || rank)) FROM"
	  . " (SELECT ctid, rank() OVER (ORDER BY $INDEXES{$index}) FROM $table WHERE $predicate) ranked";

	return <<~"SQL";
		DO \$\$
		DECLARE
			heap record; index record; plan json;
		BEGIN
			SET LOCAL enable_indexscan = off; SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on;
			EXECUTE \$q\$ $digest \$q\$ INTO heap;
			SET LOCAL enable_indexscan = on; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;
			EXECUTE \$q\$ $digest \$q\$ INTO index;
			EXECUTE \$q\$ EXPLAIN (FORMAT JSON) $digest \$q\$ INTO plan;
			ASSERT plan::text LIKE '%"$index"%', '$index was not scanned';
			ASSERT heap = index, format('the heap has %s, but $index has %s', heap, index);
			PERFORM pmbtree_check('$index', heapallindexed => true);
		END \$\$;
		SQL
}

# SQL that checks the named indexes, or all permanent ones, in one snapshot.
sub check_sql
{
	my (@indexes) = @_;

	@indexes = qw(t_batch t_k t_s t_few) if !@indexes;
	return "BEGIN ISOLATION LEVEL REPEATABLE READ;\n" . join('', map { _index_check($_) } @indexes) . "COMMIT;\n";
}

sub _describe
{
	my ($state) = @_;

	return join ' ', map { "$_:$state->{$_}" } sort { $a <=> $b } keys %$state;
}

# Die unless the indexes are sound and every acknowledged commit is there.  The
# writers go on from the state that is found.
sub verify
{
	my ($self, $server) = @_;
	my %found = split /[|\n]/, $server->query(check_sql() . <<~'SQL');
		SET enable_seqscan = off;
		SELECT batch, count(*) FROM t WHERE batch > 0 GROUP BY batch;
		SQL

	for my $writer (0 .. $WRITERS - 1)
	{
		my %state = %found{ grep { $_ % $WRITERS == $writer } keys %found };
		my @possible = map { _describe($_) } @{ $self->{states}[$writer] };

		die "writer $writer has lost a commit: found\n@{[ _describe(\%state) ]}\n"
		  . "but its last acknowledged state was\n$possible[0]\n"
		  if !grep { $_ eq _describe(\%state) } @possible;
		$self->{states}[$writer] = [ \%state ];
	}
	return;
}

1;
