# shellcheck shell=bash
# Measures which lines of src/ the tests run, with gcov.
#
# A process writes its counters when it exits.  One that gets SIGKILL writes
# none, so lines that only such processes ran are reported as uncovered.

# shellcheck disable=SC2154 # server.sh sets $work, $owner and $as_owner

# An immediate shutdown, which ends most tests, and a PANIC skip the handlers
# that write the counters.  Preload a library that writes them there too.
count_abrupt_exits() {
	gcc -x c - -shared -fPIC -lgcov -o "$work/exits.so" <<-'EOF'
		#include <gcov.h>
		#include <signal.h>
		#include <sys/syscall.h>
		#include <unistd.h>
		void _exit(int status) { __gcov_dump(); for (;;) syscall(SYS_exit_group, status); }
		void abort(void) { __gcov_dump(); signal(SIGABRT, SIG_DFL); raise(SIGABRT); _exit(127); }
	EOF
	as_owner+=(env LD_PRELOAD="$work/exits.so")
}

# build_with_coverage NAME [C FLAGS]
#
# Optimization would merge lines.  The server writes beside the objects.
build_with_coverage() {
	CC=gcc build_extension "$1" "${2-} --coverage -O0 -U_FORTIFY_SOURCE"
	chown -R "$owner" "$work/$1/build"
	[[ -f $work/exits.so ]] || count_abrupt_exits
}

# Print FILE:LINE:RAN:TEXT, in order, for each line of src/ that has code.  A
# line ran if it did in any build, or in any file that includes it.
merge_counters() {
	find "$work"/*/build -name '*.gcno' -exec gcov --stdout {} + 2>"$work/gcov.log" |
		awk -F : -v top="$work/source/" '
			$3 == "Source" && $2 == 0 {
				file = index($4, top "src/") == 1 ? substr($4, length(top) + 1) : ""
			}
			file != "" && $1 ~ /^ *([0-9]+\*?|#####|=====)$/ {
				line = file ":" ($2 + 0)
				ran[line] += $1 ~ /[0-9]/
				text[line] = substr($0, length($1 $2) + 3)
			}
			END {
				for (line in ran)
					print line ":" (ran[line] > 0) ":" text[line]
			}' |
		LC_ALL=C sort -t : -k 1,1 -k 2,2n
}

# Leave "summary" and "uncovered" in the given directory, and print the total.
report_coverage() {
	local directory=$1 lines=$work/coverage

	merge_counters >"$lines" || die "gcov failed: $(tail -n 5 "$work/gcov.log")"
	mkdir -p "$directory"
	sed -n 's/^\([^:]*:[0-9]*:\)0:/\1/p' "$lines" >"$directory/uncovered"
	awk -F : '
		function row(name, ran, all) {
			printf "%-26s %5d of %5d lines %6.1f%%\n", name, ran, all, 100 * ran / all
		}
		!all[$1]++ { files[++count] = $1 }
		{ ran[$1] += $3; total += $3 }
		END {
			for (i = 1; i <= count; i++)
				row(files[i], ran[files[i]], all[files[i]])
			row("total", total, NR)
		}' "$lines" >"$directory/summary"

	say "Coverage, without the processes that got SIGKILL"
	tail -n 1 "$directory/summary"
	echo "each file's figure and the uncovered lines are in $directory"
}
