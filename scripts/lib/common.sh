# shellcheck shell=bash
# What every script needs: messages, and packages of the distribution.

set -euo pipefail

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
readonly repo

# Each version of clang-format lays code out a little differently.
# shellcheck disable=SC2034
readonly clang_format=clang-format-14

say() {
	printf '== %s\n' "$*"
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 2
}

# Print the comment at the top of the calling script.
usage() {
	sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

have() {
	command -v "$1" >/dev/null
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		have sudo || die "need root or sudo to run: $*"
		sudo "$@"
	fi
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Run apt-get, and show its output only if it fails.
apt_get() {
	local output

	output=$(as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get -qq -o DPkg::Lock::Timeout=120 "$@" 2>&1) && return
	echo "$output" >&2
	return 1
}

# Install those of the named packages that are missing.  Where there is no
# apt, their equivalents are taken to be present.
install_packages() {
	local package missing=() status=0
	local no_cluster=/etc/postgresql-common/createcluster.d/pmbtree.conf

	have apt-get || return 0
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	say "Installing ${missing[*]}"
	apt_get update
	# Left to itself, a server package creates a cluster and starts it.
	as_root mkdir -p "${no_cluster%/*}"
	echo 'create_main_cluster = false' | as_root tee "$no_cluster" >/dev/null
	apt_get install -y --no-install-recommends "${missing[@]}" || status=$?
	as_root rm -f "$no_cluster"
	((status == 0)) || die "could not install ${missing[*]}"
}

# The repository's files that match the given patterns, new ones included.
list_files() {
	local file

	git -C "$repo" ls-files --cached --others --exclude-standard -- "$@" |
		while read -r file; do
			[[ ! -f $repo/$file ]] || echo "$file"
		done
}
