package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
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

// Shared returns the options that every cloud has.
func (o Options) Shared() core.Options {
	return core.Options{
		Listen: o.Listen, Range: o.Range, AppPort: o.AppPort, TLS: o.TLS, PageSize: o.PageSize,
		BuildTime: o.BuildTime, StartTime: o.StartTime, DeleteTime: o.DeleteTime,
		APILatency: o.APILatency, LoadBalancerBusy: o.LoadBalancerBusy, FlakyTime: o.FlakyTime,
		Quota: core.Quota{Servers: o.Quota.Instances, Volumes: o.Quota.Volumes, FloatingIPs: o.Quota.FloatingIPs},
	}
}

func (o Options) withDefaults() Options {
	o.Hosts = cmp.Or(o.Hosts, len(zones))
	o.MaxMicroversion = cmp.Or(o.MaxMicroversion, maxMicroversion)
	o.LoadBalancerProvider = cmp.Or(o.LoadBalancerProvider, Amphora)
	return o
}

func (o Options) validate() error {
	problems := []error{o.Lag.validate(), checkMicroversion(o.MaxMicroversion), checkProvider(o.LoadBalancerProvider)}
	if o.Hosts < len(zones) {
		problems = append(problems, fmt.Errorf("hosts must be at least %d, one for each zone", len(zones)))
	}
	for _, field := range []struct {
		name     string
		negative bool
	}{
		{"token lifetime", o.TokenLifetime < 0},
		{"port quota", o.Quota.Ports < 0},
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
