package group

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// settingsChanging in [cloud.Marks.ProvenSettings] says that a change of settings is under way.
const settingsChanging = "no"

// newMarks are the marks that make a server this member.
func (j *job) newMarks() cloud.Marks {
	marks := cloud.Marks{
		Owner:     j.Owner,
		Group:     j.template.Shape.Name,
		Slot:      j.member.Slot,
		Member:    j.member.ID,
		Revision:  j.member.Revision,
		Workspace: j.Workspace,
		Store:     j.Store,
		Scripted:  len(j.userData()) > 0,
		Check:     encodeCheck(j.template.Check),
	}
	if value, given := j.Identities.Triggers[j.member.Slot]; given {
		marks.Trigger = triggerDigest(value)
	}
	return marks
}

func (j *job) setMarks(ctx context.Context, change func(*cloud.Marks)) error {
	return j.servers.SetMarks(ctx, j.spec(), change)
}

// markStep is a step that changes only marks.
func (j *job) markStep(name string, change func(*cloud.Marks)) []rolling.Step {
	return j.step(name, func(ctx context.Context) error { return j.setMarks(ctx, change) })
}

func (j *job) markState(name string, state cloud.State) []rolling.Step {
	return j.markStep(name, func(m *cloud.Marks) { m.State = state })
}

// markReady leaves ReadyAt zero on a trial member, so that a later run prefers the other member of the slot.
func (j *job) markReady(m *cloud.Marks) {
	m.State = cloud.Ready
	m.ProvenSettings = trafficDigest(j.settings)
	if !j.trial {
		m.ReadyAt = time.Now()
	}
}

// markUpdating sets the state and the revision together, so that a member is
// never marked ready with the units of another revision.
func (j *job) markUpdating(m *cloud.Marks) {
	m.State = cloud.Updating
	m.Revision = j.member.Revision
	m.Check = encodeCheck(j.template.Check)
}

// applySettings brings the member's tags, metadata, security groups and volumes in line.
func (j *job) applySettings(ctx context.Context) error {
	// The volumes come first, as only the earlier revision in the marks says that they have yet to grow (P4).
	built, stored := j.Templates[j.current().Marks().Revision]
	if stored && !slices.Equal(built.Shape.DataVolumes, j.template.Shape.DataVolumes) {
		if err := j.volumes.GrowVolumes(ctx, j.spec()); err != nil {
			return err
		}
	}
	return j.servers.Configure(ctx, j.spec(), func(m *cloud.Marks) {
		m.Pools = cloud.MergePools(j.settings.Pools, m.Pools)
		// The revision changes here only for a member that the new revision would build alike.
		m.Revision = j.member.Revision
		if _, stored := j.Templates[j.member.Revision]; stored {
			// Otherwise the job's check is the reduced one from this mark.
			m.Check = encodeCheck(j.template.Check)
		}
		if m.ProvenSettings != trafficDigest(j.settings) {
			m.ProvenSettings = settingsChanging
		}
	})
}

// MarkStore brings the servers' store mark up to date. A server whose marks are read-only
// just now is skipped, as one marked server is enough.
func (d *driver) MarkStore(ctx context.Context) error {
	return parallel.All(d.members(), func(m rolling.Member) error {
		j := d.job(m, false)
		if s := j.current().Server; s == nil || !s.Running {
			return nil
		}
		err := d.invalidateOnError(j.setMarks(ctx, func(m *cloud.Marks) { m.Store = d.Store }))
		if err == nil || errors.Is(err, cloud.ErrReadOnly) || errors.Is(err, cloud.ErrServerGone) {
			return nil
		}
		return fmt.Errorf("marking %s with its store: %w", m.Name, err)
	})
}

func triggerDigest(value string) string { return revision.Digest("trigger/1", value, 12) }

// trafficDigest identifies the settings that can affect traffic. It is "" when there are none.
func trafficDigest(s cloud.Settings) string {
	if len(s.SecurityGroups)+len(s.Pools) == 0 {
		return ""
	}
	parts := slices.Clone(s.SecurityGroups)
	for _, p := range s.Pools {
		parts = append(parts, fmt.Sprintf("%s:%d:%d", p.ID, p.Port, p.MonitorPort))
	}
	slices.Sort(parts)
	return revision.Digest("settings/1", parts, 12)
}

// markedCheck is the JSON form of [cloud.Marks.Check].
type markedCheck struct {
	health.Check
	// Configured are the kinds of the check before it was reduced.
	Configured []string `json:"kinds,omitempty"`
}

// encodeCheck uses base64, as a cloud may not store every character. The whole project and the guest can
// read a server's marks, so an HTTP check with a path or a pattern becomes a TCP check of its port.
func encodeCheck(check health.Check) string {
	kinds := check.Kinds()
	check = check.Public()
	if h := check.HTTP; h != nil && (h.Path != "/" || h.Body != "") {
		check.HTTP = nil
		check.TCP = &health.TCP{Port: h.Port, Timeout: h.Timeout, ViaBastion: h.ViaBastion}
	}
	encoded, _ := json.Marshal(markedCheck{Check: check, Configured: kinds}) // plain data
	return base64.StdEncoding.EncodeToString(encoded)
}

// decodeCheck gives an empty check for a damaged mark. The member is then judged by its status.
func decodeCheck(mark string) health.Check { return decodeMarkedCheck(mark).Check }

func decodeMarkedCheck(mark string) markedCheck {
	var marked markedCheck
	encoded, _ := base64.StdEncoding.DecodeString(mark)
	_ = json.Unmarshal(encoded, &marked)
	marked.Check = marked.Public()
	return marked
}
