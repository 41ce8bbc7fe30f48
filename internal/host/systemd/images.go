package systemd

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// A rolling_release sets a unit's images in a drop-in. This file writes and reads that drop-in.

// Images holds image references by the [Variable] of their containers.
type Images map[string]string

// Variable is where a unit finds a container's image: UI_IMAGE for "ui".
func Variable(container string) string {
	return strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToUpper(container)) + "_IMAGE"
}

// With returns a copy with the changes made.
func (i Images) With(changes Images) Images {
	merged := Images{}
	maps.Copy(merged, i)
	maps.Copy(merged, changes)
	return merged
}

var containerPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,99}$`)

// CheckContainerName accepts the names that give a variable.
func CheckContainerName(name string) error {
	if !containerPattern.MatchString(name) {
		return fmt.Errorf(`%q cannot name a variable: start with a letter, and use up to 100 ASCII letters, digits and "_.-"`, name)
	}
	return nil
}

// releaseDropIn sorts after the usual names of drop-ins, and so overrides those drop-ins.
const releaseDropIn = "zz-rolling-release.conf"

// quadletImage is the name of a Quadlet's image among the released settings.
const quadletImage = "Image"

func releaseDropInOf(unitFile string) string { return path.Join(unitFile+".d", releaseDropIn) }

func releaseRecordOf(dropIn string) string { return revision.Digest("workload/1", dropIn, 16) }

var unitDirPattern = regexp.MustCompile(`/(systemd/(system|user)|containers/systemd)$`)

func isUnitFile(file string) bool { return unitDirPattern.MatchString(path.Dir(file)) }

// dropInText sets variables, or a Quadlet's image.
func dropInText(settings Images) string {
	const head = "# Written by a rolling_release. The next one overwrites it.\n"
	if image, found := settings[quadletImage]; found {
		return head + "[Container]\nImage=" + image + "\n"
	}
	text := head + "[Service]\n"
	for _, variable := range slices.Sorted(maps.Keys(settings)) {
		text += "Environment=" + variable + "=" + settings[variable] + "\n"
	}
	return text
}

// releasedImages is the reverse of [dropInText], for a unit that is no Quadlet.
func releasedImages(dropIn string) Images {
	images := Images{}
	for line := range strings.Lines(dropIn) {
		if setting, ok := strings.CutPrefix(strings.TrimSpace(line), "Environment="); ok {
			variable, ref, _ := strings.Cut(setting, "=")
			images[variable] = ref
		}
	}
	return images
}

var releasedPattern = regexp.MustCompile(`^(Image|[A-Z][A-Z0-9_]*_IMAGE)=([\w.:/@\[\]+-]+)$`)

// ParseReleased reads [Status.Released]. It accepts only images, as what one host reports is written to other hosts.
func ParseReleased(text string) Images {
	settings := Images{}
	for setting := range strings.FieldsSeq(text) {
		if match := releasedPattern.FindStringSubmatch(setting); match != nil {
			settings[match[1]] = match[2]
		}
	}
	return settings
}

// releaseDropIn is the path of the install's release drop-in, or "" for a unit whose file is the host's own.
func (i install) releaseDropIn() string {
	if i.unitFile() == "" {
		return ""
	}
	return releaseDropInOf(i.unitFile())
}

// writeImagesIfMissing writes the install's release drop-in, unless that file exists.
func writeImagesIfMissing(s *scripts.Script, i install, settings Images) {
	if len(settings) > 0 && i.unitFile() != "" {
		s.Call("write_if_missing", i.releaseDropIn(), dropInText(settings))
	}
}

// dropImages takes settings out of the install's release drop-in, so that the unit's own settings apply.
func dropImages(s *scripts.Script, i install, settings Images, names []string) {
	kept := maps.Clone(settings)
	maps.DeleteFunc(kept, func(name, _ string) bool { return slices.Contains(names, name) })
	switch {
	case len(kept) == len(settings):
		// The drop-in has none of the names.
	case len(kept) == 0:
		s.Call("remove_file", i.releaseDropIn())
	default:
		s.Call("write_public_file", i.releaseDropIn(), dropInText(kept))
	}
}

// Setting is the last value that the unit or its drop-ins give a variable, or a Quadlet's Image.
func (u Unit) Setting(name string) string {
	text := u.Content
	for _, dropIn := range slices.Sorted(maps.Keys(u.DropIns)) {
		text += "\n" + u.DropIns[dropIn]
	}
	// This matches NAME=VALUE in a line that is no comment, as in Environment="UI_IMAGE=ui:2".
	assignment := regexp.MustCompile(`(?m)^(?:[^#;\n].*[\s"'=])?` + regexp.QuoteMeta(name) + `="?([^\s"']*)`)
	value := ""
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		value = match[1]
	}
	return value
}

// KeepsDropIns reports whether the drop-ins of another revision still apply to the unit.
// A release's drop-in goes when the unit's file is given back.
func (u Unit) KeepsDropIns(from Unit) bool {
	givesFileBack := u.Packaged && !from.Packaged
	return u.unitPath("~") == from.unitPath("~") && !givesFileBack
}

// CheckDropInName refuses the name that releases use.
func CheckDropInName(name string) error {
	if name == releaseDropIn {
		return fmt.Errorf("%s is the drop-in that a rolling_release writes: choose another name", name)
	}
	return unitfile.CheckDropInName(name)
}
