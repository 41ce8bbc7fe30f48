package hetznersim

import (
	"maps"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The exported methods here change the project behind its API's back. They take effect at once, and ignore quotas and locks.

// changeServer takes the lock, and reports whether the server exists.
func (s *Sandbox) changeServer(id string, change func(*server)) bool {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	srv, exists := s.servers.named(id)
	if exists {
		change(srv)
	}
	return exists
}

// DeleteServer removes a server, and reports whether it existed.
func (s *Sandbox) DeleteServer(id string) bool {
	return s.changeServer(id, func(srv *server) {
		s.removeServer(srv)
		s.release(srv)
	})
}

// StopServer powers a server off, and reports whether it exists.
func (s *Sandbox) StopServer(id string) bool { return s.changeServer(id, (*server).stop) }

// SetSick makes a server's app answer 503, or recover. It reports whether the server exists.
func (s *Sandbox) SetSick(id string, sick bool) bool {
	return s.changeServer(id, func(srv *server) { srv.guest.SetSick(sick) })
}

// SetGuestDead makes a server's guest stop answering and ignore a shutdown, or ends that. It reports whether the server exists.
func (s *Sandbox) SetGuestDead(id string, dead bool) bool {
	return s.changeServer(id, func(srv *server) { srv.setDead(dead) })
}

// SetDeleteStuck keeps a deleted server listed as deleting, or lets it go. It reports whether the server exists.
func (s *Sandbox) SetDeleteStuck(id string, stuck bool) bool {
	return s.changeServer(id, func(srv *server) { srv.setDeleteStuck(stuck) })
}

// SetStatus gives a server a status, such as migrating, and leaves its guest alone. It reports whether the server exists.
func (s *Sandbox) SetStatus(id, status string) bool {
	if !slices.Contains(statuses, status) {
		panic("sandbox: a server cannot have the status " + status)
	}
	return s.changeServer(id, func(srv *server) { srv.status = status })
}

// SetLabels replaces a server's labels, and reports whether the server exists.
func (s *Sandbox) SetLabels(id string, labels map[string]string) bool {
	return s.changeServer(id, func(srv *server) {
		srv.labels = map[string]string{}
		maps.Copy(srv.labels, labels)
		s.syncSelectors()
	})
}

// AddImage adds an x86 image that behaves like a built-in one, and returns its id. With no name it is a snapshot.
func (s *Sandbox) AddImage(name, behavesLike string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return s.addImage(name, behavesLike, x86).key()
}

// DeleteImage deletes the image with that id, or the oldest of that name, which is the x86 one.
func (s *Sandbox) DeleteImage(nameOrID string) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	delete(s.images.items, s.images.mustFind(nameOrID).id)
}

// AddFloatingIP adds an unassigned floating IP in fsn1, and returns its address, or "" if none is left.
func (s *Sandbox) AddFloatingIP() string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	ip := &floatingIP{publicAddress: publicAddress{family: ipv4}, home: s.locations.mustFind("fsn1")}
	if s.allocate(&ip.publicAddress) != nil {
		return ""
	}
	ip.name = s.floatingIPs.add(s, ip).key()
	return ip.text()
}

// SetStock says whether a location has servers of a type left.
func (s *Sandbox) SetStock(serverType, location string, available bool) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.soldOut[stock{s.serverTypes.mustFind(serverType).name, s.locations.mustFind(location).name}] = !available
}

// FailNextAction makes the next action with a command, such as create_server, end in an error with that code and have no effect.
// A failed create_server leaves its server there, and off.
func (s *Sandbox) FailNextAction(command, code string) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.failures[command] = append(s.failures[command], code)
}

// SetRequestsLeft sets what remains of the rate limit.
func (s *Sandbox) SetRequestsLeft(n int) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.limit.set(n, time.Now())
}

// SetQuota replaces the quota. What is already over it stays.
func (s *Sandbox) SetQuota(quota core.Quota) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.Opts.Quota = quota
}

func (srv *server) setDead(dead bool) {
	srv.dead = dead
	srv.guest.SetDead(dead)
}

func (srv *server) setDeleteStuck(stuck bool) {
	srv.deleteSticks = stuck
	if finish := srv.finishDelete; finish != nil && !stuck {
		srv.finishDelete = nil
		finish()
	}
}

func (s *Sandbox) applyAccident(fault core.Fault) {
	for _, srv := range s.servers.items {
		switch {
		case !fault.Picks(srv.name):
		case fault.Accident == core.KillGuest:
			srv.setDead(true)
		case fault.Accident == core.StickDelete:
			srv.setDeleteStuck(true)
		}
	}
}

func (s *Sandbox) undoAccidents() {
	for _, srv := range s.servers.sorted() {
		srv.setDead(false)
		srv.setDeleteStuck(false)
	}
}
