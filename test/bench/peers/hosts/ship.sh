#!/usr/bin/env bash
# Usage: ship.sh UNIT SOURCE PATH PORT BATCH ADDRESS...
#
# Ships a program as one would by hand: scp, and then one connection that installs and restarts it.
# It needs the variables of `hosts-lab env`.
set -euo pipefail
unit=$1 source=$2 path=$3 port=$4 batch=$5
shift 5
login=(-F none -i "$LAB_KEY" -o UserKnownHostsFile="$LAB_KNOWN_HOSTS")

ship() {
  scp -q "${login[@]}" "$source" "$LAB_USER@$1:program.new"
  # shellcheck disable=SC2029 # The variables are meant to expand here.
  ssh -n "${login[@]}" "$LAB_USER@$1" "sudo sh -ec '
    chown root: program.new
    chmod 755 program.new
    mv program.new $path
    systemctl restart $unit
    timeout 30 sh -c \"until curl -fso /dev/null http://127.0.0.1:$port/; do sleep 0.05; done\"'"
}

while (($#)); do
  pids=()
  for ((i = 0; i < batch && $# > 0; i++)); do
    ship "$1" &
    pids+=($!)
    shift
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
done
