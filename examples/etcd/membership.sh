#!/bin/sh
# Tells etcd of a slot that is added or removed. It needs etcdctl, and is safe to repeat.
# A slot that was removed keeps its volume. Delete that volume before you add the slot again.
set -eu

# The first three members found the cluster, and a destroy ends it.
if [ "$ROLLING_SLOT" -lt 3 ] || [ "$ROLLING_SIZE" -eq 0 ]; then exit 0; fi
# A member that is only replaced stays in the cluster, as its successor gets its data.
if [ "$ROLLING_HOOK" = after_delete ] && [ "$ROLLING_SLOT" -lt "$ROLLING_SIZE" ]; then exit 0; fi

ETCDCTL_ENDPOINTS=$(for peer in $ROLLING_PEERS; do echo "$peer:2379"; done | paste -sd, -)
export ETCDCTL_ENDPOINTS
url=http://${ROLLING_ADDRESS:?}:2380

change() {
  members=$(etcdctl member list) || return
  id=$(echo "$members" | grep -F " $url," | cut -d, -f1)
  case $ROLLING_HOOK:$id in
  before_create:) etcdctl member add "$ROLLING_NAME" --peer-urls "$url" ;;
  after_delete:?*) etcdctl member remove "$id" ;;
  esac
}

# etcd refuses a change until its members have been connected for some seconds. The hook's timeout ends the wait.
until change; do sleep 1; done
