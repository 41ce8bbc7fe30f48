// Package group is the life of a rolling_group, apart from Terraform: it keeps the record of revisions,
// previews a change, and runs the engine. It owns the only [rolling.Driver] for servers: the order of steps,
// probes, hooks, gates, units, adoption and takeover. It reaches a cloud only through package cloud.
package group

import (
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// MaxSize is the most members that a group may have.
const MaxSize = 2000

// Spec is a group's configuration, with its defaults applied.
type Spec struct {
	// Cloud is what messages say of the cloud whose block the configuration has.
	Cloud cloud.Wording

	// Scaling is nil for a fixed size. Otherwise Size, and the counts in Policy, come from [Change.Sized].
	Scaling *scaling.Policy
	Amounts Amounts

	Size       int
	Shape      cloud.Shape
	Units      systemd.Units
	Check      health.Check
	Settings   cloud.Settings
	Identities cloud.Identities
	// WriteOnlyUserData must reach nothing but the call that creates a server (P10).
	WriteOnlyUserData []byte
	// Members holds the member blocks that are not empty, and SlotScripts their write-only scripts. Both are by slot.
	Members     map[string]MemberBlock
	SlotScripts map[string][]byte
	// Adopt holds server ids, by slot.
	Adopt   map[string]string
	Hooks   []hook.Hook
	Gates   gate.Config
	Policy  rolling.Policy
	Healing published.Healing
	// Repair makes a refresh probe the members.
	Repair bool
	// Unchecked lets a rollout go ahead although nothing shows that a member serves.
	Unchecked bool
	// StopBeforeDestroy and NeverStop are stop_before_destroy set to true and to false.
	StopBeforeDestroy, NeverStop bool
	// Protected is deletion_protection.
	Protected bool
	// DeleteVolumes says, for each data volume, whether destroy deletes it.
	DeleteVolumes []bool
}

// Revision is the hash of the spec's template.
func (s Spec) Revision() string { return s.template().Revision() }

// at names an attribute in the cloud's block.
func (s Spec) at(path ...any) report.Attribute {
	return report.At(append([]any{s.Cloud.Block}, path...)...)
}

// atNetwork is the block of one of the shape's networks, or an argument in that block.
func (s Spec) atNetwork(nic int, path ...any) report.Attribute {
	if block := s.Cloud.NetworkBlock(nic); block >= 0 {
		return s.at(append([]any{"network", block}, path...)...)
	}
	return s.at()
}

// template is not resolved: it has names, such as the image's, without their ids.
func (s Spec) template() Template {
	return Template{Shape: s.Shape, Units: s.Units, Check: s.Check, Identities: s.Identities, Members: s.Members}
}

// Clients connect to the cloud, its servers and their cluster.
type Clients struct {
	Cloud cloud.Cloud
	SSH   host.Dialer
	// Kubernetes is asked only for a group with that gate.
	Kubernetes func() (gate.Cluster, error)
}

// Slots lists the keys of a group of the given size.
func Slots(size int) []string {
	slots := make([]string, size)
	for i := range slots {
		slots[i] = strconv.Itoa(i)
	}
	return slots
}
