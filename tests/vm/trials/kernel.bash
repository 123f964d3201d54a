#!/usr/bin/env bash
# Each way of watching, on a kernel with the BPF iterator for one process or without.
# shellcheck source=tests/vm/common.bash
. /mnt/common.bash

expect 66 "proven;.*$deadlock" poolwatch check -- orders
LD_PRELOAD=libpoolwatch.so orders 2>preloaded &
eventually "proven;.*$deadlock" cat preloaded
kill $!

orders healthy &
healthy=$!
orders &
sleep 2
expect 0 'OK: no findings' poolwatch attach $healthy
expect 66 "$evidence;.*$deadlock" poolwatch attach $!
expect 66 "proven;.*$deadlock" poolwatch attach --ptrace $!
expect 66 "$evidence;.*$deadlock" poolwatch scan
kill $!
wait $!
expect 0 'OK: no findings' poolwatch scan

for mode in deaf forking; do
    unshare --net sh -c "ip link set lo up; exec setsid service $mode" >ready &
    eventually ready cat ready
    expect 66 'in handle_job' poolwatch attach :8080
    expect 66 'in handle_job' poolwatch scan
    kill -- -$!
done
finish
