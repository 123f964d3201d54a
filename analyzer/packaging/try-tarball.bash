#!/usr/bin/env bash
# try-tarball.bash TARBALL SYSROOT: checks that the command needs no library, and that it diagnoses
# a hang in each of its three ways, in a program that runs on the old glibc in SYSROOT.
set -euo pipefail
tarball=$1 sysroot=$2
samples=$(dirname "$0")/../../samples
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -r "$scratch"' EXIT

fail() {
    echo "$tarball: $1" >&2
    exit 1
}

expect_deadlock() {
    local status=0 report
    report=$("$@" 2>&1) || status=$?
    [[ $status == 66 && $report == *"deadlock in "*own_pool.c* ]] || fail "$* gave $status: $report"
}

tar -xf "$tarball" -C "$scratch" --strip-components=1
[[ $(readelf --dynamic "$scratch/bin/poolwatch") != *NEEDED* ]] || fail "the command is not static"

libraries=$sysroot/usr/lib64
cc --sysroot="$sysroot" -B"$libraries" -L"$libraries" -g -D_GNU_SOURCE -pthread \
    -I"$scratch/include" -I"$samples/refpool" "$samples/own_pool.c" -o "$scratch/hang" \
    -Wl,--dynamic-linker="$sysroot/lib64/ld-linux-x86-64.so.2",--disable-new-dtags \
    -Wl,-rpath,"$sysroot/lib64"

expect_deadlock "$scratch/bin/poolwatch" check -- "$scratch/hang"

LD_PRELOAD=$scratch/lib/libpoolwatch.so "$scratch/hang" >/dev/null 2>"$scratch/report" &
timeout 30 sh -c "until grep -q 'SUMMARY.*deadlock' '$scratch/report'; do sleep 0.1; done" ||
    fail "the preloaded library reported no deadlock: $(cat "$scratch/report")"

# As the program's parent, which even Yama lets attach. The program ends when its parent does.
# shellcheck disable=SC2016 # for the inner shell
expect_deadlock sh -c 'setpriv --pdeathsig KILL "$0/hang" >/dev/null 2>&1 &
    sleep 1; exec "$0/bin/poolwatch" attach $!' "$scratch"
