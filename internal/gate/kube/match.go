package kube

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
)

// This file decides which Node is a machine's, from the ids, names and addresses that both have.

func newNode(object *nodeObject) Node {
	info := object.Status.NodeInfo
	n := Node{
		Name: object.Name, UID: string(object.UID), ProviderID: object.Spec.ProviderID,
		BootID: info.BootID, MachineID: info.MachineID, SystemUUID: info.SystemUUID,
		Detail: "its kubelet has not reported yet",
		Names:  []string{object.Name},
	}
	if held, err := readCordon(object); err == nil {
		n.Holders = held.Owners
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == "Ready" {
			n.Ready = condition.Status == "True"
			n.Detail = strings.Join(nonEmpty("Ready is "+condition.Status, condition.Reason, condition.Message), ": ")
		}
	}
	for _, address := range object.Status.Addresses {
		n.Addresses = append(n.Addresses, address.Address)
		if address.Type == "Hostname" {
			n.Names = append(n.Names, address.Address)
		}
	}
	return n
}

// evidence is a set of reasons to take a Node for a machine's. Each reason outweighs
// all weaker reasons together, so those only break ties.
type evidence uint

const (
	byAddress evidence = 1 << iota
	byShortName
	byName
	byBootID
	byMachineID
	byServerID
)

// names and addresses are those that a machine's Node may have. A host's address may be a name.
func names(m gate.Machine) []string     { return nonEmpty(m.Name, m.Address, m.Alias) }
func addresses(m gate.Machine) []string { return nonEmpty(m.Address, m.FloatingIP, m.Alias) }

func evidenceFor(m gate.Machine, n Node) evidence {
	var e evidence
	add := func(reason evidence, holds bool) {
		if holds {
			e |= reason
		}
	}
	add(byServerID, sameID(m.ServerID, n.ProviderID[strings.LastIndex(n.ProviderID, "/")+1:]) ||
		sameID(m.ServerID, n.SystemUUID) || sameID(m.ServerID, swapped(n.SystemUUID)))
	add(byMachineID, sameID(m.MachineID, n.MachineID))
	add(byBootID, sameID(m.BootID, n.BootID))
	add(byName, anyPair(names(m), n.Names, sameName))
	add(byShortName, anyPair(names(m), n.Names, sameShortName))
	add(byAddress, anyPair(addresses(m), n.Addresses, sameAddress))
	return e
}

// rulesOut reports whether a Node is another machine's, whatever else they share.
// Servers of one image can share even a machine-id. A different boot id is no
// evidence against a Node, whose kubelet may not have reported since a reboot.
func rulesOut(m gate.Machine, n Node) bool {
	e := evidenceFor(m, n)
	switch {
	case e&byServerID != 0:
		return false
	case m.ServerID != "" && strings.HasPrefix(n.ProviderID, "openstack:"):
		return true
	case e&byBootID != 0:
		// Bare metal has a system UUID of its own, and a kubelet in a container a machine-id.
		return false
	}
	otherServer := m.ServerID != "" && n.SystemUUID != "" && !m.MayBeContainer
	otherMachine := m.MachineID != "" && n.MachineID != "" && e&byMachineID == 0
	return otherServer || otherMachine
}

// isCertain reports whether an id ties the Node to the machine, and to its present boot if that is known.
func isCertain(m gate.Machine, n Node) bool {
	e := evidenceFor(m, n)
	sameBoot := m.BootID == "" || e&byBootID != 0
	return e >= byBootID && sameBoot && !rulesOut(m, n)
}

// match picks the Node with the strongest evidence. A tie is an error.
func match(m gate.Machine, nodes []Node) (Node, error) {
	var (
		best Node
		most evidence
		tied []string // the names of the Nodes with the most evidence
	)
	for _, n := range nodes {
		switch e := evidenceFor(m, n); {
		case e == 0 || rulesOut(m, n):
		case e > most:
			best = n
			most = e
			tied = []string{n.Name}
		case e == most:
			tied = append(tied, n.Name)
		}
	}
	switch len(tied) {
	case 0:
		return Node{}, gate.ErrNoNode
	case 1:
		return best, nil
	}
	return Node{}, fmt.Errorf("the Kubernetes nodes %s match %s equally; delete those that are stale, or set node_name",
		enumerate(tied, ", "), describe(m))
}

func describe(m gate.Machine) string {
	var facts []string
	for _, fact := range [][2]string{
		{"server id", m.ServerID}, {"machine-id", m.MachineID}, {"boot id", m.BootID},
		{"name", strings.Join(names(m), " or ")}, {"address", strings.Join(addresses(m), " or ")},
	} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+fact[1])
		}
	}
	return "the " + strings.Join(facts, ", or ")
}

// enumerate sorts the items, and joins the first ten.
func enumerate(items []string, separator string) string {
	const most = 10
	items = slices.Sorted(slices.Values(items))
	if len(items) > most {
		items = append(items[:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func anyPair(as, bs []string, same func(a, b string) bool) bool {
	return slices.ContainsFunc(as, func(a string) bool {
		return slices.ContainsFunc(bs, func(b string) bool { return same(a, b) })
	})
}

func plainID(id string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(id), "-", ""))
}

func sameID(a, b string) bool {
	a = plainID(a)
	return a != "" && a == plainID(b)
}

// swapped returns a UUID as firmware from before SMBIOS 2.6 has it, with the
// bytes of its first three fields reversed.
func swapped(uuid string) string {
	u := plainID(uuid)
	if len(u) != 32 {
		return ""
	}
	return u[6:8] + u[4:6] + u[2:4] + u[0:2] + u[10:12] + u[8:10] + u[14:16] + u[12:14] + u[16:]
}

func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func sameName(a, b string) bool { return plainName(a) == plainName(b) }

// sameShortName matches "web" with "web.a.org", but not "web.a.org" with "web.b.org".
func sameShortName(a, b string) bool { return sameName(a, b) || qualifies(a, b) || qualifies(b, a) }

// qualifies reports whether long is short with a domain added. The address 10.0.0.1 does not qualify "10".
func qualifies(long, short string) bool {
	if !strings.HasPrefix(plainName(long), plainName(short)+".") {
		return false
	}
	_, err := netip.ParseAddr(long)
	return err != nil
}

func sameAddress(a, b string) bool {
	first, errA := netip.ParseAddr(strings.Trim(a, "[]"))
	second, errB := netip.ParseAddr(b)
	if errA != nil || errB != nil {
		return sameName(a, b)
	}
	return first.Unmap() == second.Unmap()
}
