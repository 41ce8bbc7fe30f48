package group

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// CheckJudged refuses a change that disrupts serving members while nothing can show whether
// their successors serve. The cloud is asked only if the group has pools and no check of its own.
// Login may be nil, as when a plan does not know the credentials.
func (c Change) CheckJudged(ctx context.Context, login cloud.Cloud, p Preview) error {
	if c.Record.LostCheck != "" && !c.Spec.ChoosesCheck() && c.disrupts(p) {
		return resource.LostCheckError(c.Record.LostCheck,
			"To go by the pools' monitors, set load_balancer = true there. To roll with no check, set unchecked = true.")
	}
	check, pools := c.Spec.Check, c.Spec.Settings.Pools
	ownCheck := check.Probes() || check.Console != "" || len(c.Spec.Units) > 0 || c.Spec.Gates.Kubernetes != nil
	known := slices.DeleteFunc(slices.Clone(pools), func(pool cloud.Pool) bool { return pool.ID == "" })
	// An age limit replaces every member sooner or later, and a controller does so with no plan to refuse.
	renews := c.Spec.Policy.MaxAge > 0 && len(known) == len(pools)
	if ownCheck || c.Spec.Unchecked || (!c.disrupts(p) && !renews) {
		return nil
	}
	reason := "The group has no check, so a broken release would reach every member and the apply would succeed."
	if !c.disrupts(p) {
		reason = "The group has no check, so max_member_age could replace every member with a member that does not serve."
	}
	if len(pools) > 0 && !check.NoMonitor {
		if login == nil {
			return nil
		}
		if judged, err := monitorCanJudge(ctx, login, known); judged || err != nil {
			return err
		}
		reason = "The group has no check of its own, " +
			"and none of its pools has a monitor that can judge a member before it gets traffic. " +
			"That takes a health monitor, on a load balancer that honours weights."
		if len(known) < len(pools) {
			reason = "The group has no check of its own, and its pool is not made yet, " +
				"so it is not known whether that will have a monitor."
		}
	}
	return &report.Error{Summary: "This change needs a health check", Detail: reason +
		" Add http, tcp, command or console to the health block. To roll with no check, set unchecked = true there." +
		" A destroy plans this change too before it begins; `destroy -refresh=false` does not."}
}

// ChoosesCheck reports whether the health block has a check, or says that there is to be none.
func (s Spec) ChoosesCheck() bool { return !s.Check.Empty() || s.Unchecked }

// disrupts reports whether a member that may well be serving is replaced, updated, or could be cut off.
func (c Change) disrupts(p Preview) bool {
	damaged := map[string]bool{}
	for _, o := range c.Record.Snapshot.Members {
		damaged[o.ID] = o.Damaged
	}
	serving := func(m rolling.Member) bool {
		return m.State == rolling.Ready && m.Claim == rolling.Running && !damaged[m.ID]
	}
	return slices.ContainsFunc(p.outgoing(), serving) || slices.ContainsFunc(p.members, func(m rolling.Member) bool {
		return serving(m) && m.MayCutOff && p.scope.Goals[m.Slot].Aim == rolling.Keep
	})
}
