package sandbox

import (
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The methods here and in control_servers.go change the cloud behind its API's back, as an operator or
// an accident would. They take effect at once and ignore quotas and locks.

// unlockAfterChange releases the lock once the lagging listings know of the change.
func (s *Sandbox) unlockAfterChange() {
	s.recordHistory()
	s.Mu.Unlock()
}

// AddImage adds an image that behaves like the built-in one named, even if that
// has been deleted, and returns its id. Names need not be unique.
func (s *Sandbox) AddImage(name, behavesLike string) string {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	return s.addImage(name, behavesLike).id
}

// DeleteImage deletes the image with that id, or the oldest of that name.
// Servers and volumes made from it go on working.
func (s *Sandbox) DeleteImage(nameOrID string) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	delete(s.images, mustFind(s, s.images, "image", nameOrID).id)
}

// AddNetwork gives demo a network with no router, and returns its id. Names need
// not be unique. It returns "" if the address range has no room for another.
func (s *Sandbox) AddNetwork(name string) string {
	// Each takes a /20 of the /16.
	const most = 16
	s.Mu.Lock()
	defer s.unlockAfterChange()
	if len(s.networks) == most {
		return ""
	}
	return s.addNetwork(s.demo, name).id
}

// AddFloatingIP gives demo an unassociated floating IP and returns its address,
// or "" if the public network is full.
func (s *Sandbox) AddFloatingIP() string {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	public := mustFind(s, s.networks, "network", "public")
	address, refusal := public.subnet.allocate("")
	if refusal != nil {
		return ""
	}
	f := &floatingIP{object: s.newObject(s.demo, ""), network: public, address: address}
	s.floatingIPs[f.id] = f
	return address.String()
}

// AddVolume gives demo an available volume of size GiB and returns its id.
func (s *Sandbox) AddVolume(size int) string {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	return s.addVolume(s.demo, volumeInput{Size: size}, nil).id
}

// AddAntiAffinityGroup gives demo a server group and returns its id.
func (s *Sandbox) AddAntiAffinityGroup() string {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	return s.addServerGroup(s.demo, antiAffinity, antiAffinity).id
}

// ExpireTokens makes every token issued so far answer 401.
func (s *Sandbox) ExpireTokens() {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	clear(s.tokens)
}

// SetQuota replaces the quota. What is already over it stays.
func (s *Sandbox) SetQuota(quota Quota) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.opts.Quota = quota
}

// SetLatencies replaces all the latencies. Waits already begun keep theirs.
func (s *Sandbox) SetLatencies(l Latencies) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.unbindTime = l.UnbindTime
	s.opts.BuildTime = l.BuildTime
	s.Opts.StartTime = l.StartTime
	s.opts.DeleteTime = l.DeleteTime
	s.Opts.APILatency = l.APILatency
	s.opts.LoadBalancerBusy = l.LoadBalancerBusy
}

// SetImageCommunity makes an image a community image of another project, or public again.
func (s *Sandbox) SetImageCommunity(nameOrID string, community bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.images, "image", nameOrID).community = community
}

// SetImageDeactivated deactivates or reactivates an image. Nothing new can be
// made from a deactivated image.
func (s *Sandbox) SetImageDeactivated(nameOrID string, deactivated bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.images, "image", nameOrID).deactivated = deactivated
}

// SetNetworkTraits replaces the traits of a network that demo can see. Existing
// ports keep their addresses and their port security.
func (s *Sandbox) SetNetworkTraits(nameOrID string, traits NetworkTraits) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.networks, "network", nameOrID).traits = traits
}

// AddToPort adds security groups, by name, and allowed address pairs to one of
// demo's ports, as Kubernetes' cloud controller does.
func (s *Sandbox) AddToPort(id string, securityGroups, addressPairs []string) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	p := mustFind(s, s.ports, "port", id)
	groups := core.Each(securityGroups, func(name string) *securityGroup { return mustFind(s, s.securityGroups, "security group", name) })
	pairs := core.Each(addressPairs, func(address string) addressPair { return addressPair{IPAddress: address} })
	p.securityGroups = slices.Concat(p.securityGroups, groups)
	p.addressPairs = slices.Concat(p.addressPairs, pairs)
	p.revise()
	p.server.syncSockets()
}

// SetMultiattach makes one of demo's volumes a multiattach volume, or a plain one.
func (s *Sandbox) SetMultiattach(id string, multiattach bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.volumes, "volume", id).multiattach = multiattach
}

// ClearVolumeMetadata removes all metadata from one of demo's volumes.
func (s *Sandbox) ClearVolumeMetadata(id string) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.volumes, "volume", id).metadata = map[string]string{}
}

// AddPool gives the seeded load balancer another pool like web, or like
// unmonitored, with a listener of its own. It returns the pool's id.
func (s *Sandbox) AddPool(name string, monitored bool) (string, error) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	port := seededPools[0].port
	for _, l := range s.listeners {
		port = max(port, l.port+1)
	}
	id := newID()
	return id, s.addPool(mustFind(s, s.balancers, "load balancer", LoadBalancerID), id, name, port, monitored)
}

// DeletePool deletes one of demo's pools, with its members and its monitor.
func (s *Sandbox) DeletePool(nameOrID string) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.removePool(mustFind(s, s.pools, "pool", nameOrID))
}

// SetLoadBalancerError puts one of demo's load balancers in ERROR, or ends that.
// In ERROR its traffic goes on, and every write to its children gets 409.
func (s *Sandbox) SetLoadBalancerError(nameOrID string, failed bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.balancers, "load balancer", nameOrID).failed = failed
}

// SetLoadBalancerProvider makes one of demo's load balancers Amphora or OVN.
func (s *Sandbox) SetLoadBalancerProvider(nameOrID, provider string) {
	mustBeValid(checkProvider(provider))
	s.Mu.Lock()
	defer s.unlockAfterChange()
	mustFind(s, s.balancers, "load balancer", nameOrID).provider = provider
}

// SetFullZones names the zones in which no host takes a new server.
func (s *Sandbox) SetFullZones(zones ...string) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.fullZones = zones
}

// Backdate makes a server older by the given time.
func (s *Sandbox) Backdate(nameOrID string, by time.Duration) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	srv := mustFind(s, s.servers, "server", nameOrID)
	srv.created = srv.created.Add(-by)
}

// SetSoftDelete replaces Options.SoftDelete.
func (s *Sandbox) SetSoftDelete(soft bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.opts.SoftDelete = soft
}

// SetMaxMicroversion replaces Options.MaxMicroversion.
func (s *Sandbox) SetMaxMicroversion(minor int) {
	mustBeValid(checkMicroversion(minor))
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.opts.MaxMicroversion = minor
}

// SetLegacyCompute replaces Options.LegacyCompute, for catalogs given out from now on.
func (s *Sandbox) SetLegacyCompute(legacy bool) {
	s.Mu.Lock()
	defer s.unlockAfterChange()
	s.opts.LegacyCompute = legacy
}

// mustBeValid panics on a setting that a test has misspelt.
func mustBeValid(err error) {
	if err != nil {
		panic("sandbox: " + err.Error())
	}
}
