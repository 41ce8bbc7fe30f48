package systemd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/versioned"
)

const upgradeVersion = 1

// UpgradePhase is how far a host's upgrade has come.
type UpgradePhase string

// The phases, in order.
const (
	// Settled hosts have never been upgraded, or were proven after it.
	Settled UpgradePhase = ""
	// Begun says that hooks may have run, and the script has not.
	Begun UpgradePhase = "begun"
	// Launched says that the script may have started. It is never started twice.
	Launched UpgradePhase = "launched"
	// Failed says that the script failed, or left another version. The next apply runs it anew.
	Failed UpgradePhase = "failed"
	// Arrived says that the host runs the version, and is yet to be proven healthy.
	Arrived UpgradePhase = "arrived"
)

// UpgradeRecord is the record of a host's own upgrade. Its format is described
// in reference/stored-data.md, and every later release must read it.
type UpgradeRecord struct {
	Version int          `json:"version,omitempty"`
	Phase   UpgradePhase `json:"phase,omitempty"`
	From    string       `json:"from,omitempty"`
	To      string       `json:"to,omitempty"`
	// Identity is the digest or commit of To, where that is known.
	Identity string `json:"identity,omitempty"`
	// Attempt names the latest launch, and its unit.
	Attempt string    `json:"attempt,omitempty"`
	By      Author    `json:"by,omitzero"`
	ReadyAt time.Time `json:"ready_at,omitzero"`
	// Held is set while the host may have a lock or a cordon.
	Held gate.Hold `json:"held,omitzero"`
	// Services are what ran on the host before an upgrade that is not yet proven.
	Services Services `json:"services,omitzero"`
}

// Author is the resource that last wrote a record. Any one field can change between
// two applies of the same resource, so a match of any field counts as the same author.
type Author struct {
	// ID is "" until its first create has succeeded.
	ID string `json:"id,omitempty"`
	// VersionSource identifies the resource's way of reading the version. Wanted is the version that the resource wanted.
	VersionSource string `json:"gauge"`
	Wanted        string `json:"wanted"`
}

// Foreign reports a record that another resource than the given author has yet to finish.
func (r UpgradeRecord) Foreign(to Author) bool {
	ours := r.By.VersionSource == to.VersionSource || r.By.Wanted == to.Wanted || (r.By.ID != "" && r.By.ID == to.ID)
	return !ours && (r.Phase != Settled || r.Held.Taken())
}

// Upgrade is the upgrade of a host itself. A machine has one upgrade at a time, whichever resource makes it.
type Upgrade struct {
	host   *Host
	author Author
	// rebootTimeout is also how soon a scheduled shutdown must be due, to count as under way.
	rebootTimeout time.Duration

	mu     sync.Mutex
	record UpgradeRecord
}

// Upgrade returns the host's upgrade, and sets [host.Session.Upgrading].
func (h *Host) Upgrade(author Author, rebootTimeout time.Duration) *Upgrade {
	h.Upgrading = true
	return &Upgrade{host: h, author: author, rebootTimeout: rebootTimeout}
}

func (u *Upgrade) dir() host.RecordDir {
	return host.RecordDir{Session: u.host.Session, Name: "upgrade"}
}

// Record is the record as last read or written.
func (u *Upgrade) Record() UpgradeRecord {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.record
}

func (u *Upgrade) remember(record UpgradeRecord) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.record = record
}

// Load reads the record. If a launch was recorded but its script never started, the phase goes back to [Begun].
func (u *Upgrade) Load(ctx context.Context) error {
	s := u.dir().Script().Call("print_record")
	text, err := u.host.Run(ctx, s, quickTimeout)
	if err != nil {
		return err
	}
	record, err := decodeUpgrade(text)
	if err != nil {
		return err
	}
	if record.Phase == Launched {
		progress, err := u.progress(ctx, record)
		if err != nil {
			return err
		}
		if progress.StartedIn == "" && !progress.Running {
			record.Phase = Begun
		}
	}
	u.remember(record)
	return nil
}

func decodeUpgrade(text string) (UpgradeRecord, error) {
	if text == "" {
		return UpgradeRecord{}, nil
	}
	return versioned.Decode[UpgradeRecord](versioned.Format{
		What:   "its upgrade record",
		Remedy: "delete " + host.StateDirectory + "/upgrade",
		Newest: upgradeVersion,
	}, []byte(text))
}

// change saves the record between two other parts of one script.
func (u *Upgrade) change(ctx context.Context, before *scripts.Script, record UpgradeRecord, after *scripts.Script) error {
	record.Version = upgradeVersion
	record.By = u.author
	text, _ := json.Marshal(record) // plain data
	_, err := u.dir().Change(ctx, quickTimeout, func(s *scripts.Script) error {
		s.Append(before).Call("save_record", string(text)).Call("flush_record_dir").Append(after)
		return nil
	}, func(err error) {
		// The host may be rebooting, so it cannot be asked. Assume that the record was saved, unless that makes the host settled.
		if host.ReplyLost(err) && record.Phase != Settled {
			u.remember(record)
		}
	})
	if err == nil {
		u.remember(record)
	}
	return err
}

// SetHeld stores the hold, or removes it.
func (u *Upgrade) SetHeld(ctx context.Context, hold gate.Hold) error {
	record := u.Record()
	record.Held = hold
	return u.change(ctx, new(scripts.Script), record, new(scripts.Script))
}

// SetPhase records a phase other than [Launched]. [Settled] and [Failed] also remove the marker.
func (u *Upgrade) SetPhase(ctx context.Context, phase UpgradePhase) error {
	record := u.Record()
	record.Phase = phase
	if phase == Settled {
		record.ReadyAt = time.Now().UTC()
		record.Services = nil
	}
	after := new(scripts.Script)
	if phase == Settled || phase == Failed {
		after.Call("end_attempt")
	}
	return u.change(ctx, new(scripts.Script), record, after)
}

// WatchServices is the host check's probe of the services that ran before, without the services that match a pattern.
func (u *Upgrade) WatchServices(ignore []string) host.Watch {
	return u.host.watchServices(func() Services { return u.Record().Services.apartFrom(ignore) })
}

// StartDisabled starts the managed services that ran before a reboot, and that do not start at boot.
func (u *Upgrade) StartDisabled(ctx context.Context, ignore []string) error {
	services := u.Record().Services.apartFrom(ignore)
	maps.DeleteFunc(services, func(_ string, expected Expectation) bool { return expected != RunsDisabled })
	return u.host.revive(ctx, services)
}

// program returns the interpreter and the content of a user's script. The #! line is
// read here and not by the kernel, as the script's file may be on a noexec file system.
func program(text string) (argv []string, content string) {
	content = command.Unix(text)
	first, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
	line, named := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	switch {
	case !named || len(words) == 0:
		return []string{"sh", "-e"}, content
	case len(words) == 1:
		return words, content
	default:
		// Like the kernel, this passes the rest of the line as one argument.
		return []string{words[0], strings.Join(words[1:], " ")}, content
	}
}

// Output runs a script as root while the client waits, and returns the end of what it printed on standard output.
func (u *Upgrade) Output(ctx context.Context, text string, env []string, timeout time.Duration) (string, error) {
	return u.host.runAttached(ctx, new(scripts.Script), text, env, timeout)
}

// Prepare runs a user's script. It first waits for any prepare script that a killed run has left running.
func (u *Upgrade) Prepare(ctx context.Context, text string, env []string, timeout time.Duration) error {
	if err := u.host.EnsureLocked(ctx); err != nil {
		return err
	}
	s := scripts.Call("lock_prepare", host.StateDirectory+"/upgrade", int(timeout.Seconds())+1)
	_, err := u.host.runAttached(ctx, s, text, env, timeout)
	return err
}

// ErrOverrun is a script that was ended at its time limit.
var ErrOverrun = errors.New("the script did not finish")

// ExitError is a user's script that ran to its end, and failed.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return fmt.Sprintf("the script failed: exit status %d", e.Status) }

// runAttached runs s and then the user's script, while the client waits.
func (h *Host) runAttached(
	ctx context.Context, s *scripts.Script, text string, env []string, timeout time.Duration,
) (string, error) {
	argv, content := program(text)
	s.Call("export_variables", env)
	s.Call("run_script", fmt.Sprintf("%.3f", timeout.Seconds()), content, argv)
	result, err := h.Conn.Run(ctx, ssh.Script{Text: s.String(), Root: !h.User, Timeout: 2*timeout + 30*time.Second})
	switch {
	case err != nil || result.Status == 0:
		return result.Stdout, err
	case result.Status == host.StatusTimedOut:
		err = fmt.Errorf("%w within %s", ErrOverrun, timeout)
	default:
		err = &ExitError{result.Status}
	}
	return "", &rolling.OutputError{Err: err, Output: host.Tail(result.Stdout + result.Stderr)}
}
