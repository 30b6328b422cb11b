# shellcheck shell=bash
# Builds pmbtree into a private copy of a PostgreSQL installation, and runs
# throwaway clusters from it.  The installation itself is only ever read.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/lib/disks.sh
. "$(dirname "${BASH_SOURCE[0]}")/disks.sh"

# The newest supported server that the distribution has installed, or else
# the one it offers.
packaged_version() {
	local version

	for version in 19 18 17 16 15; do
		if [[ -x /usr/lib/postgresql/$version/bin/postgres ]]; then
			echo "$version"
			return
		fi
	done
	have apt-get || die "set PG_CONFIG to the pg_config of PostgreSQL 15 to 19"
	apt_get update
	apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p'
}

# Settle PG_CONFIG, and install what a build against it needs.
find_server() {
	local version='' packages=(gcc make libc6-dev)

	[[ ${WITH_LIBPMEM-} == no ]] || packages+=(libpmem-dev)
	if [[ -z ${PG_CONFIG-} ]]; then
		version=$(packaged_version)
		((version >= 15 && version <= 19)) ||
			die "the distribution has no PostgreSQL 15 to 19: install one and set PG_CONFIG"
		PG_CONFIG=/usr/lib/postgresql/$version/bin/pg_config
	elif [[ $PG_CONFIG =~ ^/usr/lib/postgresql/([0-9]+)/ ]]; then
		version=${BASH_REMATCH[1]}
	fi
	[[ -z $version ]] || packages+=("postgresql-$version" "postgresql-server-dev-$version")
	install_packages "${packages[@]}"
	have "$PG_CONFIG" || die "cannot run $PG_CONFIG"
	PG_CONFIG=$("$PG_CONFIG" --bindir)/pg_config
}

# Create $work with a copy of the sources, and remove it on exit.  A server
# refuses to run as root, so root hands it to another user; "${as_owner[@]}"
# runs a command as the user who has it.
create_work_directory() {
	local name

	umask 022
	work=$(mktemp -d -t pmbtree.XXXXXX)
	trap remove_work_directory EXIT
	mkdir "$work/source" "$work/tmp"
	tar -C "$repo" -c --exclude-vcs --exclude='*.o' --exclude='*.so' --exclude='with-libpmem.*' \
		--anchored --exclude=./log --exclude='./tmp_check*' . | tar -C "$work/source" -x
	cd "$work" || exit

	# Nothing in the environment may lead a client to another server.
	for name in "${!PG@}"; do
		[[ $name == PG_* ]] || unset "$name"
	done

	owner=$(id -un)
	as_owner=(env HOME="$work" TMPDIR="$work/tmp")
	if ((EUID == 0)); then
		owner=$(id -un postgres 2>/dev/null || echo nobody)
		as_owner+=(setpriv --reuid "$owner" --regid "$(id -g "$owner")" --clear-groups)
		chown -R "$owner" "$work"
	fi
}

remove_work_directory() {
	local running

	mapfile -t running < <(jobs -pr)
	((${#running[@]} == 0)) || kill "${running[@]}" 2>/dev/null || true
	wait
	stop_clusters "$work"
	unmount_disks
	rm -rf "$work"
}

# The directory of the programs of the copy NAME.
programs_of() {
	echo "$work/$1$("$PG_CONFIG" --bindir)"
}

# Copy the server to $work/NAME.  PostgreSQL finds its files relative to its
# programs, except in conda's builds, whose paths only conda can rewrite.
copy_server() {
	local root=$work/$1 prefix
	prefix=$(dirname "$("$PG_CONFIG" --bindir)")

	mkdir "$root"
	if [[ -d $prefix/conda-meta ]]; then
		have micromamba || die "micromamba is needed to copy $prefix"
		micromamba create --yes --quiet --prefix "$root$prefix" --clone "$prefix"
	else
		"$PG_CONFIG" --bindir --pkglibdir --sharedir --includedir-server |
			xargs -d '\n' cp -RP --reflink=auto --parents -t "$root"
	fi
	[[ $("$(programs_of "$1")/pg_config" --pkglibdir) -ef $root$("$PG_CONFIG" --pkglibdir) ]] ||
		die "this server cannot be moved: use make install and make installcheck"

	# An install overwrites the rest of any pmbtree that the server has, but not the scripts of later versions.
	rm -f "$root$("$PG_CONFIG" --sharedir)"/extension/pmbtree--*.sql
}

# build_extension NAME [C FLAGS]
#
# Install pmbtree into a new copy of the server, from $source_directory if that is set.
build_extension() {
	local root=$work/$1 compiler

	copy_server "$1"
	mkdir -p "$root/build/include"

	# A server built elsewhere may name a compiler, and an <xlocale.h>, that
	# this machine lacks.
	compiler=${CC:-$("$PG_CONFIG" --cc)}
	have "${compiler%% *}" || compiler=gcc
	echo '#include <locale.h>' >"$root/build/include/xlocale.h"

	make -s -j "$(nproc)" -C "$root/build" -f "${source_directory:-$work/source}/Makefile" install \
		PG_CONFIG="$PG_CONFIG" DESTDIR="$root" CC="$compiler" \
		COPT="-idirafter include ${COPT-} ${2-}"
}

# run_tap_test NAME FILE
#
# Run one Perl test with the copy NAME, and show the end of its log if it fails.
run_tap_test() {
	"${as_owner[@]}" mkdir "$work/tap"
	"${as_owner[@]}" make -s -C "$work/tap" -f "$work/source/Makefile" installcheck \
		PG_CONFIG="$(programs_of "$1")/pg_config" REGRESS= ISOLATION= PROVE_TESTS="$2" </dev/null || {
		find "$work/tap" -name 'regress_log_*' -exec tail -n 30 {} + >&2
		die "$2 failed"
	}
}

# start_cluster PROGRAMS DIRECTORY [SETTING]...
#
# Start a cluster that preloads pmbtree and listens only on a socket in DIRECTORY.
start_cluster() {
	local programs=$1 directory=$2
	shift 2

	"${as_owner[@]}" "$programs/initdb" --no-sync --auth=trust --no-locale \
		--encoding=UTF8 "$directory/data" >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$directory'" \
		"shared_preload_libraries = 'pmbtree'" "$@" >>"$directory/data/postgresql.conf"
	"${as_owner[@]}" "$programs/pg_ctl" start --silent -D "$directory/data" \
		-l "$directory/server.log" || {
		cat "$directory/server.log" >&2
		die "the server did not start"
	}
}

# Stop every cluster whose data lies under the given directory.  A pid file may
# be stale, or a backup's copy, so the process must be working in that cluster.
stop_clusters() {
	local file pid

	while read -r file; do
		if read -r pid <"$file" && [[ /proc/$pid/cwd -ef ${file%/*} ]]; then
			"${as_owner[@]}" "$(dirname "$(readlink "/proc/$pid/exe")")/pg_ctl" \
				stop --silent -m immediate -D "${file%/*}" || true
		fi
	done < <(find "$1" -name postmaster.pid 2>/dev/null)
}
