#!/usr/bin/env bash
# Usage: loop.sh UNIT CONTENT PORT BATCH ADDRESS...
#
# The roll that one would write by hand, with one connection to each host.
# It needs the variables of `hosts-lab env`.
set -euo pipefail
unit=$1 content=$2 port=$3 batch=$4
shift 4

roll() {
  ssh -F none -i "$LAB_KEY" -o UserKnownHostsFile="$LAB_KNOWN_HOSTS" "$LAB_USER@$1" "sudo sh -ec '
    cat >/etc/systemd/system/$unit
    systemctl daemon-reload
    systemctl restart $unit
    timeout 30 sh -c \"until curl -fso /dev/null http://127.0.0.1:$port/; do sleep 0.05; done\"'" <<<"$content"
}

while (($#)); do
  pids=()
  for ((i = 0; i < batch && $# > 0; i++)); do
    roll "$1" &
    pids+=($!)
    shift
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
done
