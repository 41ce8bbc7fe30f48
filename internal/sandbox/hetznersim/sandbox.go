// Package hetznersim is a simulated Hetzner Cloud project, built on the wire
// structs of Hetzner's Go client. It follows Hetzner's documentation and its
// users' reports, and takes the awkward reading wherever those leave a choice.
// Nothing has compared it with the real cloud.
//
// The core's mutex guards the whole project. Handlers and timers run under it,
// so unexported methods expect it to be held unless they say otherwise.
package hetznersim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Token is the project's API token. It has 64 characters, as real tokens do.
const Token = "SandboxTokenOfHetznerFirstHalf00SecondHalfOfTheSandboxToken00000" //nolint:gosec // It guards nothing.

// Sandbox is a running simulated project. Its methods are safe for concurrent use.
type Sandbox struct {
	*core.Core
	mux      *http.ServeMux
	lastID   int64
	public   *core.AddressPool
	limit    rateLimit
	soldOut  map[stock]bool
	failures map[string][]string

	actions         *collection[*action]
	locations       *collection[*location]
	serverTypes     *collection[*serverType]
	images          *collection[*image]
	sshKeys         *collection[*sshKey]
	servers         *collection[*server]
	networks        *collection[*network]
	firewalls       *collection[*firewall]
	placementGroups *collection[*placementGroup]
	primaryIPs      *collection[*primaryIP]
	floatingIPs     *collection[*floatingIP]
	volumes         *collection[*volume]
	balancers       *collection[*balancer]
}

var _ core.Cloud = (*Sandbox)(nil)

// Dialect tells the core how Hetzner's requests and errors look. A service is the first part of a path.
var Dialect = &core.Dialect{
	Services: []string{
		"actions", "locations", "server_types", "images", "ssh_keys", "servers", "networks", "firewalls",
		"placement_groups", "primary_ips", "floating_ips", "volumes", "load_balancers",
	},
	Statuses:   statuses,
	Accidents:  []core.Accident{core.KillGuest, core.StickDelete},
	Listing:    regexp.MustCompile(`^/v1/[a-z_]+$`),
	ServerRead: regexp.MustCompile(`^/v1/servers(/\d+)?$`),
	MaxBody:    1 << 20,
	Describe: func(r *http.Request, _ []byte) (string, bool) {
		service, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), "/")
		return service, r.Method != http.MethodGet
	},
	Refuse: func(w http.ResponseWriter, _ *http.Request, status int, message string) {
		refuse(status, cmp.Or(usualCodes[status], "server_error"), "%s", message).write(w)
	},
	ServerKeys: [2]string{"server", "servers"},
	EmptyMeta:  pagination(1, defaultPerPage, 1, 0),
}

// Start brings up a sandbox. The caller must Close it.
func Start(opts core.Options) (*Sandbox, error) {
	if opts.TagLag != 0 {
		return nil, errors.New("a tag lag means nothing on Hetzner Cloud, where a server has its labels from the start")
	}
	if opts.RequestsLeft > requestsPerHour {
		return nil, fmt.Errorf("requests left must be at most %d", requestsPerHour)
	}
	s := &Sandbox{mux: http.NewServeMux(), lastID: firstID, soldOut: map[stock]bool{}, failures: map[string][]string{}}
	var err error
	s.Core, err = core.New(opts, Dialect, core.Hooks{API: s.mux, Accident: s.applyAccident, UndoAccidents: s.undoAccidents})
	if err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// start takes the lock.
func (s *Sandbox) start() error {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	s.public = s.Subnet(0)
	s.limit.set(cmp.Or(s.Opts.RequestsLeft, requestsPerHour), time.Now())
	s.routeActions()
	s.routeCatalog()
	s.routeServers()
	s.routeNetworks()
	s.routeFirewalls()
	s.routePlacementGroups()
	s.routePrimaryIPs()
	s.routeFloatingIPs()
	s.routeVolumes()
	s.routeBalancers()
	s.mux.Handle("/", s.handle(notSimulated))
	if err := s.seed(); err != nil {
		return err
	}
	return s.Serve()
}

// Endpoint returns the API's URL, which ends in /v1.
func (s *Sandbox) Endpoint() string { return s.URL() + "/v1" }

// Env returns the variables that point Hetzner's clients at the sandbox.
func (s *Sandbox) Env() []string {
	return []string{"HCLOUD_ENDPOINT=" + s.Endpoint(), "HCLOUD_TOKEN=" + Token}
}
