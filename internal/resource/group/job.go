package group

import (
	"context"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// job is one action on one member, with the template and the settings that the action goes by.
type job struct {
	*driver
	member   rolling.Member
	template Template
	settings cloud.Settings
	// identities are tried in order, until one has a value for the member's slot.
	identities []cloud.Identities
	// volumeIDs are the slot's data volumes, once they are ready to attach.
	volumeIDs []string
	// otherZone is set once the slot's own zone has had no room: see [builder].
	otherZone string
	// temporaryPools are the pools that the member is in only during a switch of pools: see [driver.SwitchPools].
	temporaryPools []cloud.Pool
	// joinedAt holds when this job first joined each pool, by pool id.
	joinedAt map[string]time.Time
	// consoleOutage is set while the console cannot be read.
	consoleOutage *cloud.Outage
	// watch probes the units once this job has started them.
	watch func(context.Context) (rolling.Reading, error)
	// trial is set for a member that only proves new settings.
	trial bool
	// proving is set when the job brings its member up.
	proving bool
}

// job goes by the wanted settings, or with undo by the settings of the last apply.
func (d *driver) job(m rolling.Member, undo bool) *job {
	j := &job{driver: d, member: m, joinedAt: map[string]time.Time{}}
	var stored bool
	j.template, stored = d.Templates[m.Revision]
	if !stored {
		j.template.Check = decodeCheck(j.current().Marks().Check)
	}
	if !undo {
		j.settings = d.Settings.For(j.template.Shape)
		j.temporaryPools = d.leavingPools
		j.identities = []cloud.Identities{d.Identities, j.template.Identities}
		return j
	}
	j.settings = d.Before.For(j.template.Shape)
	j.temporaryPools = d.comingPools
	j.identities = []cloud.Identities{d.IdentitiesBefore, j.template.Identities, d.Identities}
	if before, stored := d.TemplatesBefore[m.Revision]; stored {
		j.template.Check = before.Check
	}
	return j
}

// current is the member as the cloud last showed it, with our writes since.
func (j *job) current() *cloud.Member { return j.servers.Member(j.member.ID) }

// spec tells the cloud what the member is to be.
func (j *job) spec() cloud.MemberSpec {
	return cloud.MemberSpec{
		ID:         j.member.ID,
		Name:       j.member.Name,
		Slot:       j.member.Slot,
		Revision:   j.member.Revision,
		Template:   j.template.server(),
		Settings:   j.settings,
		Identities: j.identities,
		UserData:   j.userData(),
		VolumeIDs:  j.volumeIDs,
		OtherZone:  j.otherZone,
	}
}

func (j *job) userData() []byte {
	if !j.template.Shape.WriteOnly() {
		return j.template.Shape.UserData
	}
	return j.Scripts[j.member.Revision]
}

// facts are what hooks, checks and gates are told of the member.
func (j *job) facts() command.Facts {
	o := j.observe(j.current())
	return command.Facts{
		Group:      j.Group.Name,
		Slot:       j.member.Slot,
		ID:         o.ServerID,
		Name:       j.member.Name,
		Address:    o.Address,
		FloatingIP: o.FloatingIP,
		Zone:       o.Zone,
		Revision:   j.member.Revision,
	}
}

// step gives one step, after whose failure everything is listed again.
// Like every function that gives steps, it returns a list, so that an action is one call to [slices.Concat].
func (j *job) step(name string, do func(context.Context) error) []rolling.Step {
	return []rolling.Step{{Name: name, Do: func(ctx context.Context) error { return j.invalidateOnError(do(ctx)) }}}
}

// await gives one step, which waits until the probe says that the member is up.
func await(name string, probe func(context.Context) (rolling.Reading, error)) []rolling.Step {
	return []rolling.Step{{Name: name, Await: probe}}
}

// cloudStep is a step that is one call to the cloud.
func (j *job) cloudStep(name string, call func(context.Context, cloud.MemberSpec) error) []rolling.Step {
	return j.step(name, func(ctx context.Context) error { return call(ctx, j.spec()) })
}

// withMemberName says which member an error is about, if there is an error.
func (j *job) withMemberName(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", j.member.Name, err)
}
