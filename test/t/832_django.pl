# A Django project with uuid keys and foreign keys goes through a switch of every
# index, a later migration and a switch back.  It must end with the schema of a
# twin that never left btree.
use strict;
use warnings;

use File::Basename qw(dirname);
use IPC::Run;
use PmbtreeTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'a foreign key needs a btree before PostgreSQL 18'
  if PostgreSQL::Test::Cluster->new('probe')->pg_version < 18;

# A distribution's packages serve its own Python, which need not be first in PATH.
my ($python) = grep { -x && run_log([ $_, '-c', 'import django, psycopg2' ]) } map { "$_/python3" } split /:/, $ENV{PATH};
plan skip_all => 'Django and psycopg2 are not installed' if !defined $python;

my $node    = start_node('django');
my $project = PostgreSQL::Test::Utils::tempdir();

local $ENV{PYTHONPATH}              = $project;
local $ENV{PYTHONDONTWRITEBYTECODE} = 1;
local $ENV{DJANGO_SETTINGS_MODULE}  = 'settings';

sub write_file
{
	my ($name, $text) = @_;

	unlink "$project/$name";
	append_to_file("$project/$name", $text);
	return;
}

# Runs a management command, and returns all that it printed.
sub django
{
	my (@arguments) = @_;
	my $output = '';

	IPC::Run::run([ $python, '-m', 'django', @arguments ], '<', \undef, '>&', \$output)
	  or die "django $arguments[0] failed:\n$output";
	chomp $output;
	return $output;
}

sub migrate_to
{
	my ($models) = @_;

	write_file('shop/models.py', "import uuid\nfrom django.db import models\n$models");
	django(qw(makemigrations --no-input shop));
	django('migrate', "--database=$_") for qw(default twin);
	return;
}

sub run_python
{
	my ($code) = @_;

	return django('shell', '--verbosity=0', '--command', "from shop.models import *\n$code");
}

sub methods
{
	return $node->safe_psql('postgres', <<~'SQL');
		SELECT string_agg(DISTINCT amname, ',') FROM pg_class JOIN pg_am a ON a.oid = relam
		WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace
		SQL
}

sub schema_of
{
	my ($database) = @_;
	my ($dump) = run_command([ 'pg_dump', '--schema-only', $node->connstr($database) ]);

	return [ grep { !/^\\(un)?restrict / } split /\n/, $dump ];
}

$node->safe_psql('template1', 'CREATE DATABASE twin TEMPLATE postgres');
mkdir "$project/shop" or die "mkdir: $!";
write_file('shop/__init__.py', '');
write_file('settings.py', sprintf <<~'PYTHON', $node->host, $node->port);
	SECRET_KEY = "test"
	INSTALLED_APPS = ["shop"]
	DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
	SERVER = {"ENGINE": "django.db.backends.postgresql", "HOST": "%s", "PORT": %d}
	DATABASES = {"default": {**SERVER, "NAME": "postgres"}, "twin": {**SERVER, "NAME": "twin"}}
	PYTHON

migrate_to(<<~'PYTHON');
	class Customer(models.Model):
	    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
	    email = models.CharField(max_length=50, unique=True)
	    phone = models.IntegerField(null=True, unique=True)

	class Coupon(models.Model):
	    code = models.UUIDField(primary_key=True, default=uuid.uuid4)

	class Order(models.Model):
	    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
	    customer = models.ForeignKey(Customer, models.CASCADE)
	    coupon = models.ForeignKey(Coupon, models.SET_NULL, null=True)
	    number = models.IntegerField()

	    class Meta:
	        unique_together = [("customer", "number")]
	PYTHON
run_python(<<~'PYTHON');
	for n in range(20):
	    customer = Customer.objects.create(email=f"c{n}", phone=n)
	    coupon = Coupon.objects.create()
	    for number in range(5):
	        Order.objects.create(customer=customer, coupon=coupon, number=number)
	PYTHON

my ($example) = slurp_file(dirname(__FILE__) . '/../../docs/adopting.md') =~ /^```python\n(.*?)^```$/ms;
write_file('shop/migrations/0002_switch.py', $example);
django('migrate');
is($node->safe_psql('postgres', 'SELECT indexrelname FROM pg_stat_pmbtree'),
	'shop_order_pkey', "the manual's migration switches a primary key");
django(qw(migrate shop 0001));
is(methods(), 'btree', 'and can be reversed');
unlink "$project/shop/migrations/0002_switch.py" or die "unlink: $!";

$node->safe_psql('postgres', 'SELECT unnest(switch) FROM pmbtree_advise() \gexec');
is(methods(), 'pmbtree', "the advisor's statements switch every index");
is(django(qw(makemigrations --check --dry-run)), 'No changes detected', 'Django has nothing to migrate');
like(django(qw(inspectdb shop_order)), qr/id = models.UUIDField\(primary_key=True\)/, 'and finds the primary key');

# This widens a unique column, drops two unique constraints, changes the type of a
# referenced primary key, and adds foreign keys.
migrate_to(<<~'PYTHON');
	class Customer(models.Model):
	    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
	    email = models.CharField(max_length=200, unique=True)
	    phone = models.IntegerField(null=True)
	    referrer = models.ForeignKey("self", models.SET_NULL, null=True)

	class Coupon(models.Model):
	    code = models.CharField(primary_key=True, max_length=40)

	class Order(models.Model):
	    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
	    customer = models.ForeignKey(Customer, models.CASCADE)
	    coupon = models.ForeignKey(Coupon, models.SET_NULL, null=True)
	    number = models.IntegerField()

	class Payment(models.Model):
	    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
	    order = models.OneToOneField(Order, models.CASCADE)
	PYTHON
is( $node->safe_psql('postgres', <<~'SQL'), 3, 'the migration leaves the primary keys on pmbtree');
	SELECT count(*) FROM pg_stat_pmbtree WHERE indexrelname ~ '^shop_(customer|coupon|order)_pkey$'
	SQL

# The annotation makes Django group by the primary key alone.
is(run_python(<<~'PYTHON'), "23505\n23505\n23503\n5 95 19", 'keys are enforced, and queries and cascades work');
	from django.db import IntegrityError, transaction
	first = Customer.objects.annotate(orders=models.Count("order")).get(email="c0")
	for model, values in [
	    (Customer, {"id": first.id, "email": "new"}),
	    (Customer, {"email": "c1"}),
	    (Payment, {"order_id": uuid.uuid4()}),
	]:
	    try:
	        with transaction.atomic():
	            model.objects.create(**values)
	    except IntegrityError as error:
	        print(error.__cause__.pgcode)
	Payment.objects.create(order=first.order_set.first())
	first.delete()
	print(first.orders, Order.objects.filter(coupon__code__contains="-").count(), Customer.objects.count())
	PYTHON

$node->safe_psql('postgres', <<~'SQL');
	SELECT pmbtree_check(indexrelid, heapallindexed => true) FROM pg_stat_pmbtree;
	SELECT format('REINDEX (METHOD btree, CONCURRENTLY) INDEX %s', indexrelid::regclass) FROM pg_stat_pmbtree \gexec
	SQL
is(methods(), 'btree', 'every index goes back');
my $schema = schema_of('postgres');
is(scalar(grep { /FOREIGN KEY/ } @$schema), 4, 'with all its foreign keys');
is_deeply($schema, schema_of('twin'), 'and the schema is that of a project that never switched');

done_testing();
