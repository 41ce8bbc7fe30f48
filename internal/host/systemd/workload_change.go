package systemd

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

const releaseRecordVersion = 1

// ReleaseRecord is the record of a release on one workload of one host. Its format is
// described in reference/stored-data.md, and every later release must read it.
type ReleaseRecord struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	// Owner is the release's id, or "" until its first create has succeeded.
	Owner string `json:"owner,omitempty"`
	// Ready is set once the unit has been proven with the images in To.
	Ready   bool      `json:"ready,omitempty"`
	ReadyAt time.Time `json:"ready_at,omitzero"`
	Cause   Cause     `json:"cause,omitzero"`
	To      Images    `json:"to"`
	// Tried holds the earlier values of To since the unit was last ready. Any of those images may still run.
	Tried []Images `json:"tried,omitempty"`
	// Served is what last served. Origin is what served before the release began,
	// and is set until the whole release has succeeded or been undone.
	Served *Baseline `json:"served,omitempty"`
	Origin *Baseline `json:"origin,omitempty"`
	// Before is what served before the last release that succeeded, unless that release was a revert.
	Before Images `json:"before,omitempty"`
	// Held is set while the host may have a lock or a cordon.
	Held gate.Hold `json:"held,omitzero"`
	// Services are what ran on the host before a change that is not yet proven.
	Services Services `json:"services,omitzero"`
}

// Cause is why a release was made, and by whom.
type Cause struct {
	Message string `json:"message,omitempty"`
	User    string `json:"user,omitempty"`
}

// String is one line, whatever the cause holds.
func (c Cause) String() string {
	text := c.Message
	if c.User != "" {
		text += " (by " + c.User + ")"
	}
	return strings.Join(strings.Fields(text), " ")
}

// Baseline is a state that a workload can be put back in.
type Baseline struct {
	Images Images `json:"images"`
	// DropIn is the text of the drop-in that gives Images, or "" if the unit's own files give them.
	DropIn string `json:"drop_in,omitempty"`
	// Checked is set if this state passed the release's health check. The check may be valid only for the new images.
	Checked bool `json:"checked,omitempty"`
}

func (w *Workload) load(ctx context.Context) error {
	s := w.dir().Script().Call("print_release", w.dropIn)
	output, err := w.host.Run(ctx, s, quickTimeout)
	if err != nil {
		return err
	}
	var text string
	text, w.text, _ = strings.Cut(output, "\n")
	w.record, err = decodeReleaseRecord(text)
	return err
}

func decodeReleaseRecord(text string) (*ReleaseRecord, error) {
	if text == "" {
		return nil, nil
	}
	return versioned.Decode[*ReleaseRecord](versioned.Format{
		What:   "its release record",
		Remedy: "delete it from " + host.StateDirectory + "/releases",
		Newest: releaseRecordVersion,
	}, []byte(text))
}

// Record is the record as last read or written. A workload that no release has touched counts as ready.
func (w *Workload) Record() ReleaseRecord {
	if w.record == nil {
		return ReleaseRecord{Ready: true}
	}
	return *w.record
}

// DropIn is the present drop-in with the images set. Images that earlier releases set for other containers stay.
func (w *Workload) DropIn(images Images) string {
	switch {
	case len(images) == 0:
		return w.text
	case w.Quadlet():
		return dropInText(Images{quadletImage: slices.Min(slices.Collect(maps.Values(images)))})
	default:
		return dropInText(releasedImages(w.text).With(images))
	}
}

// change saves the record, and then runs the rest in the same script.
func (w *Workload) change(ctx context.Context, record ReleaseRecord, rest *scripts.Script) (string, error) {
	last := w.Record()
	isLast := func(tried Images) bool { return maps.Equal(tried, last.To) }
	if record.Ready {
		record.Tried = nil
		record.Services = nil
	} else if !last.Ready && !slices.ContainsFunc(record.Tried, isLast) {
		record.Tried = append(slices.Clone(record.Tried), last.To)
	}
	record.Version = releaseRecordVersion
	record.Name = w.name.String()
	text, _ := json.Marshal(record) // plain data
	output, err := w.dir().Change(ctx, quickTimeout+w.base.Timeout, func(s *scripts.Script) error {
		s.Call("save_record", string(text)).Append(rest)
		return nil
	}, func(error) { _ = w.load(ctx) })
	if err != nil {
		return output, err
	}
	w.record = &record
	if record.Ready {
		w.host.KeepShell(false)
	}
	return output, nil
}

// Save writes the record.
func (w *Workload) Save(ctx context.Context, record ReleaseRecord) error {
	_, err := w.change(ctx, record, new(scripts.Script))
	return err
}

// Switch replaces the drop-in atomically, or removes it for "", and reloads systemd. The note goes to the journal.
func (w *Workload) Switch(ctx context.Context, record ReleaseRecord, dropIn, note string) error {
	w.host.KeepShell(true)
	if record.Services == nil {
		var err error
		if record.Services, err = w.host.runningServices(ctx, w.allUnits(), w.base.Timeout); err != nil {
			return err
		}
	}
	s := scripts.Call("print_time").Call("log_to_journal", note)
	if dropIn == "" {
		s.Call("remove_drop_in", w.dropIn)
	} else {
		s.Call("write_public_file", w.dropIn, dropIn)
	}
	s.Call("reload_unit_files")
	output, err := w.change(ctx, record, s)
	if err == nil {
		w.text = dropIn
	}
	current := w.base.current()
	w.base.mu.Lock()
	defer w.base.mu.Unlock()
	w.base.attempt = current
	w.base.since, _, _ = strings.Cut(output, "\n")
	return err
}

// Restart restarts every copy of the unit, unless something else starts it.
func (w *Workload) Restart(ctx context.Context) error {
	if !w.starts {
		return nil
	}
	s := scripts.Call("set_job_timeout", int(w.base.jobTimeout().Seconds()))
	for _, unit := range w.Units() {
		s.Call("restart_units", unit)
	}
	_, err := w.change(ctx, w.Record(), s)
	return err
}

// WatchServices is the host check's probe of the other services, without the services that match a pattern.
func (w *Workload) WatchServices(ignore []string) host.Watch {
	return w.host.watchServices(func() Services { return w.Record().Services.apartFrom(slices.Concat(ignore, w.allUnits())) })
}

// Revive starts the other services that a failed release has taken down.
func (w *Workload) Revive(ctx context.Context, ignore []string) error {
	return w.host.revive(ctx, w.Record().Services.apartFrom(slices.Concat(ignore, w.allUnits())))
}

// Verify has Podman's generator read a Quadlet with the drop-in, before that is put in place.
func (w *Workload) Verify(ctx context.Context, images Images) error {
	if !w.Quadlet() {
		return nil
	}
	image := slices.Min(slices.Collect(maps.Values(images)))
	s := scripts.Call("verify_release_drop_in", w.Units()[0], w.dropIn, w.DropIn(images), image)
	output, err := w.host.Run(ctx, s, quickTimeout)
	if complaints, refused := strings.CutPrefix(output, "refused\n"); refused && err == nil {
		refusal := fmt.Errorf("the Quadlet generator does not take %s from a drop-in, "+
			"which needs Podman 5.0 and no later drop-in that sets Image=", image)
		return &rolling.OutputError{Err: refusal, Output: host.Tail(complaints)}
	}
	return err
}
