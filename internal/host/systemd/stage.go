package systemd

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// staging is a directory with a revision's files, ready to install.
type staging struct {
	name       string
	otherModes []string
	// artifacts need room to be installed. The host's own copy lists none, as the way back must work on a full disk (P8).
	artifacts []File
	// late is nil once the directory is complete.
	late *delivery
}

// Stage is [Deployment.StageAhead] and then [Deployment.Deliver].
func (d *Deployment) Stage(ctx context.Context, u Unit, warn func(summary, detail string), siblings ...Unit) error {
	if err := d.StageAhead(ctx, u, warn, siblings...); err != nil {
		return err
	}
	return d.Deliver(ctx, u.Revision())
}

// StageAhead runs prepare, copies the unit's files to the host, verifies them, and pulls its image.
// It only checks the room for an artifact that [Unit.mayArriveLate], and leaves the transfer to [Deployment.Deliver].
// It changes nothing that runs. Siblings are units that will be installed together with u.
// A setting that systemd ignores is an error, unless a proven revision has that setting too. That only gives a warning.
func (d *Deployment) StageAhead(ctx context.Context, u Unit, warn func(summary, detail string), siblings ...Unit) error {
	if err := d.checkFree(u); err != nil {
		return err
	}
	if err := d.prepare(ctx, u, warn); err != nil {
		return err
	}
	// FindExisting refuses a name that is only an alias on this host.
	if _, _, err := d.FindExisting(ctx, u); err != nil {
		return err
	}
	if err := d.checkHostUnit(ctx, u); err != nil {
		return err
	}
	if err := d.checkNetworks(ctx, newInstall(u, d.host.Home()), u.Handling.onChange()); err != nil {
		return err
	}
	var ignored []string
	staged, err := d.ownCopy(ctx, u)
	if err == nil && staged.name == "" {
		staged, ignored, err = d.copyAndVerify(ctx, u, siblings)
	}
	if err == nil {
		err = d.pull(ctx, u, staged.name)
	}
	if err != nil {
		return err
	}
	if len(ignored) > 0 {
		warn("systemd ignores part of "+u.Name, "  "+strings.Join(ignored, "\n  "))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.staged[u.Revision()] = staged
	return nil
}

// Conflict is a unit or a file that another owner has.
type Conflict struct{ Owner, What string }

func (c *Conflict) Error() string {
	return fmt.Sprintf("%s belongs to another resource, with the id %s", c.What, c.Owner)
}

// checkFree refuses a unit of which another owner has any part (P5).
func (d *Deployment) checkFree(u Unit) error {
	paths, units := u.Paths(d.host.Home()), u.controlledUnits()
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	for _, err := range d.host.unreadable {
		// An unreadable record may cover any unit or file.
		return err
	}
	for owner, r := range d.host.records {
		for _, what := range slices.Concat(units, paths) {
			if owner != d.owner && (slices.Contains(r.Units, what) || slices.Contains(r.Paths, what)) {
				return &Conflict{Owner: owner, What: what}
			}
		}
	}
	return nil
}

// provenInstall finds a revision that has served on the host, and of which the host has a copy.
func (d *Deployment) provenInstall(revision string) (install, bool) {
	switch r := d.record(); {
	case r == nil:
	case r.Phase == phaseReady && r.Current.Revision == revision && r.Current.Copy != "":
		return r.Current, true
	case r.Previous != nil && r.Previous.Revision == revision && r.Previous.Copy != "":
		return *r.Previous, true
	}
	return install{}, false
}

// HasCopy reports whether the host can install a revision from its own copy.
func (d *Deployment) HasCopy(revision string) bool {
	_, found := d.provenInstall(revision)
	return found
}

// ownCopy returns the host's own copy of a revision that has served there. The name is "" if there is none.
// Such a copy needs no free space, and has the write-only content that the other hosts have.
func (d *Deployment) ownCopy(ctx context.Context, u Unit) (staging, error) {
	own, found := d.provenInstall(u.Revision())
	if !found || u.givesModeTo(own.OtherModes) {
		return staging{}, nil
	}
	s := d.dir().Script()
	checkDestinations(s, u, d.host.Home())
	s.Call("print_lost_copies", own.Copy, own.Paths)
	for _, f := range u.artifacts() {
		s.Call("print_damaged_artifact", f.SHA256, f.Path, own.Copy)
	}
	output, err := d.host.Run(ctx, s, quickTimeout)
	if err != nil || output != "" {
		return staging{}, err
	}
	return staging{name: own.Copy, otherModes: own.OtherModes}, nil
}

func (d *Deployment) copyAndVerify(ctx context.Context, u Unit, siblings []Unit) (staging, []string, error) {
	if slices.ContainsFunc(u.Files, func(f File) bool { return f.Version != "" && f.Secret == nil }) {
		return staging{}, nil, fmt.Errorf("the write-only files of revision %s are not stored", u.Revision())
	}
	if u.Withheld != "" {
		return staging{}, nil, fmt.Errorf("the source files of revision %s have changed, and no host that answers has a copy",
			u.Revision())
	}
	d.needsSweep.Store(true)
	home := d.host.Home()
	v := verification{unit: u, home: home, siblings: siblings, proven: d.Proven}
	staged := staging{name: "files-" + rolling.NewID(4), artifacts: u.artifacts()}
	present, late, err := d.obtainAhead(ctx, u)
	if err != nil {
		return staged, nil, err
	}
	if len(late) > 0 {
		staged.late = &delivery{turn: make(chan struct{}, 1), unit: u, pending: late}
	}
	output, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		s.Call("use_stage", staged.name)
		checkDestinations(s, u, home)
		for _, f := range u.unitFiles(home) {
			stageFile(s, u, f, KeepMode, r)
		}
		for _, f := range u.Files {
			stageFile(s, u, f, u.Handling.Modes[f.Path], r)
		}
		for _, f := range present {
			s.Call("stage_artifact", f.SHA256, f.Path)
		}
		checkRoom(s, present, staged.name, r)
		if len(staged.artifacts) == 0 {
			s.Call("want_artifacts")
		}
		var leaving []string
		if r != nil {
			leaving = without(r.Paths, u.Paths(home))
		}
		v.run(s, leaving, d.keepsDependencies(u.dependencyDigest()))
		return r, nil
	})
	if err != nil {
		return staged, nil, err
	}
	staged.otherModes, output = cutOtherModes(output)
	warnings, err := v.judge(output)
	if err != nil {
		return staged, nil, err
	}
	return staged, warnings, d.validate(ctx, u, staged.name)
}

// checkDestinations fails if a unit is masked, or if a file cannot be written. For a user's unit, it also enables lingering.
func checkDestinations(s *scripts.Script, u Unit, home string) {
	if u.User {
		s.Call("ensure_linger")
	}
	for _, part := range u.withCompanions() {
		s.Call("check_not_masked", part.unitPath(home))
	}
	s.Call("check_installable", u.Paths(home))
}

// CheckSecrets fails if a write-only file has other content than the host's own copy of the same revision.
func (d *Deployment) CheckSecrets(ctx context.Context, u Unit) error {
	own, _ := d.provenInstall(u.Revision())
	s := d.dir().Script()
	for _, f := range u.Files {
		if f.Secret != nil {
			message := "content_wo of " + f.Path + " is not what the other hosts have; " +
				"change content_wo_version, so that all of them get the new value"
			s.Call("check_copy_content", f.Path, own.Copy, base64.StdEncoding.EncodeToString(f.Secret), message)
		}
	}
	_, err := d.host.Run(ctx, s, quickTimeout)
	return err
}

// Staged reports whether the revision is ready to install.
func (d *Deployment) Staged(revision string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.staged[revision].name != ""
}

// plainTextPattern matches content that every shell passes on unchanged. Other content costs two processes to decode.
var plainTextPattern = regexp.MustCompile(`^[\t\n -~]*$`)

// stageFile leaves an artifact empty, for stage_artifact to fill.
func stageFile(s *scripts.Script, u Unit, f File, rule ModeRule, r *record) {
	content := f.Content
	if f.Version != "" {
		content = f.Secret
	}
	if plainTextPattern.Match(content) {
		s.Call("stage_text", f.Path, string(content))
	} else {
		s.Call("stage_base64", f.Path, base64.StdEncoding.EncodeToString(content))
	}
	setOwnerAndMode(s, u, f, rule, r)
}

func (d *Deployment) stateDirectory() string {
	if d.host.User {
		return path.Join(d.host.Home(), ".local/state/rolling")
	}
	return host.StateDirectory
}

// directory is the full path of one of the owner's directories.
func (d *Deployment) directory(name string) string {
	return path.Join(d.stateDirectory(), "units", d.owner, name)
}

// withheldOutput stands for what a user's command has printed on a host with write-only files.
const withheldOutput = "(withheld, as it could show write-only content)"

// validate runs the user's commands on the staged copies. The path reaches each
// through a variable, so the shell never parses it.
func (d *Deployment) validate(ctx context.Context, u Unit, stage string) error {
	for _, f := range u.Files {
		validator := u.Handling.Validators[f.Path]
		if validator == "" {
			continue
		}
		text := substitute(validator, "ROLLING_FILE")
		err := d.host.Shell(ctx, text, []string{"ROLLING_FILE=" + d.directory(stage) + f.Path}, d.Timeout)
		if printed, ok := errors.AsType[*rolling.OutputError](err); ok && u.WriteOnly() {
			printed.Output = withheldOutput
		}
		if err != nil {
			return fmt.Errorf("validating %q: %w", f.Path, err)
		}
	}
	return nil
}

// substitute turns the %s of a user's command into a variable: `nginx -t -c %s` becomes `nginx -t -c "$ROLLING_FILE"`.
func substitute(text, variable string) string {
	word := `"$` + variable + `"`
	return strings.NewReplacer(`"%s"`, word, `'%s'`, word, `%s`, word, `%%`, `%`).Replace(command.Unix(text))
}

// Sweep deletes the copies that the record does not name, such as those staged
// for an update that never came.
func (d *Deployment) Sweep(ctx context.Context) error {
	if !d.needsSweep.Load() {
		return nil
	}
	_, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		prune(s, r, nil)
		return r, nil
	})
	return err
}

// prune removes the directories of copies that neither the record nor others names.
// With no record, it removes the owner's whole directory. Then it removes the artifacts that nothing uses.
func prune(s *scripts.Script, r *record, others []string) {
	defer s.Call("remove_unused_artifacts")
	if r == nil {
		s.Call("remove_record_dir")
		return
	}
	kept := append([]string{r.Current.Copy, r.Backup}, others...)
	if r.Previous != nil {
		kept = append(kept, r.Previous.Copy)
	}
	s.Call("remove_stores_except", kept)
}
