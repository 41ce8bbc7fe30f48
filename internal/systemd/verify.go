package systemd

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// analyzeScript has a way round for names with a colon: from version 250 on,
// systemd-analyze reads its argument as FILE:NAME. --recursive-errors=no would take
// a quarter of the time, but misses what the host's own drop-ins and mounts break.
const analyzeScript = `
analyze() { systemd-analyze "$scope" --man=no verify "$1" 2>&1 8>&- || status=$?; }
if ! command -v systemd-analyze >/dev/null; then
	:
elif [ "${main#*:}" = "$main" ] || [ "$(systemd-analyze --version | { read -r _ version _ && echo "${version%%[!0-9]*}"; })" -lt 250 ]; then
	analyze "$stage$main"
else
	cp "$stage$main" "$stage/.unit"
	export SYSTEMD_UNIT_PATH="$stage${main%/*}:"
	analyze "$stage/.unit:${main##*/}"
	rm "$stage/.unit"
fi`

// noDefaultsScript hides a service's default dependencies, which bring in the whole early
// boot and take three quarters of the time. Only [Unit] sections can be at odds with them,
// so an update that keeps the service's own brings no fault that this would hide.
const noDefaultsScript = `
mkdir -p "$stage/.verify/${main##*/}.d"
printf '[Unit]\nDefaultDependencies=no\n' >"$stage/.verify/${main##*/}.d/rolling.conf"
export SYSTEMD_UNIT_PATH="$stage/.verify:"`

const findGenerator = `
for generator in /usr/lib/systemd/system-generators/podman-system-generator /usr/local/lib/systemd/system-generators/podman-system-generator ""; do
	[ -x "$generator" ] && break
done
[ -n "$generator" ] || fail "a Quadlet needs Podman 4.4 or later, and the host has no podman-system-generator"
[ "$scope" = --user ] && user=-user || user=`

// verify prints what systemd, or Podman's generator, makes of the staged unit, then its exit status.
func (s *script) verify(u Unit, home string, leaving []string, sameTies bool) {
	s.add(`main=%s`, u.unitPath(home))
	// An empty file hides the installed drop-in that is about to go.
	for _, old := range leaving {
		if path.Dir(old) == u.unitPath(home)+".d" {
			s.add(`mkdir -p "$stage$main.d" && : >"$stage"%s`, old)
		}
	}
	s.line(`status=0`)
	if u.fileName().Quadlet() {
		s.line(findGenerator + `
QUADLET_UNIT_DIRS=$stage${main%/*}:${main%/*} "$generator" -dryrun $user >"$stage/.out" 2>"$stage/.err" 8>&- || :
grep '^---.*---$' "$stage/.out" || :
cat "$stage/.err"
rm -f "$stage/.out" "$stage/.err"`)
	} else {
		if sameTies && strings.HasSuffix(u.Name, ".service") {
			s.line(noDefaultsScript)
		}
		s.line(analyzeScript)
	}
	s.line(`echo "$status"`)
}

// coming lists the files and units that verification cannot see yet.
func coming(home string, units []Unit) []string {
	var names []string
	for _, u := range units {
		for _, p := range u.Paths(home) {
			names = append(names, p, path.Base(p))
		}
		names = append(names, u.instances(nil)...)
	}
	return names
}

var (
	// systemd-analyze gives its findings only as text.
	missingPattern = regexp.MustCompile(`Command (.+) is not executable|Unit (\S+) not found|service (\S+) not loaded`)
	fatalPattern   = regexp.MustCompile(`Refusing|bad unit file setting|bad-setting|is masked`)
	stagePattern   = regexp.MustCompile(`/\S*/rolling/units/[^/]+/files-[0-9a-f]+`)
)

// judgeVerification excuses complaints about what the same change installs.
func judgeVerification(u Unit, output string, coming []string) (warnings []string, err error) {
	lines := strings.Split(strings.TrimSpace(stagePattern.ReplaceAllString(output, "")), "\n")
	failed, lines := lines[len(lines)-1] != "0", lines[:len(lines)-1]
	name := u.fileName()
	if name.Quadlet() {
		generated := "---" + name.Unit(u.parsed()[0]) + "---"
		if slices.Contains(lines, generated) {
			return nil, nil
		}
		lines = slices.DeleteFunc(lines, func(line string) bool {
			return !strings.Contains(line, name.String()) || strings.Contains(line, "Loading source")
		})
		return nil, &rolling.OutputError{Err: fmt.Errorf("Podman's generator refuses %s", name), Output: strings.Join(u.quotable(lines), "\n")} //nolint:staticcheck // A name.
	}
	var complaints []string
	excused, fatal := false, false
	for _, line := range lines {
		missing := missingPattern.FindStringSubmatch(line)
		switch {
		case missing != nil && slices.Contains(coming, strings.Join(missing[1:], "")):
			excused = true
			continue
		case !strings.Contains(line, name.Prefix):
			// It is about some other unit on the host.
		case missing != nil || fatalPattern.MatchString(line):
			fatal = true
		case strings.Contains(line, "gnoring"):
			warnings = append(warnings, line)
		}
		complaints = append(complaints, line)
	}
	if failed && (fatal || !excused) {
		return nil, &rolling.OutputError{Err: fmt.Errorf("systemd-analyze verify refuses %s", name), Output: lastPart(strings.Join(u.quotable(complaints), "\n"))}
	}
	return u.quotable(warnings), nil
}

var placePattern = regexp.MustCompile(`^/\S+:\d+:`)

// quotable keeps only the places of findings if systemd or Podman parses a write-only file, as they quote what they dislike (P10).
func (u Unit) quotable(findings []string) []string {
	if !slices.ContainsFunc(u.Files, func(f File) bool { return f.Version != "" && f.forSystemd() }) {
		return findings
	}
	var places []string
	for _, finding := range findings {
		places = append(places, strings.TrimSpace(placePattern.FindString(finding)+" (withheld, as it could show write-only content)"))
	}
	return slices.Compact(places)
}
