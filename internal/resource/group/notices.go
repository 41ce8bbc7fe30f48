package group

import (
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// noticeImages says when a lost member could not be built again.
func (c Change) noticeImages(p Preview) []report.Notice {
	resolved := c.Record.Templates[p.Revision].Resolved
	if !resolved.ImageGone || !c.Record.hasMembers(p.want.Wanted) {
		return nil
	}
	next := "Name another image."
	if newer := c.Record.Newer; newer.ID != "" {
		next = fmt.Sprintf("The name %q now belongs to the image %s. Change triggers to roll the members to it.", newer.Name, newer.ID)
	}
	return []report.Notice{{Summary: "A repair of this group could not be built", Detail: fmt.Sprintf(
		"The image %s, which the members of %s run, is gone, so no repair or scale-out can build another. %s",
		resolved.ImageID, c.Spec.Shape.Name, next)}}
}

func (c Change) noticeSuspended(p Preview) []report.Notice {
	var names []string
	for _, m := range p.members {
		aim := p.scope.Goals[m.Slot].Aim
		stays := aim != rolling.Fill && aim != rolling.Vacate && !m.MustReplace
		if stays && m.State == rolling.Ready && m.Claim == rolling.Suspended {
			names = append(names, m.Name+" ("+m.Detail+")")
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []report.Notice{{Summary: "Someone has taken members out of service", Detail: strings.Join(names, ", ") +
		". They count as down, and are left as they are. Resume them, or replace them with member_triggers."}}
}

// noticeLostAddresses is for an adopted server that has more ports than the configuration has networks.
func (c Change) noticeLostAddresses(p Preview) (notices []report.Notice) {
	for _, o := range c.Record.Snapshot.Members {
		extra := len(o.PortIDs) - len(c.Spec.Shape.Networks)
		if extra > 0 && o.Adopted && c.Spec.Shape.Stable && p.scope.Goals[o.Slot].Aim == rolling.Fill {
			notices = append(notices, report.Notice{Summary: "Slot " + o.Slot + " will lose an address", Detail: fmt.Sprintf(
				"The adopted server %s has %d more ports than the group has network blocks. Their addresses go with the server.",
				o.Name, extra)})
		}
	}
	return notices
}

// noticeRestarts names the units that ask for a reload, and need a restart.
func (c Change) noticeRestarts(p Preview) (notices []report.Notice) {
	for _, u := range c.Spec.Units {
		i := slices.IndexFunc(c.Prior.Units, func(prior systemd.Unit) bool { return prior.Name == u.Name })
		if i >= 0 && p.rolls() && u.Handling.OnChange == systemd.Reload && !u.Seamless(c.Prior.Units[i]) {
			notices = append(notices, report.Notice{
				Summary: u.Name + " is restarted, not reloaded",
				Detail:  u.WhyRestart(c.Prior.Units[i]) + ".",

				AboutRollout: true,
			})
		}
	}
	return notices
}
