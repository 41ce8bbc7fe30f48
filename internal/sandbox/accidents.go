package sandbox

import (
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// applyAccident carries out the fault's accident.
func (s *Sandbox) applyAccident(fault Fault) {
	if fault.Accident == core.BalancerError {
		for _, lb := range s.balancers {
			lb.failed = true
		}
		return
	}
	for _, srv := range s.servers {
		switch {
		case !fault.Picks(srv.name):
		case fault.Accident == core.KillGuest:
			srv.guest.SetDead(true)
		case fault.Accident == core.KillHypervisor:
			s.setHypervisorDead(srv, true)
		case fault.Accident == core.StickDelete:
			srv.deleteSticks = true
		}
	}
}

func (s *Sandbox) undoAccidents() {
	for _, lb := range s.balancers {
		lb.failed = false
	}
	for _, srv := range s.servers {
		srv.guest.SetDead(false)
		s.setHypervisorDead(srv, false)
		s.setDeleteStuck(srv, false)
	}
}

func (s *Sandbox) setHypervisorDead(srv *server, dead bool) {
	srv.hypervisorDead = dead
	if finish := srv.finishTask; finish != nil && !dead {
		srv.finishTask = nil
		finish()
	}
	srv.syncSockets()
}

func (s *Sandbox) setDeleteStuck(srv *server, stuck bool) {
	waiting := srv.deleteSticks && srv.deleting
	srv.deleteSticks = stuck
	if waiting && !stuck {
		s.removeServer(srv, 0)
	}
}
