#!/usr/bin/env bash
# The units of the manual, and the agent's.
# shellcheck disable=SC2317 # expect() calls the functions
# shellcheck source=tests/vm/common.bash
. /mnt/common.bash
units=/etc/systemd/system metrics=/var/lib/prometheus/node-exporter count=0

# start SETTING...: makes a service, whose name is then in $unit.
start() {
    unit=orders$((++count)).service
    echo "$unit: $*"
    printf '%s\n' '[Service]' RuntimeDirectory=orders RuntimeDirectoryMode=777 "$@" >"$units/$unit"
    expect 0 '' systemctl start "$unit"
}

journal() {
    journalctl --quiet --output=cat --unit="$1"
}

main_program() {
    cat "/proc/$(systemctl show --value --property=MainPID "$unit")/comm"
}

# A watcher that systemd had to kill would make the result a timeout.
stop() {
    systemctl --quiet stop "$unit" && systemctl show --value --property=Result "$unit"
}

# reports PATTERN SETTING...: the journal gets the report, and systemd knows the service's process.
reports() {
    start "${@:2}"
    eventually "$1" journal "$unit"
    sleep 3 # longer than the watchdog waits
    expect 0 '^orders$' main_program
    expect 0 '^success$' stop
}

mkdir -p "$metrics" "$units/orders1.service.d"
recipe ini >"$units/orders1.service.d/poolwatch.conf"
start ExecStart=orders
eventually "$deadlock" journal "$unit"
eventually 'poolwatch_finding\{[^}]*unit="orders1.service"' cat "$metrics/orders.prom"
expect 66 "$deadlock" poolwatch attach "$unit"
expect 66 "$deadlock" poolwatch attach "/sys/fs/cgroup/system.slice/$unit"
expect 0 '^success$' stop
expect 0 'poolwatch_watching\{[^}]*\} 0' cat "$metrics/orders.prom"

for way in 'ExecStart=poolwatch run -- orders' $'Environment=LD_PRELOAD=libpoolwatch.so\nExecStart=orders'; do
    printf '[Socket]\nListenStream=127.0.0.1:%d\n' $((8001 + count)) >"$units/orders$((count + 1)).socket"
    reports "$deadlock" "$way socket" "Sockets=orders$((count + 1)).socket" Type=notify WatchdogSec=2
    reports "$deadlock" "$way" SystemCallFilter=@system-service
    reports "$deadlock" "$way" DynamicUser=yes SystemCallFilter=@system-service 'SystemCallFilter=~@privileged @resources'
    reports 'cannot see into orders.*forbids the sandbox' "$way" MemoryDenyWriteExecute=yes
    reports "$deadlock" "$way fork" Type=forking PIDFile=/run/orders/pid
    reports "$deadlock" "$way threads fork" Type=forking PIDFile=/run/orders/pid
    reports "$deadlock" "$way drop fork" Type=forking PIDFile=/run/orders/pid
done
reports "$deadlock" "$way fork" Type=forking
reports "$deadlock" "$way threads fork" Type=forking
start 'ExecStart=poolwatch run -- orders fork' Type=forking
eventually "$deadlock" journal "$unit"
expect 0 '^success$' stop
start ExecStart=orders MemoryDenyWriteExecute=yes
sleep 2
expect 66 "$deadlock" poolwatch attach "$unit"
stop >/dev/null

rm -r /var/lib/prometheus
expect 0 '' systemctl enable --now poolwatch-agent
start 'ExecStart=orders healthy'
eventually 'poolwatch_unreadable_processes\{[^}]*\} 0' cat "$metrics/poolwatch.prom"
start ExecStart=orders DynamicUser=yes PrivateNetwork=yes
eventually "$unit.*$evidence;.*$deadlock" journal poolwatch-agent
eventually "unit=\"$unit\",kind=\"deadlock\"" cat "$metrics/poolwatch.prom"
start 'ExecStart=service forking' DynamicUser=yes PrivateNetwork=yes
eventually "$unit.* in handle_job" journal poolwatch-agent
sleep 30
expect 0 "^orders$((count - 1)).service.$unit\$" jq -r .identity.unit /var/log/poolwatch/findings.json
stop >/dev/null
eventually '^1$' grep -c '^poolwatch_finding{' "$metrics/poolwatch.prom"
unit=poolwatch-agent
expect 0 '^success$' stop

systemctl start "$unit"
before=$(systemctl show --property=MainPID "$unit")
dpkg -i /mnt/*.deb >/dev/null
expect 0 '^poolwatch$' main_program
expect 0 '' test "$before" != "$(systemctl show --property=MainPID "$unit")"
dpkg -r poolwatch >/dev/null
expect 1 '^$' pgrep poolwatch
expect 0 '^$' find "$units" -name 'poolwatch-agent*'
finish
