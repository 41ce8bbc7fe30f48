package hetzner

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The marks are described in reference/stored-data.md, and every later release must read them.
const (
	markPrefix  = "rolling/"
	marksFormat = "1"
	labelRoom   = 63
)

// Public is the id of a shape's first network, which stands for the server's primary IPs.
const Public = "public"

// labels are an object's labels: the marks, the user's, and those that others have set.
type labels map[string]string

func (l labels) mark(name string) string {
	return cloud.UnpackMarks(func(key string) string { return l[markPrefix+key] })(name)
}

// withMarks returns a copy that has the marks. An empty text removes its mark.
func (l labels) withMarks(texts map[string]string) labels {
	merged := labels{}
	for key, value := range l {
		packed, isMark := strings.CutPrefix(key, markPrefix)
		name, _, _ := strings.Cut(packed, "-")
		if _, replaced := texts[name]; !isMark || !replaced {
			merged[key] = value
		}
	}
	for key, value := range cloud.PackMarks(texts, labelRoom) {
		merged[markPrefix+key] = value
	}
	return merged
}

// split gives the marks, and all other labels.
func (l labels) split() (marks, others labels) {
	marks, others = labels{}, labels{}
	for key, value := range l {
		if strings.HasPrefix(key, markPrefix) {
			marks[key] = value
		} else {
			others[key] = value
		}
	}
	return marks, others
}

// field gives the labels as the client's request structs take them.
func (l labels) field() *map[string]string { return (*map[string]string)(&l) }

func (l labels) formatError(r ref) error {
	if format := l.mark("format"); format != marksFormat && l.mark("owner") != "" {
		return cloud.NewerFormat(r.in.item(), r.id, format)
	}
	return nil
}

func (l labels) anchor(r ref) cloud.Anchor {
	a := cloud.ParseAnchor(r.String(), l.mark)
	a.NewerFormat = l.formatError(r) != nil
	// A private network says more of whose group this is than the public network does.
	networkIDs := cloud.SplitList(l.mark("networks"))
	a.NetworkID = cloud.ItemAt(networkIDs, len(networkIDs)-1)
	if r.in == servers {
		a.ServerID = r.id
	}
	return a
}

// shapeMarks record what an import cannot read from the server itself.
func shapeMarks(t cloud.Template) map[string]string {
	return map[string]string{
		"shape":     cloud.EncodeShape(t.Shape),
		"locations": strings.Join(t.Shape.Zones, ","),
		"networks":  strings.Join(t.Resolved.NetworkIDs, ","),
		"stable":    cloud.FlagText(t.Shape.Stable),
	}
}

// object is a server, or a part of a stable slot.
type object interface {
	name() string
	labels() labels
}

type server struct{ schema.Server }

func (s server) Key() string    { return idText(s.ID) }
func (s server) ref() ref       { return servers.ref(s.Key()) }
func (s server) name() string   { return s.Name }
func (s server) labels() labels { return s.Labels }

func (s server) OurFields() string {
	marks, _ := s.labels().split()
	return fmt.Sprint(marks)
}

func (s server) WithFieldsOf(written server) server {
	s.Labels = written.Labels
	s.PublicNet.Firewalls = written.PublicNet.Firewalls
	s.PublicNet.FloatingIPs = written.PublicNet.FloatingIPs
	return s
}

// shape is empty if its mark is damaged.
func (s server) shape() cloud.Shape { return cloud.DecodeShape(s.labels().mark("shape")) }

func (s server) Neutral() cloud.Server {
	_, others := s.labels().split()
	neutral := cloud.Server{
		ID:        s.Key(),
		Name:      s.Name,
		Zone:      s.Location.Name,
		CreatedAt: s.Created,
		Status:    s.Status,
		// A server serves during a live migration.
		Running:     s.Status == "running" || s.Status == "migrating",
		Deleting:    s.Status == "deleting",
		Marks:       cloud.ParseMarks(s.labels().mark),
		FormatError: s.labels().formatError(s.ref()),
		Flavor:      s.ServerType.Name,
		Metadata:    others,
	}
	// A new server is off until its networks are attached.
	neutral.Building = s.Status == "initializing" || (neutral.Marks.State == cloud.Starting && s.Status == "off")
	switch {
	case s.labels().mark("unbuilt") != "", s.Status == "unknown":
		neutral.Building = false
		neutral.Claim = rolling.Faulty
		neutral.Fault = cloud.BlamePlatform(fmt.Errorf("the server was not built, or Hetzner has lost track of it (status %s)", s.Status))
	case s.Status == "off" && !neutral.Building:
		neutral.Claim = rolling.Stopped
	}
	if s.Image != nil {
		neutral.Image = idText(s.Image.ID)
	}
	if s.Protection.Delete {
		neutral.Locked = rolling.Classify(fmt.Errorf("server %s is protected; once it may go, run "+
			"`hcloud server disable-protection %[1]s delete rebuild`", s.Name), rolling.ErrStuck)
	}
	return neutral
}

// address is "" if the server is not on the network. On the public network IPv4 comes first.
func (s server) address(networkID string) string {
	if networkID != Public {
		onNetwork := func(n schema.ServerPrivateNet) bool { return idText(n.Network) == networkID }
		return cloud.ItemAt(s.PrivateNet, slices.IndexFunc(s.PrivateNet, onNetwork)).IP
	}
	return cmp.Or(s.PublicNet.IPv4.IP, s.publicIPv6())
}

// publicIPv6 is the first address of the server's /64, which Hetzner's images take.
func (s server) publicIPv6() string {
	if subnet, err := netip.ParsePrefix(s.PublicNet.IPv6.IP); err == nil {
		return subnet.Addr().Next().String()
	}
	return ""
}

// primaryIP names the server's primary IP of a family, which is "ipv4" or "ipv6".
func (s server) primaryIP(family string) ref {
	if family == ipv4 {
		return primaryIPs.ref(idText(s.PublicNet.IPv4.ID))
	}
	return primaryIPs.ref(idText(s.PublicNet.IPv6.ID))
}

// firewalls gives sorted ids.
func (s server) firewalls() []string {
	ids := cloud.Convert(s.PublicNet.Firewalls, func(f schema.ServerFirewall) string { return idText(f.ID) })
	return slices.Sorted(slices.Values(ids))
}

// ownFirewalls are those that the group has applied, or was about to apply.
func (s server) ownFirewalls() []string { return cloud.SplitList(s.labels().mark("firewalls")) }

// part is a primary IP, a floating IP, a volume or a placement group.
// The client's structs for those differ too little to tell apart here.
type part struct {
	ID         int64
	Name       string
	Labels     labels
	Location   schema.Location
	Home       schema.Location `json:"home_location"`
	IP, Type   string
	AutoDelete bool `json:"auto_delete"`
	// A primary IP has an assignee, which is a server or a load balancer. A floating IP and a volume have a Server.
	AssigneeID   int64  `json:"assignee_id"`
	AssigneeType string `json:"assignee_type"`
	Server       int64
	Size         int
	Status       string
}

func (p part) Key() string       { return p.ref().String() }
func (p part) OurFields() string { return fmt.Sprint(p.Labels) }
func (p part) name() string      { return p.Name }
func (p part) labels() labels    { return p.Labels }

// ref is not for a floating IP, which is never marked.
func (p part) ref() ref {
	switch {
	case p.Type == spread:
		return placementGroups.ref(idText(p.ID))
	case p.IP == "":
		return volumes.ref(idText(p.ID))
	default:
		return primaryIPs.ref(idText(p.ID))
	}
}

func (p part) WithFieldsOf(written part) part {
	p.Labels = maps.Clone(written.Labels)
	return p
}

// holder is the id of the server that has the part, or "".
func (p part) holder() string {
	if id := cmp.Or(p.AssigneeID, p.Server); id != 0 {
		return idText(id)
	}
	return ""
}
