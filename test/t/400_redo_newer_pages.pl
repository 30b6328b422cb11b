# Redo must rebuild a log page even if shared buffers hold a later use of it.
use strict;
use warnings;

use PmbtreeTest;
use PmbtreeWorkload;
use Test::More;

my $primary = start_node('primary', 'autovacuum = off');
$primary->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (k int);
	INSERT INTO t SELECT generate_series(1, 100);
	CREATE INDEX t_k ON t USING pmbtree (k) WHERE k <= 50;
	DELETE FROM t WHERE k > 50;
	SQL
my $standby = start_standby($primary, 'standby');

# VACUUM deletes no entry, but redo of its wait for scans reads the only log
# page.  Each version then uses that page again.
$primary->safe_psql('postgres', <<~'SQL');
	CHECKPOINT;
	VACUUM t;
	INSERT INTO t VALUES (-1);
	SELECT pmbtree_flush('t_k');
	INSERT INTO t VALUES (-2);
	SELECT pmbtree_flush('t_k');
	INSERT INTO t VALUES (-3);
	SQL
catch_up($standby, $primary);

# The restartpoint writes the page as it is now, and replay starts before VACUUM.
$standby->safe_psql('postgres', 'CHECKPOINT');
$standby->restart;
catch_up($standby, $primary);
index_agrees($standby, 't_k', 'a standby replays over newer log pages');

done_testing();
