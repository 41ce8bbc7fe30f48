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

// Kubernetes says how members are drained, and how their nodes are found.
type Kubernetes struct {
	// NodeName is a pattern with [Placeholders], or "" to go by what the nodes report.
	NodeName   string
	DeleteNode bool
	Drain      Drain
}

// Drain holds the options of a drain, as kubectl has them.
type Drain struct {
	Timeout time.Duration
	// GracePeriod is negative for each pod's own.
	GracePeriod               time.Duration
	Force, DeleteEmptyDirData bool
	PodSelector               string
}

// Machine is what is known of a member, to find its node by.
type Machine struct {
	Slot, Name, Address, FloatingIP string
	// ServerID is Nova's.
	ServerID, MachineID string
	// BootID, if set, is one that the kubelet must have reported for the node to count as Ready.
	BootID string
	// NodeName is the user's word on it, if any.
	NodeName string
	// Replaceable members need not all be nodes: the next revision may be the first that joins.
	Replaceable bool
}

// Cluster is the way to Kubernetes. It keeps the client's libraries out of the drivers.
type Cluster interface {
	// Node returns nil if no node matches.
	Node(ctx context.Context, m Machine) (*Node, error)
}

// Node is one reading of a node, and what can be done to it. Each function is safe to repeat.
type Node struct {
	Name, BootID string
	Ready        bool
	// Detail says why it is not Ready.
	Detail string
	// Holders are those in whose name it is cordoned.
	Holders []string

	// Drain cordons, in the holder's name, and evicts.
	Drain func(ctx context.Context, holder string, options Drain, progress func(string)) error
	// Uncordon undoes only that holder's cordon.
	Uncordon func(ctx context.Context, holder string) error
	Delete   func(ctx context.Context) error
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
	if rest := strings.ToLower(placeholder.ReplaceAllString(pattern, "")); strings.Trim(rest, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return fmt.Errorf("%q cannot name a node; use letters, digits, dots, hyphens and the placeholders %s", pattern, strings.Join(Placeholders, ", "))
	}
	return nil
}

func (k *Keeper) machine(m Member) Machine {
	machine := m.Machine()
	id := cmp.Or(machine.ServerID, machine.MachineID)
	machine.NodeName = strings.ToLower(strings.NewReplacer(
		"{name}", machine.Name, "{slot}", machine.Slot, "{id}", id, "{address}", machine.Address,
		"{dashed_address}", strings.NewReplacer(".", "-", ":", "-").Replace(machine.Address),
	).Replace(k.Kubernetes.NodeName))
	return machine
}

func (k *Keeper) node(ctx context.Context, m Member) (*Node, error) {
	node, err := k.cluster.Node(ctx, k.machine(m))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.matched = k.matched || node != nil
	return node, err
}

// doomedPatience keeps a destroy from waiting long for a cluster that has gone first.
const doomedPatience = 10 * time.Second

func (k *Keeper) nodeFor(ctx context.Context, m Member, stance Stance) (*Node, error) {
	if stance == Doomed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, doomedPatience)
		defer cancel()
	}
	return k.node(ctx, m)
}

// ErrNoNode means that a member cannot be found among the nodes.
var ErrNoNode = errors.New("no Kubernetes node")

func (k *Keeper) noNode(m Member) error {
	if name := k.machine(m).NodeName; name != "" {
		return fmt.Errorf("%w is named %s; check kubernetes.node_name, and the cluster that the provider is set to", ErrNoNode, name)
	}
	return fmt.Errorf("%w has its id, name or address; check the cluster that the provider is set to, or set kubernetes.node_name", ErrNoNode)
}

// checkNodes refuses members that are no nodes, as a mistake in the matching would let them go undrained.
func (k *Keeper) checkNodes(ctx context.Context, members []Member) error {
	if k.Kubernetes == nil {
		return nil
	}
	var slots sync.Map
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

// Probe adds the node's word to a member's own. A member that is being proven must have a node.
func (k *Keeper) Probe(ctx context.Context, m Member, own rolling.Reading, proving bool) rolling.Reading {
	if !k.Any() || k.Kubernetes == nil || own.Health != rolling.Up {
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
		return down(node.Detail)
	}
	// A node stays Ready for most of a minute after its kubelet has gone.
	k.mu.Lock()
	defer k.mu.Unlock()
	if boot := node.BootID; boot != "" && (machine.BootID != "" && boot != machine.BootID || boot == k.goneBoots[node.Name]) {
		return down("the kubelet of the node " + node.Name + " has not reported since the machine started")
	}
	return own
}

func (k *Keeper) drain(ctx context.Context, m Member, stance Stance) error {
	node, err := k.nodeFor(ctx, m, stance)
	if err == nil && node == nil {
		k.mu.Lock()
		trusted := k.matched || m.Health == rolling.Down
		k.mu.Unlock()
		switch {
		case stance == Doomed:
		case m.Machine().Replaceable && trusted:
			k.warn(m, "A member was not drained", "it is no Kubernetes node, so it goes with no drain.")
		default:
			return k.noNode(m)
		}
		return nil
	}
	if err == nil {
		if stance != Doomed {
			k.note(m, Hold{ID: m.holder(), Since: time.Now(), Cordon: true})
		}
		err = node.Drain(ctx, m.holder(), k.Kubernetes.Drain, func(news string) { k.log.Events(rolling.About(m.Member, rolling.Blocked, news)) })
	}
	// The pods of a node that is down may use up the very budget that keeps them from being evicted.
	if err != nil && ctx.Err() == nil && (stance == Doomed || node != nil && !node.Ready) {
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
		err = node.Uncordon(ctx, m.holder())
	}
	if err == nil {
		k.uncordoned(m)
	}
	return err
}

func (k *Keeper) uncordoned(m Member) {
	id := m.holder()
	k.mu.Lock()
	defer k.mu.Unlock()
	if h, held := k.holders[id]; held {
		h.Cordon = false
		k.holders[id] = h
	}
}

// Dismiss lists the steps for a member that has been taken away. Without
// delete_node, a machine that is still there is uncordoned.
func (k *Keeper) Dismiss(m Member, stance Stance) []rolling.Step {
	if !k.Any() || k.Kubernetes == nil {
		return nil
	}
	return []rolling.Step{{Name: "dismiss the node", Do: func(ctx context.Context) error {
		err := k.dismiss(ctx, m, stance)
		if err != nil && ctx.Err() == nil && stance == Doomed {
			k.warn(m, "A node may be left", err.Error()+"; carrying on.")
			return nil
		}
		return err
	}}}
}

func (k *Keeper) dismiss(ctx context.Context, m Member, stance Stance) error {
	machine := m.Machine()
	node, err := k.nodeFor(ctx, m, stance)
	switch {
	case node == nil:
	case machine.Replaceable && machine.ServerID == "" && !slices.Contains(node.Holders, m.holder()):
		// Its name and address may have passed to another machine, so only our cordon proves the node.
	case k.Kubernetes.DeleteNode:
		err = node.Delete(ctx)
	case !machine.Replaceable:
		err = node.Uncordon(ctx, m.holder())
	default:
		k.mu.Lock()
		k.goneBoots[node.Name] = node.BootID
		k.mu.Unlock()
	}
	if err == nil {
		k.uncordoned(m)
	}
	return err
}
