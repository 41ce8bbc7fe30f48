package group

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// reservedIDs holds the ids of the groups that this process is creating or taking over, so that no other
// create in this process takes those groups for abandoned. An id stays after its group has been saved,
// as another create may have a listing from before the group's marks were cleared.
var reservedIDs sync.Map

func reservedByThisProcess(id string) bool {
	_, reserved := reservedIDs.Load(id)
	return reserved
}

// resuming lets one create at a time look for killed creates, as the search writes marks that another create may take over.
var resuming sync.Mutex

// FindMembers comes before [Operation.Create]. If a replacement has handed a group over, the operation
// gets that group's id. Otherwise FindMembers looks for what a killed create has left.
func (o *Operation) FindMembers(ctx context.Context) (err error) {
	o.Unsaved = true
	if found, waits := handedOver.LoadAndDelete(o.Spec.Shape.Name); waits {
		old := found.(predecessor)
		o.ID, o.Prior, o.Record = old.id, old.spec, old.record
		o.Handed = true
		o.Unsaved = false
		return nil
	}
	// Only the networks matter here. Create reports any error in them.
	resolved, _ := o.Cloud.Resolve(ctx, cloud.Shape{Networks: o.Spec.Shape.Networks}, "")
	killed := o.Workspace.killedCreates()
	if len(killed) > 0 {
		resuming.Lock()
		defer resuming.Unlock()
		killed = o.Workspace.killedCreates()
	}
	killed = o.killedOnThisCloud(killed)
	s := &search{login: o.Cloud, log: &o.Log, spec: o.Spec, networkIDs: resolved.NetworkIDs, killed: killed}
	if o.abandoned, err = s.findAbandoned(ctx); err != nil {
		return err
	}
	if id := o.abandoned.Handed; id != "" {
		o.ID = id
		o.Handed = true
		o.Unsaved = false
	}
	for _, id := range killed {
		if slices.Contains(o.abandoned.Gone, id) {
			o.Workspace.forgetCreate(id)
		} else if o.wouldStrand(id) {
			return renamedError(o.Workspace.read(creatingNote, id), o.groupID(id), o.Workspace.note(creatingNote, id))
		}
	}
	return nil
}

// killedOnThisCloud leaves out the killed creates of other clouds, whose servers this login cannot see.
// It warns of each that this create may be the rerun of, as no state would then hold those servers.
func (o *Operation) killedOnThisCloud(killed []string) (here []string) {
	for _, id := range killed {
		name, kind := o.Workspace.read(creatingNote, id), o.Workspace.cloudOf(id)
		switch {
		case kind == o.Cloud.Wording().Kind():
			here = append(here, id)
		case name == o.Spec.Shape.Name || len(o.Workspace.plannedBeside(id)) == 0:
			o.Warn("An interrupted create may have left servers on another cloud",
				"The create of "+name+" with the "+kind.Block()+" block was interrupted. Unless another resource still has that name "+
					"and block, import the id "+kind.GroupID(id)+" and destroy it.")
		}
	}
	return here
}

// wouldStrand reports whether this create may be the rerun of a killed create, under a new name.
// No state would then ever hold the servers of the killed create.
func (o *Operation) wouldStrand(killed string) bool {
	if reservedByThisProcess(killed) || o.Handed || !o.abandoned.Empty() {
		return false
	}
	// If the plan also creates a group of the old name, that other create is the rerun. "" is a name that the plan did not know.
	others := o.Workspace.plannedBeside(killed)
	return !slices.Contains(others, o.Spec.Shape.Name) && !slices.Contains(others, "")
}

// Create builds the group, from the members that [Operation.FindMembers] found.
func (o *Operation) Create(ctx context.Context) error {
	reservedIDs.Store(o.ID, true)
	release := o.Workspace.holdCreate(o.ID, o.Spec.Shape.Name, o.Cloud.Wording().Kind())
	defer func() { release(o.Unsaved && !o.abandoned.Empty()) }()
	if o.Handed {
		return o.withLease(ctx, o.createSuccessor)
	}
	return o.withLease(ctx, o.create)
}

// create is a first create. The group is published only once it is whole,
// as until then a later create may take the group over.
func (o *Operation) create(ctx context.Context) error {
	o.neverWhole = true
	defer func() {
		if o.Unsaved {
			reservedIDs.Delete(o.ID)
		}
	}()
	// A group that does not exist yet has nothing to disrupt, so it needs no maintenance window.
	windows := o.Spec.Policy.Windows
	o.Spec.Policy.Windows = nil
	return o.Do(ctx, resource.Steps{
		Verb:    resource.Create,
		Confirm: o.prepare,
		Run:     o.runCreate,
		Conclude: func(ctx context.Context, err error) error {
			if o.Unsaved {
				return err
			}
			o.endCreate(ctx, err == nil)
			o.Spec.Policy.Windows = windows
			return o.conclude(ctx, err)
		},
	})
}

// runCreate leaves Unsaved set if it fails before the rollout, or if another create takes the group over.
// The next create then finds what this create has marked.
func (o *Operation) runCreate(ctx context.Context) error {
	o.driver.Creating = true
	o.Record.Location = o.Cloud.Location()
	rolled := false
	err := o.withHeartbeat(ctx, func(ctx context.Context) error {
		if err := o.takeInExisting(ctx); err != nil {
			return err
		}
		o.Record = o.Record.withTemplate(o.template)
		o.keepSizeOfPredecessor()
		o.plan = o.previewKeepingAdopted()
		if err := errors.Join(o.CheckJudged(ctx, o.Cloud, o.plan), o.checkSlots(ctx)); err != nil {
			return err
		}
		rolled = true
		return o.roll(ctx)
	})
	takenOver := errors.Is(err, errTakenOver)
	o.Unsaved = !rolled || takenOver
	if !rolled && !takenOver {
		ctx, cancel := report.CleanUp(ctx)
		defer cancel()
		// With no beat, the next create knows that this create has ended. If this write fails, the next create waits instead.
		_ = o.driver.changeCreateMarks(ctx, func(c *cloud.CreateMarks) { c.Beat = "" })
	}
	return err
}

// previewKeepingAdopted keeps an adopted server even if the server differs from the template. The next plan replaces that server.
func (o *Operation) previewKeepingAdopted() Preview {
	change := o.Change
	change.Spec.Settings = o.driver.Settings
	p := change.Preview()
	for _, m := range o.Record.Snapshot.Members {
		if m.Adopted && m.Revision == p.want.RevisionOf(m.Slot) && m.State == rolling.Ready && m.Claim == rolling.Running {
			p.scope.Goals[m.Slot] = rolling.Goal{Aim: rolling.Keep, Revision: m.Revision}
		}
	}
	return p
}

// takeInExisting takes over the servers of a killed create, and adopts the servers that the configuration names.
func (o *Operation) takeInExisting(ctx context.Context) error {
	abandoned := o.abandoned
	if id := abandoned.Mismatch; id != "" {
		var err error
		// The error advises an import, which takes one id. So a killed takeover, which left several ids, is finished first.
		if abandoned.hasSeveralOwners() {
			id, err = o.ID, o.driver.TakeOver(ctx, abandoned)
		}
		return cmp.Or(err, mismatchError(o.Spec.Shape.Name, o.groupID(id)))
	}
	if err := o.checkNamesakes(abandoned.Others); err != nil {
		return err
	}
	if err := o.vetAdoptees(ctx); err != nil {
		return err
	}
	if !abandoned.Empty() {
		o.Emit(rolling.Warning, "taking over what an interrupted create left")
	}
	if err := o.driver.TakeOver(ctx, abandoned); err != nil {
		return err
	}
	for _, id := range abandoned.Owners {
		o.Workspace.forgetCreate(id)
	}
	if err := o.driver.Adopt(ctx, o.adoptees, o.plan.want.Wanted); err != nil {
		return err
	}
	if err := o.read(ctx); err != nil {
		return err
	}
	return o.driver.MarkStore(ctx)
}

// checkNamesakes refuses to build beside a group of the same name that is most likely
// this resource's own: the state was lost, or create_before_destroy has yet to destroy the old group.
func (o *Operation) checkNamesakes(others []namesake) error {
	var ids []string
	for _, other := range others {
		id := o.groupID(other.ID)
		replaced := o.Workspace.has(replacingNote, other.ID)
		// Another root module may have a group of this name, on a network that both use.
		likelyOwn := replaced || (other.SharesNetwork && !other.BuiltElsewhere(o.Workspace.Digest))
		switch {
		case reservedByThisProcess(other.ID):
			// This apply creates both groups, so the other group is another resource's.
		case (replaced || other.SharesNetwork) && other.Stable && o.Spec.Shape.Stable:
			return namesakeError(o.Spec.Shape.Name, id,
				"and its slots hold names, addresses and volumes that this group would not get")
		case likelyOwn && o.Spec.Protected:
			return namesakeError(o.Spec.Shape.Name, id, "and deletion_protection could keep it from ever being destroyed")
		case replaced:
			// The old group is about to be destroyed, and needs no warning.
			continue
		case other.SharesPool:
			return namesakeError(o.Spec.Shape.Name, id, "and its members are in one of this group's pools")
		}
		ids = append(ids, id)
	}
	switch {
	case len(ids) == 1:
		o.Warn("Another group has this name", "The group with the id "+ids[0]+" is also named "+o.Spec.Shape.Name+
			". It is left alone. If it is meant to be this resource, destroy this one and import that id.")
	case len(ids) > 1:
		o.Warn("Another group has this name", "The groups with the ids "+strings.Join(ids, ", ")+" are also named "+o.Spec.Shape.Name+
			". They are left alone. If one of them is meant to be this resource, destroy this one and import that id.")
	}
	return nil
}

// Disposable reports whether a failed create has left only servers of its own making, in a group that has never been whole.
func (o *Operation) Disposable() bool {
	return o.neverWhole && !slices.ContainsFunc(o.Record.Snapshot.Members, func(m cloud.Observed) bool { return m.Adopted })
}
