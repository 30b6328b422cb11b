# The manual's SQL examples run, and its reference names all that a user can see.
use strict;
use warnings;

use File::Basename qw(dirname);
use File::Spec;
use PmbtreeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $top  = File::Spec->rel2abs(dirname(__FILE__) . '/../..');
my $node = start_node('manual');

# The page's first SQL example that contains the given text.
sub example
{
	my ($page, $text) = @_;
	my ($sql) = grep { index($_, $text) >= 0 } slurp_file("$top/$page") =~ /^```sql\n(.*?)^```$/msg;

	return $sql // die "$page has no example with $text";
}

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub method_of
{
	my ($index) = @_;

	return sql("SELECT amname FROM pg_class JOIN pg_am ON pg_am.oid = relam WHERE relname = '$index'");
}

sql('DROP EXTENSION pmbtree');
sql(example('README.md', 'CREATE EXTENSION'));
is(method_of('events_pkey'),       'pmbtree', 'the first primary key');
is(method_of('events_device_idx'), 'pmbtree', 'the first switch');
sql(example('docs/operations.md', 'pmbtree_check('));
is(sql(example('docs/operations.md', $_)), '', "$_ finds nothing to do") for qw(pmbtree_check_all pmbtree_bloat);

sql(example('docs/adopting.md', 'METHOD btree'));
is(method_of('events_device_idx'), 'btree', 'the way back');
like(sql(example('docs/adopting.md', 'reason')), qr/^events_device_idx\|little\|/, 'the advice');
sql(example('docs/adopting.md', 'gexec'));
is(method_of('events_device_idx'), 'btree', 'which leaves a small index alone');

sql(example('docs/adopting.md', 'orders'));
is(method_of($_), 'pmbtree', "a new table's $_") for qw(orders_pkey orders_receipt_key orders_customer_idx);

sql(example('docs/reference.md', 'invoices'));
is(method_of($_), 'pmbtree', "constraint $_") for qw(invoices_pkey invoices_number_key invoices_token);

SKIP:
{
	skip 'citext is not installed', 2 if !sql(q{SELECT 1 FROM pg_available_extensions WHERE name = 'citext'});

	sql(example('docs/compatibility.md', 'CREATE EXTENSION citext'));
	is(method_of('users_email_idx'), 'pmbtree', "another extension's type");
	sql(example('docs/compatibility.md', 'DROP EXTENSION citext'));
	is(sql(q{SELECT count(*) FROM pg_opfamily WHERE opfname LIKE 'citext%'}), 0, 'and its removal');
}

my $reference = slurp_file("$top/docs/reference.md");

sub is_documented
{
	my ($what, $query) = @_;
	my @names = split /\n/, sql($query) or die "there are no $what";

	return is(join(' ', grep { $reference !~ /`\Q$_\E[`(]/ } @names), '', "the reference names all $what");
}

is_documented('settings', q{SELECT name FROM pg_settings WHERE name LIKE 'pmbtree.%'});

# Only the functions that are meant for users have a comment.
is_documented('functions', <<~'SQL');
	SELECT proname FROM pg_proc WHERE proname LIKE 'pmbtree%' AND obj_description(oid, 'pg_proc') IS NOT NULL
	SQL
is_documented('columns', <<~'SQL');
	SELECT attname FROM pg_attribute WHERE attrelid IN ('pg_stat_pmbtree'::regclass, 'pg_stat_progress_pmbtree_check'::regclass)
	UNION
	SELECT name FROM pg_proc, unnest(proargnames, proargmodes) argument(name, mode)
	WHERE proname IN ('pmbtree_stats', 'pmbtree_leaves', 'pmbtree_bloat', 'pmbtree_check_all') AND mode IN ('o', 't')
	SQL

my ($release) = slurp_file("$top/META.json") =~ /^  "version": "(.*)",$/m;
like($release, qr/^\Q$_\E\.\d+$/, "META.json has the extension's version")
  for sql(q{SELECT extversion FROM pg_extension WHERE extname = 'pmbtree'});
like(slurp_file("$top/debian/changelog"), qr/\Apmbtree \(\Q$release\E\)/, 'the Debian package has the same');

done_testing();
