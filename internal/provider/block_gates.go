package provider

import (
	"cmp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/kube"
)

// memberKind is what a resource does with its members' machines.
type memberKind int

const (
	// ownServers are made and deleted, as by a group.
	ownServers memberKind = iota
	// removableHosts may leave the resource, as with a unit.
	removableHosts
	// fixedHosts are only ever updated, as by a release or an upgrade.
	fixedHosts
)

// withGates adds the blocks that say when a member may be disrupted.
func withGates(own blocks, members memberKind) blocks {
	return merged(own, blocks{
		"window": windowBlock(), "alarm": alarmBlock(), "fleet_lock": fleetLockBlock(members), "kubernetes": kubernetesBlock(members),
	})
}

func fleetLockBlock(members memberKind) schema.Block {
	url := textArg("The server's base URL, without `/v1`. Credentials in it are sent as basic authentication, " +
		"and stored in the state. Required.")
	url.Sensitive = true
	arguments := attributes{
		"url":     url,
		"group":   textArg("The server's group. Default: `\"default\"`."),
		"ca_cert": textArg("PEM certificates to trust in place of the system's. Default: the system's."),
		"timeout": textArg("How long to wait for a slot. It starts again whenever one of this resource's own members frees one. " +
			"Default: `\"30m\"`."),
	}
	if members != ownServers {
		arguments["zincati_id"] = flagArg("Lock under the id that the host's Zincati would use, " +
			"by which poseidon/fleetlock finds the node to drain. " +
			"A Zincati that runs with `fleet_lock` would release that slot at boot. Default: `false`.")
	}
	return singleBlock("A FleetLock server, at which each member takes a slot before it is disrupted and frees it once it is "+
		"healthy. Changing it touches no member.", arguments, nil)
}

func kubernetesBlock(members memberKind) schema.Block {
	return singleBlock("Cordon and drain each member's node before it is disrupted, and count it healthy only while the node is Ready. "+
		"The cluster is that of the provider's `kubernetes` block. Changing it touches no member.", attributes{
		"node_name": textArg("The node's name, with the placeholders `" + strings.Join(gate.Placeholders, "`, `") + "`. " +
			"Default: the node that has the member's server id or machine-id, or else its name or address."),
		"drain_timeout": textArg("How long a drain may take. Then the node is uncordoned, and the member has failed, " +
			"which by default halts the rollout. Default: `\"10m\"`."),
		"delete_node":          flagArg(deleteNodeDescription(members)),
		"grace_period":         textArg("How long each pod gets to stop. Default: the pod's own."),
		"force":                flagArg("Also evict pods that no controller would make again. Default: `false`."),
		"delete_emptydir_data": flagArg("Also evict pods with `emptyDir` volumes, whose data is lost. Default: `false`."),
		"pod_selector": textArg("Evict only the pods that match this label selector. " +
			"Default: all but those of DaemonSets and static pods."),
	}, nil)
}

func deleteNodeDescription(members memberKind) string {
	switch members {
	case ownServers:
		return "Delete the Node once its server is gone. Default: `false`, which leaves it cordoned, for a cloud controller to remove."
	case removableHosts:
		return "Delete the Node of a host that loses the unit, also in a destroy. Default: `false`, which uncordons it."
	default:
		return "`true` is refused, as this resource takes no host away. Default: `false`."
	}
}

func readGates(root value, members memberKind) gate.Config {
	var config gate.Config
	if block := root.get("fleet_lock"); !block.absent() {
		config.Lock = readFleetLock(block, members)
	}
	if block := root.get("kubernetes"); !block.absent() {
		config.Kubernetes = readDrain(block, members)
	}
	return config
}

// readFleetLock gives no client where a value is invalid or unknown, neither of which reaches an apply.
func readFleetLock(v value, members memberKind) *gate.Lock {
	lock := &gate.Lock{Timeout: v.get("timeout").duration(30*time.Minute, shortestDuration)}
	if members != ownServers {
		lock.AsZincati = v.get("zincati_id").flag(false)
	}
	url := v.need("url")
	if url.present() {
		url.failQuietly(fleetlock.CheckURL(url.text()))
	}
	lockGroup := cmp.Or(v.get("group").nonEmpty(), fleetlock.DefaultGroup)
	v.get("group").fail(fleetlock.CheckGroup(lockGroup))
	client, err := fleetlock.NewClient(url.text(), lockGroup, readCACert(v.get("ca_cert")))
	if url.present() && !v.diags.HasError() {
		v.failQuietly(err)
	}
	lock.Client = client
	return lock
}

func readDrain(v value, members memberKind) *gate.Kubernetes {
	k := &gate.Kubernetes{
		NodeName:   strings.TrimSpace(v.get("node_name").nonEmpty()),
		DeleteNode: v.get("delete_node").flag(false),
		Drain: gate.Drain{
			Timeout:            v.get("drain_timeout").duration(10*time.Minute, shortestDuration),
			GracePeriod:        v.get("grace_period").duration(-1, 0),
			Force:              v.get("force").flag(false),
			DeleteEmptyDirData: v.get("delete_emptydir_data").flag(false),
			PodSelector:        v.get("pod_selector").nonEmpty(),
		},
	}
	v.get("node_name").fail(gate.CheckNodeName(k.NodeName))
	v.get("pod_selector").fail(kube.CheckPodSelector(k.PodSelector))
	if k.DeleteNode && members == fixedHosts {
		v.get("delete_node").errorf("This resource takes no host away, and each comes back as the same node. Remove it.")
	}
	return k
}

// checkGroupNodeName refuses a name that two servers would share.
func checkGroupNodeName(root value, k *gate.Kubernetes) {
	if k == nil || k.NodeName == "" || !root.get("stable_identity").known() {
		return
	}
	name := k.NodeName
	if !root.get("stable_identity").flag(false) {
		name = strings.ReplaceAll(name, "{slot}", "")
	}
	if hasPlaceholder := strings.Contains(name, "{"); !hasPlaceholder {
		root.get("kubernetes").get("node_name").errorf("Two servers would have this name, as a slot's old and new member do side by side. " +
			"Use {name}, {id}, {address} or {dashed_address} in it; {slot} is enough only with stable_identity.")
	}
}
