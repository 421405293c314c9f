#!/bin/bash
# Builds bpfsampleprof and SQLite, profiles SQLite on one workload, rebuilds it with the profile, and
# times both builds on another workload. Installs the Debian packages that this needs.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$root/build/demo
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)

step() {
    printf '\n== %s\n' "$*"
}

# Usage: compile OUTPUT [FLAG...]
compile() {
    clang -O2 -gline-tables-only -fdebug-info-for-profiling -w -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 \
        -DSQLITE_OMIT_LOAD_EXTENSION sqlite3.c shell.c -lm -o "$@"
}

# Usage: choose_workload NAME ROUNDS. Sets $workload to SQLite's arguments.
choose_workload() {
    cp "$root/tests/bench/workloads/sqlite_$1.sql" .
    workload=(-bail -init /dev/null :memory:)
    for _ in $(seq "$2"); do
        workload+=(".read sqlite_$1.sql")
    done
}

# Usage: time_on_cpu CPU BINARY. Leaves BINARY.output and BINARY.time.
time_on_cpu() {
    local TIMEFORMAT='%U %S' LC_ALL=C
    { time taskset --cpu-list "$1" "./$2" "${workload[@]}" >"$2.output" 2>&1; } 2>"$2.time"
}

step "Installing packages"
tests/install-packages.sh build demo

step "Building bpfsampleprof"
make -s -j"$(nproc)"

step "Building SQLite from Debian's source package, with clang -O2"
tests/lib/fetch-source.sh sqlite3 "$work"
cd "$work"
sqlite3/configure --disable-tcl >configure.log
make sqlite3.c shell.c >make.log
compile sqlite-plain

step "Profiling it"
choose_workload training 150
"${as_root[@]}" "$root/build/bpfsampleprof" -o profile --overwrite -- ./sqlite-plain "${workload[@]}" >/dev/null

step "Rebuilding it with -fprofile-sample-use=profile/sqlite-plain.prof"
compile sqlite-tuned -fprofile-sample-use=profile/sqlite-plain.prof

step "Timing both on a different workload"
# They share one CPU, so that whatever else the machine does slows both alike.
choose_workload evaluation 100
cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
time_on_cpu "$cpu" sqlite-plain &
time_on_cpu "$cpu" sqlite-tuned
wait $!
cmp sqlite-plain.output sqlite-tuned.output
awk '{ seconds[NR] = $1 + $2 }
    END {
        printf "-O2                   %.2f s\n", seconds[1]
        printf "-O2 with the profile  %.2f s  (speed %+.1f%%, same output)\n", seconds[2],
            100 * (seconds[1] / seconds[2] - 1)
    }' sqlite-plain.time sqlite-tuned.time
