// Package openstack implements [cloud.Cloud] and every optional interface for OpenStack. It owns the
// encoding of marks, and the requests that read, make and delete servers, ports, floating IPs, volumes and pool entries.
//
// It uses gophercloud for the session and for requests, with its own small
// request and reply types: each call needs its own rule for retries, and
// gophercloud's server options send some user data unencoded.
package openstack

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
)

const (
	maxRequests    = 16
	requestTimeout = 2 * time.Minute
	// housekeepingLimit bounds waits for the cloud's own housekeeping, such as a load balancer's update.
	housekeepingLimit = 10 * time.Minute
	// novaVersion is the first microversion that takes tags at create.
	novaVersion = "2.52"
)

// client implements [cloud.Cloud]. It makes requests to one project, at most maxRequests at a time.
type client struct {
	session *auth.Session
	// inFlight holds a token for each running request.
	inFlight chan struct{}
	// answered has a key for each [auth.Service] that has carried out a request.
	answered sync.Map
	// bootVersion holds the microversion at which servers are created, once Nova has been asked.
	bootVersion atomic.Pointer[string]
	// securedNetworks holds, by network id, whether the network's ports have port security by default.
	securedNetworks sync.Map
}

// Connect logs in. Under [cloud.WaitOutOutages] it waits for a Keystone that does not answer.
func Connect(ctx context.Context, config auth.Config, userAgent string) (cloud.Cloud, error) {
	var session *auth.Session
	outage := cloud.NewOutage(ctx)
	err := retry.Policy{Pause: time.Second}.Do(ctx, func() (err error) {
		session, err = auth.Connect(ctx, config, userAgent)
		if errors.Is(err, auth.ErrUnavailable) && config.MaxRetries == nil && outage.KeepWaiting(err) {
			return retry.Again(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &client{session: session, inFlight: make(chan struct{}, maxRequests)}, nil
}

// Wording is what shared messages say of OpenStack.
var Wording = cloud.Wording{
	ImageArgument: "image_name",
	OwnerMark:     "metadata, as rolling:owner",
	Name:          "OpenStack",
	Block:         "openstack",
	Login:         "the provider's openstack block, OS_CLOUD and the other OS_* variables",
	ZonesArgument: "availability_zones",
	ShowConsole:   "openstack console log show",
	Ports:         true,
	KeepVolume:    "openstack server volume set --preserve-on-termination",
	Unreadable:    []string{"scheduler_hints", "local disks and other details of block_device", "availability zones that no member is in"},
}

func (*client) Wording() cloud.Wording { return Wording }

func (c *client) Location() cloud.Location {
	return cloud.Location{Project: c.session.ProjectID(), Region: c.session.Region()}
}

// group implements [cloud.Servers] and its optional interfaces, for one group.
type group struct {
	*cloud.Group
	api       *client
	inventory *inventory

	// entryTurn is held while a pool entry changes, as Octavia takes one change at a time.
	entryTurn chan struct{}
	// pools holds the [cloud.PoolFacts] by pool id.
	pools sync.Map
	// blockedPools holds the error of each pool that a destroy has given up on, by pool id.
	blockedPools sync.Map
	// portLocks holds a *sync.Mutex by port id.
	portLocks sync.Map

	volumesLock sync.Mutex
	volumes     cloud.SlotVolumes
}

var (
	_ cloud.Console   = (*client)(nil)
	_ cloud.Addresses = (*group)(nil)
	_ cloud.Volumes   = (*group)(nil)
	_ cloud.Balancers = (*group)(nil)
)

func (c *client) Open(g *cloud.Group) cloud.Servers {
	return &group{
		Group:     g,
		api:       c,
		inventory: newInventory(c, g.Owner, slices.Concat(g.Settings.Pools, g.Before.Pools), g.Known),
		entryTurn: make(chan struct{}, 1),
		volumes:   g.Volumes,
	}
}

func (g *group) Listing() *cloud.Listing { return g.inventory.listing }

func (g *group) Members() []*cloud.Member {
	return cloud.Convert(g.inventory.members(), func(p *parts) *cloud.Member { return p.member() })
}

func (g *group) Member(id string) *cloud.Member { return g.inventory.partsOf(id).member() }

// job is work on one member. The fields shape, resolved and settings are short for the member's own.
// In an undo, the member's settings differ from [cloud.Group.Settings].
type job struct {
	*group
	member   cloud.MemberSpec
	shape    cloud.Shape
	resolved cloud.Resolved
	settings cloud.Settings
}

func (g *group) job(m cloud.MemberSpec) *job {
	return &job{group: g, member: m, shape: m.Template.Shape, resolved: m.Template.Resolved, settings: m.Settings}
}

func (j *job) parts() parts { return j.inventory.partsOf(j.member.ID) }
