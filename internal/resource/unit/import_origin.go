package unit

import (
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Origin is what an import has learnt of the configuration that installed a unit.
// It is kept in private state until the first update, so its fields keep their JSON names.
type Origin struct {
	// Revision is the installed revision.
	Revision string `json:"revision"`
	// Incomplete is the revision of the recovered unit, if that is not the installed one.
	Incomplete string `json:"incomplete,omitempty"`
	// Unread are the paths of the files that the recovered unit lacks.
	Unread []string `json:"unread,omitempty"`
	// Home is the login user's directory, below which a user's unit has its drop-ins.
	Home string `json:"home,omitempty"`
}

// Gaps are sentences, each on something that the hosts have and the recovered unit lacks.
func (o Origin) Gaps() []string {
	switch {
	case len(o.Unread) > 0:
		return []string{addFiles(o.Unread), "If the unit had triggers, add them too."}
	case o.Incomplete != "":
		return []string{"The unit was installed with more than could be read back. Add the triggers that it had."}
	default:
		return nil
	}
}

func addFiles(paths []string) string {
	return "Add a file block, or an entry of drop_ins, for each of these: " + strings.Join(paths, ", ") +
		". An import reads no file that is large, binary or private, and no file at all of a unit that has a write-only one."
}

// RequireCheck refuses a spec that has no check in place of one that an import lost. Lost is a [Record.LostCheck].
func (s Spec) RequireCheck(lost string) error {
	if lost == "" || s.Check.Probes() {
		return nil
	}
	return resource.LostCheckError(lost, "To do without, apply once with a check first.")
}

// CheckJudged refuses to update a serving host while the configuration has no check in place of one that an import lost.
func (c Change) CheckJudged(p Preview) error {
	updatesServing := slices.ContainsFunc(p.members, func(m rolling.Member) bool {
		return m.State == rolling.Ready && p.scope.Goals[m.Slot].Aim == rolling.Fill
	})
	if !updatesServing {
		return nil
	}
	return c.Spec.RequireCheck(c.Record.LostCheck)
}

// CheckJudgedOnAnyHost is [Change.CheckJudged] for the worst case of a plan that does not know the hosts:
// each host that has the unit keeps it.
func (c Change) CheckJudgedOnAnyHost() error {
	if c.Record.LostCheck == "" {
		return nil
	}
	c.Spec.Selector, c.Spec.Matches = nil, nil
	c.Spec.Hosts = map[string]host.Endpoint{}
	for _, seen := range c.Record.others(nil) {
		c.Spec.Hosts[seen.Key] = seen.Endpoint
	}
	return c.CheckJudged(c.Preview())
}

const lackingSummary = "The configuration lacks what the imported unit has"

// CheckFiles is the part of [Origin.Check] that a plan can make once it knows the unit's paths.
func (o Origin) CheckFiles(spec Spec) error {
	paths := spec.Unit.Paths(o.Home)
	lacking := slices.DeleteFunc(slices.Clone(o.Unread), func(path string) bool { return slices.Contains(paths, path) })
	if len(lacking) == 0 || spec.hasRevision(o.Revision) {
		return nil
	}
	return &report.Error{Summary: lackingSummary, Detail: "The apply would take files off the hosts. " + addFiles(lacking) +
		" To do without a file, apply once with it first."}
}

// Check refuses a configuration that would take from the hosts something that the import could not read.
func (o Origin) Check(spec Spec) error {
	if err := o.CheckFiles(spec); err != nil {
		return err
	}
	if spec.hasRevision(o.Incomplete) {
		return &report.Error{Summary: lackingSummary, Detail: "The unit was installed with more than this configuration says, " +
			"so it would be restarted on every host. Add the triggers that it had. To restart it, give triggers any value."}
	}
	return nil
}
