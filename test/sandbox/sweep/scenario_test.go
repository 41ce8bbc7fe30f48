package sweep

import "fmt"

const address = "rolling_group.web"

// goal is what one run of the CLI asks for. The zero goal is no group: a destroy.
type goal struct {
	image string
	size  int
}

func (g goal) isDestroy() bool { return g == goal{} }

// scenario is a change from one goal to another.
type scenario struct {
	name string
	// stable means stable_identity and a data volume, and so delete-first rolls.
	stable   bool
	from, to goal
	// third is a goal that is neither of those.
	third goal
	// abandoned starts from what a killed create of the same goal left.
	abandoned bool
	// replace makes the change with -replace.
	replace bool
	// basic is set if the scenario runs on every cloud. The others add no kind of write.
	basic bool
}

var (
	v1 = goal{"app-v1", 2}
	v2 = goal{"app-v2", 2}
	v3 = goal{"app-v3", 2}

	scenarios = []scenario{
		{name: "create", to: v1, third: v3, basic: true},
		{name: "create-stable", stable: true, to: v1, third: v3, basic: true},
		{name: "takeover", stable: true, to: v1, third: v3, abandoned: true},
		{name: "surge", from: v1, to: v2, third: v3, basic: true},
		{name: "delete-first", stable: true, from: v1, to: v2, third: v3, basic: true},
		{name: "replace", from: v1, to: v2, third: v3, replace: true},
		{name: "replace-stable", stable: true, from: v1, to: v2, third: v3, replace: true},
		{name: "scale-in", from: v1, to: goal{v1.image, 1}, third: v3},
		{name: "scale-in-stable", stable: true, from: v1, to: goal{v1.image, 1}, third: v3},
		{name: "destroy", from: v1, third: v3},
		{name: "destroy-stable", stable: true, from: v1, third: v3, basic: true},
	}
	basicScenarios = filter(scenarios, func(s scenario) bool { return s.basic })
)

func (s scenario) creates() bool { return s.from.isDestroy() }

// arguments are those of the run that meets the fault.
func (s scenario) arguments() []string {
	if s.replace {
		return []string{"-replace=" + address}
	}
	return nil
}

// rerun says which goal follows a fault.
type rerun string

const (
	same  rerun = "same"
	old   rerun = "old"
	third rerun = "third"
)

func (s scenario) goalOf(r rerun) goal {
	switch {
	case r == same:
		return s.to
	case r == third:
		return s.third
	case s.creates():
		// A killed create leaves no state, so a destroy would never reach the provider.
		return goal{image: s.to.image}
	default:
		return s.from
	}
}

func (s scenario) budget() (surge, unavailable int) {
	if s.stable {
		return 0, 1
	}
	return 1, 0
}

// volumeBlock has the volume go with the group, so that a destroy leaves nothing.
func (s scenario) volumeBlock() string {
	if !s.stable {
		return ""
	}
	return `data_volume {
      size              = 10
      delete_on_destroy = true
    }`
}

// config has every kind of object and no waits. Its time limits are far beyond what a busy machine needs.
func (s scenario) config(c cloud, g goal, retried bool) string {
	provider, block := c.hcl(g, retried)
	surge, unavailable := s.budget()
	return fmt.Sprintf(`
provider "rolling" {
  %s
}

resource "rolling_group" "web" {
  name            = "web"
  size            = %d
  stable_identity = %t

  %s
  rollout {
    max_surge       = %d
    max_unavailable = %d
  }
  health {
    http {
      port    = 8080
      timeout = "1m"
    }
    interval         = "50ms"
    min_healthy_time = "0s"
    timeout          = "2m"
  }
}
`, provider, g.size, s.stable, block, surge, unavailable)
}
