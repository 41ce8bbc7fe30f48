package group

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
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
	// planned is set if the successor's plan knew of the replacement.
	planned bool
}

// handedOver holds the predecessors that wait for a Create of this process, by that group's name.
// A Create in a later run finds the group by the marks on its anchors instead, and so has no stored templates.
var handedOver sync.Map

// AwaitsCreate reports whether this process has handed a group over to a successor of the given name,
// and if so, whether the plan knew of that replacement.
func AwaitsCreate(name string) (waits, planned bool) {
	found, waits := handedOver.Load(name)
	return waits, waits && found.(predecessor).planned
}

// ErrUnpaired refuses a replacement whose Create could be given another resource's members.
// Terraform tells a provider no addresses, so only the name pairs a Delete with its Create.
var ErrUnpaired = &report.Error{
	Summary: "This replacement could not find its members",
	Detail: "A replacement takes the members over by the group's name. " +
		"So the plan must know that name, and must create no other group of the same name. " +
		"Nothing was changed. Change triggers or the name to get new servers without a replacement, " +
		"or apply one step at a time with -target.",
}

// HandOver is the Delete of a replacement. The name is the new group's, or "" if the plan did not know it.
// Planned says whether that plan knew of the replacement.
func (o *Operation) HandOver(ctx context.Context, name string, planned bool) error {
	if taken, _ := AwaitsCreate(name); taken || name == "" || o.Workspace.has(namesakesNote, cloud.NameDigest(name)) {
		return ErrUnpaired
	}
	return o.withLease(ctx, func(ctx context.Context) error {
		o.newDriver(o.Spec, o.Record)
		if err := o.readAndCheckStore(ctx); err != nil {
			return err
		}
		o.Record = o.Record.withLastGood(ctx, o.Cloud, o.Spec)
		prior := o.Spec
		if o.driver.NeverWhole() {
			// What a first create was asked for does not bind the next create.
			prior = Spec{}
		}
		if o.Record.Settings == nil {
			o.recoverRecord(ctx)
		}
		// The id is reserved first, so that no other create of this process takes the group over.
		reservedIDs.Store(o.ID, true)
		if err := o.driver.HandOver(ctx, name); err != nil {
			return err
		}
		o.driver.AwaitListing(ctx)
		handed := predecessor{id: o.ID, spec: prior, record: o.Record.withDriverView(o.driver), planned: planned}
		if _, taken := handedOver.LoadOrStore(name, handed); taken {
			return cmp.Or(o.driver.TakeBack(ctx), error(ErrUnpaired))
		}
		o.Warn("The members of "+o.Spec.Shape.Name+" were handed over, not destroyed",
			"They keep running, and the resource that replaces this one takes them. "+
				"If this apply ends before that is created, apply again. Until then no state holds them; their group's id is "+
				o.groupID(o.ID)+".")
		return nil
	})
}

// recoverRecord is for the Delete of a tainted resource, which gets no private state.
// If a ready member has the revision of the configuration in the state, that configuration becomes the way back.
func (o *Operation) recoverRecord(ctx context.Context) {
	members := o.Record.Snapshot.Members
	revisions := o.Spec.revisions()
	i := slices.IndexFunc(members, func(m cloud.Observed) bool { return m.State == rolling.Ready && m.Revision == revisions.Of(m.Slot) })
	if i < 0 {
		return
	}
	template, found := guessTemplate(ctx, o.Cloud, o.Spec.template(), members[i])
	settings := o.Spec.Settings
	if !found || preflight(ctx, o.Cloud, &template, &settings, false) != nil {
		return
	}
	o.Record = o.Record.withTemplate(template)
	o.Record.Settings = &settings
	if !o.driver.NeverWhole() {
		o.Record.LastGood = cmp.Or(o.Record.LastGood, template.Revision())
	}
}

// createSuccessor is the Create of a replacement. Its plan knew nothing of the members, so the review happens here.
// Whatever goes wrong, the state is saved with the group's id: a destroy then finds the members, and an apply resumes.
func (o *Operation) createSuccessor(ctx context.Context) (err error) {
	defer func() {
		if err != nil && !o.Started {
			// The create was refused before its first change, so the hand-over is undone.
			ctx, cancel := report.CleanUp(cloud.FailFast(ctx))
			defer cancel()
			// If this fails, the members stay due, and the next apply rolls them.
			if o.read(ctx) == nil && o.driver.TakeBack(ctx) == nil {
				o.Record = o.Record.withDriverView(o.driver)
			}
		}
	}()
	o.newDriver(o.Prior, o.Record)
	if err := o.readAndCheckStore(ctx); err != nil {
		return err
	}
	o.driver.beatAtOnce(ctx)
	if o.Prior.Shape.Name == "" {
		// The Delete was in an earlier run, or the group has never been whole.
		_, o.Prior.Size, _ = o.Record.Describe()
		known := o.Spec
		known.Size = o.Prior.Size
		o.Record = o.Record.withLastGood(ctx, o.Cloud, known)
	}
	o.neverWhole = o.driver.NeverWhole()
	if o.neverWhole {
		// The slots that have never been filled are new to this run too.
		o.Prior.Size = 0
	}
	o.Change = o.Sized()
	o.Record = o.Record.WithBakedLastGood(o.Spec)
	if p := o.Preview(); p.scope.Unbaked && o.Record.LastGood == p.Revision {
		o.Record.LastGood = ""
	}
	if o.Preview().want.LastGood == "" && o.Spec.Policy.Rollback {
		o.Spec.Policy.Rollback = false
		if o.Preview().rolls() {
			o.Warn("A failure of this rollout cannot be undone",
				"No template of the members' revision is known, so a failure halts the rollout.")
		}
	}
	preview := o.Preview()
	notices, err := o.Review(preview)
	o.WarnAll(notices)
	if err = cmp.Or(err, o.CheckJudged(ctx, o.Cloud, preview)); err != nil {
		return err
	}
	return o.update(ctx)
}
