// Package release holds what is particular to a rolling_release: it checks preconditions against
// what the hosts run, and moves the workloads to their images, with one rollout for each workload.
package release

import (
	// The parser of image names accepts only digests whose hash is linked in.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/distribution/reference"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Spec is a release's configuration, with its defaults applied.
type Spec struct {
	Workloads       []Workload
	SkipMismatches  bool
	SkipUnreachable bool
	Rollback        bool
	Cause           systemd.Cause
	Hooks           []hook.Hook
	Gates           gate.Config
	// Alarms and BakeTime are the whole release's, and so are in no workload's policy.
	Alarms   []rolling.Alarm
	BakeTime time.Duration
}

// Workload is one unit of a release.
type Workload struct {
	Name       string
	User       bool
	Hosts      map[string]host.Endpoint
	Containers []Container
	// Pull is the user's command, or "" to use the unit's runtime.
	Pull   string
	Check  health.Check
	Policy rolling.Policy
}

// Container is one image of a workload. Current is "" if the release expects no particular image.
type Container struct{ Name, Current, Target string }

func (c Container) variable() string { return systemd.Variable(c.Name) }

func (w Workload) targets() systemd.Images {
	images := systemd.Images{}
	for _, c := range w.Containers {
		images[c.variable()] = c.Target
	}
	return images
}

// CheckReference accepts what Docker and Podman take as the name of an image.
func CheckReference(text string) error {
	_, err := reference.ParseDockerRef(text)
	switch {
	case err == nil:
		return nil
	case strings.Contains(text, "://"):
		err = errors.New("it has a scheme")
	case text != strings.TrimSpace(text):
		err = errors.New("it has white space at an end, which trimspace() removes")
	case strings.Contains(err.Error(), "lowercase"):
		err = errors.New("its repository has a capital letter")
	}
	return fmt.Errorf("%q is not an image reference (%w). "+
		"Write it as registry.example/org/ui:1.1, or with @sha256: and 64 digits", text, err)
}

// Canonical spells a reference in full. A digest identifies the image alone, so a reference with a digest loses any tag.
// Text that is no reference stays as it is.
func Canonical(text string) string {
	if named, err := reference.ParseDockerRef(text); err == nil {
		return named.String()
	}
	return text
}

func same(a, b string) bool { return Canonical(a) == Canonical(b) }

// agree reports whether has gives every image that is wanted.
func agree(has, wanted systemd.Images) bool {
	for variable, image := range wanted {
		if !same(has[variable], image) {
			return false
		}
	}
	return true
}
