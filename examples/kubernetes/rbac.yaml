# All that the rolling provider needs in a cluster. Give it to the user or service
# account of the provider's kubernetes block, as with:
#
#   kubectl create clusterrolebinding rolling --clusterrole=rolling --user=NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rolling
rules:
  # To find a machine's node and cordon it. Only delete_node needs delete.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # To tell a DaemonSet's pods, which stay, from those that have outlived theirs.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  # To name the budgets that hold a drain which has timed out.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
