package oceansim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	inProgress = "in-progress"
	completed  = "completed"
	errored    = "errored"
)

type action struct {
	id                         int
	kind, status, resourceType string
	// resourceID is nil for a volume, whose id is no number.
	resourceID any
	// subject is the droplet, volume or reserved IP that lists the action.
	subject        any
	region         *region
	started, ended time.Time
}

func (s *Sandbox) newAction(kind, resourceType string, r *region, subject any) *action {
	a := &action{id: s.nextID(), kind: kind, status: inProgress, resourceType: resourceType, subject: subject, region: r, started: time.Now()}
	s.actions = append(s.actions, a)
	return a
}

func (a *action) end(status string) {
	a.status = status
	a.ended = time.Now()
}

// perform keeps a droplet busy for the time of an action, and then carries the action out.
// The action fails if the droplet has gone by then. The reply always shows it in progress.
func (s *Sandbox) perform(a *action, d *droplet, status int, effect func()) *reply {
	accepted := respond(status, doc{"action": a.view()})
	d.pending = a
	s.After(s.delays.Action, func() {
		d.pending = nil
		if !slices.Contains(s.droplets, d) {
			a.end(errored)
			return
		}
		effect()
		a.end(completed)
	})
	return accepted
}

func (a *action) view() doc {
	view := doc{
		"id": a.id, "type": a.kind, "status": a.status, "started_at": timestamp(a.started), "completed_at": nil,
		"resource_id": a.resourceID, "resource_type": a.resourceType, "region": a.region.view(), "region_slug": a.region.slug,
	}
	if a.status != inProgress {
		view["completed_at"] = timestamp(a.ended)
	}
	return view
}

func findAction(among []*action, id string) *action {
	return find(among, func(a *action) bool { return strconv.Itoa(a.id) == id })
}

func (s *Sandbox) listActions(c *call, actions []*action) *reply {
	newestFirst := slices.Clone(actions)
	slices.Reverse(newestFirst)
	return page(s, c, "actions", newestFirst, (*action).view)
}

func (s *Sandbox) routeActions() {
	s.routeListing("/v2/actions", func(c *call) *reply { return s.listActions(c, s.actions) })
	s.route("GET /v2/actions/{id}", show("action", func(id string) *action { return findAction(s.actions, id) }, (*action).view))
	routeActionsOf(s, "droplets", s.findDroplet, s.actOnDroplet)
	routeActionsOf(s, "volumes", s.findVolume, s.actOnVolume)
	routeActionsOf(s, "reserved_ips", s.findReservedIP, s.actOnReservedIP)
}

func routeActionsOf[T any](s *Sandbox, collection string, lookUp func(string) *T, act func(*call, *T) *reply) {
	path := "/v2/" + collection + "/{id}/actions"
	actionsOf := func(subject *T) []*action {
		return core.Filter(s.actions, func(a *action) bool { return a.subject == any(subject) })
	}
	s.route("POST "+path, on(lookUp, act))
	s.routeListing(path, on(lookUp, func(c *call, subject *T) *reply { return s.listActions(c, actionsOf(subject)) }))
	s.route("GET "+path+"/{action}", on(lookUp, func(c *call, subject *T) *reply {
		if a := findAction(actionsOf(subject), c.PathValue("action")); a != nil {
			return respond(http.StatusOK, doc{"action": a.view()})
		}
		return notFound()
	}))
}

func (s *Sandbox) actOnDroplet(c *call, d *droplet) *reply {
	var in struct {
		Type string `json:"type"`
		Name string `json:"name"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	effect := map[string]func(){
		"shutdown":        d.shutDown,
		"power_off":       d.powerOff,
		"power_on":        d.restart,
		"power_cycle":     d.restart,
		"reboot":          d.restart,
		"rename":          func() { d.name = in.Name },
		"enable_backups":  func() { d.features = with(d.features, "backups") },
		"disable_backups": func() { d.features = core.Without(d.features, "backups") },
	}[in.Type]
	switch {
	case effect == nil:
		return unsimulated(fmt.Sprintf("the droplet action %q", in.Type))
	case d.busy():
		return pendingEvent()
	case in.Type == "rename" && checkName(in.Name) != nil:
		return checkName(in.Name)
	case in.Type == "power_on" && d.status == statusActive:
		return unprocessable("Droplet is already powered on.")
	case (in.Type == "shutdown" || in.Type == "power_off") && d.status == statusOff:
		return unprocessable("Droplet is already powered off.")
	}
	a := s.newAction(in.Type, "droplet", d.vpc.region, d)
	a.resourceID = d.id
	return s.perform(a, d, http.StatusCreated, effect)
}

// shutDown only asks the guest. Its action completes even if the guest does not hear.
func (d *droplet) shutDown() {
	if !d.dead {
		d.guest.Mounted = false
		d.powerOff()
	}
}

func (d *droplet) powerOff() {
	d.status = statusOff
	d.guest.PowerOff()
}

func (d *droplet) restart() {
	d.status = statusActive
	d.guest.PowerOff()
	d.guest.PowerOn(d.name)
}
