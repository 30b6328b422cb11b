MODULE_big = pmbtree
EXTENSION = pmbtree
DATA = pmbtree--1.0.sql
PGFILEDESC = "pmbtree - write-optimized ordered index"

top := $(dir $(firstword $(MAKEFILE_LIST)))
OBJS = $(patsubst $(top)%.c,%.o,$(sort $(wildcard $(top)src/*/*.c)))

PG_CPPFLAGS = -I$(top)src
SHLIB_LINK = -lpmem

PG_CONFIG ?= pg_config

# JIT never inlines an access method, so bitcode would only slow the build.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard $(top)src/*/*.h)
