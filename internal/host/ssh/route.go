package ssh

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh/sshconfig"
)

// maxJumps ends a loop of jump hosts, as from a ProxyJump under "Host *".
const maxJumps = 10

// role is what a host is to the provider.
type role string

const (
	roleHost    role = "host"
	roleBastion role = "bastion"   // of the provider block
	roleJump    role = "jump host" // of a ProxyJump
)

// route is all that decides how one host is reached and trusted: the provider's settings,
// and OpenSSH's configuration for whatever those leave unset.
type route struct {
	role     role
	at       destination
	settings sshconfig.Settings
	// via is the last jump host, or nil.
	via *route
}

// id is equal for two routes that may share a connection. The same private address behind two jump hosts gives two ids.
func (r *route) id() string {
	if r == nil {
		return ""
	}
	settings := r.settings
	// An edit that only moves lines leads to the same place.
	settings.Proxy = sshconfig.Directive{}
	settings.SkippedCredential = sshconfig.Directive{}
	settings.WiderTrust = sshconfig.Directive{}
	if r.role == roleHost {
		// [Pool.Host] compares the trust itself, as a pinned key may share the connection that first showed the key.
		settings.UserKnownHosts = nil
		settings.GlobalKnownHosts = nil
	}
	return fmt.Sprintf("%s %#v %#v via %s", r.role, r.at, settings, r.via.id())
}

// routeTo resolves a target. Its errors are [ErrConfig].
func (p *Pool) routeTo(target Target) (*route, error) {
	var bastion *route
	var err error
	if p.config.Bastion != nil {
		if bastion, err = p.bastionRoute(); err != nil {
			return nil, err
		}
	}
	r, err := p.resolve(roleHost, sshconfig.Query{
		Name:           bareAddress(target.Address),
		User:           cmp.Or(target.User, p.config.User),
		Port:           cmp.Or(target.Port, p.config.Port),
		HasCredentials: p.config.excludeFiles(),
		HasHostKey:     len(target.HostKeys) > 0,
	}, bastion, 0)
	if err != nil {
		return nil, configError(p.file, err)
	}
	r.at.identity = target.Identity
	if target.Applied != nil {
		err = r.checkAgainst(*target.Applied)
	}
	return r, err
}

func (p *Pool) bastionRoute() (*route, error) {
	b := p.config.Bastion
	r, err := p.resolve(roleBastion, sshconfig.Query{
		Name:           bareAddress(b.Address),
		User:           cmp.Or(b.User, p.config.User),
		Port:           b.Port,
		HasCredentials: p.credentials(roleBastion).excludeFiles(),
		HasHostKey:     b.HostKey != "",
	}, nil, 0)
	return r, configError(p.file, err)
}

// resolve finds the route to one host. A via that is not nil replaces the host's own ProxyJump or ProxyCommand.
func (p *Pool) resolve(as role, q sshconfig.Query, via *route, depth int) (*route, error) {
	q.HasProxy = via != nil
	q.HasKnownHosts = p.config.KnownHosts != ""
	settings, err := p.file.Resolve(q)
	if err != nil {
		return nil, err
	}
	if depth >= maxJumps && len(settings.Jumps) > 0 {
		return nil, fmt.Errorf("%s leads round in a circle; above that line, give the jump host a Host block with ProxyJump none", settings.Proxy)
	}
	// As with ssh, the first jump host keeps its own proxy, and each further one is reached through the one before.
	for _, jump := range settings.Jumps {
		if via, err = p.resolve(roleJump, jump, via, depth+1); err != nil {
			return nil, err
		}
	}
	at := destination{address: settings.HostName, port: settings.Port, user: settings.User, keyAlias: settings.HostKeyAlias}
	if strings.EqualFold(q.Name, settings.HostName) {
		at.address = q.Name
	} else {
		at.alias = q.Name
	}
	return &route{role: as, at: at, settings: settings, via: via}, nil
}

// Redirect is where OpenSSH's configuration sends an address. It is zero if the address is used as it is. Its JSON form is stored.
type Redirect struct {
	HostName string `json:"host_name,omitempty"`
	Port     int    `json:"port,omitempty"`
}

// Route is how a target is reached.
type Route struct {
	Redirect
	// Jumps reports whether the target has a bastion or a jump host.
	Jumps bool
}

// Route resolves the target without connecting. Its errors are [ErrConfig].
func (p *Pool) Route(target Target) (Route, error) {
	r, err := p.routeTo(target)
	if err != nil {
		return Route{}, err
	}
	result := Route{Jumps: r.via != nil}
	if r.at.alias != "" {
		result.HostName = r.at.address
	}
	if r.settings.PortIsFromFile && r.at.port != defaultPort {
		result.Port = r.at.port
	}
	return result, nil
}

// checkAgainst refuses a route that ends elsewhere than the apply's did. The jump hosts may differ, as a controller often runs behind them.
func (r *route) checkAgainst(applied Redirect) error {
	address := cmp.Or(applied.HostName, r.at.alias, r.at.address)
	port := cmp.Or(applied.Port, r.at.port)
	if strings.EqualFold(address, r.at.address) && port == r.at.port {
		return nil
	}
	return fmt.Errorf("%w: the last apply reached this host at %s, but here its address leads to %s; "+
		"give the controller the apply's SSH configuration with --ssh-config, or, if the host has moved, apply the resource again",
		ErrConfig, net.JoinHostPort(address, strconv.Itoa(port)), r.at.hostPort())
}
