package provider

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/systemd/unitfile"
)

// unitArguments are those that rolling_unit and a group's unit block share.
func unitArguments() attributes {
	return attributes{
		"name": schema.StringAttribute{Required: true, MarkdownDescription: "The unit's name, such as `web.service`, `backup.timer` or `web@blue.service`, " +
			"or that of a Quadlet file, such as `web.container`."},
		"content":  schema.StringAttribute{Required: true, MarkdownDescription: "The unit file, up to 1 MiB."},
		"drop_ins": mapArg("Drop-in files by name, such as `\"10-limits.conf\"`. Drop-ins that others put there are left alone. Default: none."),
		"on_change": textArg("How a running unit takes up new files: `\"restart\"`, `\"reload\"`, `\"none\"` (it is only started if it is stopped), or " +
			"`\"overlap\"` (new slices start, and then the old ones stop). A change between the first three touches no host. Default: `\"restart\"`."),
		"slices": numberArg("How many copies to run on each host, from 1 to 64, as numbered instances: `web.service` runs as `web@1.service` and so on. " +
			"Default: `1` with `overlap` or a name such as `web@.service`, and otherwise the unit runs under its own name."),
		"enabled": flagArg("Start the unit at boot. A change restarts nothing. With `false` and `on_change = \"none\"` the unit is only installed, " +
			"as for a service that a timer or a socket starts. Default: `true`."),
		"scope":    textArg("`\"system\"`, or `\"user\"` for a unit of the login user, which needs no sudo. Default: `\"system\"`."),
		"triggers": mapArg("Any values. A change rolls the unit. Default: none."),
	}
}

func fileBlock() schema.Block {
	writeOnly := textArg("Content that is kept out of the state and the plan. A change to it rolls nothing: change `content_wo_version` for that. Needs Terraform or OpenTofu 1.11. Default: none.")
	writeOnly.WriteOnly, writeOnly.Sensitive = true, true
	return repeatedBlock("A further file that belongs to the unit. A change rolls like a change of `content`. One of `content`, `source` and `content_wo` is required. "+
		"A unit can have 100 files, of 1 MiB each and 8 MiB in all.", attributes{
		"path":               schema.StringAttribute{Required: true, MarkdownDescription: "An absolute path. A file that was there before is put back when the unit lets go of the path."},
		"content":            textArg("The file's text. One of this, `source` and `content_wo` is required."),
		"source":             textArg("The path of a local file to copy, which may be binary. It is read at plan time and again at apply, which stops before any change if the two differ. Default: none."),
		"content_wo":         writeOnly,
		"content_wo_version": textArg("Stands for `content_wo`, and is required with it."),
		"mode":               textArg("In octal. Default: `\"0644\"`, or `\"0600\"` with `content_wo`."),
		"owner":              textArg("A user's name or id. Default: root, or the login user with `scope = \"user\"`."),
		"group":              textArg("A group's name or id. Default: that of root, or of the login user."),
		"validate":           textArg("A command that must accept the staged copy before anything stops, such as `\"haproxy -c -f %s\"`. `%s` is the copy's path, and `%%` a percent sign. Default: none."),
	}, nil)
}

// phase is when a configuration is read, which decides what to do with local files and write-only values.
type phase int

const (
	// fromState is for a state, as the files may have changed or gone since it was applied.
	fromState phase = iota
	// validating is for validation, when the files need not exist yet.
	validating
	// planning is for a plan, from which ignore_changes can hide write-only values.
	planning
	applying
)

// readUnit reads the shared arguments, and what [X-Fleet] selects.
func readUnit(v value, during phase) (systemd.Unit, unitfile.Match) {
	u := systemd.Unit{
		Name: v.get("name").text(), Content: v.get("content").text(), DropIns: v.get("drop_ins").texts(), Triggers: v.get("triggers").texts(),
		Slices: v.get("slices").integer(0, 1, systemd.MaxSlices), User: v.get("scope").choice("system", "system", "user") == "user",
		Handling: systemd.Handling{
			OnChange: systemd.OnChange(v.get("on_change").choice("restart", "restart", "reload", "none", "overlap")),
			Disabled: !v.get("enabled").flag(true),
		},
	}
	for name, dropIn := range v.get("drop_ins").entries() {
		v.get("drop_ins").fail(systemd.CheckDropInName(name))
		if file, ok := parseUnitFile(dropIn); ok && file.Has("X-Fleet") {
			dropIn.errorQuietly("[X-Fleet] is read only in the unit's own content. Move it there.")
		}
	}
	readFiles(v.get("file"), &u, during)
	file, parsed := parseUnitFile(v.get("content"))
	if !v.get("name").present() {
		return u, nil
	}
	name, err := unitfile.ParseName(u.Name)
	if v.get("name").fail(err); err != nil {
		return u, nil
	}
	if name.Bare() || u.Handling.OnChange == systemd.Overlap {
		u.Slices = max(1, u.Slices)
	}
	checkUnitKind(v, u, name, file)
	if !parsed {
		return u, nil
	}
	if v.get("slices").known() && v.get("on_change").known() {
		v.get("content").failQuietly(u.CheckNames())
	}
	match, err := unitfile.Fleet(name, file)
	v.get("content").failQuietly(err)
	return u, match
}

func parseUnitFile(v value) (unitfile.File, bool) {
	if !v.present() || !checkFileSize(v, len(v.text())) {
		return unitfile.File{}, false
	}
	file, err := unitfile.Parse(v.text())
	v.failQuietly(err)
	return file, err == nil
}

func checkFileSize(v value, size int) bool {
	if size > systemd.MaxFileSize {
		v.errorQuietly("It is larger than 1 MiB (%d bytes), the limit for a file. Put it in the image, or let the unit download it.", systemd.MaxFileSize)
	}
	return size <= systemd.MaxFileSize
}

// checkUnitKind refuses arguments that this kind of unit could not follow.
func checkUnitKind(v value, u systemd.Unit, name unitfile.Name, file unitfile.File) {
	service := name.Suffix == "service" || name.Suffix == "container"
	sliced := v.get("slices")
	if !sliced.present() {
		sliced = v.get("on_change")
	}
	switch {
	case u.Slices > 0 && name.Instance != "":
		sliced.errorf("Slices are instances, and %s is one already. Name the unit %s, or remove this.", u.Name, name.WithInstance(""))
	case u.Slices > 0 && !service && (!name.Bare() || u.Handling.OnChange == systemd.Overlap):
		sliced.errorf("Only a service or a container can run as slices, and this is a .%s. Remove this.", name.Suffix)
	case u.Handling.OnChange == systemd.Reload && !service && name.Suffix != "mount":
		v.get("on_change").errorf(`systemd cannot reload a .%s. Use "restart" or "none".`, name.Suffix)
	case name.Quadlet() && u.Handling.Disabled && file.Has("Install"):
		v.get("enabled").errorf("A Quadlet starts at boot whenever it has an [Install] section. Remove that section, or this.")
	}
	for _, own := range u.Paths("~")[:1+len(u.DropIns)] {
		if slices.ContainsFunc(u.Files, func(f systemd.File) bool { return f.Path == own }) {
			v.get("file").errorQuietly("%s is the unit's own file or one of its drop-ins. Remove that block.", own)
		}
	}
}

func readFiles(v value, u *systemd.Unit, during phase) {
	const mostBytes = 8 << 20
	if n := len(v.items()) + len(u.DropIns); n > systemd.MaxFiles {
		v.errorQuietly("The unit has %d files and drop-ins. Use at most %d.", n, systemd.MaxFiles)
		return
	}
	total, byPath := len(u.Content), map[string]systemd.File{}
	for _, text := range u.DropIns {
		total += len(text)
	}
	for _, block := range v.items() {
		f := readFile(block, during)
		if _, twice := byPath[f.Path]; twice && f.Path != "" {
			block.get("path").errorf("Two file blocks have the path %q. Remove one.", f.Path)
		}
		byPath[f.Path], total = f, total+len(f.Content)+len(f.Secret)
		if validator := block.get("validate"); validator.present() {
			if !strings.Contains(validator.word(), "%s") && !strings.Contains(validator.text(), "ROLLING_FILE") {
				validator.errorf("It has no %%s, so it would not look at the staged copy. Put %%s where the file's path goes.")
			}
			if u.Handling.Validators == nil {
				u.Handling.Validators = map[string]string{}
			}
			u.Handling.Validators[f.Path] = validator.text()
		}
	}
	if total > mostBytes {
		v.errorQuietly("The unit's files have %d bytes in all, and the limit is 8 MiB. Put the large ones in the image, or let the unit download them.", total)
	}
	for _, at := range slices.Sorted(maps.Keys(byPath)) {
		u.Files = append(u.Files, byPath[at])
		for dir := path.Dir(at); len(dir) > 1; dir = path.Dir(dir) {
			if _, isFile := byPath[dir]; isFile {
				v.errorQuietly("%q cannot be both a file and a directory on the way to %q. Change one of the paths.", dir, at)
			}
		}
	}
}

func readFile(v value, during phase) systemd.File {
	v.oneOf(during == planning, "content", "source", "content_wo")
	content, source, writeOnly, version := v.get("content"), v.get("source"), v.get("content_wo"), v.get("content_wo_version")
	f := systemd.File{Path: readPath(v.get("path")), Version: version.word(), Owner: readAccount(v.get("owner")), Group: readAccount(v.get("group"))}
	switch {
	case writeOnly.present() && version.absent():
		writeOnly.errorQuietly("It needs content_wo_version, whose change is what rolls the unit. Add content_wo_version = 1.")
	case writeOnly.absent() && version.present() && during != planning:
		version.errorf("It stands for content_wo, which is not set. Set that, or use triggers.")
	}
	f.Mode = readMode(v.get("mode"), !version.absent())
	switch {
	case writeOnly.present() && checkFileSize(writeOnly, len(writeOnly.text())):
		f.Secret = append([]byte{}, writeOnly.text()...)
	case content.present() && checkFileSize(content, len(content.text())):
		f.Content = []byte(content.text())
	case source.present() && during != fromState:
		f.Content = readSource(source, during)
	}
	return f
}

func readPath(v value) string {
	const longestName, longest = 255, 1024
	text := v.text()
	switch {
	case !v.present():
	case !strings.HasPrefix(text, "/"):
		v.errorf("%q is a relative path. Write it from the root, as in /etc/web.conf.", text)
	case strings.HasSuffix(text, "/"):
		v.errorf("%q names a directory. Add the file's name.", text)
	case strings.ContainsRune(text, 0):
		v.errorf("It has a NUL character, which no path can have. Remove that.")
	case text != path.Clean(text):
		v.errorf("%q is not in its plain form. Write it as %q.", text, path.Clean(text))
	case len(text) > longest || slices.ContainsFunc(strings.Split(text, "/"), func(name string) bool { return len(name) > longestName }):
		v.errorf("It is too long. Use at most %d bytes, and %d for each name.", longest, longestName)
	case strings.HasPrefix(text+"/", systemd.StateDirectory+"/"):
		v.errorf("%s holds the provider's own records. Choose another place.", systemd.StateDirectory)
	}
	return text
}

var accountPattern = regexp.MustCompile(`^[^\s:/]+$`)

func readAccount(v value) string {
	if v.present() && !accountPattern.MatchString(v.text()) {
		v.errorf("%q is not a name or an id. Give the user in owner and the group in group.", v.text())
	}
	return v.text()
}

func readMode(v value, secret bool) uint32 {
	mode, err := strconv.ParseUint(v.text(), 8, 12)
	switch {
	case v.present() && (err != nil || len(v.text()) < 3):
		v.errorf(`%q is not a mode. Write it in octal, as "0644".`, v.text())
	case v.present():
		return uint32(mode)
	case secret:
		return 0o600
	}
	return 0o644
}

func readSource(v value, during phase) []byte {
	info, err := os.Stat(v.word())
	switch {
	case errors.Is(err, fs.ErrNotExist) && during == validating:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		v.errorf("There is no file %q. A relative path starts at the working directory, so write it as \"${path.module}/...\". For a file that this apply makes, use content.", v.text())
		return nil
	case err == nil && !info.Mode().IsRegular():
		v.errorf("%q is not a regular file. Give a file block for each file.", v.text())
		return nil
	}
	var data []byte
	file, err := os.Open(v.text())
	if err == nil {
		defer func() { _ = file.Close() }()
		data, err = io.ReadAll(io.LimitReader(file, systemd.MaxFileSize+1))
	}
	if v.fail(err); !checkFileSize(v, len(data)) {
		return nil
	}
	return data
}

// withStoredFiles gives a unit from a state the content that its sources had.
func withStoredFiles(u, stored systemd.Unit) systemd.Unit {
	if stored.Name == u.Name {
		u.Files = stored.Files
	}
	return u
}
