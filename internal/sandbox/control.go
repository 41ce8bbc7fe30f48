package sandbox

// The methods here change the cloud behind its API's back, as an operator or
// an accident would. They take effect at once and ignore quotas and locks.

func (s *Sandbox) changeServer(id string, change func(*server)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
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
	return s.changeServer(id, func(srv *server) {
		srv.guest.sick.Store(sick)
		s.rewire(srv)
	})
}

// PrintToConsole adds lines to a server's boot log, and reports whether the server exists.
func (s *Sandbox) PrintToConsole(id string, lines ...string) bool {
	return s.changeServer(id, func(srv *server) { srv.guest.console = append(srv.guest.console, lines...) })
}

// HideServer omits a server from listings, as Nova does when its cell is down,
// or shows it again. It reports whether the server exists.
func (s *Sandbox) HideServer(id string, hidden bool) bool {
	return s.changeServer(id, func(srv *server) { srv.hidden = hidden })
}

// AddImage adds an image that behaves like the built-in one named, even if that
// has been deleted, and returns its id. Names need not be unique.
func (s *Sandbox) AddImage(name, behavesLike string) string {
	b, known := behaviours[behavesLike]
	if !known {
		panic("sandbox: no built-in image " + behavesLike)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addImage(name, b).id
}

// DeleteImage deletes the image with that id, or the oldest of that name.
// Servers and volumes made from it go on working.
func (s *Sandbox) DeleteImage(nameOrID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.images, mustFind(s, s.images, "image", nameOrID).id)
}

// AddNetwork gives demo a network with no router, and returns its id. Names need
// not be unique. It returns "" if the address range has no room for another.
func (s *Sandbox) AddNetwork(name string) string {
	// Each takes a /20 of the /16.
	const most = 16
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.networks) == most {
		return ""
	}
	return s.addNetwork(s.demo, name).id
}

// AddFloatingIP gives demo an unassociated floating IP and returns its address,
// or "" if the public network is full.
func (s *Sandbox) AddFloatingIP() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	public := mustFind(s, s.networks, "network", "public")
	address, refusal := public.subnet.allocate("")
	if refusal != nil {
		return ""
	}
	f := &floatingIP{object: s.newObject(s.demo, ""), network: public, address: address}
	s.floatingIPs[f.id] = f
	return address.String()
}

// AddVolume gives demo an available volume of size GiB and returns its id.
func (s *Sandbox) AddVolume(size int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addVolume(s.demo, volumeInput{Size: size}, nil).id
}

// AddAntiAffinityGroup gives demo a server group and returns its id.
func (s *Sandbox) AddAntiAffinityGroup() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addServerGroup(s.demo, antiAffinity, antiAffinity).id
}

// ExpireTokens makes every token issued so far answer 401.
func (s *Sandbox) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.tokens)
}

// SetQuota replaces the quota. What is already over it stays.
func (s *Sandbox) SetQuota(quota Quota) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opts.Quota = quota
}

// SetLatencies replaces all the latencies. Waits already begun keep theirs.
func (s *Sandbox) SetLatencies(l Latencies) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unbindTime = l.UnbindTime
	s.opts.BuildTime, s.opts.StartTime, s.opts.DeleteTime = l.BuildTime, l.StartTime, l.DeleteTime
	s.opts.APILatency, s.opts.LoadBalancerBusy = l.APILatency, l.LoadBalancerBusy
}
