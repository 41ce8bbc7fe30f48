package oceansim

import (
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// change takes the lock, and changes the account behind the API's back.
func (s *Sandbox) change(step func()) {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	step()
	s.reconcile()
}

func (s *Sandbox) changeDroplet(id string, step func(*droplet)) (exists bool) {
	s.change(func() {
		d := find(s.droplets, func(d *droplet) bool { return d.key() == id })
		if exists = d != nil; exists {
			step(d)
		}
	})
	return exists
}

// DeleteServer removes a droplet. Like the other methods that take a droplet's id, it reports whether the droplet existed.
func (s *Sandbox) DeleteServer(id string) bool { return s.changeDroplet(id, s.removeDroplet) }

// StopServer cuts a droplet's power.
func (s *Sandbox) StopServer(id string) bool { return s.changeDroplet(id, (*droplet).powerOff) }

// SetSick makes a droplet's app answer 503, or recover.
func (s *Sandbox) SetSick(id string, sick bool) bool {
	return s.changeDroplet(id, func(d *droplet) { d.guest.SetSick(sick) })
}

// SetGuestDead makes a droplet's guest stop answering and ignore a shutdown, or ends that. The status stays.
func (s *Sandbox) SetGuestDead(id string, dead bool) bool {
	return s.changeDroplet(id, func(d *droplet) { d.setDead(dead) })
}

// SetLocked makes a droplet refuse actions and deletes, as during a migration, or ends that.
func (s *Sandbox) SetLocked(id string, locked bool) bool {
	return s.changeDroplet(id, func(d *droplet) { d.held = locked })
}

// SetDeleteStuck makes a delete of the droplet never end, or lets it finish.
func (s *Sandbox) SetDeleteStuck(id string, stuck bool) bool {
	return s.changeDroplet(id, func(d *droplet) { s.setDeleteStuck(d, stuck) })
}

// AddFloatingIP reserves an address in Region, and returns it.
func (s *Sandbox) AddFloatingIP() (address string) {
	s.change(func() {
		ip, err := s.reserve(findRegion(Region))
		must(err)
		address = ip.address.String()
	})
	return address
}

// AddImage adds a snapshot that behaves like one of core.Images, and returns its id.
func (s *Sandbox) AddImage(name, like string) (id string) {
	s.change(func() {
		added := &image{id: s.nextID(), name: name, regions: allRegions, minDisk: 25, behaviour: behaviourOf(like), created: time.Now()}
		s.images = append(s.images, added)
		id = strconv.Itoa(added.id)
	})
	return id
}

// RepublishImage moves a slug to a new image, as when DigitalOcean updates a distribution. The old image keeps only its id.
func (s *Sandbox) RepublishImage(slug string) {
	s.change(func() {
		old := s.findImage(slug)
		renewed := *old
		renewed.id = s.nextID()
		renewed.created = time.Now()
		old.slug = ""
		s.images = append(s.images, &renewed)
	})
}

// SetHealthCheck changes a load balancer's check. Its droplets must pass the new check before they get traffic again.
func (s *Sandbox) SetHealthCheck(name string, intervalSeconds, threshold int) {
	s.change(func() {
		lb := s.mustFindBalancer(name)
		lb.check.Interval = intervalSeconds
		lb.check.Healthy = threshold
		lb.check.Unhealthy = threshold
		lb.pool.Close()
		// A child process of the test may hold the old socket for a moment.
		lb.rule.EntryPort++
		must(s.openPool(lb))
	})
}

// SetDelays replaces all the delays, for what begins from now on.
func (s *Sandbox) SetDelays(delays Delays) { s.change(func() { s.delays = delays }) }

// SetQuota replaces Options.Quota.
func (s *Sandbox) SetQuota(quota core.Quota) { s.change(func() { s.Opts.Quota = quota }) }

// SetRequestsLeft sets what remains of the hour's requests. The others come back at an even pace.
func (s *Sandbox) SetRequestsLeft(n int) { s.change(func() { s.limits.hour.leave(n, time.Now()) }) }

func must(err error) {
	if err != nil {
		panic("oceansim: " + err.Error())
	}
}

func (d *droplet) setDead(dead bool) {
	d.dead = dead
	d.guest.SetDead(dead)
}

func (s *Sandbox) setDeleteStuck(d *droplet, stuck bool) {
	waiting := d.deleteSticks && d.deleting
	d.deleteSticks = stuck
	if waiting && !stuck {
		s.removeDroplet(d)
	}
}

func (s *Sandbox) applyAccident(fault core.Fault) {
	for _, d := range s.droplets {
		switch {
		case !fault.Picks(d.name):
		case fault.Accident == core.KillGuest:
			d.setDead(true)
		case fault.Accident == core.StickDelete:
			d.deleteSticks = true
		}
	}
}

func (s *Sandbox) undoAccidents() {
	for _, d := range s.droplets {
		d.setDead(false)
		s.setDeleteStuck(d, false)
	}
}
