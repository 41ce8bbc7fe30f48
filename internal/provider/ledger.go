package provider

import (
	"strings"
	"sync"
)

// ledger tells releases of the rolling_units that this run changes. Terraform
// plans a resource after those that it depends on, but before it applies them.
type ledger struct {
	// applied holds, by stem, whether the planned change has been made.
	applied sync.Map
}

// stem is the same for a Quadlet and its service.
func stem(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, ".service"), ".container")
}

func (l *ledger) plan(name string)  { l.applied.Store(stem(name), false) }
func (l *ledger) apply(name string) { l.applied.Store(stem(name), true) }

func (l *ledger) due(name string) bool {
	applied, planned := l.applied.Load(stem(name))
	return planned && applied == false
}

func (l *ledger) changed(name string) bool {
	applied, _ := l.applied.Load(stem(name))
	return applied == true
}
