# What each trial begins with. It runs as root in a guest, where the host's files are in /mnt.
# shellcheck shell=bash disable=SC2034 # the trials use the variables
set -uo pipefail
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LC_ALL=C.UTF-8 SYSTEMD_PAGER=
exec </dev/null > >(cat) 2>&1 # or the console would be taken for a terminal
# shellcheck source=tests/vm/expect.bash
. /mnt/expect.bash
deadlock='deadlock in take_order orders\.c:[0-9]+'
# Root gets the registers of a process without the library from Linux 6.1 on.
evidence=$(uname -r | awk -F. '{ print $1 * 100 + $2 < 601 ? "inferred" : "proven" }')

# eventually PATTERN COMMAND...: repeats the command until it prints that, for half a minute.
eventually() {
    local output end=$((SECONDS + 30))
    until output=$("${@:2}" 2>&1) && [[ $output =~ $1 ]] || ((SECONDS > end)); do
        sleep 1
    done
    expect 0 "$@"
}

# recipe LANGUAGE: prints the blocks in that language of the installed manual's page on services.
recipe() {
    awk -v start="$1" '/^```/ { inside = substr($0, 4) == start; next } inside' /usr/share/doc/poolwatch/operating.md
}

finish() {
    if ((failures == 0)); then echo "The trial has passed"; else echo "$failures checks FAILED"; fi
    sleep 1 # for the console
}

echo "Debian $(cat /etc/debian_version), Linux $(uname -r), $(systemctl --version | sed 1q)"
systemctl start dbus
dpkg -i /mnt/*.deb >/dev/null
install /mnt/orders /mnt/service /usr/local/bin
cd /tmp || exit
