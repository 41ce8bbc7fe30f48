package group

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Terraform replaces a resource by a Delete and then a Create. That Delete deletes
// nothing: it hands the members over. The Create takes the group's id, and rolls
// or resumes as an update would (P13).

// predecessor is a group whose Delete has handed it over.
type predecessor struct {
	id     string
	spec   Spec
	record Record
	// nextName and nextRevision are those of the group that follows, or "" where the plan did not know them.
	nextName, nextRevision string
}

// handedOver holds the groups that wait for a Create of this process. The marks on
// their ports serve a Create in a later run, which then has no stored templates.
var handedOver struct {
	sync.Mutex
	groups []predecessor
}

// HandOver is the Delete of a replacement. The name and the revision are the new group's, or "" if not known.
func (o *Operation) HandOver(ctx context.Context, name, revision string) error {
	return o.leased(ctx, func(ctx context.Context) error {
		o.newDriver(o.Spec, o.Record)
		if err := o.readAndAdmit(ctx); err != nil {
			return err
		}
		o.Record = o.Record.withLastGood(ctx, o.Cloud, o.Spec)
		prior := o.Spec
		if o.neverWhole() {
			// What a first create was asked for does not bind the next one.
			prior = Spec{}
		}
		if o.Record.Settings == nil {
			o.recoverRecord(ctx)
		}
		// The id is reserved first, so that no other create of this process takes the group for its own.
		creating.Store(o.ID, true)
		if err := o.driver.HandOver(ctx, cmp.Or(name, o.Spec.Shape.Name)); err != nil {
			return err
		}
		o.driver.Settle(ctx)
		handedOver.Lock()
		defer handedOver.Unlock()
		handedOver.groups = append(handedOver.groups, predecessor{id: o.ID, spec: prior, record: o.Record.recall(o.driver), nextName: name, nextRevision: revision})
		o.Warn("The members of "+o.Spec.Shape.Name+" were handed over, not destroyed", "They keep running, and the resource that replaces this one takes them. "+
			"If this apply ends before that is created, apply again. Until then no state holds them; their group's id is "+o.ID+".")
		return nil
	})
}

// neverWhole reports a first create that failed, as opposed to a replacement that did.
func (o *Operation) neverWhole() bool {
	return o.driver.Unfinished() && !slices.ContainsFunc(o.Record.Snapshot.Members, func(m openstack.Observed) bool { return m.Due })
}

// recoverRecord is for the Delete of a tainted resource, which gets no private state.
// The configuration in the state and the members give the way back, where they agree.
func (o *Operation) recoverRecord(ctx context.Context) {
	members := o.Record.Snapshot.Members
	i := slices.IndexFunc(members, func(m openstack.Observed) bool { return m.State == rolling.Ready && m.Revision == o.Spec.Revision() })
	if i < 0 {
		return
	}
	template, found := reconstruct(ctx, o.Cloud, o.Spec.template(), members[i])
	settings := o.Spec.Settings
	if !found || o.Cloud.Preflight(ctx, &template, &settings, false) != nil {
		return
	}
	o.Record = o.Record.withTemplate(template)
	o.Record.Settings = &settings
	if !o.neverWhole() {
		o.Record.LastGood = cmp.Or(o.Record.LastGood, template.Revision())
	}
}

// claimHandedOver takes the group that this process has handed over to one with the spec.
func claimHandedOver(spec Spec, networkIDs []string) (predecessor, bool) {
	sharesPool := func(p predecessor) bool {
		return slices.ContainsFunc(p.spec.Settings.Pools, func(pool openstack.Pool) bool { return slices.ContainsFunc(spec.Settings.Pools, pool.SameAs) })
	}
	sharesNetwork := func(p predecessor) bool {
		had := p.record.Templates[p.record.LastGood].Resolved.NetworkIDs
		return len(had) == 0 || slices.ContainsFunc(had, func(id string) bool { return slices.Contains(networkIDs, id) })
	}
	fits := func(p predecessor) bool {
		if p.nextName == "" {
			return sharesPool(p) || sharesNetwork(p)
		}
		return p.nextName == spec.Shape.Name && (p.nextRevision == "" || p.nextRevision == spec.Revision())
	}
	// Where several fit, as with count, the one whose slots have the same addresses and volumes comes first.
	preferences := []func(predecessor) bool{
		func(p predecessor) bool {
			return p.nextName != "" && reflect.DeepEqual(p.spec.Identities, spec.Identities) && sharesPool(p)
		},
		func(p predecessor) bool {
			return p.nextName != "" && reflect.DeepEqual(p.spec.Identities, spec.Identities)
		},
		sharesPool,
		func(predecessor) bool { return true },
	}
	handedOver.Lock()
	defer handedOver.Unlock()
	for _, preferred := range preferences {
		if i := slices.IndexFunc(handedOver.groups, func(p predecessor) bool { return fits(p) && preferred(p) }); i >= 0 {
			found := handedOver.groups[i]
			handedOver.groups = slices.Delete(handedOver.groups, i, i+1)
			return found, true
		}
	}
	return predecessor{}, false
}

// succeed is the Create of a replacement. Its plan knew nothing of the members, so the review happens here.
// Whatever goes wrong, the state is saved with the group's id: a destroy then finds the members, and an apply resumes.
func (o *Operation) succeed(ctx context.Context) (err error) {
	defer func() {
		if err != nil && o.driver != nil && o.down == nil {
			o.endCreate(ctx, false)
		}
	}()
	o.newDriver(o.Prior, o.Record)
	if err := o.readAndAdmit(ctx); err != nil {
		return err
	}
	if o.Prior.Shape.Name == "" {
		// The Delete was in an earlier run, or the group has never been whole.
		_, o.Prior.Size, _ = o.Record.Describe()
		known := o.Spec
		known.Size = o.Prior.Size
		o.Record = o.Record.withLastGood(ctx, o.Cloud, known)
	}
	if o.neverWhole() {
		// The slots that have never been filled are new to this run too.
		o.Prior.Size = 0
	}
	if o.Preview().want.LastGood == "" && o.Spec.Policy.Rollback {
		o.Spec.Policy.Rollback = false
		if o.Preview().rolls() {
			o.Warn("A failure of this rollout cannot be undone", "No template of the members' revision is known, so a failure halts the rollout.")
		}
	}
	preview := o.Preview()
	notices, err := o.Review(preview)
	for _, notice := range notices {
		o.Warn(notice.Summary, notice.Detail)
	}
	if err = cmp.Or(err, o.CheckJudged(ctx, o.Cloud, preview)); err != nil {
		return err
	}
	return o.update(ctx)
}
