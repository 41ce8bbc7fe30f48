package systemd

import (
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// A reload only tells the running process to read its configuration again. What
// systemd or Podman gave that process when it started stays as it was (P3).

// liveSettings are the settings that systemd reads anew each time that it needs them.
var liveSettings = []string{
	"ExecReload", "ExecStop", "ExecStopPost", "ReloadSignal",
	"Restart", "RestartSec", "RestartSteps", "RestartMaxDelaySec", "RestartMode",
	"RestartPreventExitStatus", "RestartForceExitStatus", "SuccessExitStatus",
	"TimeoutSec", "TimeoutStartSec", "TimeoutStopSec", "TimeoutAbortSec",
	"KillMode", "KillSignal", "RestartKillSignal", "FinalKillSignal", "SendSIGKILL", "SendSIGHUP",
	"StartLimitInterval", "StartLimitBurst",
}

// startInputs holds all that a process gets only at its start.
// A key is a setting such as "User=", the path of a file, or the name of a companion.
func (u Unit) startInputs() map[string][]string {
	inputs := map[string][]string{}
	for _, setting := range u.settings() {
		ignored := setting.Section == "Unit" || setting.Section == "Install" || strings.HasPrefix(setting.Section, "X-")
		if ignored || slices.Contains(liveSettings, setting.Key) {
			continue
		}
		inputs[setting.Key+"="] = append(inputs[setting.Key+"="], setting.Value)
		for _, f := range u.Files {
			if opensAtStart(setting, f.Path) {
				inputs[f.Path] = []string{f.identity()}
			}
		}
	}
	for _, f := range u.Files {
		if f.forSystemd() && strings.Contains(f.Path, "/"+u.fileName().String()+".d/") {
			inputs[f.Path] = []string{f.identity()}
		}
	}
	for name, content := range u.Companions {
		inputs[name] = []string{content}
	}
	return inputs
}

// opensAtStart reports a file that systemd or Podman itself opens: the program, or a file that is named
// as in EnvironmentFile=, BindReadOnlyPaths= or Volume=. The program's arguments and variables are its own to read.
func opensAtStart(setting unitfile.Setting, path string) bool {
	switch {
	case setting.Key == "ExecStart":
		// These two are arguments of `podman run` and `docker run`.
		mounted := strings.Contains(setting.Value, path+":")
		envFile := strings.Contains(strings.ReplaceAll(setting.Value, "=", " "), "--env-file "+path)
		return mounted || envFile || programOf(setting.Value) == path
	case strings.HasPrefix(setting.Key, "Exec") || setting.Key == "Environment":
		return false
	}
	return slices.ContainsFunc(unitfile.Words(setting.Value), func(word string) bool {
		names := strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(":,=", r) })
		return slices.ContainsFunc(names, func(name string) bool { return strings.TrimLeft(name, "-+") == path })
	})
}

// programOf is the program of a command line, less the prefixes that systemd allows.
func programOf(commandLine string) string {
	words := unitfile.Words(commandLine)
	if len(words) == 0 {
		return ""
	}
	return strings.TrimLeft(words[0], "@-:+!|")
}

// StartDigest covers all that a reload cannot deliver: a change between two revisions with different digests needs a restart.
// The digest is "" for a unit whose content is not known.
func (u Unit) StartDigest() string {
	if !u.Known() {
		return ""
	}
	return revision.Digest("launch/1", u.startInputs(), 12)
}

// WhyRestart says what a reload could not deliver on the way from another revision, which may lack its content.
func (u Unit) WhyRestart(from Unit) string {
	before, after := from.startInputs(), u.startInputs()
	names := union(slices.Sorted(maps.Keys(after)), slices.Sorted(maps.Keys(before)))
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Equal(before[name], after[name]) })
	switch {
	case from.Name != u.Name || (from.Slices == 0) != (u.Slices == 0):
		return "Under another name it is another process"
	case u.Handling.OnChange == Overlap:
		return "The slices cannot overlap while a companion changes"
	case u.Handling.OnChangeFor(Update{From: from, To: u}) == Restart:
		return `A file that changes has on_change = "restart"`
	case !from.Known() || len(names) == 0:
		return "A reload cannot give the running process the unit's settings"
	default:
		return "A reload cannot deliver the change of " + strings.Join(names, ", ")
	}
}

// Seamless reports whether a host goes on serving while it moves to the unit from another.
func (u Unit) Seamless(from Unit) bool {
	return u.ForUpdate(Update{From: from}).SeamlessFrom(from, from.StartDigest())
}

// SeamlessFrom is [Unit.Seamless] where the other unit's [Unit.StartDigest] may come from the host.
func (u Unit) SeamlessFrom(from Unit, startDigest string) bool {
	// Under another name it is another process.
	sameProcess := u.Name == from.Name && (u.Slices == 0) == (from.Slices == 0)
	switch u.Handling.OnChange {
	case Overlap:
		// Both sets of slices would need a companion that is being restarted.
		return !from.Known() || maps.Equal(u.Companions, from.Companions)
	case Reload:
		return sameProcess && startDigest == u.StartDigest()
	case None:
		return sameProcess
	case Restart:
	}
	return false
}

// effectiveMode returns the mode, or [Restart] if that mode cannot bring the running units to next.
func effectiveMode(mode OnChange, next install, running []install) OnChange {
	if mode == Reload && next.Packaged && len(running) == 0 {
		// The package may have started the unit since the host was inspected.
		return Restart
	}
	for _, old := range running {
		switch {
		case mode == Reload && (old.StartDigest == "" || old.StartDigest != next.StartDigest):
			return Restart
		case mode == Overlap && old.Revision != Unmanaged && old.CompanionsDigest != next.CompanionsDigest:
			return Restart
		case mode == Overlap && old.Revision == Unmanaged && next.hasNetwork():
			// The takeover makes the network anew, which stops the old containers.
			return Restart
		}
	}
	return mode
}
