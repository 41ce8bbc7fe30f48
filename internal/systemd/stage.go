package systemd

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// lingerScript keeps a user's units running after the login that starts them.
const lingerScript = `
me=$(id -un)
if [ ! -e "/var/lib/systemd/linger/$me" ]; then
	loginctl --no-ask-password enable-linger "$me" 2>/dev/null || sudo -n loginctl enable-linger "$me" 2>/dev/null ||
		fail "the units of $me would stop at logout; run as root there: loginctl enable-linger $me"
fi
`

// Stage copies the unit's files to the host, verifies them, and pulls its image.
// It changes nothing that runs. Siblings are units that will be installed with it.
// It returns what systemd would ignore in the unit.
func (d *Deployment) Stage(ctx context.Context, u Unit, siblings ...Unit) (warnings []string, err error) {
	if err := d.CheckFree(u); err != nil {
		return nil, err
	}
	if u.lacksSecrets() {
		return nil, fmt.Errorf("the write-only files of revision %s are not stored", u.Revision())
	}
	d.mu.Lock()
	d.littered = true
	d.mu.Unlock()
	name, home := "files-"+rolling.NewID(4), d.home()
	output, err := d.change(ctx, quickTimeout, func(s *script, r *record) (*record, error) {
		if u.User {
			s.line(lingerScript)
		}
		s.add(`stage=$dir/%s`, name)
		s.add(`[ "$(readlink %s)" != /dev/null ] || fail %s`, u.unitPath(home), u.fileName().String()+" is masked; unmask it first")
		for _, f := range u.allFiles(home) {
			s.copyIn(f)
		}
		var leaving []string
		if r != nil {
			leaving = without(r.Paths, u.Paths(home))
		}
		s.verify(u, home, leaving, d.keepsTies(u.ties()))
		return r, nil
	})
	if err != nil {
		return nil, err
	}
	if warnings, err = judgeVerification(u, output, coming(home, append(siblings, u))); err != nil {
		return nil, err
	}
	if err := d.validate(ctx, u, name); err != nil {
		return nil, err
	}
	if err := d.pull(ctx, u); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.staged[u.Revision()] = name
	return warnings, nil
}

// Staged reports whether the revision is ready to install.
func (d *Deployment) Staged(revision string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.staged[revision] != ""
}

func (s *script) copyIn(f File) {
	content := f.Content
	if f.Version != "" {
		content = f.Secret
	}
	s.add(`file=%s`, f.Path)
	s.line(`[ ! -d "$file" ] || fail "$file is a directory"`)
	s.line(`at=${file%/*}; until exists "${at:-/}"; do at=${at%/*}; done`)
	s.line(`[ -d "$at/" ] && [ -w "$at/" ] || fail "$file cannot be installed: ${at:-/} is not a directory that can be written"`)
	s.line(`mkdir -p "$stage${file%/*}"`)
	// printf is built into the shell, so the content is in no process's arguments.
	s.add(`printf %%s %s | base64 -d >"$stage$file"`, base64.StdEncoding.EncodeToString(content))
	if f.Owner != "" {
		s.add(`chown -- %s "$stage$file"`, f.Owner)
	}
	if f.Group != "" {
		s.add(`chgrp -- %s "$stage$file"`, f.Group)
	}
	s.add(`chmod %s "$stage$file"`, fmt.Sprintf("%05o", f.Mode))
}

// validate runs the user's commands on the staged copies. The path reaches each
// through a variable, so the shell never parses it.
func (d *Deployment) validate(ctx context.Context, u Unit, stage string) error {
	for _, f := range u.Files {
		validator := u.Handling.Validators[f.Path]
		if validator == "" {
			continue
		}
		state := StateDirectory
		if u.User {
			state = path.Join(d.home(), ".local/state/rolling")
		}
		text := substitute(validator, "ROLLING_FILE")
		err := d.host.Shell(ctx, text, []string{"ROLLING_FILE=" + path.Join(state, "units", d.owner, stage) + f.Path}, d.Timeout)
		if printed, ok := errors.AsType[*rolling.OutputError](err); ok && u.WriteOnly() {
			printed.Output = "(withheld, as it could show write-only content)"
		}
		if err != nil {
			return fmt.Errorf("validating %q: %w", f.Path, err)
		}
	}
	return nil
}

// substitute turns the %s of a user's command into a variable.
func substitute(text, variable string) string {
	word := `"$` + variable + `"`
	return strings.NewReplacer(`"%s"`, word, `'%s'`, word, `%s`, word, `%%`, `%`).Replace(command.Unix(text))
}

// pull fetches a Quadlet's image, which could otherwise outlast the start's time-out.
func (d *Deployment) pull(ctx context.Context, u Unit) error {
	image := u.fileName().Image(u.parsed()...)
	if image == "" {
		return nil
	}
	err := d.host.Shell(ctx, `podman image exists "$ROLLING_IMAGE" || podman pull --quiet -- "$ROLLING_IMAGE"`, []string{"ROLLING_IMAGE=" + image}, d.Timeout)
	if err != nil {
		return fmt.Errorf("pulling %s: %w", image, err)
	}
	return nil
}

// Sweep deletes the copies that the record does not name, such as those staged
// for an update that never came.
func (d *Deployment) Sweep(ctx context.Context) error {
	d.mu.Lock()
	unused := d.littered
	d.mu.Unlock()
	if !unused {
		return nil
	}
	_, err := d.change(ctx, quickTimeout, func(s *script, r *record) (*record, error) {
		s.prune(r, nil)
		return r, nil
	})
	return err
}

// prune keeps the directories that the record names, and the others given.
func (s *script) prune(r *record, others []string) {
	if r == nil {
		s.line(`rm -rf "$dir"`)
		return
	}
	kept := append([]string{r.Current.Copy, r.Backup}, others...)
	if r.Previous != nil {
		kept = append(kept, r.Previous.Copy)
	}
	s.add(`kept=%s`, " "+strings.Join(kept, " ")+" ")
	s.line(`for old in "$dir"/files-* "$dir"/backup-*; do case $kept in *" ${old##*/} "*) ;; *) rm -rf "$old" ;; esac; done`)
}

// Ignored words the warnings of [Deployment.Stage].
func Ignored(u Unit, warnings []string) (summary, detail string) {
	return "systemd ignores part of " + u.Name, "  " + strings.Join(warnings, "\n  ")
}
