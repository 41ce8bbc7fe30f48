package group

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file has what hooks need to change a cluster's membership.

// futureTarget describes a member whose server is about to be created. An address is known if the
// member has its ports, if the user gives it, or if it is the stable slot's own.
func (j *job) futureTarget() command.Target {
	facts, spec := j.facts(), j.spec()
	facts.Address = cmp.Or(facts.Address, spec.FixedIP(j.template.Shape.AccessNetwork()))
	facts.FloatingIP = cmp.Or(facts.FloatingIP, spec.FloatingIP())
	facts.Zone = spec.Zone()
	for _, old := range j.Known.Members {
		if old.Slot == j.member.Slot && old.Lasting {
			facts.Address = cmp.Or(facts.Address, old.Address)
		}
	}
	return j.targetOf(facts)
}

// withGroupFacts adds the group's size, and the addresses of the ready members of the other slots.
func (j *job) withGroupFacts(target command.Target) command.Target {
	peers := cloud.Filter(j.observed(), func(o cloud.Observed) bool {
		return o.State == rolling.Ready && o.Slot != j.member.Slot && o.Address != ""
	})
	slices.SortStableFunc(peers, func(a, b cloud.Observed) int { return slotIndex(a.Slot) - slotIndex(b.Slot) })
	addresses := cloud.Convert(peers, func(o cloud.Observed) string { return o.Address })
	target.Env = append(target.Env, "ROLLING_SIZE="+strconv.Itoa(j.Size), "ROLLING_PEERS="+strings.Join(addresses, " "))
	return target
}

// addsInOrder is false in a first create, which needs all members at once to have a quorum.
func (c Change) addsInOrder() bool {
	return resource.AddsInOrder(c.Spec.Hooks, c.Spec.Policy) && c.Prior.Size > 0
}
