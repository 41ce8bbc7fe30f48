package host

import (
	"cmp"
	"fmt"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// UnknownAddress is the prefix of an address that is not known until the apply. No real address has a space.
const UnknownAddress = "unknown "

// Endpoint is where and how to log in to a host. Its JSON form is stored.
type Endpoint struct {
	Address  string `json:"address"`
	Port     int    `json:"port,omitempty"`
	User     string `json:"user,omitempty"`
	HostKey  string `json:"host_key,omitempty"`
	ServerID string `json:"server_id,omitempty"`
	// Cloud is the stored kind of the cloud that has the server. It is "" for OpenStack.
	Cloud    string            `json:"cloud,omitempty"`
	Name     string            `json:"name,omitempty"`
	Zone     string            `json:"zone,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// Location tells the hosts of a plan apart, as a plan cannot ask for machine ids.
type Location struct {
	address, user, serverID string
	port                    int
}

// Location leaves out the fields that can change while the host stays the same.
func (e Endpoint) Location() Location { return Location{e.Address, e.User, e.ServerID, e.Port} }

// Login is the key under which releases and upgrades store what they know of the host.
func (e Endpoint) Login() string { return fmt.Sprintf("%s@%s:%d", e.User, e.Address, e.Port) }

// Label names the host in messages: by its server's name, or else by its key in the configuration.
func (e Endpoint) Label(key string) string { return cmp.Or(e.Name, key) }

// Gated describes the host to the gates. What names the work for which the host takes a hold, such
// as a unit's name. The caller adds Held and Mark, which read and write the hold in its own record.
func (e Endpoint) Gated(dialer Dialer, gates *gate.Keeper, what string, m rolling.Member, machineID string) gate.Member {
	machine := gate.Machine{
		Slot: m.Slot, Name: e.Label(m.Slot), Address: e.Address, MachineID: machineID,
		ServerID: e.ServerID, MayBeContainer: e.Cloud != "",
	}
	// A host with no route gives its error at the login.
	if route, _ := dialer.Route(e.Target()); route.HostName != "" {
		machine.Alias = e.Address
		machine.Address = route.HostName
	}
	return gate.Member{
		Member:  m,
		Holder:  gates.HostHolder(what, machine.Name, machineID),
		Machine: func() gate.Machine { return machine },
	}
}

// Facts is what hooks and health checks are told of the host. The caller adds the unit or the version.
func (e Endpoint) Facts(key, machineID, revision string) command.Facts {
	return command.Facts{Slot: key, ID: machineID, Name: e.Label(key), Address: e.Address, Zone: e.Zone, Revision: revision}
}
