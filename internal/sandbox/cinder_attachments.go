package sandbox

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// holder returns the first server that has attached or reserved the volume, or nil.
func (v *volume) holder() *server {
	if holders := slices.Concat(v.attachedTo, v.reservedFor); len(holders) > 0 {
		return holders[0]
	}
	return nil
}

func (v *volume) reserve(srv *server) {
	v.reservedFor = append(core.Without(v.reservedFor, srv), srv)
	v.settleStatus()
}

func (v *volume) attach(srv *server) {
	v.reservedFor = core.Without(v.reservedFor, srv)
	v.attachedTo = append(core.Without(v.attachedTo, srv), srv)
	v.settleStatus()
}

// release ends the server's attachment or reservation, if it has one.
func (v *volume) release(srv *server) {
	attached := slices.Contains(v.attachedTo, srv)
	if !attached && !slices.Contains(v.reservedFor, srv) {
		return
	}
	if attached {
		v.detachments = append(v.detachments, Detachment{ServerID: srv.id, Clean: !srv.guest.Mounted})
	}
	v.attachedTo = core.Without(v.attachedTo, srv)
	v.reservedFor = core.Without(v.reservedFor, srv)
	v.settleStatus()
}

func (v *volume) settleStatus() {
	switch {
	case len(v.attachedTo) > 0:
		v.status = volumeInUse
	case len(v.reservedFor) > 0:
		v.status = volumeReserved
	default:
		v.status = volumeAvailable
	}
	v.touch()
}
