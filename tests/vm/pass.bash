#!/usr/bin/env bash
# pass.bash BUILD [SUITE...]: runs in the guest. With no suite, it tries each way to watch a program,
# on the samples and on pools that only a dry run can read. INSTALLED may name an unpacked package.
# shellcheck disable=SC2317 # expect() calls the functions
set -uo pipefail
# shellcheck source=tests/vm/expect.bash
. tests/vm/expect.bash
build=$1 installed=${INSTALLED:-$1}
poolwatch=$installed/bin/poolwatch samples=$build/samples designs=$build/fixtures/designs_pools

# No package's scripts have run, so Java and PHP are not on PATH yet. Tests know a release as in java21.
for home in /usr/lib/jvm/java-*-openjdk-arm64; do
    ln -sf "$home/bin/java" "/usr/bin/java$(cut -d- -f2 <<<"$home")"
done
ln -s /usr/lib/jvm/default-java/bin/java /usr/bin
ln -s php.default /usr/bin/php

if (($# > 1)); then
    if [[ ${INSTALLED-} ]]; then # the suites know only the build, of which this is a copy
        ln -sfr "$poolwatch" "$build/bin" && ln -sfr "$installed/lib/libpoolwatch.so" "$build/lib" || exit
    fi
    for suite in "${@:2}"; do
        "$build/tests/$suite" --verbose --jobs 1 || failures=$((failures + 1))
    done
    exit "$failures"
fi

# await PATTERN FILE
await() {
    timeout 60 sh -c "until grep -q '$1' '$2'; do sleep 0.2; done"
}

preloaded() {
    : >/tmp/report
    POOLWATCH_OPTIONS=stall=500ms LD_PRELOAD=$installed/lib/libpoolwatch.so "$@" >/dev/null 2>/tmp/report &
    await SUMMARY /tmp/report
    kill $!
    cat /tmp/report
}

# Runs a command on the pid of a program, once its threads have all gone to sleep.
when_hung() {
    "${@:2}" >/dev/null &
    local pid=$! before='' now
    while sleep 0.5 && now=$(cat /proc/"$pid"/task/*/schedstat) && [[ $now != "$before" ]]; do
        before=$now
    done
    "$1" "$pid"
    local status=$?
    kill "$pid" 2>/dev/null
    return "$status"
}

attach() {
    "$poolwatch" attach --stall 500ms "$1"
}

from_core() {
    kill -ABRT "$1"
    wait "$1"
    "$poolwatch" report /tmp/core
}

check() {
    timeout 60 "$poolwatch" check --stall 500ms --confirm 1s -- "$@"
}

echo /tmp/core >/proc/sys/kernel/core_pattern
ulimit -c unlimited
echo "Linux $(uname -r), with pages of $(awk '/KernelPageSize/ { print $2; exit }' /proc/self/smaps) kB"

demo='deadlock in .*sync_over_async\.c:[0-9]+'
expect 0 "$demo" preloaded "$samples/sync_over_async"
expect 66 "$demo" when_hung attach "$samples/sync_over_async"
expect 66 "$demo" when_hung from_core "$samples/sync_over_async"
for sample in sync_over_async fan_out ui_context pool_cycle own_pool; do
    expect 66 "deadlock in .*$sample\\.c:[0-9]+" check "$samples/$sample"
    expect 0 OK check "$samples/$sample" --fixed
done
[[ -z ${INSTALLED-} ]] || exit "$failures" # a build for packages has no tests
for design in plain stealing semaphore futex pipe; do
    expect 66 'deadlock in .*loads\.cpp:[0-9]+' check "$designs" "$design" nested warm
    expect 0 OK check "$designs" "$design" steady
done
expect 66 'deadlock in .*loads\.cpp:[0-9]+' when_hung attach "$designs" futex nested warm
expect 0 'starvation in .*loads\.cpp:[0-9]+' preloaded "$designs" plain sleepers
expect 0 'hazard in .*loads\.cpp:[0-9]+' check "$designs" plain spare warm
expect 66 'deadlock in .*shapes\.py:[0-9]+' check python3 tests/programs/python/shapes.py result 4
expect 66 'deadlock in .*shapes\.go:[0-9]+' check "$build/fixtures/go_oldest" nested-jobs 4
for shape in get compiled; do
    expect 66 'deadlock in .*Shapes\.java:[0-9]+' check java -cp "$build/fixtures/jvm_shapes" Shapes "$shape" 2 50000
done
exit "$failures"
