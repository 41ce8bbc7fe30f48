package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Kubernetes says how members are drained, and how their nodes are found. Its JSON form is stored.
type Kubernetes struct {
	// NodeName is a pattern with [Placeholders], or "" to go by what the nodes report.
	NodeName   string `json:"node_name,omitempty"`
	DeleteNode bool   `json:"delete_node,omitempty"`
	Drain
}

// Drain holds the options of a drain, as kubectl has them.
type Drain struct {
	// Timeout bounds the whole drain. 0 means no limit.
	Timeout time.Duration `json:"drain_timeout"`
	// GracePeriod is how long a pod has to stop. If negative, the pod's own applies.
	GracePeriod time.Duration `json:"grace_period"`
	// Force evicts pods that no controller would make again.
	Force              bool `json:"force,omitempty"`
	DeleteEmptyDirData bool `json:"delete_emptydir_data,omitempty"`
	// PodSelector limits the drain to the pods that it selects by label.
	PodSelector string `json:"pod_selector,omitempty"`
}

// Machine is what is known of a member, to find its node by. Any part may be empty.
type Machine struct {
	Slot, Name, Address, FloatingIP string
	// Alias is a host's address as it is configured, if OpenSSH's configuration has replaced that with Address.
	Alias string
	// ServerID is the cloud's id for a server, and MachineID a host's /etc/machine-id.
	ServerID, MachineID string
	// MayBeContainer says that a system UUID other than ServerID is no evidence against a node.
	MayBeContainer bool
	// BootID, if set, must have been reported by the kubelet for the node to count as Ready.
	// It also tells apart clones that share a machine-id.
	BootID string
	// NodeName is the name that the user gave for the node. If set, nothing else is compared.
	NodeName string
	// Replaceable is set for a server of a group. An old server need not have a node,
	// as the next revision may be the first that joins the cluster.
	Replaceable bool
}

// Cluster finds and changes nodes. Each method is safe to repeat.
// The interface keeps the Kubernetes libraries out of the drivers' imports.
type Cluster interface {
	// Find returns [ErrNoNode] if no node matches.
	Find(ctx context.Context, m Machine) (Node, error)
	// Drain cordons the node in the holder's name, and evicts its pods.
	Drain(ctx context.Context, node Node, holder string, options Drain, progress func(string)) error
	// Uncordon undoes only that holder's cordon.
	Uncordon(ctx context.Context, node Node, holder string) error
	Delete(ctx context.Context, node Node) error
}

// Node is a Kubernetes Node as it was when read.
type Node struct {
	Name, UID string
	Ready     bool
	// Detail is the Ready condition in words.
	Detail string
	// Holders are the holder ids under which the node is cordoned.
	Holders []string

	// The rest is what the kubelet and the cloud report, by which a node is matched with a machine.
	BootID, MachineID, SystemUUID, ProviderID string
	Names, Addresses                          []string
}

// Placeholders are those that a node's name may have.
var Placeholders = []string{"{name}", "{slot}", "{id}", "{address}", "{dashed_address}"}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// CheckNodeName refuses a pattern that no node's name can match.
func CheckNodeName(pattern string) error {
	for _, found := range placeholder.FindAllString(pattern, -1) {
		if !slices.Contains(Placeholders, found) {
			return fmt.Errorf("%s is not a placeholder; use %s", found, strings.Join(Placeholders, ", "))
		}
	}
	rest := strings.ToLower(placeholder.ReplaceAllString(pattern, ""))
	if strings.Trim(rest, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return fmt.Errorf("%q cannot name a node; use letters, digits, dots, hyphens and the placeholders %s",
			pattern, strings.Join(Placeholders, ", "))
	}
	return nil
}

// machine returns the member's facts, with the placeholders in the node's name filled in.
func (k *Keeper) machine(m Member) Machine {
	machine := m.Machine()
	id := cmp.Or(machine.ServerID, machine.MachineID)
	machine.NodeName = strings.ToLower(strings.NewReplacer(
		"{name}", machine.Name, "{slot}", machine.Slot, "{id}", id, "{address}", machine.Address,
		"{dashed_address}", strings.NewReplacer(".", "-", ":", "-").Replace(machine.Address),
	).Replace(k.Kubernetes.NodeName))
	return machine
}

// node returns the member's node, or nil if the cluster has none.
func (k *Keeper) node(ctx context.Context, m Member) (*Node, error) {
	node, err := k.cluster.Find(ctx, k.machine(m))
	if errors.Is(err, ErrNoNode) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.matched = true
	return &node, nil
}

// forcedLookupTimeout keeps a destroy from waiting long for a cluster that was destroyed first.
const forcedLookupTimeout = 10 * time.Second

func (k *Keeper) nodeFor(ctx context.Context, m Member, mode Mode) (*Node, error) {
	if mode == Forced {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, forcedLookupTimeout)
		defer cancel()
	}
	return k.node(ctx, m)
}

// ErrNoNode means that a member cannot be found among the nodes.
var ErrNoNode = errors.New("no Kubernetes node")

func (k *Keeper) noNode(m Member) error {
	if name := k.machine(m).NodeName; name != "" {
		return fmt.Errorf("%w is named %s; check kubernetes.node_name, and the cluster that the provider is set to",
			ErrNoNode, name)
	}
	return fmt.Errorf("%w has its id, name or address; "+
		"check the cluster that the provider is set to, or set kubernetes.node_name", ErrNoNode)
}

// checkNodes refuses members that have no node, or share a node. A wrong match would let a member go undrained.
func (k *Keeper) checkNodes(ctx context.Context, members []Member) error {
	if k.Kubernetes == nil {
		return nil
	}
	var slots sync.Map // by node name
	return parallel.Each(members, func(m Member) error {
		node, err := k.node(ctx, m)
		if node == nil {
			return fmt.Errorf("%s: %w", m.Name, cmp.Or(err, k.noNode(m)))
		}
		if other, taken := slots.LoadOrStore(node.Name, m.Slot); taken && other != m.Slot {
			return fmt.Errorf("%s and %s both match the node %s; set kubernetes.node_name to tell them apart", other, m.Slot, node.Name)
		}
		return nil
	})
}

// Probe combines a member's own health with its node's readiness. A member that is being proven must have a node.
func (k *Keeper) Probe(ctx context.Context, m Member, own rolling.Reading, proving bool) rolling.Reading {
	if !k.drains() || own.Health != rolling.Up {
		return own
	}
	down := func(detail string) rolling.Reading { return rolling.Reading{Health: rolling.Down, Detail: detail} }
	node, err := k.node(ctx, m)
	machine := m.Machine()
	switch {
	case err != nil:
		return rolling.Reading{Detail: err.Error()}
	case node == nil && machine.Replaceable && !proving:
		return own
	case node == nil:
		return down(k.noNode(m).Error())
	case !node.Ready:
		return down("node " + node.Name + ": " + node.Detail)
	}
	// A node stays Ready for most of a minute after its kubelet has gone.
	k.mu.Lock()
	defer k.mu.Unlock()
	earlierBoot := (machine.BootID != "" && node.BootID != machine.BootID) || node.BootID == k.deletedBootIDs[node.Name]
	if node.BootID != "" && earlierBoot {
		return down("the kubelet of the node " + node.Name + " has not reported since the machine started")
	}
	return own
}

func (k *Keeper) drain(ctx context.Context, m Member, mode Mode) error {
	node, err := k.nodeFor(ctx, m, mode)
	if err == nil && node == nil {
		// A missing node is believable if another member has matched a node, or if this member is down.
		k.mu.Lock()
		believable := k.matched || m.Health == rolling.Down
		k.mu.Unlock()
		switch {
		case mode == Forced:
		case m.Machine().Replaceable && believable:
			k.warn(m, "A member was not drained", "it is no Kubernetes node, so it goes with no drain.")
		default:
			return k.noNode(m)
		}
		return nil
	}
	if err == nil {
		if mode != Forced {
			k.addHolder(m, Hold{ID: m.holderID(), Since: time.Now(), Cordon: true})
		}
		err = k.cluster.Drain(ctx, *node, m.holderID(), k.Kubernetes.Drain, func(line string) {
			k.log.Events(rolling.MemberEvent(m.Member, rolling.Blocked, line))
		})
	}
	// The pods of a node that is down may use up the very budget that keeps them from being evicted.
	mayFail := mode == Forced || (node != nil && !node.Ready)
	if err != nil && ctx.Err() == nil && mayFail {
		k.warn(m, "A member was not fully drained", err.Error()+"; carrying on.")
		return nil
	}
	return err
}

func (k *Keeper) uncordon(ctx context.Context, m Member) error {
	if k.Kubernetes == nil {
		return nil
	}
	node, err := k.node(ctx, m)
	if node != nil {
		err = k.cluster.Uncordon(ctx, *node, m.holderID())
	}
	if err == nil {
		k.recordUncordon(m)
	}
	return err
}

func (k *Keeper) removeNode(ctx context.Context, m Member, mode Mode) error {
	machine := m.Machine()
	node, err := k.nodeFor(ctx, m, mode)
	switch {
	case node == nil:
	case machine.Replaceable && machine.ServerID == "" && !slices.Contains(node.Holders, m.holderID()):
		// The server is gone, and another machine may have its name and address by now.
		// Only our cordon would prove that the node was this member's.
	case k.Kubernetes.DeleteNode:
		err = k.cluster.Delete(ctx, *node)
	case !machine.Replaceable:
		err = k.cluster.Uncordon(ctx, *node, m.holderID())
	default:
		// The node stays. A new server that takes its name must report another boot to count as Ready.
		k.mu.Lock()
		k.deletedBootIDs[node.Name] = node.BootID
		k.mu.Unlock()
	}
	if err == nil {
		k.recordUncordon(m)
	}
	return err
}
