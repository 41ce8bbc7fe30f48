package digitalocean

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// The statuses of a droplet. There is no status for an error.
const (
	statusNew    = "new"
	statusActive = "active"
	statusOff    = "off"
)

// Public and Private are a droplet's two networks.
const (
	Public  = "public"
	Private = "private"
)

// droplet is a droplet with its marks parsed.
type droplet struct {
	godo.Droplet
	records []record
	// owner is "" for a droplet that is no group's.
	owner       string
	texts       texts
	shape       cloud.Shape
	formatError error
	// lateTags are those of Tags that the create asked for, and that the cloud does not show yet.
	lateTags []string
	// deleting is set once the cloud has accepted our delete. The API itself does not show a deletion.
	deleting bool
}

func newDroplet(raw godo.Droplet) droplet { return droplet{Droplet: raw}.withTags(raw.Tags) }

func (d droplet) withTags(tags []string) droplet {
	d.Tags = tags
	d.records = parseRecords(tags)
	counting := current(d.records)
	d.owner = cloud.ItemAt(counting, 0).owner
	d.texts = combine(counting)
	d.shape = cloud.DecodeShape(d.texts["shape"])
	d.formatError = nil
	for _, tag := range tags {
		if owner, parts := splitTag(tag); len(parts) > 0 && parts[0] != marksFormat {
			d.owner = cmp.Or(d.owner, owner)
			d.formatError = cloud.NewerFormat("droplet", d.Key(), parts[0])
		}
	}
	return d
}

func (d droplet) Key() string                  { return strconv.Itoa(d.ID) }
func (d droplet) WithFieldsOf(droplet) droplet { return d }
func (d droplet) OurFields() string            { return strings.Join(slices.Sorted(slices.Values(d.Tags)), ",") }

// spelling is the tag as the droplet has it, or "". Tags ignore letter case, and keep the case in which the team first used them.
func (d droplet) spelling(tag string) string {
	return cloud.ItemAt(d.Tags, slices.IndexFunc(d.Tags, func(has string) bool { return strings.EqualFold(has, tag) }))
}

// address is "" until the droplet has an address on the network. With a network of "", the public address is preferred.
func (d droplet) address(network string) string {
	if network == "" {
		return cmp.Or(d.address(Public), d.address(Private))
	}
	addresses := cmp.Or(d.Networks, &godo.Networks{}).V4
	return cloud.ItemAt(addresses, slices.IndexFunc(addresses, func(a godo.NetworkV4) bool { return a.Type == network })).IPAddress
}

// accessAddress is the address that a member of the shape is known by.
func (d droplet) accessAddress(shape cloud.Shape) string {
	if options := OptionsOf(shape); options.PrivateAccess || options.NoPublicNetworking {
		return d.address(Private)
	}
	return d.address(Public)
}

func (d droplet) Neutral() cloud.Server {
	s := cloud.Server{
		ID:          d.Key(),
		Name:        d.Name,
		Zone:        cmp.Or(d.Region, &godo.Region{}).Slug,
		Status:      d.Status,
		Building:    d.Status == statusNew,
		Running:     d.Status == statusActive && !d.deleting,
		Deleting:    d.deleting,
		Marks:       cloud.ParseMarks(d.texts.get),
		FormatError: d.formatError,
		Flavor:      d.SizeSlug,
		Tags:        cloud.Convert(slices.DeleteFunc(slices.Clone(d.Tags), isMark), strings.ToLower),
	}
	s.Marks.Owner = d.owner
	s.CreatedAt, _ = time.Parse(time.RFC3339, d.Created)
	if d.Image != nil && d.Image.ID != 0 {
		s.Image = strconv.Itoa(d.Image.ID)
	}
	switch d.Status {
	case statusOff:
		s.Claim = rolling.Stopped
	case "archive":
		s.Claim = rolling.Faulty
	}
	if s.Claim != rolling.Running {
		s.Fault = fmt.Errorf("the droplet's status is %s", d.Status)
	}
	return s
}

func (d droplet) anchor() cloud.Anchor {
	a := d.Neutral().AsAnchor(d.VPCUUID, cloud.ParseCreateMarks(d.texts.get))
	a.Stable = d.shape.Stable
	a.Native = d
	return a
}
