package oceansim

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type region struct {
	slug, name string
	available  bool
}

var regions = []*region{{Region, "Frankfurt 1", true}, {"ams3", "Amsterdam 3", true}, {"nyc2", "New York 2", false}, {"nyc3", "New York 3", true}}

var allRegions = core.Each(regions, func(r *region) string { return r.slug })

func findRegion(slug string) *region {
	return find(regions, func(r *region) bool { return r.slug == slug })
}

func (r *region) view() doc {
	offered := core.Filter(sizes, func(z *size) bool { return slices.Contains(z.regions, r.slug) })
	return doc{
		"slug": r.slug, "name": r.name, "available": r.available,
		"features": []string{"backups", "ipv6", "metadata", "install_agent", "storage", "image_transfer"},
		"sizes":    core.Each(offered, func(z *size) string { return z.slug }),
	}
}

type size struct {
	slug                string
	memory, vcpus, disk int
	regions             []string
	gpu                 bool
}

var sizes = []*size{
	{Size, 1024, 1, 25, allRegions, false},
	{"s-1vcpu-2gb", 2048, 1, 50, allRegions, false},
	{"s-2vcpu-4gb", 4096, 2, 80, allRegions, false},
	{"c-2", 4096, 2, 25, []string{"nyc3"}, false},
	{"gpu-h100x1-80gb", 245760, 20, 720, []string{"nyc3"}, true},
}

func (z *size) view() doc {
	view := doc{
		"slug": z.slug, "memory": z.memory, "vcpus": z.vcpus, "disk": z.disk, "regions": z.regions,
		"transfer": 1.0, "price_monthly": 0.0, "price_hourly": 0.0, "available": true, "description": "Simulated",
	}
	if z.gpu {
		view["gpu_info"] = doc{"count": 1, "model": "nvidia_h100", "vram": doc{"amount": 80, "unit": "gib"}}
	}
	return view
}

type image struct {
	id   int
	name string
	// slug is empty for a snapshot, and for a public image that a newer one has replaced.
	slug      string
	public    bool
	regions   []string
	minDisk   int
	behaviour core.Behaviour
	created   time.Time
}

func (s *Sandbox) findImage(idOrSlug string) *image {
	return find(s.images, func(i *image) bool {
		return strconv.Itoa(i.id) == idOrSlug || (i.slug != "" && i.slug == idOrSlug)
	})
}

func (i *image) view() doc {
	view := doc{
		"id": i.id, "name": i.name, "slug": nil, "type": "snapshot", "distribution": "Debian", "public": i.public,
		"regions": i.regions, "created_at": timestamp(i.created), "min_disk_size": i.minDisk, "size_gigabytes": 0.5,
		"description": "", "tags": []string{}, "status": "available",
	}
	if i.public {
		view["type"] = "base"
	}
	if i.slug != "" {
		view["slug"] = i.slug
	}
	return view
}

type vpc struct {
	id, name  string
	region    *region
	isDefault bool
	addresses *core.AddressPool
}

func (s *Sandbox) findVPC(id string) *vpc {
	return find(s.vpcs, func(v *vpc) bool { return v.id == id })
}

// vpcIn returns a region's VPC of that id, or its default for no id. It returns nil if the region has no such VPC.
func (s *Sandbox) vpcIn(r *region, id string) *vpc {
	return find(s.vpcs, func(v *vpc) bool { return v.region == r && (v.id == id || (id == "" && v.isDefault)) })
}

func (v *vpc) view() doc {
	return doc{
		"id": v.id, "urn": "do:vpc:" + v.id, "name": v.name, "description": "", "region": v.region.slug,
		"ip_range": v.addresses.Prefix.String(), "default": v.isDefault, "created_at": timestamp(seeded),
	}
}

// noLimit stands for a quota of zero, as the account always shows a number.
const noLimit = 10000

func (s *Sandbox) dropletLimit() int    { return cmp.Or(s.Opts.Quota.Servers, noLimit) }
func (s *Sandbox) reservedIPLimit() int { return cmp.Or(s.Opts.Quota.FloatingIPs, noLimit) }

func (s *Sandbox) routeCatalog() {
	s.route("GET /v2/account", s.showAccount)
	s.routeListing("/v2/regions", func(c *call) *reply { return page(s, c, "regions", regions, (*region).view) })
	s.routeListing("/v2/sizes", func(c *call) *reply { return page(s, c, "sizes", sizes, (*size).view) })
	s.routeListing("/v2/images", s.listImages, "type", "private", "tag_name")
	s.route("GET /v2/images/{id}", show("image", s.findImage, (*image).view))
	s.routeListing("/v2/vpcs", func(c *call) *reply { return page(s, c, "vpcs", s.vpcs, (*vpc).view) })
	s.route("GET /v2/vpcs/{id}", show("vpc", s.findVPC, (*vpc).view))
}

func (s *Sandbox) showAccount(*call) *reply {
	return respond(http.StatusOK, doc{"account": doc{
		"droplet_limit": s.dropletLimit(), "floating_ip_limit": s.reservedIPLimit(),
		"uuid": accountID, "email": "demo@example.com", "email_verified": true, "status": "active", "status_message": "",
		"team": doc{"uuid": TeamID, "name": "demo"},
	}})
}

// listImages knows no applications, and no image has a tag.
func (s *Sandbox) listImages(c *call) *reply {
	shown := core.Filter(s.images, func(i *image) bool {
		switch {
		case c.query.Has("tag_name"), c.query.Get("type") == "application":
			return false
		case c.query.Get("private") == "true":
			return !i.public
		}
		return i.slug != "" || (!i.public && !c.query.Has("type"))
	})
	return page(s, c, "images", shown, (*image).view)
}
