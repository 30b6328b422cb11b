MODULE_big = pmbtree
EXTENSION = pmbtree
DATA = pmbtree--1.0.sql pmbtree--1.0--1.1.sql
PGFILEDESC = "pmbtree - write-optimized ordered index"

# The source directory, which is not the current one in a VPATH build.
top := $(dir $(firstword $(MAKEFILE_LIST)))
VPATH = $(top)
stems = $(sort $(basename $(notdir $(wildcard $(top)$(1)))))

PG_CONFIG ?= pg_config
major := $(shell $(PG_CONFIG) --version 2>/dev/null | sed 's/^[^0-9]*\([0-9]*\).*/\1/')

sources = $(wildcard $(top)src/*/*.c $(if $(filter 15 16 17,$(major)),$(top)src/hooks/pre18/*.c))
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(sources)))
PG_CPPFLAGS = -I$(top)src

# Persistent memory needs libpmem.  With WITH_LIBPMEM=no, every file counts as one on a disk.
WITH_LIBPMEM ?= yes
ifeq ($(WITH_LIBPMEM),yes)
SHLIB_LINK = -lpmem
else ifeq ($(WITH_LIBPMEM),no)
PG_CPPFLAGS += -DPMB_NO_LIBPMEM
else
$(error WITH_LIBPMEM must be yes or no)
endif
EXTRA_CLEAN = with-libpmem.yes with-libpmem.no

# Calls within the library, of which an insert makes many, go straight.
PG_CFLAGS = -fno-semantic-interposition -fno-plt
SHLIB_LINK += -Wl,-Bsymbolic-functions

# "make installcheck" needs a server that preloads pmbtree.
REGRESS = $(call stems,sql/*.sql)
REGRESS_OPTS = --load-extension=pmbtree --encoding=UTF8 --no-locale
ISOLATION = $(call stems,test/specs/*.spec)
ISOLATION_OPTS = --load-extension=pmbtree --inputdir=$(top)test
TAP_TESTS = 1
PROVE_TESTS = test/t/*.pl

# JIT never inlines an access method, so bitcode would only slow the build.
override with_llvm = no

# A server configured without --enable-tap-tests lacks only the Perl modules,
# and those of a Debian package of any version from 15 on can drive it.
override enable_tap_tests = yes
override PROVE = prove
tap_modules = $(firstword $(wildcard $(top_srcdir)/src/test/perl/PostgreSQL \
	/usr/lib/postgresql/*/lib/pgxs/src/test/perl/PostgreSQL))

# These two need no server: the benchmark installs one if it must.
ifneq ($(filter-out bench dist,$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found: install postgresql-server-dev-NN (Debian, Ubuntu) or \
	postgresqlNN-devel (Fedora, RHEL), or set PG_CONFIG)
endif
include $(PGXS)
endif

# PostgreSQL 18 may have been built with a warning that GCC knows only from 14.
new_warning = -Wmissing-variable-declarations
ifneq ($(shell $(CC) $(new_warning) -E -x c /dev/null >/dev/null 2>&1 && echo ok),ok)
override CFLAGS := $(filter-out $(new_warning),$(CFLAGS))
endif

PG_PROVE_FLAGS = -I test/lib $(addprefix -I ,$(dir $(tap_modules)))
installcheck: export TESTDIR = $(CURDIR)
installcheck: export WITH_LIBPMEM := $(WITH_LIBPMEM)

$(OBJS): $(wildcard $(top)src/*/*.h $(top)src/*/*/*.h) | object-dirs

.PHONY: bench dist object-dirs

# The marker makes a change of WITH_LIBPMEM take effect without "make clean".
# Under PGXS a file that is merely missing would not be made.
marker = with-libpmem.$(WITH_LIBPMEM)
src/pool/pmem.o: $(marker)
$(OBJS): | $(marker)
.PHONY: $(if $(wildcard $(marker)),,$(marker))

with-libpmem.yes:
	@$(CC) $(CPPFLAGS) -E -include libpmem.h -x c /dev/null >/dev/null 2>&1 || { \
		echo 'libpmem.h not found: install libpmem-dev (Debian, Ubuntu) or libpmem-devel' \
			'(Fedora, RHEL), or build for disks alone with WITH_LIBPMEM=no' >&2; \
		exit 1; \
	}
	@rm -f with-libpmem.no && touch $@

with-libpmem.no:
	@rm -f with-libpmem.yes && touch $@

object-dirs:
	@$(MKDIR_P) $(sort $(dir $(OBJS)))

# For example: make bench BENCH='headline latency --tablespace /mnt/pmem'
bench:
	@$(top)bench/run $(BENCH)

# The archive for PGXN, made from the last commit.
release = pmbtree-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' $(top)META.json)
dist:
	git -C $(top) archive --prefix=$(release)/ --output='$(CURDIR)/$(release).zip' HEAD
