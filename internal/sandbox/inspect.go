package sandbox

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// Server is a snapshot of a server.
type Server struct {
	ID, Name, Project, Status string
	// Task is Nova's task state, such as powering-off.
	Task string
	// Hostname is what the guest calls itself: at most 63 characters of its name.
	Hostname string
	Locked   bool
	// ImageID is the id of the image that it boots, also through a volume.
	ImageID string
	// Image is the name of the image that it boots, also through a volume.
	Image, Flavor, Zone string
	// Addresses are its fixed addresses, in the order of its ports.
	Addresses []string
	Metadata  map[string]string
	Tags      []string
	// UserData is decoded.
	UserData    string
	KeyName     string
	ConfigDrive bool
	Hints       map[string]any
	// Volumes are the ids of its volumes.
	Volumes []string
	// Disks are its block device mappings, as they were asked for.
	Disks []Disk
	// Serving is whether it can be reached and answers 200.
	Serving  bool
	Deleting bool
}

// Disk is a block device mapping of a server.
type Disk struct {
	Source, Destination, GuestFormat, DeviceType, DiskBus string
	Size                                                  int
	Boots                                                 bool
}

// Port is a snapshot of a port. Network and SecurityGroups are names.
type Port struct {
	ID, Name, Description, Network, DeviceID       string
	Addresses, SecurityGroups, AllowedAddressPairs []string
	VNICType                                       string
	PortSecurity                                   bool
}

// FloatingIP is a snapshot of a floating IP.
type FloatingIP struct {
	ID, Address, Description, PortID string
}

// Volume is a snapshot of a volume.
type Volume struct {
	ID, Name, Status, Zone, Type, ServerID string
	Size                                   int
	Bootable                               bool
	Metadata                               map[string]string
	// Detachments are the times that it left a server, oldest first.
	Detachments []Detachment
}

// Detachment tells how a volume left a server.
type Detachment struct {
	ServerID string
	// Clean is whether the guest had been shut down first, or had never run.
	Clean bool
}

// PoolMember is a snapshot of a member of a load balancer's pool.
type PoolMember struct {
	ID, Name, Address, SubnetID string
	Port, MonitorPort, Weight   int
	Tags                        []string
	AdminStateUp                bool
	// Status is its operating status, such as ONLINE.
	Status string
	// InFlight counts the requests that it is serving.
	InFlight int
}

// Servers returns every project's servers, oldest first, including those that
// are hidden or still being deleted.
func (s *Sandbox) Servers() []Server {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(sorted(s.servers, oldestFirst), func(srv *server) Server {
		snapshot := Server{
			ID: srv.id, Name: srv.name, Project: srv.project.name, Status: srv.shownStatus(),
			Task: srv.task, Hostname: srv.hostname, Locked: srv.locked, ImageID: srv.bootImage.id,
			Image: srv.bootImage.name, Flavor: srv.flavor.name, Zone: srv.zone,
			Metadata: maps.Clone(srv.metadata), Tags: slices.Clone(srv.tags), UserData: srv.userData,
			KeyName: srv.keyName, ConfigDrive: srv.configDrive, Hints: maps.Clone(srv.hints),
			Serving: srv.guest.Serving(), Deleting: srv.deleting,
		}
		for _, p := range srv.ports {
			snapshot.Addresses = append(snapshot.Addresses, p.addresses()...)
		}
		for _, d := range srv.disks {
			snapshot.Disks = append(snapshot.Disks, Disk{
				Source: d.Source, Destination: d.Destination, GuestFormat: d.GuestFormat, DeviceType: d.DeviceType, DiskBus: d.DiskBus,
				Size: d.Size, Boots: d.boots(),
			})
			if d.volume != nil {
				snapshot.Volumes = append(snapshot.Volumes, d.volume.id)
			}
		}
		return snapshot
	})
}

func (p *port) addresses() []string {
	return core.Each(p.fixedIPs, func(ip fixedIP) string { return ip.address.String() })
}

// Ports returns every project's ports, oldest first. Routers and load
// balancers have none, so a new sandbox has none.
func (s *Sandbox) Ports() []Port {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(sorted(s.ports, oldestFirst), func(p *port) Port {
		return Port{
			ID: p.id, Name: p.name, Description: p.description, Network: p.network.name, DeviceID: p.deviceID,
			VNICType: p.vnicType, PortSecurity: !p.securityOff,
			Addresses:           p.addresses(),
			SecurityGroups:      core.Each(p.securityGroups, func(g *securityGroup) string { return g.name }),
			AllowedAddressPairs: core.Each(p.addressPairs, func(pair addressPair) string { return pair.IPAddress }),
		}
	})
}

// FloatingIPs returns every project's floating IPs, oldest first.
func (s *Sandbox) FloatingIPs() []FloatingIP {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(sorted(s.floatingIPs, oldestFirst), func(f *floatingIP) FloatingIP {
		return FloatingIP{ID: f.id, Address: f.address.String(), Description: f.description, PortID: f.portID()}
	})
}

// Volumes returns every project's volumes, oldest first.
func (s *Sandbox) Volumes() []Volume {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(sorted(s.volumes, oldestFirst), func(v *volume) Volume {
		snapshot := Volume{
			ID: v.id, Name: v.name, Status: v.status, Zone: v.zone, Type: v.volumeType,
			Size: v.size, Bootable: v.image != nil, Metadata: maps.Clone(v.metadata), Detachments: slices.Clone(v.detachments),
		}
		if srv := v.holder(); srv != nil {
			snapshot.ServerID = srv.id
		}
		return snapshot
	})
}

// PoolMembers returns the members of one of demo's pools, oldest first.
func (s *Sandbox) PoolMembers(name string) []PoolMember {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return core.Each(sorted(mustFind(s, s.pools, "pool", name).members, oldestFirst), func(m *member) PoolMember {
		return PoolMember{
			ID: m.id, Name: m.name, Address: m.Address.Addr().String(), SubnetID: m.subnetID,
			Port: int(m.Address.Port()), MonitorPort: m.wanted.monitorPort, Weight: m.wanted.weight,
			Tags: slices.Clone(m.tags), Status: m.operatingStatus(), InFlight: m.InFlight(), AdminStateUp: m.wanted.adminUp,
		}
	})
}

// mustFind panics on an unknown name. Names are literals in tests, where a typo
// that gave an empty result would make an assertion pass for nothing.
func mustFind[T resource](s *Sandbox, all map[string]T, kind, nameOrID string) T {
	item, ok := findNamed(all, s.demo, nameOrID)
	if !ok {
		panic("sandbox: demo has no " + kind + " " + nameOrID)
	}
	return item
}

func lookUpID[T resource](s *Sandbox, all map[string]T, kind, name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	return mustFind(s, all, kind, name).base().id
}

// PoolID returns the id of one of demo's pools. Like every method that takes a
// name, it panics if there is no such thing.
func (s *Sandbox) PoolID(name string) string { return lookUpID(s, s.pools, "pool", name) }

// NetworkID returns the id of a network that demo can see.
func (s *Sandbox) NetworkID(name string) string { return lookUpID(s, s.networks, "network", name) }

// SubnetID returns the id of the subnet of one of demo's networks.
func (s *Sandbox) SubnetID(network string) string { return lookUpID(s, s.subnets, "subnet", network) }

// ImageID returns the id of the oldest image of that name.
func (s *Sandbox) ImageID(name string) string { return lookUpID(s, s.images, "image", name) }

// SecurityGroupID returns the id of one of demo's security groups.
func (s *Sandbox) SecurityGroupID(name string) string {
	return lookUpID(s, s.securityGroups, "security group", name)
}

// PoolURL returns the address, with no final slash, at which the load balancer
// serves one of demo's pools. It is empty for a pool with no listener.
func (s *Sandbox) PoolURL(name string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	l := mustFind(s, s.pools, "pool", name).listener
	if l == nil {
		return ""
	}
	return "http://" + core.AddressPort(l.balancer.vip.address, l.port).String()
}

// FreeAddress returns an unused address on one of demo's networks, or "" if it
// is full. Neither a later call nor Neutron picks it again until the whole
// subnet has been gone through.
func (s *Sandbox) FreeAddress(network string) string {
	s.Mu.Lock()
	defer s.Mu.Unlock()
	address, err := mustFind(s, s.networks, "network", network).subnet.pool.Next()
	if err != nil {
		return ""
	}
	return address.String()
}
