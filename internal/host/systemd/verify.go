package systemd

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
)

// quadletServiceName is the name under which verify_quadlet reads the nth of [Unit.withCompanions].
func quadletServiceName(n int) string { return fmt.Sprintf("rolling-quadlet-%d.service", n) }

// verification has systemd and Podman's generator read a staged unit. findings.go judges what they print.
type verification struct {
	unit     Unit
	home     string
	siblings []Unit
	// proven are revisions that have served. A setting that systemd also ignores in them gives only a warning.
	proven []Unit
}

// run appends the calls that print the findings, and then an exit status.
// Leaving are the installed files that the unit no longer has.
func (v verification) run(s *scripts.Script, leaving []string, sameDependencies bool) {
	// An empty file hides the installed drop-in that is about to go.
	for _, old := range leaving {
		if path.Dir(old) == v.unit.unitPath(v.home)+".d" {
			s.Call("stage_text", old, "")
		}
	}
	if file := v.unit.unitPath(v.home); v.unit.Packaged {
		s.Call("stage_host_unit", file, slices.Contains(leaving, file))
	}
	parts := v.unit.withCompanions()
	if i := slices.IndexFunc(parts, func(part Unit) bool { return part.fileName().Quadlet() }); i >= 0 {
		v.generate(s, path.Dir(parts[i].unitPath(v.home)))
	}
	for n, part := range parts {
		file := part.unitPath(v.home)
		if part.fileName().Quadlet() {
			s.Call("verify_quadlet", file, quadletServiceName(n))
			continue
		}
		if sameDependencies && strings.HasSuffix(v.unit.Name, ".service") {
			s.Call("skip_default_dependencies", file)
		}
		s.Call("verify_unit", file)
	}
	s.Call("print_verify_status")
}

// generate runs Podman's generator on the staged Quadlets, the siblings' Quadlets, and the host's own Quadlets in dir.
func (v verification) generate(s *scripts.Script, dir string) {
	for _, sibling := range v.siblings {
		for _, f := range sibling.unitFiles(v.home) {
			if name, found := strings.CutPrefix(f.Path, dir+"/"); found {
				s.Call("stage_text", "/.siblings/"+name, string(f.Content))
			}
		}
	}
	s.Call("generate_quadlets", dir, generatorMark)
}

// generatorMark starts each line of the generator's complaints.
const generatorMark = "generator: "
