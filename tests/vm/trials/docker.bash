#!/usr/bin/env bash
# The manual's commands for containers, under Docker's default seccomp and AppArmor profiles.
# shellcheck disable=SC2317 # expect() calls the functions
# shellcheck source=tests/vm/common.bash
. /mnt/common.bash
metrics=/var/lib/prometheus/node-exporter

# The agent's container, with what the DaemonSet gives it.
start_agent() {
    local capabilities
    IFS=', ' read -ra capabilities < <(sed -n 's/ *add: \[\(.*\)\]/\1/p' share/poolwatch/agent/daemonset.yaml)
    docker run --detach --name agent --pid host --read-only --memory 500m --cap-drop ALL \
        "${capabilities[@]/#/--cap-add=}" --security-opt apparmor=unconfined \
        --volume "$metrics:/textfile" --volume /var/log/poolwatch:/log agent \
        scan --follow --machine=node --json=/log/findings.json --metrics=/textfile/poolwatch.prom
}

id_of() {
    docker inspect -f '{{printf "%.12s" .Id}}' "$1"
}

# Containers get network namespaces with nothing but a loopback device.
mkdir -p /etc/docker
echo '{"bridge": "none", "iptables": false}' >/etc/docker/daemon.json
systemctl start docker
expect 0 'apparmor.*seccomp' docker info --format '{{.SecurityOptions}}'
docker --version
docker import /mnt/base.tar debian:bookworm-slim >/dev/null

mkdir image
cp /mnt/*.deb /mnt/orders image
recipe dockerfile >image/Dockerfile
expect 0 '' docker build -t orders image
docker run --detach --name watched orders >/dev/null
eventually "$deadlock" docker logs watched
expect 1 '^$' docker exec watched sh -c "$(recipe yaml | sed -n "s/ *- '\(! grep.*\)'/\1/p")"
docker stop watched >/dev/null
expect 0 '^143$' docker inspect -f '{{.State.ExitCode}}' watched
expect 66 "$deadlock" docker run --rm --user 1000 --entrypoint poolwatch orders check -- orders
docker run --detach --name preloaded --env LD_PRELOAD=libpoolwatch.so --entrypoint orders orders >/dev/null
eventually "$deadlock" docker logs preloaded
docker rm --force preloaded >/dev/null

printf '%s\n' 'FROM orders' 'ENTRYPOINT []' | docker build --quiet -t tools - &>/dev/null
for user in 0 1000; do
    docker run --detach --name web --user $user --volume /mnt:/app:ro debian:bookworm-slim /app/orders >/dev/null
    sleep 2
    expect 66 "container $(id_of web).*$deadlock" poolwatch attach "$(docker inspect -f '{{.State.Pid}}' web)"
    expect 66 "$deadlock" docker run --rm --pid container:web --cap-add SYS_PTRACE tools poolwatch attach 1
    ((user == 0)) || expect 125 cap-add=SYS_PTRACE docker run --rm --pid container:web tools poolwatch attach 1
    docker rm --force web >/dev/null
done

tar -xf /mnt/*.tar.gz --strip-components=1
expect 0 '' docker build -t agent -f share/poolwatch/agent/Dockerfile .
expect 0 '' start_agent
docker run --detach --name web --user 1000 tools orders >/dev/null
eventually "container $(id_of web).*$evidence;.*$deadlock" docker logs agent
eventually "container=\"$(id_of web)\",kind=\"deadlock\"" cat "$metrics/poolwatch.prom"
docker run --detach --name backend --user 1000 --volume /mnt:/app:ro tools /app/service forking >/dev/null
eventually "container $(id_of backend).*starvation in handle_job" docker logs agent
docker run --detach --name paused tools orders busy >/dev/null
sleep 4
docker pause paused >/dev/null
expect 125 'it is stopped' poolwatch attach "$(docker inspect -f '{{.State.Pid}}' paused)"
expect 125 'it is stopped' docker run --rm --pid container:paused --cap-add SYS_PTRACE tools poolwatch attach 1
sleep 30
expect 0 'poolwatch_unreadable_processes\{[^}]*\} 0' cat "$metrics/poolwatch.prom"
# Without their registers, the busy workers cannot be seen to get on, which may make them a suspect.
filter='.identity.container'
[[ $evidence == proven ]] || filter="select(.kind != \"suspect\") | $filter"
expect 0 "^$(id_of web).$(id_of backend)\$" jq -r "$filter" /var/log/poolwatch/findings.json
((failures == 0)) || docker logs agent
finish
