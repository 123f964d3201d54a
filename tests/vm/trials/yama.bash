#!/usr/bin/env bash
# What an ordinary user gets at each scope of Yama, and with vm.memfd_noexec.
# shellcheck disable=SC2317 # expect() calls the functions
# shellcheck source=tests/vm/common.bash
. /mnt/common.bash
user=(setpriv --reuid=1000 --regid=1000 --clear-groups)
capability=(--inh-caps=+sys_ptrace --ambient-caps=+sys_ptrace)
hidden='the kernel hides its system calls'

# Prints what the command writes in ten seconds.
log_of() {
    install -m 666 /dev/null log # from scope 2 on, the watcher must open it again
    "${user[@]}" "$@" >>log 2>&1 &
    sleep 10
    kill $!
    cat log
    rm log
}

# from_the_start PATTERN: by preloading, by `run`, and by `run` as under systemd.
from_the_start() {
    expect 0 "$1" log_of env LD_PRELOAD=libpoolwatch.so orders
    expect 0 "$1" log_of poolwatch run -- orders
    expect 0 "$1" log_of sh -c 'SYSTEMD_EXEC_PID=$$ exec poolwatch run -- orders'
}

"${user[@]}" orders &
hung=$!
if [[ -e /proc/sys/vm/memfd_noexec ]]; then
    sysctl vm.memfd_noexec=1
    from_the_start "proven;.*$deadlock"
    sysctl vm.memfd_noexec=2
    from_the_start 'cannot see into orders.*forbids the sandbox'
    expect 67 'suspect in take_order' poolwatch attach $hung
    sysctl vm.memfd_noexec=0
fi

sysctl kernel.yama.ptrace_scope=1
from_the_start "proven;.*$deadlock"
expect 66 "$deadlock" "${user[@]}" poolwatch check -- orders
expect 125 'scope is 1; run poolwatch with sudo' "${user[@]}" poolwatch attach $hung
expect 125 'COULD NOT LOOK' "${user[@]}" poolwatch scan
expect 66 "$deadlock" poolwatch attach $hung

for scope in 2 3; do
    sysctl kernel.yama.ptrace_scope=$scope
    from_the_start "cannot see into orders.*$hidden"
    expect 124 "suspect in take_order.*$hidden" "${user[@]}" poolwatch check --timeout 5s -- orders
    expect 125 "scope is $scope" "${user[@]}" poolwatch attach $hung
    if ((scope == 2)); then
        expect 66 "$deadlock" "${user[@]}" "${capability[@]}" poolwatch check -- orders
        expect 66 "$deadlock" "${user[@]}" "${capability[@]}" poolwatch attach $hung
    fi
done
expect 125 'scope is 3.*use a core file' poolwatch attach $hung
expect 125 'COULD NOT LOOK' poolwatch scan
expect 124 "suspect in take_order.*$hidden" poolwatch check --timeout 5s -- orders
sysctl kernel.core_pattern=/tmp/core
prlimit --pid $hung --core=unlimited
kill -ABRT $hung
wait $hung
expect 66 "$deadlock" poolwatch report core
finish
