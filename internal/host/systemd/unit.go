// Package systemd changes one host, and keeps the records of those changes under /var/lib/rolling.
//
//   - [Deployment] installs a [Unit] and its files, for a rolling_unit.
//   - [Set] and [Move] do that for all the unit blocks on a member of a rolling_group.
//   - [Workload] sets the images of an installed unit, for a rolling_release.
//   - [Upgrade] runs the script of a rolling_host_upgrade.
//
// Hosts need sshd, a POSIX shell, coreutils, flock, cmp and systemd.
package systemd

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// Limits on what is sent to each host.
const (
	MaxFileSize = 1 << 20
	MaxFiles    = 100
	MaxSlices   = 64
)

// Unit is what a host runs. Its JSON form is stored in private state, and goes
// into the revision: fields keep their names, and a new field defaults to zero (P7).
type Unit struct {
	Name    string            `json:"name"`
	Content string            `json:"content"`
	DropIns map[string]string `json:"drop_ins,omitempty"`
	// Packaged is set for a unit with no content, whose file is the host's own.
	Packaged bool `json:"packaged,omitempty"`
	// Companions holds the content of further units by name. They change together with the unit.
	Companions map[string]string `json:"companions,omitempty"`
	// Files are sorted by path.
	Files []File `json:"files,omitempty"`
	// Slices is the number of instances, or 0 if the unit runs under its own name.
	Slices   int               `json:"slices,omitempty"`
	User     bool              `json:"user,omitempty"`
	Triggers map[string]string `json:"triggers,omitempty"`
	// Prepare is a script that runs on each host before the files are staged.
	Prepare string `json:"prepare,omitempty"`

	// Handling is how the unit is changed. It is no part of the revision.
	Handling Handling `json:"handling,omitzero"`
	// Withheld is set if source files have a digest in place of their content. It holds the revision,
	// which cannot be computed without that content.
	Withheld string `json:"withheld,omitempty"`
}

// File is a further file that belongs to the unit.
type File struct {
	Path    string `json:"path"`
	Content []byte `json:"content,omitempty"`
	// Digest stands for the content of a source file in a stored copy.
	Digest string `json:"digest,omitempty"`
	// SHA256 is the digest of an artifact, which never has a Content.
	SHA256 string `json:"sha256,omitempty"`
	// Secret is write-only content. Only its Version is stored (P10), which is "" for any other file.
	Secret  []byte `json:"-"`
	Version string `json:"version,omitempty"`
	// ByHost and SecretByHost stand in for Content and Secret, by the host's key, until [Unit.For] picks one host's.
	ByHost       map[string][]byte `json:"by_host,omitzero"`
	SecretByHost map[string][]byte `json:"-"`
	Mode         uint32            `json:"mode"`
	Owner        string            `json:"owner,omitempty"`
	Group        string            `json:"group,omitempty"`
}

// Handling is how a unit is changed.
type Handling struct {
	OnChange OnChange `json:"on_change,omitempty"`
	Disabled bool     `json:"disabled,omitempty"`
	// FileOnChange holds the mode of each file that has its own, by path.
	FileOnChange map[string]OnChange `json:"file_on_change,omitempty"`
	// Validate is a command that must accept the new files in their places.
	Validate string `json:"validate,omitempty"`
	// Validators holds a command for some of the files, by path.
	Validators map[string]string `json:"validators,omitempty"`
	// Modes holds a rule for each file that was given no mode, by path.
	Modes map[string]ModeRule `json:"modes,omitempty"`
	// HostRevisions holds the revision of each host by its key, if the unit [Unit.VariesByHost].
	HostRevisions map[string]string `json:"host_revisions,omitempty"`
	// Sources are the paths of the files whose content must stay out of the state.
	Sources []string `json:"sources,omitempty"`
	// Origins holds the origin of each artifact, by path.
	Origins map[string]Origin `json:"origins,omitempty"`
}

// OnChange is how a running unit is made to use new files.
type OnChange string

// The values of on_change.
const (
	Restart OnChange = "restart"
	Reload  OnChange = "reload"
	None    OnChange = "none"
	Overlap OnChange = "overlap"
)

// Revision identifies what the unit is.
func (u Unit) Revision() string {
	if u.Withheld != "" {
		return u.Withheld
	}
	u.Handling = Handling{}
	return revision.Digest("rolling_unit/1", u, 12)
}

// WriteOnly reports whether a stored copy of the unit lacks some content.
func (u Unit) WriteOnly() bool {
	return slices.ContainsFunc(u.Files, func(f File) bool { return f.Version != "" })
}

// parsedName is the name as configured.
func (u Unit) parsedName() unitfile.Name {
	name, _ := unitfile.ParseName(u.Name) // The provider has validated the name.
	return name
}

// fileName is the name of the unit's file, which for slices is a template.
func (u Unit) fileName() unitfile.Name {
	name := u.parsedName()
	// Podman generates an instance such as web@blue only from its template, web@.container.
	if u.Slices > 0 || (name.Quadlet() && name.Template) {
		return name.WithInstance("")
	}
	return name
}

// parsed holds the unit file, then its drop-ins in order.
func (u Unit) parsed() []unitfile.File {
	main, _ := unitfile.Parse(u.Content) // The provider has validated the content.
	files := []unitfile.File{main}
	for _, name := range slices.Sorted(maps.Keys(u.DropIns)) {
		if dropIn, err := unitfile.Parse(u.DropIns[name]); err == nil {
			files = append(files, dropIn)
		}
	}
	return files
}

// settings lists the settings of the unit file, then those of its drop-ins.
func (u Unit) settings() []unitfile.Setting { return unitfile.All(u.parsed()...) }

// dependencyDigest covers all that relates the unit to other units: its name, and its [Unit] and [Install]
// sections. It is "" if the unit has a companion, or a file in systemd's directories, which could add dependencies.
func (u Unit) dependencyDigest() string {
	if len(u.Companions) > 0 || slices.ContainsFunc(u.Files, File.forSystemd) {
		return ""
	}
	parts := []any{u.fileName().String(), slices.Sorted(maps.Keys(u.DropIns))}
	if u.Packaged {
		parts = append(parts, "packaged")
	}
	for _, file := range u.parsed() {
		parts = append(parts, file.Settings("Unit"), file.Settings("Install"))
	}
	return revision.Digest("ties/1", parts, 12)
}

var wantedByPattern = regexp.MustCompile(`^WantedBy=[\w.\- ]+$`)

// links lists the symbolic links that enabling the instance makes.
// It is nil if [Install] is not known, or has any other line than a plain WantedBy=, such as Alias=.
func (u Unit) links(home, instance string) []string {
	if u.Packaged {
		return nil
	}
	var links []string
	for _, file := range u.parsed() {
		for _, setting := range file.Settings("Install") {
			if !wantedByPattern.MatchString(setting) {
				return nil
			}
			for _, target := range strings.Fields(strings.TrimPrefix(setting, "WantedBy=")) {
				links = append(links, path.Join(path.Dir(u.unitPath(home)), target+".wants", instance))
			}
		}
	}
	return links
}

// forSystemd reports a file that systemd or Podman may parse.
func (f File) forSystemd() bool { return strings.Contains(f.Path, "/systemd/") }

// instances names the systemd units to run. Slices get the lowest numbers that are not taken:
// two slices of web.service are web@3.service and web@4.service while web@1 and web@2 are taken.
func (u Unit) instances(taken []string) []string {
	name, file := u.parsedName(), u.parsed()[0]
	if u.Slices == 0 {
		return []string{name.Unit(file)}
	}
	var names []string
	for n := 1; len(names) < u.Slices && n <= u.Slices+len(taken); n++ {
		if instance := name.WithInstance(strconv.Itoa(n)).Unit(file); !slices.Contains(taken, instance) {
			names = append(names, instance)
		}
	}
	return names
}

// displaced names the systemd units that may run before the provider manages this unit:
// its own instances, and for slices such as web@1.service also the plain web.service.
func (u Unit) displaced() []string {
	names := u.instances(nil)
	if name := u.parsedName(); u.Slices > 0 && !name.Template {
		names = append(names, name.Unit(u.parsed()[0]))
	}
	return names
}

// Dormant reports that the unit is only installed, for something else to start.
func (u Unit) Dormant() bool { return u.Handling.OnChange == None && u.Handling.Disabled }

// unitPath is where the unit's file goes. Home matters only for a user's unit.
func (u Unit) unitPath(home string) string {
	base, dir := "/etc", "systemd/system"
	if u.User {
		base, dir = path.Join(home, ".config"), "systemd/user"
	}
	if u.fileName().Quadlet() {
		dir = "containers/systemd"
	}
	return path.Join(base, dir, u.fileName().String())
}

// unitFiles lists the unit's file, its drop-ins and its companions' files.
func (u Unit) unitFiles(home string) []File {
	var files []File
	add := func(path, content string) {
		// Podman refuses a Quadlet with a byte order mark, and systemd misreads any mark but the first.
		files = append(files, File{Path: path, Content: []byte(textfile.DecodeJoined(content)), Mode: 0o644})
	}
	for _, part := range u.withCompanions() {
		main := part.unitPath(home)
		if !part.Packaged {
			add(main, part.Content)
		}
		for _, name := range slices.Sorted(maps.Keys(part.DropIns)) {
			add(path.Join(main+".d", name), part.DropIns[name])
		}
	}
	return files
}

func (u Unit) allFiles(home string) []File { return append(u.unitFiles(home), u.Files...) }

// Paths lists every file that the unit puts on a host.
func (u Unit) Paths(home string) []string {
	var paths []string
	for _, f := range u.allFiles(home) {
		paths = append(paths, f.Path)
	}
	return paths
}

// CheckNames reports a Quadlet whose ServiceName= gives no usable unit.
func (u Unit) CheckNames() error {
	names := u.instances(nil)
	for i, name := range names {
		if _, err := unitfile.ParseName(name); err != nil {
			return err
		}
		if slices.Index(names, name) != i {
			return errors.New("its ServiceName= would give every slice the same name; end it with @, or remove it")
		}
	}
	return nil
}

func (h Handling) onChange() OnChange { return cmp.Or(h.OnChange, Restart) }

// RefusesStop reports a unit that systemd lets nobody stop or restart.
func (u Unit) RefusesStop() bool { return unitfile.Flag("Unit", "RefuseManualStop", u.parsed()...) }

// RefusesStart reports a unit that only another unit may start.
func (u Unit) RefusesStart() bool { return unitfile.Flag("Unit", "RefuseManualStart", u.parsed()...) }
