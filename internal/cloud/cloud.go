// Package cloud says what a cloud must do to hold a rolling_group, and has the parts that all
// clouds share: the types of shapes, servers and marks, and the listing that all waiters use.
//
// A cloud implements [Cloud] and [Servers]. It may also implement [Console], [Addresses],
// [Volumes] and [Balancers]. It decides nothing about the order of steps, and knows nothing of
// SSH, systemd, hooks or gates: package group owns those. Package cloudtest holds a cloud to this contract.
//
// Every method may be called concurrently, and must be safe to repeat after an error, a lost
// reply or a kill (P4). Every write must follow a call of [rolling.CheckLease].
package cloud

import (
	"context"
	"errors"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// Cloud is one login to one project.
type Cloud interface {
	Discovery

	// Wording and Location make no request.
	Wording() Wording
	Location() Location

	// Resolve finds the ids behind the shape's names, and reports every name that is unknown or ambiguous.
	// It skips empty names, which a plan does not know yet. A pinned image id replaces the shape's image.
	Resolve(ctx context.Context, shape Shape, pinnedImage string) (Resolved, error)
	// Review checks whether a stored template's image still exists, and fills in the names behind its ids.
	// On an error it returns what was known.
	Review(ctx context.Context, t Template) (Resolved, error)
	// Preflight checks the objects that a plan cannot check because the same apply may create them, such as a pool.
	// It fills in the ids of the security groups, in the template and in the settings.
	Preflight(ctx context.Context, t *Template, settings *Settings, needs Needs) error
	// Image reads an image by its id. An image that does not exist is no error.
	Image(ctx context.Context, id string) (Image, error)
	// ImagesNamed returns the ids of the usable images with the name.
	ImagesNamed(ctx context.Context, name string) ([]string, error)

	// Hosts lists the selected servers that have been built and are not being deleted.
	Hosts(ctx context.Context, selector Selector) ([]Host, error)
	// Exists reports whether there is a server with the id that is not being deleted.
	Exists(ctx context.Context, id string) (bool, error)
	// ServersNamed lists the servers of every group that has the name.
	ServersNamed(ctx context.Context, name string) ([]Server, error)
	// ServersByID reads each server by its id, and omits each server that does not exist.
	ServersByID(ctx context.Context, ids []string) ([]Server, error)

	// Anchors lists the anchors of every group in the project.
	Anchors(ctx context.Context) ([]Anchor, error)
	// Anchor reads an anchor by its id. The result is nil if there is no such anchor.
	Anchor(ctx context.Context, id string) (*Anchor, error)
	// WriteAnchor stores the [CreateMarks] of an anchor that Anchor has just returned.
	WriteAnchor(ctx context.Context, a Anchor) error

	// Open gives access to one group, and makes no request. The caller may change
	// the group's fields later, but not while a method of the result is running.
	Open(group *Group) Servers
}

// Servers are the objects of one group. They include only objects that carry the group's owner mark (P5).
// The methods with no context answer from the last listing, and reflect every write that has returned.
type Servers interface {
	// Listing is how the caller asks for a new listing.
	Listing() *Listing
	// Members is sorted by id. The caller does not change the members.
	Members() []*Member
	// Member is never nil. For an unknown id, it is a member with no server.
	Member(id string) *Member

	// Create asks for the member's server, with the marks in the same request. A new anchor gets [Group.NewCreateMarks].
	// After a lost reply it looks for the server before it asks again. The zone is [MemberSpec.Zone].
	// If Create or AwaitBoot fails with [ErrNoHost], the caller may delete the server, and create the same member in another zone.
	Create(ctx context.Context, m MemberSpec, marks Marks) error
	// AwaitBoot waits until the server runs and has its addresses, for at most [Group.BootTimeout].
	AwaitBoot(ctx context.Context, m MemberSpec) error
	// Fault says why the server cannot become healthy, or is nil. The error does not quote user data (P10).
	Fault(m MemberSpec) error
	// SetMarks changes the marks of the member's server. If the change takes several requests,
	// a new state of [Ready] must be written last, and any other new state first.
	// A change to [Leaving] or [Failed] must succeed for a server that is gone, or whose marks are read-only.
	SetMarks(ctx context.Context, m MemberSpec, change func(*Marks)) error
	// Configure changes the marks, and then gives the server the tags, metadata and security groups of m.Settings.
	// It removes only what an earlier Create or Configure has set (P5).
	Configure(ctx context.Context, m MemberSpec, change func(*Marks)) error
	// Start powers the server on, and waits until the server runs. It reports whether the server was off.
	Start(ctx context.Context, m MemberSpec) (wasOff bool, err error)
	// Stop tries a clean shutdown for a bounded time. A shutdown that does not finish is a notice, not an error (P8).
	Stop(ctx context.Context, m MemberSpec) error
	// Delete asks for the deletion of the member's server. A refusal matches [rolling.ErrStuck].
	Delete(ctx context.Context, m MemberSpec) error
	// AwaitDeletion waits until the server is gone, and so no longer counts against the ceiling (P2).
	AwaitDeletion(ctx context.Context, m MemberSpec) error
	// Release deletes what is left of the member, so that Members no longer has it. A stable
	// slot keeps its own objects, and keeps zone for its next member unless zone is "".
	Release(ctx context.Context, m MemberSpec, zone string) error

	// Inspect reads a server that the user wants to adopt. The result is nil if there is no such server.
	Inspect(ctx context.Context, serverID string, t Template) (*Candidate, error)
	// Anchors are this group's anchors.
	Anchors() []Anchor
	// SetCreateMarks changes one of the group's anchors. An anchor that is gone is no error.
	SetCreateMarks(ctx context.Context, anchorID string, change func(*CreateMarks)) error
	// TakeOver gives this group the objects of killed creates.
	TakeOver(ctx context.Context, t Takeover) error
}

// SettingsChecker is a [Cloud] that can tell at plan time that members with some settings could not be built or rolled safely.
type SettingsChecker interface {
	// CheckSettings skips empty values, which a plan does not know yet. MostServers is the group's size and its surge.
	CheckSettings(ctx context.Context, shape Shape, settings Settings, mostServers int) error
}

// ReachChecker is a [Cloud] whose load balancers reach only some of its zones. [SettingsChecker.CheckSettings] includes this check.
type ReachChecker interface {
	// CheckReach skips empty values, which a plan does not know yet.
	CheckReach(ctx context.Context, zones []string, pools []Pool) error
}

// StockChecker is a [Cloud] that tells where a flavor is sold out.
type StockChecker interface {
	// CheckStock refuses a flavor that is sold out in each of the zones. With no zones, any zone of the cloud will do.
	CheckStock(ctx context.Context, flavorID string, zones []string) error
}

// FixedIPChecker is a [Cloud] that can tell at plan time that an address does not fit its network.
type FixedIPChecker interface {
	// CheckFixedIPs takes the addresses by network. It skips empty values, which a plan does not know yet.
	CheckFixedIPs(ctx context.Context, networks []Network, addresses [][]string) error
}

// Console is a [Cloud] that keeps boot logs.
type Console interface {
	// Console reads the last lines of a server's boot log, or with 0 all of it. Lines end in "\n".
	Console(ctx context.Context, serverID string, lines int) (string, error)
}

// ReadConsole reads a server's boot log, if the cloud has one.
func ReadConsole(ctx context.Context, c Cloud, serverID string, lines int) (string, error) {
	console, offered := c.(Console)
	if !offered {
		return "", errors.New(c.Wording().Name + " has no console log")
	}
	return console.Console(ctx, serverID, lines)
}

// Addresses are [Servers] whose addresses are objects of their own.
// Floating IPs and a stable slot's addresses need this interface.
type Addresses interface {
	// CreatePorts runs before [Servers.Create]. A stable slot's member gets the slot's own addresses.
	CreatePorts(ctx context.Context, m MemberSpec) error
	// AttachFloatingIP gives the member the user's address for its slot, the slot's own, or a new one.
	AttachFloatingIP(ctx context.Context, m MemberSpec) error
	// RestorePorts undoes what a failed [Servers.Delete] did to the ports of a server that stays after all.
	RestorePorts(ctx context.Context, m MemberSpec) error
	// SecurePorts makes sure that a stable slot has the addresses for its next member, before the old member goes.
	SecurePorts(ctx context.Context, next MemberSpec, oldID string) error
	// CheckAddresses makes sure that nothing else holds the addresses that the user gives these slots.
	CheckAddresses(ctx context.Context, t Template, slots []string) error
	// DeleteMisaddressedPorts deletes the idle ports that lack the address which the user now gives their slot.
	DeleteMisaddressedPorts(ctx context.Context) error
	// Idle gives the ids of the stable slots' objects that no member uses.
	Idle() (ports, floatingIPs []string)
	// DeleteIdle deletes the idle objects, except in the slots to keep.
	DeleteIdle(ctx context.Context, keep map[string]bool) error
}

// Volumes are [Servers] whose stable slots can have data volumes (P10).
type Volumes interface {
	// PrepareVolumes finds or makes the slot's volumes, waits until they are free, grows those that are too small, and returns their ids.
	PrepareVolumes(ctx context.Context, m MemberSpec) ([]string, error)
	// SecureVolumes makes sure that the slot's volumes exist and will outlive the old member.
	SecureVolumes(ctx context.Context, next MemberSpec, oldID string) error
	// CheckVolumes makes sure that these slots' volumes are attached to no other server.
	CheckVolumes(ctx context.Context, t Template, slots []string) error
	// GrowVolumes gives the volumes of a running member the sizes of its template. No volume ever shrinks.
	GrowVolumes(ctx context.Context, m MemberSpec) error
	// LearnVolumes finds the volumes of members whose slots have none recorded, as after an import.
	LearnVolumes(ctx context.Context) error
	// SlotVolumes is [Group.Volumes], with the volumes found or made since.
	SlotVolumes() SlotVolumes
	// DisposeOfVolumes deletes the group's volumes of each data_volume block i for which toDelete[i] is set.
	// It describes each volume that stays, as in "ID (slot 2)".
	DisposeOfVolumes(ctx context.Context, toDelete []bool) (kept []string, err error)
}

// Balancers are [Servers] that can join the pools of load balancers.
// A write returns once the load balancer has applied it, or else may match [ErrBalancerFailed].
type Balancers interface {
	// Pool describes a pool. The answer may be cached.
	Pool(ctx context.Context, id string) (PoolFacts, error)
	// RefreshPoolEntries lists the pools' entries, unless such a listing began after since. It does not wait out an outage.
	RefreshPoolEntries(ctx context.Context, since time.Time) error
	// Join gives the member an entry of at least the weight, which is 0 or 1. It returns when that took effect.
	Join(ctx context.Context, m MemberSpec, pool Pool, weight int) (appliedAt time.Time, err error)
	// StopTraffic ends new requests to an entry of the member. Where entries have no weights, it deletes the entry.
	StopTraffic(ctx context.Context, m MemberSpec, entryID string) error
	// DeleteEntry takes the member out of the entry's pool. An entry that is gone is no error.
	DeleteEntry(ctx context.Context, m MemberSpec, entryID string) error
	// ForgetEntry gives up on deleting an entry of a failed load balancer.
	// Later changes in that pool fail at once, with the cause.
	ForgetEntry(e PoolEntry, cause error)
}

// Causes that have a remedy or a handling of their own. A cloud's errors match them through [errors.Is].
var (
	ErrQuota    = errors.New("over quota")
	ErrNoHost   = errors.New("no host has room")
	ErrNoRouter = errors.New("no router")
	// ErrServerGone is for work on a member whose server no longer exists.
	ErrServerGone = errors.New("the server was deleted")
	// ErrReadOnly means that the cloud lets nobody change the server's marks just now.
	ErrReadOnly = errors.New("the server's marks cannot be changed")
)

// Wording is what shared messages say of one cloud.
type Wording struct {
	// Name is as in prose, such as "OpenStack".
	Name string
	// Block is the name of the cloud's block in a rolling_group.
	Block string
	// Login names the settings that choose the project and the region.
	Login string
	// ShowConsole is a command of the cloud's own client.
	ShowConsole string
	// KeepVolume is the command that makes a volume outlive its server. The ids of the server and the volume follow it.
	KeepVolume string
	// ImageArgument is the block's argument that names an image.
	ImageArgument string
	// ZonesArgument is the block's argument that lists the zones.
	ZonesArgument string
	// NoRoom is the remedy for [ErrNoHost], on a cloud that has no anti-affinity groups.
	NoRoom string
	// PublicNetwork is set if a shape's first network is the public one, for which there is no network block.
	PublicNetwork bool
	// OwnerMark says where a user can read a group's id on a server.
	OwnerMark string
	// Unreadable names the arguments of the block that [Discovery.Describe] may not read back.
	Unreadable []string
	// ConsoleReadOnce is set if reading a boot log empties it, so that only one process sees the SSH host keys there.
	ConsoleReadOnce bool
	// NoRemains is set if a member may have no record once its server is gone. See [Group.NeedsRemains].
	NoRemains bool
	// LabelsSteerTraffic is set if firewalls and load balancers can select a server by its tags or metadata.
	LabelsSteerTraffic bool
	// Ports is set if a server's network interfaces are objects with ids of their own.
	Ports bool
	// UniqueNames is set if a server's name can stand for its id in adopt.
	UniqueNames bool
	// Containers is set if a server may be a container, whose system UUID is its host's and not the server's id.
	Containers bool
}

// At is the path of an argument in the cloud's block.
func (w Wording) At(path ...any) report.Attribute {
	return report.At(append([]any{w.Block}, path...)...)
}

// NetworkBlock is the position of the block that gives one of a shape's networks. It is -1 for the public network.
func (w Wording) NetworkBlock(nic int) int {
	if w.PublicNetwork {
		return nic - 1
	}
	return nic
}

// Needs says what an apply will ask of the cloud.
type Needs struct {
	// Building is set if a server may be created.
	Building bool
	// Monitors is set if every pool must have a health monitor.
	Monitors bool
}

// Image is what a cloud says of one image.
type Image struct {
	// Usable reports whether a server can be built from the image.
	Usable bool
	// Name is "" for an image that is not usable.
	Name string
}
