// Package oceansim is a simulated DigitalOcean account, whose droplets really
// answer HTTP and whose load balancers really proxy.
//
// Its requests and replies follow DigitalOcean's OpenAPI specification, and share
// no type with the client. It copies the API's documented and reported habits on
// purpose. Where neither says what happens, it mostly takes the outcome that is hardest
// for a client. It has never been compared with the real API.
//
// Core.Mu guards the whole account. Unexported methods expect it to be held.
package oceansim

import (
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Token is the only token that the API accepts.
const Token = "dop_v1_5a4db0c55a4db0c55a4db0c55a4db0c55a4db0c55a4db0c55a4db0c55a4db0c5" //nolint:gosec // It opens only the sandbox.

// Delays are how long DigitalOcean's own habits last.
type Delays struct {
	// Unseen is how long a new droplet is 404, and in no listing. Default: a tenth of the build time.
	Unseen time.Duration
	// NoAddress is how long before the end of its create a droplet is active, with no address. Default: the same.
	NoAddress time.Duration
	// Tags is how long a new droplet lacks the tags of its create. Default: Options.TagLag.
	Tags time.Duration
	// Action is how long any other action, or a change of a firewall, takes. Default: half the delete time.
	Action time.Duration
}

// Sandbox is a running simulated account. Its methods are safe for concurrent use.
type Sandbox struct {
	*core.Core
	mux    *http.ServeMux
	audit  auditor
	delays Delays
	limits limits
	lastID int

	// Each collection is in the order of creation.
	images      []*image
	keys        []*sshKey
	vpcs        []*vpc
	tags        []string
	droplets    []*droplet
	actions     []*action
	volumes     []*volume
	reservedIPs []*reservedIP
	firewalls   []*firewall
	balancers   []*balancer

	public *core.AddressPool
}

var _ core.Cloud = (*Sandbox)(nil)

// Start brings up a sandbox. The caller must Close it.
func Start(opts core.Options) (*Sandbox, error) {
	audit, err := newAuditor()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{
		mux: http.NewServeMux(), audit: audit, limits: newLimits(), lastID: firstID,
		delays: Delays{Unseen: opts.BuildTime / 10, NoAddress: opts.BuildTime / 10, Tags: opts.TagLag, Action: opts.DeleteTime / 2},
	}
	s.Core, err = core.New(opts, Dialect, core.Hooks{
		API: audit.Wrap(http.HandlerFunc(s.serveAPI)), Accident: s.applyAccident, UndoAccidents: s.undoAccidents, AfterChange: s.reconcile,
	})
	if err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) start() error {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	if s.Opts.RequestsLeft > 0 {
		s.limits.hour.leave(s.Opts.RequestsLeft, time.Now())
	}
	if err := s.seed(); err != nil {
		return err
	}
	s.routeCatalog()
	s.routeKeys()
	s.routeTags()
	s.routeDroplets()
	s.routeActions()
	s.routeVolumes()
	s.routeReservedIPs()
	s.routeFirewalls()
	s.routeBalancers()
	s.route("/", func(c *call) *reply { return unsimulated(c.Method + " " + c.URL.Path) })
	return s.Serve()
}

// Close stops the API, every droplet and every load balancer.
func (s *Sandbox) Close() {
	s.Core.Close()
	s.audit.Finish()
}

// Endpoint returns the API's address, without /v2.
func (s *Sandbox) Endpoint() string { return s.URL() }

// Env returns the variables that point DigitalOcean's Terraform provider, and this one, at the sandbox.
func (s *Sandbox) Env() []string {
	return []string{"DIGITALOCEAN_TOKEN=" + Token, "DIGITALOCEAN_API_URL=" + s.Endpoint()}
}

// reconcile makes the guests' sockets and the balancers' targets match the account. It follows every change.
func (s *Sandbox) reconcile() {
	for _, d := range s.droplets {
		d.guest.Sync()
	}
	for _, lb := range s.balancers {
		s.syncTargets(lb)
	}
}

func (s *Sandbox) nextID() int {
	s.lastID++
	return s.lastID
}

func find[T any](items []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}

// with adds an item unless it is there already.
func with[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(slices.Clip(items), item)
}
