package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file changes tags. A tag is an object of the whole team, and deleting it takes it off everything.
// So only tags that hold the owner's id are ever deleted (P5), and only once no other member has them.

// createTag succeeds for a tag that exists, and returns the team's spelling.
func (c *client) createTag(ctx context.Context, name string) (string, error) {
	var tag godo.Tag
	answer, err := rest.Call(ctx, c, http.MethodPost, "tags", godo.TagCreateRequest{Name: name})
	if err == nil {
		tag, err = rest.Decode[godo.Tag](answer, "tag")
	}
	return tag.Name, cloud.BlamePlatform(err)
}

func resources(kind godo.ResourceType, id string) godo.TagResourcesRequest {
	return godo.TagResourcesRequest{Resources: []godo.Resource{{ID: id, Type: kind}}}
}

// attach creates the tag first, unless the tag is likely to exist.
func (c *client) attach(ctx context.Context, tag string, to godo.TagResourcesRequest, likelyExists bool) (err error) {
	if !likelyExists {
		if tag, err = c.createTag(ctx, tag); err != nil {
			return err
		}
	}
	_, err = rest.Call(ctx, c, http.MethodPost, pathOf("tags", tag, "resources"), to)
	if cloud.IsNotFound(err) && likelyExists {
		return c.attach(ctx, tag, to, false)
	}
	return cloud.BlamePlatform(err)
}

func (c *client) tagDroplet(ctx context.Context, d droplet, tag string, likelyExists bool) error {
	err := c.attach(ctx, tag, resources(godo.DropletResourceType, d.Key()), likelyExists)
	if cloud.IsRefusal(err) {
		if current, readErr := c.droplet(ctx, d.Key()); current == nil && readErr == nil {
			return cloud.ErrServerGone
		}
	}
	return err
}

func (c *client) untagDroplet(ctx context.Context, d droplet, tag string) error {
	err := rest.Delete(ctx, c, pathOf("tags", tag, "resources"), resources(godo.DropletResourceType, d.Key()))
	return cloud.BlamePlatform(err)
}

// rewrite gives an owner and marks to a droplet that is in no group's inventory. It deletes no tag.
func (c *client) rewrite(ctx context.Context, d droplet, owner string, wanted texts) error {
	if d.formatError != nil {
		return d.formatError
	}
	add, remove := d.retag(owner, wanted)
	if err := cloud.ForEach(add, func(tag string) error { return c.tagDroplet(ctx, d, tag, false) }); err != nil {
		return err
	}
	return cloud.ForEach(remove, func(tag string) error { return c.untagDroplet(ctx, d, tag) })
}

func (g *group) inTagTurn(ctx context.Context, do func() error) error {
	if err := g.tagTurn.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer g.tagTurn.Release(1)
	return do()
}

// usedBeside reports whether a droplet other than the given one has the tag, or is about to get it.
func (g *group) usedBeside(dropletID int, tag string) bool {
	return locked(g, func(t *table) bool {
		for _, b := range g.builds {
			if slices.Contains(b.tags, tag) && (b.droplet.ID != dropletID || dropletID == 0) {
				return true
			}
		}
		return len(t.Find(func(d droplet) bool { return d.ID != dropletID && d.spelling(tag) != "" })) > 0
	})
}

// changeTags gives the droplet, as it is at its turn, to plan. It adds and then removes the tags that plan returns.
func (g *group) changeTags(ctx context.Context, dropletID string, plan func(droplet) (add, remove []string)) error {
	return g.inTagTurn(ctx, func() error {
		d := locked(g, func(t *table) droplet { return t.Items[dropletID] })
		if d.ID == 0 {
			return cloud.ErrServerGone
		}
		note := func(err error, tag string, added ...string) error {
			if err == nil {
				g.Change(func(t *table) {
					t.Amend(dropletID, func(d droplet) droplet { return d.withTags(append(cloud.Without(d.Tags, []string{tag}), added...)) })
				})
			}
			return err
		}
		add, remove := plan(d)
		err := cloud.ForEach(add, func(tag string) error { return note(g.api.tagDroplet(ctx, d, tag, g.usedBeside(d.ID, tag)), tag, tag) })
		if err != nil {
			return err
		}
		return cloud.ForEach(remove, func(tag string) error {
			if ownerOf(tag) == g.Owner && !g.usedBeside(d.ID, tag) {
				return note(g.deleteTag(ctx, tag), tag)
			}
			return note(g.api.untagDroplet(ctx, d, tag), tag)
		})
	})
}

func (g *group) deleteTag(ctx context.Context, tag string) error {
	err := rest.Delete(ctx, g.api, pathOf("tags", tag), nil)
	if err == nil {
		g.Change(func(*table) { g.unusedTags = cloud.Without(g.unusedTags, []string{tag}) })
	}
	return cloud.BlamePlatform(err)
}

func (g *group) changeTexts(ctx context.Context, dropletID string, changed map[string]string) error {
	return g.changeTags(ctx, dropletID, func(d droplet) (add, remove []string) {
		owner, changesOwner := changed["owner"]
		if !changesOwner {
			owner = d.owner
		}
		return d.retag(owner, d.texts.with(changed))
	})
}

func (g *group) SetMarks(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	return g.ChangeMarks(m.ID, change, func(d droplet, changed map[string]string) error {
		return g.changeTexts(ctx, d.Key(), changed)
	})
}

func (g *group) SetCreateMarks(ctx context.Context, anchorID string, change func(*cloud.CreateMarks)) error {
	return cloud.IgnoreGone(g.changeTags(ctx, anchorID, func(d droplet) (add, remove []string) {
		return d.retag(d.owner, d.texts.with(cloud.ChangeCreateMarks(d.texts.get, change)))
	}))
}

// Configure first records both the old and the new tags as the group's, so that a killed run can still remove either (P5).
func (g *group) Configure(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	wanted := m.Settings.Fingerprints()
	err := g.SetMarks(ctx, m, func(marks *cloud.Marks) {
		change(marks)
		marks.LabelFingerprints = cloud.JoinSet(cloud.SplitList(marks.LabelFingerprints + "," + wanted))
	})
	id := g.Member(m.ID).ServerID
	if err != nil {
		return err
	}
	err = g.changeTags(ctx, id, func(d droplet) (add, remove []string) {
		has := d.Neutral()
		tags, _ := m.Settings.Relabel(has)
		// A tag that has left the settings stays if one of their load balancers selects it.
		unwanted := slices.DeleteFunc(cloud.Without(has.Tags, tags), func(tag string) bool { return g.wantsTag(m.Settings, tag) })
		return cloud.Without(tags, has.Tags), cloud.Convert(unwanted, d.spelling)
	})
	if err != nil {
		return err
	}
	if err := g.awaitFirewalls(ctx, m); err != nil {
		return err
	}
	return g.changeTexts(ctx, id, texts{"labels": wanted, "firewalls": cloud.JoinSet(m.Settings.SecurityGroups)})
}

// awaitFirewalls waits until the firewalls have applied their rules to the member, so that its probe goes through them.
func (g *group) awaitFirewalls(ctx context.Context, m cloud.MemberSpec) error {
	return cloud.ForEach(m.Settings.SecurityGroups, func(id string) error {
		err := cloud.Poll(ctx, actionLimit, func(ctx context.Context) (bool, error) {
			firewall, err := rest.Get[godo.Firewall](ctx, g.api, pathOf("firewalls", id), "firewall")
			d := cmp.Or(g.ServerOf(m.ID), &droplet{})
			isPending := func(change godo.PendingChange) bool { return change.DropletID == d.ID }
			return firewall == nil || !slices.ContainsFunc(firewall.PendingChanges, isPending), err
		})
		return cloud.BlamePlatform(cloud.IfTimedOut(err, errors.New("the firewall "+id+" has not applied its rules to the droplet")))
	})
}

// Release deletes the tags that the member's droplet was the last to have. The member's record is the last of them to go.
func (g *group) Release(ctx context.Context, m cloud.MemberSpec, _ string) error {
	if g.ServerOf(m.ID) != nil {
		return rolling.Classify(errors.New("its droplet is listed again"), rolling.ErrStuck)
	}
	deleted := locked(g, func(*table) droplet {
		delete(g.builds, m.ID)
		return g.deletions[m.ID].droplet
	})
	own := cloud.Filter(deleted.Tags, func(tag string) bool { return ownerOf(tag) == g.Owner && tag != ownerTag(g.Owner) })
	err := g.deleteTags(ctx, own)
	if err == nil && (deleted.ID == 0 || len(g.droplets()) == 0) {
		// If the droplet only seems gone, its tags must stay (P9). So the cloud is asked which tags are on nothing.
		err = g.sweep(ctx, m.ID, g.Owner)
	}
	if err == nil {
		g.Change(func(*table) {
			delete(g.members, m.ID)
			delete(g.deletions, m.ID)
		})
	}
	return err
}

// deleteTags skips the tags that a member uses.
func (g *group) deleteTags(ctx context.Context, tags []string) error {
	last := slices.Concat(cloud.Convert(memberRecords(tags), func(r record) []string { return r.tags })...)
	return g.inTagTurn(ctx, func() error {
		return cloud.ForEach(append(cloud.Without(tags, last), last...), func(tag string) error {
			if g.usedBeside(0, tag) {
				return nil
			}
			return g.deleteTag(ctx, tag)
		})
	})
}

// sweep deletes the owners' tags that are on nothing. Of the members that are still to be released, only the given one loses its record.
func (g *group) sweep(ctx context.Context, releasing string, owners ...string) error {
	_, unused, err := g.api.markTags(ctx)
	if err != nil {
		return err
	}
	unused = cloud.Filter(unused, func(tag string) bool { return slices.Contains(owners, ownerOf(tag)) })
	g.Change(func(*table) {
		g.unusedTags = cloud.Filter(unused, func(tag string) bool { return ownerOf(tag) == g.Owner })
	})
	return g.deleteTags(ctx, g.lessMemberRecords(unused, releasing))
}

func (g *group) lessMemberRecords(tags []string, releasing string) []string {
	for _, r := range memberRecords(tags) {
		id := r.texts["member"]
		if r.owner == g.Owner && id != releasing && locked(g, func(*table) bool { return g.members[id] != nil }) {
			tags = cloud.Without(tags, r.tags)
		}
	}
	return tags
}

// Idle gives the tags that an interrupted run has left on nothing. No stable slot has an object that waits for a member.
func (g *group) Idle() (tags, _ []string) {
	unused := g.lessMemberRecords(locked(g, func(*table) []string { return g.unusedTags }), "")
	return slices.DeleteFunc(slices.Clone(unused), func(tag string) bool { return g.usedBeside(0, tag) }), nil
}

func (g *group) DeleteIdle(ctx context.Context, _ map[string]bool) error {
	return g.sweep(ctx, "", g.Owner)
}
