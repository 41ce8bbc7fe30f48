package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// Options configures a sandbox. A zero field means instant, unlimited or the
// default that its comment names.
type Options struct {
	// Listen is the API's loopback address. Default: 127.0.0.1 on a free port.
	Listen string
	// Range is the /16 that holds every simulated address, such as
	// "127.42.0.0/16". Default: a random one that no other sandbox holds.
	Range string
	// AppPort is where servers answer HTTP. Default: 8080.
	AppPort int

	// BuildTime is how long a server stays in BUILD. Its ports are bound half
	// way through. A volume takes half as long to create.
	BuildTime time.Duration
	// StartTime is how long after ACTIVE the app begins to listen.
	StartTime time.Duration
	// DeleteTime is how long a deleted server lingers and holds its ports.
	// Stopping a server or deleting a volume takes half as long.
	DeleteTime time.Duration
	// APILatency delays every API request.
	APILatency time.Duration
	// LoadBalancerBusy is how long each change keeps a load balancer
	// immutable. The change reaches the traffic at the end of that time.
	LoadBalancerBusy time.Duration
	// FlakyTime is how long the flaky image serves. Default: 500ms.
	FlakyTime time.Duration
	// TokenLifetime is how long a token is valid.
	TokenLifetime time.Duration

	// PageSize is the most items in one page of a listing. Default: 1000 for
	// Nova, Glance and Cinder, and no limit for Neutron and Octavia.
	PageSize int
	// Hosts is the number of hypervisors, which are dealt in turn to az1 and
	// az2. It limits only anti-affinity. Default: 2.
	Hosts int
	Quota Quota
	// TLS serves the API over HTTPS, signed by the CA that CACert returns.
	TLS bool

	// Lag makes reads show the cloud as it was a while ago.
	Lag Lag
	// SoftDelete makes Nova keep a deleted server, with its ports and volumes,
	// until forceDelete, as it does with a reclaim_instance_interval.
	SoftDelete bool
	// MaxMicroversion is the minor part of Nova's newest microversion. Default: 93.
	MaxMicroversion int
	// LegacyCompute puts /compute/v2, which ignores microversions, in the catalog.
	LegacyCompute bool
	// LoadBalancerProvider is the provider of the seeded load balancer, and the
	// default for others: Amphora or OVN. Default: Amphora.
	LoadBalancerProvider string
}

// Quota limits each project. Zero is unlimited.
type Quota struct {
	Instances, Ports, FloatingIPs, Volumes int
	// AfterAccept makes Nova accept a server that is over quota and then put
	// it in ERROR with fault 413, as it does when concurrent boots race.
	AfterAccept bool
}

// Latencies are the Options that SetLatencies can change on a running sandbox.
type Latencies struct {
	BuildTime, StartTime, DeleteTime, APILatency, LoadBalancerBusy time.Duration
	// UnbindTime is how long ports stay bound to a server that is gone. It has no option.
	UnbindTime time.Duration
}

const maxPort = 65535

func (o Options) withDefaults() Options {
	o.Listen = cmp.Or(o.Listen, "127.0.0.1:0")
	o.AppPort = cmp.Or(o.AppPort, 8080)
	o.FlakyTime = cmp.Or(o.FlakyTime, 500*time.Millisecond)
	o.Hosts = cmp.Or(o.Hosts, len(zones))
	o.MaxMicroversion = cmp.Or(o.MaxMicroversion, maxMicroversion)
	o.LoadBalancerProvider = cmp.Or(o.LoadBalancerProvider, Amphora)
	return o
}

func (o Options) validate() error {
	problems := []error{o.Lag.validate(), checkMicroversion(o.MaxMicroversion), checkProvider(o.LoadBalancerProvider)}
	if address, err := netip.ParseAddrPort(o.Listen); err != nil || !address.Addr().IsLoopback() {
		problems = append(problems, fmt.Errorf("listen address %q must be a loopback address and a port, such as 127.0.0.1:5000", o.Listen))
	}
	if o.AppPort < 1 || o.AppPort > maxPort {
		problems = append(problems, fmt.Errorf("app port %d must be between 1 and %d", o.AppPort, maxPort))
	}
	if o.Hosts < len(zones) {
		problems = append(problems, fmt.Errorf("hosts must be at least %d, one for each zone", len(zones)))
	}
	for _, field := range []struct {
		name     string
		negative bool
	}{
		{"build time", o.BuildTime < 0},
		{"start time", o.StartTime < 0},
		{"delete time", o.DeleteTime < 0},
		{"API latency", o.APILatency < 0},
		{"load balancer busy time", o.LoadBalancerBusy < 0},
		{"flaky time", o.FlakyTime < 0},
		{"token lifetime", o.TokenLifetime < 0},
		{"page size", o.PageSize < 0},
		{"instance quota", o.Quota.Instances < 0},
		{"port quota", o.Quota.Ports < 0},
		{"floating IP quota", o.Quota.FloatingIPs < 0},
		{"volume quota", o.Quota.Volumes < 0},
	} {
		if field.negative {
			problems = append(problems, fmt.Errorf("%s must not be negative", field.name))
		}
	}
	return errors.Join(problems...)
}

func checkMicroversion(minor int) error {
	if minor < 1 || minor > maxMicroversion {
		return fmt.Errorf("the newest microversion must be from 2.1 to 2.%d, not 2.%d", maxMicroversion, minor)
	}
	return nil
}

func checkProvider(provider string) error {
	if provider != Amphora && provider != OVN {
		return fmt.Errorf("load balancer provider %q must be %s or %s", provider, Amphora, OVN)
	}
	return nil
}
