package group

import (
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file says which members a plan finds older than max_member_age. Ages are those at the last refresh,
// so that a plan and its apply agree, however long the plan was saved (P6).

// refreshedAt returns the record with the time of a refresh.
//
// A group with no age limit needs that time only for the plan that first sets a limit. Its time may lag
// by a hundredth of the youngest member's age, so that not every refresh gives Terraform a new state to store.
func (r Record) refreshedAt(now time.Time, spec Spec) Record {
	lag := now.Sub(r.RefreshedAt)
	lagMatters := slices.ContainsFunc(r.Snapshot.Members, func(o cloud.Observed) bool { return lag > now.Sub(o.CreatedAt)/100 })
	if spec.Policy.MaxAge > 0 || r.RefreshedAt.IsZero() || lagMatters {
		r.RefreshedAt = now.UTC().Truncate(time.Second)
	}
	return r
}

// expired holds the ids of the members that are due for their age.
func (r Record) expired(spec Spec) map[string]bool {
	policy := spec.Policy
	// While the windows are closed, a member's age must not make an apply fail.
	// With self_heal, age must not leave an apply deferred either, as the controller then renews no member.
	applyCanWait := policy.WhenClosed == rolling.Wait || policy.WhenClosed == rolling.Defer
	leftToOpenWindow := !policy.Windows.Open(r.RefreshedAt) && (!applyCanWait || spec.Healing.Enabled)
	if policy.MaxAge == 0 || leftToOpenWindow {
		return nil
	}
	wanted := spec.revisions()
	// A slot that update_limit holds back would get the wanted revision if the last good revision cannot be built.
	wouldAdvance := policy.UpdateLimit < spec.Size && r.buildableLastGood(spec) == ""
	expired := map[string]bool{}
	for _, m := range compareSettings(r.Snapshot.Members, spec.Settings, spec.Identities, nil) {
		expired[m.ID] = m.OlderThan(policy.MaxAge, r.RefreshedAt) && (m.Revision == wanted.Of(m.Slot) || !wouldAdvance)
	}
	return expired
}
