#!/usr/bin/env bash
# trial.bash NAME PACKAGES CACHE MIRROR [RELEASE...]: runs trials/NAME.bash on each Debian release,
# in an emulated x86-64 guest with systemd and no network, and fails if it does. PACKAGES is the
# folder with the tarball and the .deb. What a guest writes to its disk is thrown away.
set -euo pipefail
name=$1 packages=$2 cache=$3 mirror=$4 releases=("${@:5}")
((${#releases[@]} > 0)) || releases=(bullseye trixie)
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT

# need_guest RELEASE FOLDER: makes its kernel and disk, once.
need_guest() {
    [[ ! -e $2/vmlinuz ]] || return 0
    local root=$scratch/$1 wanted=(linux-image-cloud-amd64 tiny-initramfs systemd-sysv udev dbus
        docker.io apparmor busybox-static jq procps iproute2)
    [[ $1 == bullseye || $1 == bookworm ]] || wanted+=(docker-cli)
    mmdebstrap --quiet --variant=apt --include="${wanted[*]}" "$1" "$root" ${mirror:+"$mirror"}
    systemctl --quiet --root="$root" disable docker.service containerd.service
    mkdir -p "$2"
    mke2fs -q -F -t ext4 -d "$root" "$2/disk" 4G >/dev/null
    cp "$root"/boot/vmlinuz-* "$2/vmlinuz"
}

# The base of the images that are built in the guest. Its apt has no source to ask.
need_base_image() {
    [[ ! -e $1 ]] || return 0
    # shellcheck disable=SC2016 # for the hook's shell
    mmdebstrap --quiet --variant=apt --customize-hook='rm "$1/etc/apt/sources.list"' \
        bookworm "$scratch/base.tar" ${mirror:+"$mirror"}
    mkdir -p "${1%/*}"
    mv "$scratch/base.tar" "$1"
}

mkdir "$scratch/files"
cp "$here"/{common,expect,"trials/$name"}.bash "$packages"/*.{deb,tar.gz} "$scratch/files"
sysroot=$(echo "$cache"/glibc*/x86_64-conda-linux-gnu/sysroot)
for source in "$here"/{orders,../programs/cli/service}; do
    cc --sysroot="$sysroot" -B"$sysroot/usr/lib64" -L"$sysroot/usr/lib64" -g -D_GNU_SOURCE -pthread \
        "$source.c" -o "$scratch/files/${source##*/}"
done
if [[ $name == docker ]]; then
    need_base_image "$cache/guests/base.tar"
    cp "$cache/guests/base.tar" "$scratch/files"
fi
mke2fs -q -t ext4 -d "$scratch/files" "$scratch/files.disk" 300M >/dev/null

status=0
for release in "${releases[@]}"; do
    guest=$cache/guests/$release
    need_guest "$release" "$guest"
    # The kernel has NVMe built in, and so needs no initrd. The clock is as in boot.bash.
    timeout "${POOLWATCH_VM_SECONDS:-1800}" qemu-system-x86_64 -M q35 -accel tcg -smp 1 -m 2G \
        -nic none -display none -monitor none -icount shift=0,sleep=off -serial stdio -no-reboot \
        -snapshot -drive "file=$guest/disk,format=raw,if=none,id=root" -device nvme,drive=root,serial=0 \
        -drive "file=$scratch/files.disk,format=raw,if=virtio" -kernel "$guest/vmlinuz" \
        -append "root=/dev/nvme0n1 rw console=ttyS0 quiet loglevel=1 panic=-1 systemd.show_status=0 \
            systemd.run=\"/bin/sh -c 'modprobe virtio_pci; modprobe virtio_blk; mount /dev/vda /mnt; \
            exec env -i bash /mnt/$name.bash >/dev/ttyS0 2>&1'\"" </dev/null | tee "$scratch/log"
    grep -aq 'The trial has passed' "$scratch/log" || status=1
done
exit "$status"
