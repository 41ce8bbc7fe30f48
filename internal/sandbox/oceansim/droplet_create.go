package oceansim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	longestName       = 255
	largestUserData   = 64 << 10
	mostCreatesAtOnce = 10
)

var dropletName = regexp.MustCompile(`^[a-zA-Z0-9]?[a-z0-9A-Z.-]*[a-z0-9A-Z]$`)

func checkName(name string) *reply {
	if len(name) > longestName || !dropletName.MatchString(name) {
		return unprocessable("Only valid hostname characters are allowed. (a-z, A-Z, 0-9, . and -)")
	}
	return nil
}

type dropletInput struct {
	Name              string            `json:"name"`
	Region            string            `json:"region"`
	Size              string            `json:"size"`
	Image             identifier        `json:"image"`
	SSHKeys           []identifier      `json:"ssh_keys"`
	Backups           bool              `json:"backups"`
	IPv6              bool              `json:"ipv6"`
	Monitoring        bool              `json:"monitoring"`
	Tags              []string          `json:"tags"`
	UserData          string            `json:"user_data"`
	PrivateNetworking bool              `json:"private_networking"`
	Volumes           []volumeReference `json:"volumes"`
	VPC               string            `json:"vpc_uuid"`
	WithDropletAgent  *bool             `json:"with_droplet_agent"`
	PublicNetworking  *bool             `json:"public_networking"`
}

func (in dropletInput) isPublic() bool { return in.PublicNetworking == nil || *in.PublicNetworking }

func (in dropletInput) features() []string {
	enabled := map[string]bool{
		"backups": in.Backups, "ipv6": in.IPv6, "monitoring": in.Monitoring, "private_networking": true,
		"droplet_agent": in.WithDropletAgent == nil || *in.WithDropletAgent,
	}
	names := []string{"backups", "droplet_agent", "ipv6", "monitoring", "private_networking"}
	return core.Filter(names, func(name string) bool { return enabled[name] })
}

// volumeReference is an id. The specification has it as a string, and DigitalOcean's own client as an object.
type volumeReference struct {
	ID string `json:"id"`
}

// UnmarshalJSON takes either form.
func (v *volumeReference) UnmarshalJSON(text []byte) error {
	type asObject volumeReference
	if json.Unmarshal(text, &v.ID) == nil {
		return nil
	}
	return core.Decode(text, (*asObject)(v))
}

// createDroplet has no idempotency key, and names may repeat: each request makes a droplet.
func (s *Sandbox) createDroplet(c *call) *reply {
	var in dropletInput
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	d := &droplet{name: in.Name, status: statusNew, created: time.Now(), tags: []string{}, features: in.features(), userData: in.UserData}
	if refusal := cmp.Or(checkName(in.Name), s.checkSettings(in), s.place(d, in)); refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(s.checkVolumes(d, in.Volumes), s.checkRoom()); refusal != nil {
		return refusal
	}
	if err := s.giveAddresses(d, in.isPublic()); err != nil {
		return unprocessable("%v", err)
	}
	d.id = s.nextID()
	d.guest = s.NewGuest(func() string { return d.name }, func() []netip.Addr { return s.reachableAt(d) })
	d.guest.Install(d.image.behaviour)
	for _, wanted := range in.Volumes {
		s.findVolume(wanted.ID).droplet = d
	}
	s.droplets = append(s.droplets, d)
	s.SetServerCount(len(s.droplets))

	tags := s.makeTags(in.Tags...)
	view := s.dropletView(d)
	view["tags"] = tags
	a := s.build(d, tags)
	link := doc{"id": a.id, "rel": "create", "href": s.URL() + "/v2/actions/" + strconv.Itoa(a.id)}
	return respond(http.StatusAccepted, doc{"droplet": view, "links": doc{"actions": []doc{link}}})
}

func (s *Sandbox) checkSettings(in dropletInput) *reply {
	if err := checkTags(in.Tags...); err != nil {
		return unprocessable("%v", err)
	}
	for _, key := range in.SSHKeys {
		if s.findKey(string(key)) == nil {
			return unprocessable("%s are invalid key identifiers for Droplet creation.", key)
		}
	}
	switch {
	case len(in.UserData) > largestUserData:
		return unprocessable("User data may not exceed 64 KiB.")
	// JSON has turned each byte that was not UTF-8 into RuneError.
	case strings.ContainsAny(in.UserData, "\x00"+string(utf8.RuneError)):
		return unprocessable("User data must be plain text.")
	case in.IPv6 && !in.isPublic():
		return unprocessable("ipv6 must be false when public_networking is false.")
	}
	return nil
}

// place gives the droplet its image, size and VPC. A region may be a prefix, or be left out: the API then picks any.
func (s *Sandbox) place(d *droplet, in dropletInput) *reply {
	candidates := core.Filter(regions, func(r *region) bool { return r.available && strings.HasPrefix(r.slug, in.Region) })
	if len(candidates) == 0 {
		return unprocessable("You specified an invalid or unavailable region for Droplet creation.")
	}
	r := candidates[s.lastID%len(candidates)]
	d.image = s.findImage(string(in.Image))
	d.size = find(sizes, func(z *size) bool { return z.slug == in.Size })
	d.vpc = s.vpcIn(r, in.VPC)
	switch {
	case d.image == nil:
		return unprocessable("You specified an invalid image for Droplet creation.")
	case d.size == nil:
		return unprocessable("You specified an invalid size for Droplet creation.")
	case !slices.Contains(d.size.regions, r.slug):
		return unprocessable("Size is not available in this region.")
	case !slices.Contains(d.image.regions, r.slug):
		return unprocessable("The image you selected is not available in this region.")
	case d.size.disk < d.image.minDisk:
		return unprocessable("Cannot create a droplet with a smaller disk than the image.")
	case d.vpc == nil:
		return unprocessable("The region has no VPC %s.", in.VPC)
	}
	return nil
}

func (s *Sandbox) checkVolumes(d *droplet, wanted []volumeReference) *reply {
	if len(wanted) > mostVolumesOnDroplet {
		return tooManyVolumes()
	}
	for _, reference := range wanted {
		v := s.findVolume(reference.ID)
		if v == nil {
			return unprocessable("invalid volume id: %s", reference.ID)
		}
		if refusal := v.checkAttachable(d); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (s *Sandbox) checkRoom() *reply {
	building := core.Filter(s.droplets, func(d *droplet) bool { return !d.built })
	switch {
	case len(s.droplets) >= s.dropletLimit():
		return unprocessable("creating this/these droplet(s) will exceed your droplet limit")
	case len(building) >= mostCreatesAtOnce:
		return unprocessable("You can create no more than %d Droplets at the same time.", mostCreatesAtOnce)
	}
	return nil
}

func (s *Sandbox) giveAddresses(d *droplet, public bool) (err error) {
	if d.private, err = d.vpc.addresses.Take(); err != nil || !public {
		return err
	}
	if d.public, err = s.public.Take(); err != nil {
		delete(d.vpc.addresses.Used, d.private)
	}
	return err
}

// build takes the droplet through its create. A droplet whose create fails is gone for good.
func (s *Sandbox) build(d *droplet, tags []string) *action {
	d.unseen = true
	s.After(s.delays.Unseen, func() { d.unseen = false })
	s.After(s.delays.Tags, func() {
		for _, tag := range tags {
			if s.findTag(tag) != nil {
				d.tags = with(d.tags, tag)
			}
		}
	})
	a := s.newAction("create", "droplet", d.vpc.region, d)
	a.resourceID = d.id
	d.pending = a
	s.After(s.Opts.BuildTime-s.delays.NoAddress, func() {
		if !d.image.behaviour.NeverBoots {
			d.status = statusActive
		}
		s.After(s.delays.NoAddress, func() {
			d.pending = nil
			if d.image.behaviour.NeverBoots || !slices.Contains(s.droplets, d) {
				a.end(errored)
				s.removeDroplet(d)
				return
			}
			a.end(completed)
			d.built = true
			d.guest.PowerOn(d.name)
		})
	})
	return a
}
