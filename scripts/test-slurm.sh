#!/usr/bin/env bash
# Starts a private one-node Slurm on loopback, runs tests/cli/test_slurm.py against it, and stops it.
# It tests TILESWEEP_BIN, or else build/tilesweep, and needs root or sudo.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

export TILESWEEP_BIN=${TILESWEEP_BIN:-$build/tilesweep}
((EUID == 0)) || exec sudo env TILESWEEP_BIN="$TILESWEEP_BIN" "$BASH" "${BASH_SOURCE[0]}" "$@"
install_packages slurmctld slurmd slurm-client munge python3-pytest

# The daemons listen on the address of the host's name, so give them a name that means loopback.
host=$(uname -n)
if [[ $(getent ahostsv4 "$host") != 127.* ]]; then
  if [[ $host == localhost ]] || ! unshare --uts true; then
    echo "SKIPPED: '$host' does not resolve to loopback, and cannot be changed here" >&2
    exit 0
  fi
  exec unshare --uts sh -c 'hostname localhost && exec "$@"' sh "$BASH" "${BASH_SOURCE[0]}" "$@"
fi
address=$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }')
read -r controller_port node_port < <(/usr/bin/python3 -c "
import socket
print(*(listener.getsockname()[1] for listener in [socket.create_server(('$address', 0)) for _ in range(2)]))")

cluster=$(mktemp -d)
chmod 755 "$cluster"
export SLURM_CONF=$cluster/slurm.conf
daemons=()
stop() {
  timeout 5 scancel --user=root 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$cluster"
}
trap stop EXIT

cat >"$SLURM_CONF" <<CONF
ClusterName=tilesweep
SlurmctldHost=${host%%.*}($address)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname=${host%%.*} NodeAddr=$address CPUs=4
PartitionName=main Nodes=node Default=YES
PartitionName=other Nodes=node
CONF
mkdir "$cluster/state" "$cluster/spool"
mungekey --create --keyfile="$cluster/munge.key"

await() {
  for _ in {1..200}; do
    if "$@"; then return; fi
    sleep 0.1
  done
  tail -n 20 "$cluster"/*.log >&2
  exit 1
}
node_is_idle() { [[ $(sinfo --noheader --partition=main --format=%t 2>/dev/null) == idle ]]; }

munged --foreground --force --key-file="$cluster/munge.key" --socket="$cluster/munge.socket" \
  --pid-file="$cluster/munged.pid" --seed-file="$cluster/munged.seed" &>"$cluster/munged.log" &
daemons+=($!)
await test -S "$cluster/munge.socket"
slurmctld -D &>"$cluster/slurmctld.log" &
daemons+=($!)
slurmd -D -N node &>"$cluster/slurmd.log" &
daemons+=($!)
await node_is_idle

TILESWEEP_TEST_SLURM=1 /usr/bin/python3 -B -m pytest -ra --quiet -p no:cacheprovider \
  "$root/tests/cli/test_slurm.py" "$@"
