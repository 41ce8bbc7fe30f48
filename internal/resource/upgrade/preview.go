package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade/ostree"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Change is a fleet on its way to a version.
type Change struct {
	Spec Spec
	// Owner is the resource's id. It is "" in a first create, as no state would keep the id if that create were killed.
	Owner  string
	Record Record
	// NewStage is set in a create, and when the version or update_limit is not the state's. Upgraded hosts may then lack their bake.
	NewStage bool
	// RolloutHooks is zero but in a plan and its apply.
	RolloutHooks resource.RolloutHooks
}

// Preview is what applying a change will do. It rests on the record alone, so
// a plan and its apply arrive at the same preview.
type Preview struct {
	Summary string
	// HostWork is set when an apply has something to do on a host.
	HostWork bool
	Pending  int
	// Touched holds the hosts whose version and status the apply may change.
	Touched map[string]bool

	want  rolling.Desired
	scope rolling.Scope
}

func (c Change) seen(key string) Seen { return c.Record.Hosts[c.Spec.Hosts[key].Login()] }

// Preview makes no connection. A host that has not been read counts as due.
func (c Change) Preview() Preview {
	p := Preview{Touched: map[string]bool{}}
	p.want = rolling.Desired{
		Slots: c.order(), Revision: c.Spec.Version, Fixed: true, Irreversible: true,
		InPlace: func(rolling.Member, string) rolling.Method { return rolling.Disrupt },
	}
	var (
		members   []rolling.Member
		unread    int
		holdsGate bool
		// uncertain is set if any host may run another version than the record says.
		uncertain bool
	)
	for _, key := range p.want.Slots {
		seen := c.seen(key)
		if !seen.known(c.Spec) {
			unread++
		}
		members = append(members, seen.judge(c.Spec, key))
		holdsGate = holdsGate || seen.Upgrade.Held.Taken()
		uncertain = uncertain || !seen.known(c.Spec) || seen.Unread != ""
	}
	p.scope = rolling.Survey(p.want, members, c.Spec.Policy).Watched(p.want, members, c.Spec.Policy, c.standing())
	p.Pending = p.scope.Pending
	p.HostWork = p.scope.HasWork() || unread > 0 || holdsGate || len(c.abandoned(c.Record)) > 0
	for _, m := range members {
		// The version that an unread host turns out to run decides which other hosts update_limit holds.
		mayBeDue := p.HostWork && uncertain && m.Revision != c.Spec.Version
		p.Touched[m.ID] = p.scope.Goals[m.ID].Aim != rolling.NoWork || mayBeDue
	}
	summary := rolling.Summarize(p.want, p.scope, members, c.Spec.Policy)
	if i := slices.Index(summary.From, unknownVersion); i >= 0 {
		summary.From[i] = "?"
	}
	p.Summary = summary.String()
	if reboots := c.reboots(p); reboots > len(p.scope.Goals) {
		p.Summary += fmt.Sprintf("; %d reboots, as there are barriers on the way", reboots)
	}
	if !p.HostWork && c.RolloutHooks.NeedApply(len(members), p.Pending) {
		p.HostWork = true
		p.Summary += resource.HookWorkSummary
	}
	if unread > 0 {
		p.Summary += fmt.Sprintf("; %d not read yet, and left alone if at the version", unread)
	}
	return p
}

// order lists the hosts' keys with the unfinished hosts first, as the others may be waiting for a lock that those keep.
func (c Change) order() []string {
	var unfinished, settled []string
	for _, key := range slices.Sorted(maps.Keys(c.Spec.Hosts)) {
		if c.seen(key).Upgrade.Phase == systemd.Settled {
			settled = append(settled, key)
		} else {
			unfinished = append(unfinished, key)
		}
	}
	return append(unfinished, settled...)
}

func (c Change) reboots(p Preview) (total int) {
	for key := range p.scope.Goals {
		hops, _, _ := c.seen(key).route(c.Spec)
		total += len(hops)
	}
	return total
}

// abandoned picks the record's hosts that have left the configuration, and may still have a lock or a cordon.
func (c Change) abandoned(record Record) map[string]Seen {
	wanted := map[string]bool{}
	for key, endpoint := range c.Spec.Hosts {
		wanted[endpoint.Login()] = true
		wanted[c.seen(key).MachineID] = true
	}
	gone := maps.Clone(record.Hosts)
	maps.DeleteFunc(gone, func(login string, s Seen) bool { return wanted[login] || wanted[s.MachineID] || !s.mayHold(c.Spec) })
	return gone
}

// mayHold also covers a host that no longer answers, as it may have taken the fleet lock after it was last read.
func (s Seen) mayHold(spec Spec) bool {
	return s.Upgrade.Held.Taken() || (spec.Gates.Lock != nil && s.Unread != "" && s.MachineID != "")
}

// due reports whether a script is to be launched.
// A script that failed halfway is launched again even at the wanted version, as it may have changed only the version.
func (s Seen) due(spec Spec) bool {
	failedHalfway := spec.Script != nil && s.Upgrade.Phase == systemd.Failed && s.Upgrade.To == spec.Version
	return s.Running.Version != spec.Version || failedHalfway
}

// underWay reports a host whose script has been launched, and whose version is yet to be seen.
func (s Seen) underWay() bool {
	return s.Upgrade.Phase == systemd.Launched || (s.Upgrade.Phase == systemd.Arrived && s.Running.Version == "")
}

// route lists the hops that are left once a script that was launched has had its effect.
func (s Seen) route(spec Spec) (hops []hop, warning string, err error) {
	running, record := s.Running, s.Upgrade
	switch {
	case s.underWay():
		running.Version = record.To
		if running.Ostree != nil {
			status := ostree.Status{Booted: running.Ostree.Booted}
			status.Booted.Version, status.Booted.Identity = record.To, record.Identity
			running.Ostree = &status
		}
	case spec.Script != nil && s.due(spec):
		return []hop{spec.scriptHop()}, "", nil
	}
	return spec.route(running)
}

// Review refuses an upgrade that some host cannot make, as far as the hosts have been read.
func (c Change) Review(p Preview) (notices []report.Notice, err error) {
	faults, warnings := report.Findings{}, report.Findings{}
	for _, key := range slices.Sorted(maps.Keys(c.Spec.Hosts)) {
		if seen := c.seen(key); p.scope.Goals[key].Aim != rolling.NoWork && seen.known(c.Spec) && seen.Unread == "" {
			_, warning, err := seen.route(c.Spec)
			warnings.Add(warning, key)
			if err != nil {
				faults.Add(err.Error(), key)
			}
		}
	}
	if len(warnings) > 0 {
		notices = append(notices, report.Notice{
			Summary: "Some hosts are not as the channel has them",
			Detail:  strings.Join(warnings.Lines(""), "\n\n"),
		})
	}
	if len(faults) > 0 {
		return notices, &report.Error{
			Summary: "Some hosts cannot be upgraded to " + c.Spec.Version,
			Detail:  strings.Join(faults.Lines(""), "\n\n") + "\n\nNothing was changed.",
		}
	}
	return notices, nil
}

// After completes the record that a failed apply left. A host which that apply
// was to drop stays in the state, and so keeps what was known of it.
func (c Change) After(left Record) Record {
	hosts := map[string]Seen{}
	for _, endpoint := range c.Spec.Hosts {
		if seen, known := c.Record.Hosts[endpoint.Login()]; known {
			hosts[endpoint.Login()] = seen
		}
	}
	maps.Copy(hosts, left.Hosts)
	left.Hosts = hosts
	return left
}

// Holds names the hosts that keep a lock or a cordon, with their holders' ids.
func (c Change) Holds() []string {
	var holds []string
	for _, key := range slices.Sorted(maps.Keys(c.Spec.Hosts)) {
		if held := c.seen(key).Upgrade.Held; held.Taken() {
			holds = append(holds, key+", as "+held.ID)
		}
	}
	return holds
}
