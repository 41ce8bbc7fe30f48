package hetznersim

import (
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// action is a change that goes on after its request has been answered.
type action struct {
	object
	state schema.Action
	locks []*object
	// failure is the code with which the action will fail, if any.
	failure string
}

func (a *action) view() any { return a.state }

func (s *Sandbox) routeActions() {
	s.actions = &collection[*action]{kind: "action", view: (*action).view, items: map[int64]*action{}, filters: map[string]func(*action) string{
		"id":     (*action).key,
		"status": func(a *action) string { return a.state.Status },
	}}
	read := s.actions.with(func(_ *call, a *action) *reply { return ok(schema.ActionGetResponse{Action: a.state}) })
	s.route("GET", "actions/{id}", read)
	s.route("GET", "actions", func(c *call) *reply {
		if !c.URL.Query().Has("id") {
			return refuse(http.StatusGone, "deprecated_api_endpoint", "listing all actions is no longer supported")
		}
		return s.actions.list(c.URL.Query(), s.actions.sorted(), s.Opts.PageSize)
	})
	for _, kind := range []string{"server", "volume", "primary_ip", "floating_ip", "firewall", "load_balancer"} {
		list := func(c *call, id string) *reply {
			return s.actions.list(c.URL.Query(), s.actions.where(func(a *action) bool { return a.concerns(kind, id) }), s.Opts.PageSize)
		}
		s.route("GET", kind+"s/actions", func(c *call) *reply { return list(c, "") })
		// One pattern serves /servers/actions/ID and /servers/ID/actions, which ServeMux cannot tell apart.
		s.route("GET", kind+"s/{first}/{id}", func(c *call) *reply {
			switch {
			case c.PathValue("first") == "actions":
				return read(c)
			case c.PathValue("id") == "actions":
				return list(c, c.PathValue("first"))
			}
			return notSimulated(c)
		})
	}
}

// concerns reports whether the action is about that object, or with no id about any object of the kind.
func (a *action) concerns(kind, id string) bool {
	return slices.ContainsFunc(a.locks, func(o *object) bool { return o.kind == kind && (id == "" || o.key() == id) })
}

// begin starts an action, which locks the objects until finish is called.
func (s *Sandbox) begin(command string, locks ...*object) *action {
	a := s.actions.add(s, &action{locks: locks})
	a.state = schema.Action{ID: a.id, Command: command, Status: "running", Started: a.created}
	for _, o := range locks {
		o.running++
		a.state.Resources = append(a.state.Resources, schema.ActionResourceReference{ID: o.id, Type: o.kind})
	}
	if codes := s.failures[command]; len(codes) > 0 {
		a.failure = codes[0]
		s.failures[command] = codes[1:]
	}
	return a
}

// finish ends the action. Unless the action fails, effect runs first.
func (a *action) finish(effect func()) {
	if a.failure == "" {
		effect()
		a.state.Status = "success"
	} else {
		a.state.Status = "error"
		a.state.Error = &schema.ActionError{Code: a.failure, Message: "Action failed"}
	}
	a.state.Progress = 100
	a.state.Finished = new(time.Now().UTC().Truncate(time.Second))
	for _, o := range a.locks {
		o.running--
	}
}

// run begins an action that has its effect after a while. It returns the
// action as a reply shows it, which is running even if it takes no time.
func (s *Sandbox) run(command string, takes time.Duration, effect func(), locks ...*object) schema.Action {
	a := s.begin(command, locks...)
	shown := a.state
	s.After(takes, func() { a.finish(effect) })
	return shown
}

// act is run for a request whose reply holds only the action.
func (s *Sandbox) act(command string, takes time.Duration, effect func(), locks ...*object) *reply {
	for _, o := range locks {
		if refusal := o.requireIdle(); refusal != nil {
			return refusal
		}
	}
	return created(schema.ActionGetResponse{Action: s.run(command, takes, effect, locks...)})
}

// actionTime is how long the actions take that have no option of their own.
func (s *Sandbox) actionTime() time.Duration { return s.Opts.DeleteTime / 2 }
