#!/usr/bin/env bash
# boot.bash ROOT BUILD COMMAND...: runs the command in an emulated arm64 guest with no network, and
# fails if it does. The guest has copies of ROOT, and of the sources and BUILD at their paths here.
# As in FIRST:SECOND, ROOT may name more folders, each of which is laid over those before it.
set -euo pipefail
IFS=: read -ra roots <<<"$1"
build=$(realpath "$2") source=$(realpath "$(dirname "$0")/../..")
kernels=("${roots[0]}"/boot/vmlinuz-*)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# archive FOLDER FIND-ARGUMENT...: the kernel unpacks one such archive after another.
archive() {
    (cd "$1" && find "${@:2}" | cpio --quiet -o -H newc -R 0:0)
}

mkdir -p "$scratch/own$source" "$scratch/own$build"
install "$source/tests/vm/init" "$scratch/own"
printf 'cd %q && %s\n' "$source" "$(printf '%q ' "${@:3}")" >"$scratch/own/command"
{
    for root in "${roots[@]}"; do
        archive "$root" . -regextype egrep \
            -regex '\./(boot|var/(cache|lib)|usr/(lib/modules|include|share/(doc|locale|man)))|.*\.a' \
            -prune -o -print
    done
    archive "$scratch/own" . -mindepth 1
    archive / "${source#/}"/{samples,tests,preload/include} "${build#/}" \
        \( -name CMakeFiles -o -name '*.a' \) -prune -o -print
} >"$scratch/initrd"

# The guest's clock counts instructions, and skips the time in which it idles. So poolwatch's budgets
# of CPU time last as on a slow real processor, however loaded this machine is.
# The real cipher for signed pointers is too slow to emulate.
timeout "${POOLWATCH_VM_SECONDS:-1800}" qemu-system-aarch64 -M virt -accel tcg -m "${POOLWATCH_VM_MEMORY:-3G}" \
    -smp "${POOLWATCH_VM_CPUS:-1}" -cpu "${POOLWATCH_VM_CPU:-max,pauth-impdef=on,sve=off}" \
    -nic none -display none -monitor none -icount shift=0,sleep=off \
    -serial stdio -no-reboot -kernel "${POOLWATCH_VM_KERNEL:-${kernels[-1]}}" \
    -initrd "$scratch/initrd" -append 'console=ttyAMA0 quiet loglevel=1 panic=-1' </dev/null |
    tee "$scratch/log"
grep -aq "command ended with status 0" "$scratch/log"
