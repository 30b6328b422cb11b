# The official postgres image with pmbtree installed and preloaded:
#
#   docker build --build-arg PG_MAJOR=18 -t pmbtree .

ARG PG_MAJOR=18

FROM postgres:${PG_MAJOR}-bookworm AS build
# Debian drops old versions from its archive, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
        gcc libc6-dev libpmem-dev make "postgresql-server-dev-$PG_MAJOR" \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /pmbtree
COPY Makefile pmbtree.control pmbtree--*.sql ./
COPY src src
RUN make clean && make -j "$(nproc)" install DESTDIR=/staged

FROM postgres:${PG_MAJOR}-bookworm
# initdb copies the sample, so the image's own start-up scripts can use pmbtree.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends libpmem1 \
 && rm -rf /var/lib/apt/lists/* \
 && echo "shared_preload_libraries = 'pmbtree'" >>/usr/share/postgresql/postgresql.conf.sample
COPY --from=build /staged/ /
