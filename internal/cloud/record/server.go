package record

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file makes members of servers and their records.

// Server is a cloud's own form of a server, on which interfaces are no objects.
type Server[S any] interface {
	cloud.ServerObject[S]
	// Texts gives the server's marks by name, whether or not the server is a group's.
	Texts() map[string]string
	// On gives the server's first interface on the network.
	On(network string) Interface
	// VolumeIDs are those of the attached data volumes, sorted.
	VolumeIDs() []string
}

// Interface is a server's interface on one network. The zero Interface says that the server is not on the network.
type Interface struct {
	Name string
	// Reserved is the address that the cloud keeps for the interface, or "".
	Reserved string
	// Addresses are those that the guest has taken, with IPv4 first.
	Addresses []string
}

// Address prefers the reserved address, as the guest may have more, such as a virtual IP. It is "" until the guest has an address.
func (i Interface) Address() string {
	if slices.Contains(i.Addresses, i.Reserved) {
		return i.Reserved
	}
	return cloud.ItemAt(i.Addresses, 0)
}

func (i Interface) holds(address string) bool {
	return address != "" && (address == i.Reserved || slices.Contains(i.Addresses, address))
}

// FirstMarks are all the marks that make the server with the name a member. The member's record is made from some of them.
func (g *Records[S]) FirstMarks(name string, m cloud.MemberSpec, marks cloud.Marks) map[string]string {
	texts := marks.Texts()
	texts["format"] = g.store.MarksFormat()
	texts["name"] = name
	texts["networks"] = strings.Join(m.Template.Resolved.NetworkIDs, ",")
	texts["stable"] = cloud.FlagText(m.Template.Shape.Stable)
	texts["shape"] = cloud.EncodeShape(m.Template.Shape)
	return texts
}

// SetMarks is as in [cloud.Servers].
func (g *Records[S]) SetMarks(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	return g.ChangeMarks(m.ID, change, func(listed S, changed map[string]string) error {
		return g.backend.WriteMarks(ctx, listed, changed)
	})
}

// Complete is as in [cloud.Backend].
func (g *Records[S]) Complete(m *cloud.Member, s S) {
	recorded := g.recordOf(m.ID)
	// A record that someone has deleted is made again in place.
	m.Unlisted = recorded.ID == ""
	marks := s.Texts()
	stable := marks["stable"] != ""
	for n, network := range cloud.SplitList(marks["networks"]) {
		nic := s.On(network)
		m.Damaged = m.Damaged || nic.Name == ""
		m.PortIDs = append(m.PortIDs, nic.Name)
		m.AllAddresses = append(m.AllAddresses, nic.Addresses...)
		// The address that a stopped server had from DHCP may be another's by now, so only a stable slot goes by its record.
		address := nic.Address()
		if stable {
			address = cmp.Or(recorded.Address(network), nic.Reserved, address)
			m.Addresses = append(m.Addresses, address)
		}
		if n == 0 {
			m.Address = address
		}
	}
	if stable {
		m.Volumes = s.VolumeIDs()
	}
}

// Inspect is as in [cloud.Servers]. It takes a server's name as well as its id.
func (g *Records[S]) Inspect(ctx context.Context, serverID string, t cloud.Template) (*cloud.Candidate, error) {
	servers, err := g.backend.ProjectServers(ctx)
	found := cloud.First(servers, func(s S) bool { return s.Key() == serverID || s.Neutral().Name == serverID })
	if found == nil {
		return nil, err
	}
	s := *found
	candidate := cloud.NewCandidate(s.Neutral(), s.VolumeIDs())
	addresses := map[string]string{}
	for _, network := range t.Resolved.NetworkIDs {
		nic := s.On(network)
		if nic.Name == "" {
			break
		}
		addresses[network] = nic.Address()
		candidate.Addresses = append(candidate.Addresses, append([]string{nic.Address()}, nic.Addresses...))
	}
	candidate.Adopt = func(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
		texts := g.FirstMarks(s.Neutral().Name, m, marks)
		if err := g.giveRecord(ctx, texts, addresses); err != nil {
			return err
		}
		if err := g.backend.WriteMarks(ctx, s, texts); err != nil {
			return err
		}
		if err := g.Listing().Reload(ctx); err != nil {
			return err
		}
		return g.KeepAddresses(ctx, m.ID)
	}
	return candidate, nil
}

// TakeOver is as in [cloud.Servers].
func (g *Records[S]) TakeOver(ctx context.Context, t cloud.Takeover) error {
	defer g.Listing().Invalidate()
	moveRecord := func(a cloud.Anchor) error {
		marks := a.Texts()
		marks["owner"] = g.Owner
		return g.write(ctx, a.ID, func(r *Record) Edit {
			if r == nil || (!g.owns(*r) && !slices.Contains(t.Owners, r.owner())) {
				return Edit{}
			}
			return Edit{Marks: marks}
		})
	}
	moveServer := func(s S) error {
		if !slices.Contains(t.Owners, s.Neutral().Marks.Owner) {
			return nil
		}
		return cloud.IgnoreGone(g.backend.WriteMarks(ctx, s, map[string]string{"owner": g.Owner}))
	}
	return t.InOrder(moveRecord, func() error {
		servers, err := g.backend.ProjectServers(ctx)
		if err != nil {
			return err
		}
		if err := cloud.ForEach(servers, moveServer); err != nil {
			return err
		}
		return g.backend.TakeOverVolumes(ctx, t)
	})
}
