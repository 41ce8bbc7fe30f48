package provider

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
)

// fileBlock takes the further arguments that only one kind of resource has.
func fileBlock(further attributes) schema.Block {
	return repeatedBlock("A further file that belongs to the unit. A change rolls like a change of `content`. "+
		"Exactly one argument must give the content, such as `content`, `source`, `url` or `content_wo`. A unit can have 100 files. "+
		"A `source` or a `url` can have 1 GiB, and text 1 MiB. Text and sources up to 1 MiB can have 8 MiB in all.", merged(attributes{
		"path":    requiredText("An absolute path. A file that was there before is put back when the unit lets go of the path."),
		"content": textArg("The file's text. Default: none."),
		"source": textArg("The path of a local file to copy, which may be binary: up to 1 GiB, or 1 MiB in a group. The state holds only its digest. " +
			"It is read at plan time and again at apply, which stops before any change if the two differ. Default: none."),
		"url": textArg("An `http` or `https` URL from which each host downloads the file with `curl`. Needs `sha256`. " +
			"Another URL for the same digest rolls nothing. Default: none."),
		"sha256": textArg("The file's SHA-256 digest, in hexadecimal. Required with `url`. " +
			"With `source`, a plan refuses a file that has another digest. Default: none."),
		"content_wo": writeOnlyArg("Content that is kept out of the state and the plan. A change to it rolls nothing: " +
			"change `content_wo_version` for that. Needs Terraform or OpenTofu 1.11. Default: none."),
		"content_wo_version": textArg("Stands for write-only content, and is required with it."),
		"mode": textArg("In octal. Default: that of the file that it replaces, or else `\"0755\"` for a program and `\"0644\"` for any other file. " +
			"With `content_wo`, or a `source` that not everyone may read, a mode that lets everyone read is cut down to its owner's part."),
		"owner": textArg("A user's name or id. Default: that of the file that it replaces, or else root, " +
			"or the login user with `scope = \"user\"`."),
		"group": textArg("A group's name or id. Default: that of the file that it replaces, or else that of root or of the login user."),
		"on_change": textArg("How the running unit takes up a change of this file: `\"restart\"`, `\"reload\"` or `\"none\"`. " +
			"Where several things change, the unit does the most that any of them asks for. Default: the unit's `on_change`."),
		"validate": textArg("A command that must accept the staged copy before anything stops, such as `\"haproxy -c -f %s\"`. " +
			"`%s` is the copy's path, and `%%` a percent sign. Default: none."),
	}, further), nil)
}

// readFiles adds the file blocks to the unit, sorted by path.
func readFiles(v value, u *systemd.Unit, during phase) {
	const mostBytes = 8 << 20
	if n := len(v.items()) + len(u.DropIns); n > systemd.MaxFiles {
		v.errorQuietly("The unit has %d files and drop-ins. Use at most %d.", n, systemd.MaxFiles)
		return
	}
	total := len(u.Content)
	for _, text := range u.DropIns {
		total += len(text)
	}
	for _, text := range u.Companions {
		total += len(text)
	}
	byPath := map[string]systemd.File{}
	for _, block := range v.items() {
		f := readFile(block, during)
		if origin := readOrigin(block, &f, during); origin != (systemd.Origin{}) {
			setEntry(&u.Handling.Origins, f.Path, origin)
		}
		if _, twice := byPath[f.Path]; twice && f.Path != "" {
			block.get("path").errorf("Two file blocks have the path %q. Remove one.", f.Path)
		}
		byPath[f.Path] = f
		total += len(f.Content) + len(f.Secret) + sizeByHost(f)
		readFileHandling(block, f.Path, &u.Handling)
	}
	if total > mostBytes {
		v.errorQuietly("The unit's files have %d bytes in all, and the limit is 8 MiB. Put some in the image, "+
			"or give them a url.", total)
	}
	for _, filePath := range slices.Sorted(maps.Keys(byPath)) {
		u.Files = append(u.Files, byPath[filePath])
		for dir := path.Dir(filePath); len(dir) > 1; dir = path.Dir(dir) {
			if _, isFile := byPath[dir]; isFile {
				v.errorQuietly("%q cannot be both a file and a directory on the way to %q. Change one of the paths.", dir, filePath)
			}
		}
	}
}

// readFileHandling reads what a file block says of how the file is installed.
func readFileHandling(v value, filePath string, handling *systemd.Handling) {
	if v.get("source").present() {
		handling.Sources = append(handling.Sources, filePath)
	}
	if v.get("mode").absent() {
		setEntry(&handling.Modes, filePath, modeRule(v))
	}
	if onChange := v.get("on_change"); onChange.present() {
		setEntry(&handling.FileOnChange, filePath, systemd.OnChange(onChange.choice("restart", "reload", "none")))
	}
	if validator := v.get("validate"); validator.present() {
		command := validator.nonEmpty()
		if !strings.Contains(command, "%s") && !strings.Contains(command, "ROLLING_FILE") {
			validator.errorf("It has no %%s, so it would not look at the staged copy. Put %%s where the file's path goes.")
		}
		setEntry(&handling.Validators, filePath, command)
	}
}

// setEntry makes the map at its first entry, so that a map with no entries stays nil.
func setEntry[V any](entries *map[string]V, key string, entry V) {
	if *entries == nil {
		*entries = map[string]V{}
	}
	(*entries)[key] = entry
}

func readFile(v value, during phase) systemd.File {
	// In a plan, ignore_changes can hide content_wo.
	contents := []string{"content", "source", "url", "content_wo"}
	hasHosts := v.has("content_by_host")
	if hasHosts {
		contents = append(contents, "content_by_host", "content_wo_by_host")
	}
	v.oneOf(during != planning, contents...)
	content := v.get("content")
	writeOnly, version := v.get("content_wo"), v.get("content_wo_version")
	f := systemd.File{
		Path:    readPath(v.get("path")),
		Version: version.nonEmpty(),
		Owner:   readAccount(v.get("owner")),
		Group:   readAccount(v.get("group")),
	}
	if hasHosts {
		f.ByHost = readByHost(v.get("content_by_host"))
		f.SecretByHost = readByHost(v.get("content_wo_by_host"))
		if writeOnly.absent() {
			writeOnly = v.get("content_wo_by_host")
		}
	}
	switch {
	case writeOnly.present() && version.absent():
		writeOnly.errorQuietly("It needs content_wo_version, whose change is what rolls the unit. Add content_wo_version = 1.")
	case writeOnly.absent() && version.present() && during != planning:
		version.errorf("It stands for content_wo, which is not set. Set that, or use triggers.")
	}
	f.Mode = readMode(v.get("mode"), !version.absent())
	switch {
	case f.SecretByHost == nil && writeOnly.present() && checkFileSize(writeOnly, len(writeOnly.text())):
		f.Secret = append([]byte{}, writeOnly.text()...)
	case content.present() && checkFileSize(content, len(content.text())):
		f.Content = []byte(content.text())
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
	case strings.HasPrefix(text+"/", host.StateDirectory+"/"):
		v.errorf("%s holds the provider's own records. Choose another path.", host.StateDirectory)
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

// readMode gives 0644 for a file with no mode, or 0600 for a secret. Such a file also gets a [modeRule].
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

// modeRule says how a file with no mode gets one on the host.
// A file is private if it is write-only, or if others may not read its source.
func modeRule(file value) systemd.ModeRule {
	const othersMayRead = 0o004
	info, err := os.Stat(file.get("source").text())
	if !file.get("content_wo_version").absent() || (err == nil && info.Mode()&othersMayRead == 0) {
		return systemd.Private
	}
	return systemd.KeepMode
}
