package systemd

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
)

// Recovered is a unit as a host's record and copies describe it.
type Recovered struct {
	Unit Unit
	// Check is empty unless the host stores the whole check. LostCheck then says what is known of it.
	Check     health.Check
	LostCheck string
	// Revision is the installed revision. It is that of Unit only if Unit is complete.
	Revision string
	// Unread are the paths of the files that Unit lacks, as they are large or binary, or may be secret.
	Unread []string
}

// Recover reads the installed unit back from the host's copies, so a hand edit does not become part of the result.
// It reads a further file only if every user of the host may read that file. If the unit
// has a write-only file, it reads no further file, as the record does not say which file that is (P10).
func (d *Deployment) Recover(ctx context.Context) (Recovered, error) {
	r := d.record()
	if r == nil || r.Current.Copy == "" {
		return Recovered{}, errors.New("the host has no copy of the unit")
	}
	installed := r.Current
	unitPaths, filePaths := installed.splitPaths()
	u, err := d.recoverUnitFiles(ctx, installed, unitPaths)
	if err != nil {
		return Recovered{}, err
	}
	recovered := Recovered{Unit: u, Revision: installed.Revision, Unread: filePaths}
	if recovered.LostCheck = health.Lost(installed.Check, installed.CheckKinds); recovered.LostCheck == "" {
		recovered.Check = installed.Check.Public()
	}
	if !installed.Secret && len(filePaths) > 0 {
		recovered.Unit, recovered.Unread, err = d.recoverFiles(ctx, installed, u, filePaths)
	}
	return recovered, err
}

func (i install) inDropInDir(filePath string) bool {
	if i.Packaged {
		return path.Base(path.Dir(filePath)) == i.Name+".d" && isUnitDir(path.Dir(path.Dir(filePath)))
	}
	return path.Dir(filePath) == i.unitFile()+".d"
}

func isUnitDir(dir string) bool {
	return dir == "/etc/systemd/system" || strings.HasSuffix(dir, "/.config/systemd/user")
}

// splitPaths separates the unit file, the drop-ins and the companions from the further files, which follow them.
// A file block can have a path among the drop-ins, as for a secret. Where that may be so, all drop-ins count as files.
func (i install) splitPaths() (unitPaths, filePaths []string) {
	mayHaveSystemdFile := i.DependencyDigest == ""
	count := 1
	if i.Packaged {
		count = 0
	}
	if !mayHaveSystemdFile || len(i.Companions) > 0 {
		for count < len(i.Paths) && i.inDropInDir(i.Paths[count]) {
			count++
		}
	}
	count = min(count+len(i.Companions), len(i.Paths))
	return slices.Clone(i.Paths[:count]), slices.Clone(i.Paths[count:])
}

func (d *Deployment) recoverUnitFiles(ctx context.Context, installed install, paths []string) (Unit, error) {
	u := Unit{
		Name:       installed.Name,
		User:       d.host.User,
		Prepare:    installed.Prepare,
		Packaged:   installed.Packaged,
		DropIns:    map[string]string{},
		Companions: map[string]string{},
		Handling:   Handling{OnChange: installed.OnChange, Disabled: installed.Disabled},
	}
	if name, _ := unitfile.ParseName(u.Name); name.Bare() || installed.sliced() {
		u.Slices = len(installed.Units)
	}
	for i, filePath := range paths {
		content, err := d.readBase64(ctx, filePath, d.dir().Script().Call("print_copy_in_base64", filePath, installed.Copy))
		switch {
		case err != nil:
			return u, err
		case i == 0 && !installed.Packaged:
			u.Content = string(content)
		case installed.inDropInDir(filePath):
			u.DropIns[path.Base(filePath)] = string(content)
		default:
			u.Companions[path.Base(filePath)] = string(content)
		}
	}
	return u, nil
}

// readBase64 runs a script that prints a file's content in base64.
func (d *Deployment) readBase64(ctx context.Context, filePath string, script *scripts.Script) ([]byte, error) {
	request := d.host.InScope(script)
	request.Timeout = quickTimeout
	result, err := d.host.Conn.Run(ctx, request)
	if err == nil && result.Status != 0 {
		err = errors.New(strings.TrimSpace(result.Stderr))
	}
	if err == nil && result.Truncated {
		err = ssh.ErrTruncated
	}
	var content []byte
	if err == nil {
		content, err = base64.StdEncoding.DecodeString(result.Stdout)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the copy of %s: %w", filePath, err)
	}
	return content, nil
}
