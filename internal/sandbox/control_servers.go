package sandbox

import (
	"fmt"
	"net/http"
)

func (s *Sandbox) changeServer(id string, change func(*server)) bool {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	srv, exists := s.servers[id]
	if exists {
		change(srv)
	}
	return exists
}

// DeleteServer removes a server, and reports whether it existed.
func (s *Sandbox) DeleteServer(id string) bool {
	return s.changeServer(id, func(srv *server) { s.removeServer(srv, 0) })
}

// StopServer shuts off a server if it is ACTIVE, and reports whether it exists.
func (s *Sandbox) StopServer(id string) bool {
	return s.changeServer(id, func(srv *server) {
		if srv.status == statusActive && !srv.deleting {
			s.stop(srv, 0)
		}
	})
}

// SetSick makes a server's app answer 503, or recover. The server stays ACTIVE
// and its port stays open. It reports whether the server exists.
func (s *Sandbox) SetSick(id string, sick bool) bool {
	return s.changeServer(id, func(srv *server) { srv.guest.SetSick(sick) })
}

// PrintToConsole adds lines to a server's boot log, and reports whether the server exists.
func (s *Sandbox) PrintToConsole(id string, lines ...string) bool {
	return s.changeServer(id, func(srv *server) { srv.guest.Console = append(srv.guest.Console, lines...) })
}

// HideServer omits a server from listings, as Nova does when its cell is down,
// or shows it again. It reports whether the server exists.
func (s *Sandbox) HideServer(id string, hidden bool) bool {
	return s.changeServer(id, func(srv *server) { srv.hidden = hidden })
}

// SetStatus gives a server a status and leaves its guest alone, as os-resetState
// does for ERROR and ACTIVE. Nova then allows and refuses requests by that
// status. It reports whether the server exists.
func (s *Sandbox) SetStatus(id, status string) bool {
	if vmStates[status] == "" || status == statusDeleted {
		panic("sandbox: a server cannot be given the status " + status)
	}
	return s.changeServer(id, func(srv *server) { srv.resetState(status) })
}

// SetGuestDead makes a server's guest stop answering, or answer again. The
// status stays, and a restart does not help. It reports whether the server exists.
func (s *Sandbox) SetGuestDead(id string, dead bool) bool {
	return s.changeServer(id, func(srv *server) { srv.guest.SetDead(dead) })
}

// SetHypervisorDead cuts one server's hypervisor off, or brings it back. The
// guest is dead, the status stays, and actions such as os-stop are accepted but
// do not end. A delete works. It reports whether the server exists.
func (s *Sandbox) SetHypervisorDead(id string, dead bool) bool {
	return s.changeServer(id, func(srv *server) { s.setHypervisorDead(srv, dead) })
}

// SetDeleteStuck makes a delete of the server stay in the task state deleting,
// or lets it finish. It reports whether the server exists.
func (s *Sandbox) SetDeleteStuck(id string, stuck bool) bool {
	return s.changeServer(id, func(srv *server) { s.setDeleteStuck(srv, stuck) })
}

// Act does what POST /servers/ID/action does with that JSON body, such as
// {"pause": null}, and returns Nova's refusal. No request is logged.
func (s *Sandbox) Act(id, body string) error {
	refusal := notFound("Instance %s could not be found.", id)
	s.changeServer(id, func(srv *server) {
		c := &call{Request: &http.Request{}, body: []byte(body), project: srv.project, microversion: s.opts.MaxMicroversion}
		refusal = s.serverAction(c, srv)
	})
	if refusal.message != "" {
		return fmt.Errorf("status %d: %s", refusal.status, refusal.message)
	}
	return nil
}
