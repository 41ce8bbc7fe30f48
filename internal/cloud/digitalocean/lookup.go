package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
)

// This file reads droplets and anchors, whichever group they belong to.

// droplets has each droplet once, although a create between two pages can show a droplet on both.
func (c *client) droplets(ctx context.Context, filter ...string) ([]droplet, error) {
	raw, err := rest.List[godo.Droplet](ctx, c, "droplets", filter...)
	slices.SortFunc(raw, func(a, b godo.Droplet) int { return cmp.Compare(a.ID, b.ID) })
	return cloud.Convert(slices.CompactFunc(raw, func(a, b godo.Droplet) bool { return a.ID == b.ID }), newDroplet), err
}

// droplet is nil if there is no such droplet.
func (c *client) droplet(ctx context.Context, id string) (*droplet, error) {
	if !isNumber(id) {
		return nil, nil
	}
	raw, err := rest.Get[godo.Droplet](ctx, c, pathOf("droplets", id), "droplet")
	return cloud.ConvertFound(raw, newDroplet), err
}

func (c *client) Hosts(ctx context.Context, selector cloud.Selector) ([]cloud.Host, error) {
	droplets, err := c.droplets(ctx)
	droplets = slices.DeleteFunc(droplets, func(d droplet) bool {
		return slices.ContainsFunc(selector.Tags, func(tag string) bool { return d.spelling(tag) == "" })
	})
	if !selector.FloatingIP || err != nil {
		return cloud.HostsAmong(droplets, func(d droplet) string { return d.address(selector.Network) }), err
	}
	reserved, err := c.reservedIPs(ctx)
	return cloud.HostsAmong(droplets, func(d droplet) string { return reserved[d.Key()] }), err
}

func (c *client) Describe(ctx context.Context, id string) (described cloud.Description, err error) {
	d, err := c.droplet(ctx, id)
	if d == nil {
		return described, cmp.Or(err, cloud.ErrServerGone)
	}
	if !d.shape.Configured() {
		return described, fmt.Errorf("droplet %s has lost a tag that holds its marks", id)
	}
	described.VolumeIDs = cloud.SplitList(d.texts["volumes"])
	described.SecurityGroups = cloud.UnnamedSecurityGroups(cloud.SplitList(d.texts["firewalls"]))
	// The configuration may have given the same image or VPC in another way since the droplet was built.
	built := OptionsOf(d.shape)
	for _, image := range []string{built.Image, d.Neutral().Image, cmp.Or(d.Image, &godo.Image{}).Slug} {
		for _, vpc := range []string{built.VPC, d.VPCUUID} {
			shape, respelled := d.shape, built
			respelled.Image, respelled.VPC = cmp.Or(image, built.Image), vpc
			respelled.Apply(&shape)
			described.Spellings = append(described.Spellings, shape)
		}
	}
	return described, nil
}

// markTags lists the team's tags that hold marks: all of them, and those that are on nothing.
func (c *client) markTags(ctx context.Context) (all, unused []string, err error) {
	tags, err := rest.List[godo.Tag](ctx, c, "tags")
	for _, tag := range cloud.Filter(tags, func(tag godo.Tag) bool { return isMark(tag.Name) }) {
		all = append(all, tag.Name)
		if tag.Resources != nil && tag.Resources.Count == 0 {
			unused = append(unused, tag.Name)
		}
	}
	return all, unused, err
}

// memberRecords are the first records of members. Among unused tags, they stand for members that have no droplet.
func memberRecords(tags []string) []record {
	return cloud.Filter(parseRecords(tags), func(r record) bool { return r.texts["member"] != "" })
}

// tagLag is how long a new droplet may lack the tags of its create.
const tagLag = 2 * time.Minute

var errUntagged = cloud.BlamePlatform(errors.New("DigitalOcean has not given it its tags; delete it unless it is yours"))

// findCreated looks for the droplet of a create whose reply nobody has seen. The result is nil if no droplet shows.
// Names may repeat, so a new droplet that has the name and no tag is neither taken nor overlooked: its tags are awaited (P4, P5).
func (c *client) findCreated(ctx context.Context, owner, member, name string) (found *droplet, err error) {
	const clockSlack = 10 * time.Minute
	var untagged string
	err = cloud.Poll(ctx, tagLag, func(ctx context.Context) (bool, error) {
		droplets, err := c.droplets(ctx, "name", name)
		untagged = ""
		for _, d := range droplets {
			created, _ := time.Parse(time.RFC3339, d.Created)
			if d.owner == owner && d.texts["member"] == member {
				found = &d
			} else if d.owner == "" && (len(d.Tags) == 0 || slices.Contains(d.Tags, ownerTag(owner))) && time.Since(created) < clockSlack {
				untagged = d.Key()
			}
		}
		return found != nil || untagged == "", err
	})
	if errors.Is(err, cloud.ErrTimedOut) {
		return nil, fmt.Errorf("droplet %s may be the member %s, and %w", untagged, name, errUntagged)
	}
	return found, err
}

// awaitKilledCreates gives the droplets of members that have a record and no droplet some time to show. Each is awaited once.
func (c *client) awaitKilledCreates(ctx context.Context, members []record, warn func(summary, detail string)) (waited bool, err error) {
	members = cloud.Filter(members, func(r record) bool {
		_, done := c.awaited.Load(r.owner + r.texts["member"])
		return !done
	})
	return len(members) > 0, parallel.All(members, func(r record) error {
		err := cloud.Poll(ctx, cloud.ListingLag, func(ctx context.Context) (bool, error) {
			found, err := c.findCreated(ctx, r.owner, r.texts["member"], r.texts["name"])
			return found != nil, err
		})
		if errors.Is(err, errUntagged) {
			warn("A droplet may be left from an interrupted apply", err.Error())
		} else if err != nil && !errors.Is(err, cloud.ErrTimedOut) {
			return err
		}
		c.awaited.Store(r.owner+r.texts["member"], true)
		return nil
	})
}

// createMarksByOwner goes by the tags alone, whatever droplets have them.
func createMarksByOwner(tags []string) map[string]cloud.CreateMarks {
	byOwner := map[string]cloud.CreateMarks{}
	for _, r := range parseRecords(tags) {
		if r.texts["creating"] != "" {
			byOwner[r.owner] = cloud.ParseCreateMarks(r.texts.get)
		}
		isOthers := func(tag string) bool { return ownerOf(tag) == r.owner && !slices.Contains(r.tags, tag) }
		if madeBy := r.texts["made_by"]; madeBy != "" && !slices.ContainsFunc(tags, isOthers) {
			// A first create was killed after its very first record.
			byOwner[r.owner] = cloud.CreateMarks{Creating: madeBy, Beat: cloud.FirstBeat}
		}
	}
	return byOwner
}

// Anchors are the groups' droplets. A create that was killed before its first droplet has its members' records instead.
func (c *client) Anchors(ctx context.Context) (anchors []cloud.Anchor, err error) {
	all, unused, err := c.markTags(ctx)
	if err != nil {
		return nil, err
	}
	createMarks := createMarksByOwner(all)
	droplets, err := c.droplets(ctx)
	if err != nil {
		return nil, err
	}
	unbuilt := cloud.Filter(memberRecords(unused), func(r record) bool { return createMarks[r.owner].Creating != "" })
	// A takeover that was killed leaves a record of the other owner, for a member that does have its droplet.
	unseen := cloud.Filter(unbuilt, func(r record) bool {
		return !slices.ContainsFunc(droplets, func(d droplet) bool { return d.texts["member"] == r.texts["member"] })
	})
	waited, err := c.awaitKilledCreates(ctx, unseen, func(_, _ string) {})
	if waited && err == nil {
		droplets, err = c.droplets(ctx)
	}
	anchors = cloud.Convert(cloud.Filter(droplets, func(d droplet) bool { return d.owner != "" }), droplet.anchor)
	for _, r := range unbuilt {
		if !slices.ContainsFunc(droplets, func(d droplet) bool { return d.owner == r.owner }) {
			anchors = append(anchors, cloud.Anchor{
				ID: r.tags[0], Owner: r.owner, Member: r.texts["member"], Revision: r.texts["revision"],
				NetworkID: r.texts["network"], CreateMarks: createMarks[r.owner],
			})
		}
	}
	return anchors, err
}

func (c *client) Anchor(ctx context.Context, id string) (*cloud.Anchor, error) {
	d, err := c.droplet(ctx, id)
	if d == nil || d.owner == "" {
		return nil, err
	}
	return new(d.anchor()), nil
}

func (c *client) WriteAnchor(ctx context.Context, a cloud.Anchor) error {
	d := a.Native.(droplet)
	return c.rewrite(ctx, d, d.owner, d.texts.with(a.Texts()))
}
