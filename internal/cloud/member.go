package cloud

import (
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Server is a server as the cloud last showed it.
type Server struct {
	ID, Name, Zone string
	// CreatedAt is the cloud's own time of the server's creation. It may be zero until the first listing.
	CreatedAt time.Time
	// Status is the cloud's own word, for messages.
	Status string
	// Claim is what the status says, unless the status is temporary, as during a build or a reboot.
	Claim rolling.Claim
	// Running is never set together with Building or Deleting.
	Building, Running, Deleting bool
	// Disconnected is set if the server runs and has lost all its ports.
	Disconnected bool
	// Locked is set if someone has protected the server from deletion.
	// The error says how to unlock the server, and matches [rolling.ErrStuck].
	Locked error
	// Fault is set if the status shows that the server cannot become healthy. [Inventory.Fault] returns it.
	Fault error
	Marks Marks
	// FormatError is the result of [NewerFormat] if this release cannot read the marks. An [Inventory] refuses such a server.
	FormatError error

	// Image is the id of the image that the server runs now, and Flavor the name of its flavor. Either may be "".
	Image, Flavor string
	Tags          []string
	Metadata      map[string]string
}

// PlatformClaim is what the cloud says of the server and its ports.
func (s *Server) PlatformClaim() (claim rolling.Claim, detail string) {
	switch {
	case s.Claim != rolling.Running:
		return s.Claim, "status " + s.Status
	case s.Disconnected:
		return rolling.Faulty, "its ports are gone"
	default:
		return rolling.Running, ""
	}
}

// Member is what a cloud has of one member. A member whose server is gone stays listed for as long as it has
// other objects. Those objects show that the member's after_delete hooks, node and lock still need work.
type Member struct {
	Observed
	// Server is nil before the create and after the deletion.
	Server *Server
	// Duplicate is set for the second server of one create whose reply was lost.
	Duplicate bool
	Entries   []PoolEntry
}

// NewMember returns a member that has no objects yet.
func NewMember(id string) *Member {
	return &Member{Observed: Observed{ID: id, Name: "member " + id, State: rolling.Remains}}
}

// Marks are empty if the member has no server.
func (m *Member) Marks() Marks {
	if m.Server == nil {
		return Marks{}
	}
	return m.Server.Marks
}

// HasServed reports whether the member's server was ever marked ready.
func (m *Member) HasServed() bool {
	state := m.Marks().State
	return state == Ready || state == Leaving || state == Updating
}

// AddEntry records one of the member's pool entries.
func (m *Member) AddEntry(e PoolEntry) {
	m.Entries = append(m.Entries, e)
	m.Pools = append(m.Pools, e.Pool)
	m.EntryIDs = append(m.EntryIDs, e.ID)
}

// SetServer fills in all that follows from the server and its marks. Set Duplicate first.
func (m *Member) SetServer(s Server) {
	m.Server = &s
	m.ServerID = s.ID
	m.Name = s.Name
	m.Zone = s.Zone
	m.CreatedAt = s.CreatedAt.UTC().Truncate(time.Second)
	m.Claim, m.Detail = s.PlatformClaim()

	marks := s.Marks
	m.Group = marks.Group
	m.Slot = marks.Slot
	m.Revision = marks.Revision
	m.ReadyAt = marks.ReadyAt
	m.ImageID = marks.Image
	m.Trigger = marks.Trigger
	m.ProvenSettings = marks.ProvenSettings
	m.Store = marks.Store
	m.Scripted = marks.Scripted
	m.Adopted = marks.Adopted != ""
	m.Held = marks.Held != ""
	m.pooled = len(marks.Pools) > 0
	m.Labels = LabelsDigest(marks.LabelFingerprints, s.Tags, s.Metadata)
	if !m.Adopted || marks.Adopted == AdoptedAndCompared {
		m.Flavor = s.Flavor
		if s.Image != marks.Image {
			m.OtherImage = s.Image
		}
	}

	// The state goes by our own marks. A claim makes a member broken only if the marks do not call it ready (P9).
	switch {
	case s.Deleting:
		m.State, m.Detail = rolling.Deleting, ""
	case m.Duplicate:
		m.State, m.Detail = rolling.Broken, "a duplicate"
	case marks.State == Failed:
		m.State, m.Detail = rolling.Broken, keptDetail
	case marks.State == Ready:
		m.State = rolling.Ready
	case marks.State == Leaving:
		m.State, m.Leaving = rolling.Unproven, true
	case m.Claim != rolling.Running:
		m.State = rolling.Broken
	default:
		m.State = rolling.Unproven
	}
}
