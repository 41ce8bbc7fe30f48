package digitalocean

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
)

// This file checks a configuration against the cloud.

type imageReading struct {
	godo.Image
	at time.Time
}

// image reads an image by its id or slug. The result is nil if no droplet can be built from such an image.
func (c *client) image(ctx context.Context, name string) (*godo.Image, error) {
	image, err := rest.Get[godo.Image](ctx, c, pathOf("images", name), "image")
	if image == nil || (image.Status != "available" && image.Status != "") {
		return nil, err
	}
	c.lastImage.Store(&imageReading{*image, time.Now()})
	return image, nil
}

func (c *client) Image(ctx context.Context, id string) (cloud.Image, error) {
	image, err := c.image(ctx, id)
	if image == nil {
		return cloud.Image{}, err
	}
	return cloud.Image{Usable: true, Name: image.Slug}, nil
}

// ImagesNamed spares a refresh one request, as an image that was just read shows whether it still has the slug.
func (c *client) ImagesNamed(ctx context.Context, slug string) ([]string, error) {
	if last := c.lastImage.Load(); last != nil && last.Slug == slug && time.Since(last.at) < time.Second {
		return []string{strconv.Itoa(last.ID)}, nil
	}
	image, err := c.image(ctx, slug)
	if image == nil {
		return nil, err
	}
	return []string{strconv.Itoa(image.ID)}, nil
}

func (c *client) Review(ctx context.Context, t cloud.Template) (cloud.Resolved, error) {
	resolved := t.Resolved
	if resolved.ImageID == "" {
		return resolved, nil
	}
	image, err := c.Image(ctx, resolved.ImageID)
	resolved.ImageGone = !image.Usable
	resolved.ImageName = cmp.Or(image.Name, resolved.ImageName)
	if err == nil && slices.Contains(resolved.NetworkIDs, "") {
		resolved.NetworkIDs = []string{""}
		resolved.NetworkIDs[0], err = c.resolveVPC(ctx, OptionsOf(t.Shape))
	}
	if err != nil {
		return t.Resolved, err
	}
	return resolved, nil
}

func (c *client) Resolve(ctx context.Context, shape cloud.Shape, pinnedImage string) (cloud.Resolved, error) {
	o := OptionsOf(shape)
	resolved := cloud.Resolved{FlavorID: o.Size, FlavorName: o.Size}
	var problems cloud.Problems
	if err := c.checkRegion(ctx, o.Region); err != nil {
		problems.Add(err)
		o.Region = ""
	}
	if len(shape.Networks) > 0 {
		vpc, err := c.resolveVPC(ctx, o)
		problems.Add(err)
		resolved.NetworkIDs = []string{vpc}
	}
	size, err := c.resolveSize(ctx, o)
	problems.Add(err)
	if name := cmp.Or(pinnedImage, o.Image); name != "" {
		image, err := c.image(ctx, name)
		problems.IfMissing(image == nil, err, at("image"),
			"There is no usable image with the slug or id %q. Give a snapshot by its id. See `doctl compute image list --public`.", name)
		if image != nil {
			resolved.ImageID, resolved.ImageName = strconv.Itoa(image.ID), image.Slug
			problems.If(o.Region != "" && !slices.Contains(image.Regions, o.Region), at("image"),
				"The image %s is not in %s. Transfer it there first, or choose from: %s.", name, o.Region, strings.Join(image.Regions, ", "))
			problems.If(size.Disk > 0 && size.Disk < image.MinDiskSize, at("size"),
				"The image needs a disk of %d GB, and %s has %d GB. Choose a larger size.", image.MinDiskSize, o.Size, size.Disk)
		}
	}
	for _, key := range o.SSHKeys {
		found, err := rest.Get[godo.Key](ctx, c, pathOf("account", "keys", key), "ssh_key")
		problems.IfMissing(found == nil, err, at("ssh_keys"), "The team has no SSH key %s. See `doctl compute ssh-key list`.", key)
	}
	return resolved, problems.Err()
}

func (c *client) checkRegion(ctx context.Context, slug string) error {
	if slug == "" {
		return nil
	}
	regions, err := rest.List[godo.Region](ctx, c, "regions")
	open := cloud.Convert(cloud.Filter(regions, func(r godo.Region) bool { return r.Available }), func(r godo.Region) string { return r.Slug })
	if err != nil || slices.Contains(open, slug) {
		return err
	}
	return cloud.NoSuch(at("region"), "available region", slug, open)
}

func (c *client) resolveSize(ctx context.Context, o Options) (godo.Size, error) {
	if o.Size == "" {
		return godo.Size{}, nil
	}
	sizes, err := rest.List[godo.Size](ctx, c, "sizes")
	sizes = cloud.Filter(sizes, func(s godo.Size) bool { return s.Available && (o.Region == "" || slices.Contains(s.Regions, o.Region)) })
	slugs := cloud.Convert(sizes, func(s godo.Size) string { return s.Slug })
	if i := slices.Index(slugs, o.Size); i >= 0 || err != nil {
		return cloud.ItemAt(sizes, i), err
	}
	return godo.Size{}, cloud.NoSuch(at("size"), "size in "+cmp.Or(o.Region, "any region"), o.Size, slugs)
}

// resolveVPC gives "" for a region with no default VPC. The cloud makes that VPC with the region's first droplet.
func (c *client) resolveVPC(ctx context.Context, o Options) (string, error) {
	vpcs, err := rest.List[godo.VPC](ctx, c, "vpcs")
	vpc := cloud.ItemAt(vpcs, slices.IndexFunc(vpcs, func(v godo.VPC) bool {
		return v.ID == o.VPC || (o.VPC == "" && v.Default && v.RegionSlug == o.Region)
	}))
	switch {
	case err != nil || o.VPC == "":
		return vpc.ID, err
	case vpc.ID == "":
		return "", at("vpc_uuid").Errorf("There is no VPC with the id %q. See `doctl vpcs list`.", o.VPC)
	case o.Region != "" && vpc.RegionSlug != o.Region:
		return "", at("vpc_uuid").Errorf("This VPC is in %s, and the group is in %s. Choose a VPC there.", vpc.RegionSlug, o.Region)
	}
	return vpc.ID, nil
}

func (c *client) Preflight(ctx context.Context, t *cloud.Template, settings *cloud.Settings, _ cloud.Needs) error {
	settings.GroupIDs = settings.SecurityGroups
	return c.CheckSettings(ctx, t.Shape, *settings, 0)
}

// CheckSettings makes sure that a new droplet is behind its firewalls from the start, and gets no traffic before its probe.
// It skips empty values, which a plan does not know yet.
func (c *client) CheckSettings(ctx context.Context, shape cloud.Shape, settings cloud.Settings, mostServers int) error {
	const changeFirst = " If this apply is to make that change, apply it first with -target."
	isOwnTag := func(tag string) bool { return slices.Contains(settings.Tags, strings.ToLower(tag)) }
	var problems cloud.Problems
	for _, id := range cloud.Without(settings.SecurityGroups, []string{""}) {
		firewall, err := rest.Get[godo.Firewall](ctx, c, pathOf("firewalls", id), "firewall")
		problems.IfMissing(firewall == nil, err, at("firewall_ids"), "There is no firewall with the id %q.", id)
		if firewall != nil && !slices.Contains(settings.Tags, "") {
			problems.If(!slices.ContainsFunc(firewall.Tags, isOwnTag), at("firewall_ids"),
				"The firewall %s selects none of this group's tags. A firewall can name a droplet only once the droplet exists, "+
					"so each new member would boot exposed. Give the firewall and the group a tag in common."+changeFirst, firewall.Name)
		}
	}
	region := OptionsOf(shape).Region
	for i, pool := range settings.Pools {
		if pool.ID == "" {
			continue
		}
		argument := at("load_balancer", i, "id")
		b, err := c.ReadBalancer(ctx, pool.ID)
		problems.IfMissing(b == nil, err, argument, "There is no load balancer with the id %q.", pool.ID)
		if b == nil {
			continue
		}
		problems.If(isOwnTag(b.Tag) && b.Tag != "", argument,
			"The load balancer %s selects the tag %q, so a new member would get traffic before its health check. Remove that tag from tags: "+
				"each member gets it once it is healthy. A firewall needs another tag.", b.Name, b.Tag)
		problems.If(b.Tag == "" && mostServers > mostByID, argument,
			"The load balancer %s names its droplets, which DigitalOcean allows for %d, and the size and the surge come to %d. "+
				"Let it select a tag with droplet_tag."+changeFirst, b.Name, mostByID, mostServers)
		vpc, err := c.resolveVPC(ctx, OptionsOf(shape))
		problems.Add(err)
		elsewhere := b.Region != nil && b.Region.Slug != "" && region != "" && b.Region.Slug != region
		problems.If(elsewhere || (vpc != "" && b.VPCUUID != "" && b.VPCUUID != vpc), argument,
			"The load balancer %s is in another region or VPC than the members, and could not reach them. Put both in the same.", b.Name)
	}
	return problems.Err()
}
