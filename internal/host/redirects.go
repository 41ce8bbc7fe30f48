package host

import (
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

// Redirects says where OpenSSH's configuration sends some hosts, by [Endpoint.Login]. Its JSON form is stored.
type Redirects map[string]ssh.Redirect

// FindRedirects leaves out a host whose address is used as it is, or that has no route.
func FindRedirects(dialer Dialer, hosts map[string]Endpoint) Redirects {
	found := Redirects{}
	for _, endpoint := range hosts {
		if route, _ := dialer.Route(endpoint.Target()); route.Redirect != (ssh.Redirect{}) {
			found[endpoint.Login()] = route.Redirect
		}
	}
	return found
}

// Enforce returns a dialer that refuses a login which would go elsewhere than these redirects say.
// An alias can mean another machine to a controller than to the apply. The address of a cloud's server is no alias.
func (r Redirects) Enforce(dialer Dialer) Dialer { return enforcingDialer{dialer, r} }

type enforcingDialer struct {
	Dialer
	applied Redirects
}

func (d enforcingDialer) Dial(target ssh.Target) Conn {
	if target.Identity == "" {
		login := Endpoint{Address: target.Address, Port: target.Port, User: target.User}.Login()
		target.Applied = new(d.applied[login])
	}
	return d.Dialer.Dial(target)
}
