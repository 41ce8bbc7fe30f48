package core

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// Options configures a sandbox of any cloud. A zero field means instant,
// unlimited or the default that its comment names.
type Options struct {
	// Listen is the API's loopback address. Default: 127.0.0.1 on a free port.
	Listen string
	// Range is the /16 that holds every simulated address. Default: a random one that no other sandbox holds.
	Range string
	// AppPort is where servers answer HTTP. Default: 8080.
	AppPort int
	// TLS serves the API over HTTPS, signed by the CA that CACert returns.
	TLS bool

	// BuildTime is how long a new server takes to run, and StartTime how much later its app listens.
	BuildTime, StartTime time.Duration
	// DeleteTime is how long a deleted server holds its addresses and volumes.
	DeleteTime time.Duration
	// APILatency delays every API request.
	APILatency time.Duration
	// LoadBalancerBusy is how long a change of a load balancer takes to reach the traffic.
	LoadBalancerBusy time.Duration
	// FlakyTime is how long the flaky image serves. Default: 500ms.
	FlakyTime time.Duration

	// PageSize is the most items in one page of a listing. Default: the cloud's own limit.
	PageSize int
	Quota    Quota
	// RequestsLeft is what remains of the cloud's rate limit at the start. Default: all of it.
	RequestsLeft int
	// NoRateLimit turns the cloud's rate limit off.
	NoRateLimit bool
	// TagLag is how late the tags of a new server appear, on a cloud that adds them afterwards.
	TagLag time.Duration
}

// Quota limits what a project may own. Zero is unlimited.
type Quota struct {
	Servers, Volumes, FloatingIPs int
}

// MaxPort is the highest TCP port.
const MaxPort = 65535

func (o Options) withDefaults() Options {
	o.Listen = cmp.Or(o.Listen, "127.0.0.1:0")
	o.AppPort = cmp.Or(o.AppPort, 8080)
	o.FlakyTime = cmp.Or(o.FlakyTime, 500*time.Millisecond)
	return o
}

// Validate returns every mistake in the options.
func (o Options) Validate() error {
	o = o.withDefaults()
	var problems []error
	if address, err := netip.ParseAddrPort(o.Listen); err != nil || !address.Addr().IsLoopback() {
		problems = append(problems, fmt.Errorf("listen address %q must be a loopback address and a port, such as 127.0.0.1:5000", o.Listen))
	}
	if o.AppPort < 1 || o.AppPort > MaxPort {
		problems = append(problems, fmt.Errorf("app port %d must be between 1 and %d", o.AppPort, MaxPort))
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
		{"tag lag", o.TagLag < 0},
		{"page size", o.PageSize < 0},
		{"requests left", o.RequestsLeft < 0},
		{"instance quota", o.Quota.Servers < 0},
		{"floating IP quota", o.Quota.FloatingIPs < 0},
		{"volume quota", o.Quota.Volumes < 0},
	} {
		if field.negative {
			problems = append(problems, fmt.Errorf("%s must not be negative", field.name))
		}
	}
	return errors.Join(problems...)
}
