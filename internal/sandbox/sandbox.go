// Package sandbox is a simulated OpenStack: Keystone, Nova, Neutron, Glance,
// Octavia and Cinder behind one loopback listener, with servers that really
// answer HTTP and a load balancer that really proxies.
//
// It copies the real services' awkward habits on purpose, since those are what
// a client gets wrong; test/sandbox/contract holds it to them. What it shares with
// the simulators of other clouds is in the package core.
//
// The core's mutex guards the whole cloud. API handlers and timers run under it, so
// unexported methods expect it to be held unless they say otherwise.
package sandbox

import (
	"errors"
	"net/http"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Password is the password of the users demo and alt, and the secret of their
// application credentials.
const Password = "sandbox"

// Region is the only region in the catalog.
const Region = "RegionOne"

// Sandbox is a running simulated cloud. Its methods are safe for concurrent
// use, also from an interceptor.
type Sandbox struct {
	*core.Core
	mux *http.ServeMux

	opts     Options
	sequence int
	history  []moment

	demo     *project
	projects []*project
	tokens   map[string]*token
	images   map[string]*image

	servers        map[string]*server
	deletedServers map[string]*server
	serverGroups   map[string]*serverGroup
	unbindTime     time.Duration
	// fullZones have no room for a new server.
	fullZones []string

	networks       map[string]*network
	subnets        map[string]*subnet
	securityGroups map[string]*securityGroup
	ports          map[string]*port
	floatingIPs    map[string]*floatingIP
	volumes        map[string]*volume

	balancers map[string]*balancer
	listeners map[string]*listener
	pools     map[string]*pool
	monitors  map[string]*monitor
}

// Start brings up a sandbox. The caller must Close it.
func Start(opts Options) (*Sandbox, error) {
	opts = opts.withDefaults()
	if err := errors.Join(opts.validate(), opts.Shared().Validate()); err != nil {
		return nil, err
	}
	s := newSandbox(opts)
	var err error
	s.Core, err = core.New(opts.Shared(), Dialect, core.Hooks{
		API: s.mux, Accident: s.applyAccident, UndoAccidents: s.undoAccidents, AfterChange: s.recordHistory,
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

func newSandbox(opts Options) *Sandbox {
	return &Sandbox{
		opts:           opts,
		mux:            http.NewServeMux(),
		tokens:         map[string]*token{},
		images:         map[string]*image{},
		servers:        map[string]*server{},
		deletedServers: map[string]*server{},
		serverGroups:   map[string]*serverGroup{},
		networks:       map[string]*network{},
		subnets:        map[string]*subnet{},
		securityGroups: map[string]*securityGroup{},
		ports:          map[string]*port{},
		floatingIPs:    map[string]*floatingIP{},
		volumes:        map[string]*volume{},
		balancers:      map[string]*balancer{},
		listeners:      map[string]*listener{},
		pools:          map[string]*pool{},
		monitors:       map[string]*monitor{},
	}
}

func (s *Sandbox) start() error {
	s.Mu.Lock()
	defer s.Mu.Unlock()

	if err := s.seed(); err != nil {
		return err
	}
	s.recordHistory()
	s.routeKeystone()
	s.routeNova()
	s.routeNeutron()
	s.routeGlance()
	s.routeOctavia()
	s.routeCinder()
	return s.Serve()
}

// AuthURL returns Keystone's v3 endpoint.
func (s *Sandbox) AuthURL() string { return s.URL() + "/identity/v3" }

// Env returns the OS_*=value variables that log in as demo. With TLS, a client
// needs CACert as well.
func (s *Sandbox) Env() []string {
	return []string{
		"OS_AUTH_URL=" + s.AuthURL(),
		"OS_IDENTITY_API_VERSION=3",
		"OS_REGION_NAME=" + Region,
		"OS_USERNAME=demo",
		"OS_PASSWORD=" + Password,
		"OS_PROJECT_NAME=demo",
		"OS_USER_DOMAIN_NAME=Default",
		"OS_PROJECT_DOMAIN_NAME=Default",
	}
}
