package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// build is a droplet that this run is making. Until the droplet has booted, the API may show neither the droplet nor its tags.
type build struct {
	tags []string
	// droplet is as last read, and has no id before the create. action is 0 if the create's reply was lost.
	droplet godo.Droplet
	action  int
	// askedAt is zero before the create. readAt is when the droplet was last made or read by id.
	askedAt, readAt time.Time
	// shown is set once the API has shown the droplet past its status new. From then on a 404 means that the droplet is gone.
	shown bool
}

// firstTexts are the marks that a member has beside those of [cloud.Marks].
func (g *group) firstTexts(m cloud.MemberSpec) texts {
	var madeBy string
	if g.Creating && !g.Handed {
		madeBy = cloud.NameDigest(g.Name)
	}
	return texts{
		"made_by":   madeBy,
		"member":    m.ID,
		"slot":      m.Slot,
		"revision":  m.Revision,
		"name":      m.Name,
		"network":   cloud.ItemAt(m.Template.Resolved.NetworkIDs, 0),
		"shape":     encodeShape(m.Template.Shape),
		"volumes":   strings.Join(m.VolumeIDs, ","),
		"firewalls": cloud.JoinSet(m.Settings.SecurityGroups),
	}.with(g.NewCreateMarks().Texts())
}

// CreatePorts makes the member's record before its volumes and its droplet. The record shows a later run what to look for (P4).
func (g *group) CreatePorts(ctx context.Context, m cloud.MemberSpec) error {
	marks := g.firstTexts(m).with(texts{"shape": "", "firewalls": "", "volumes": ""})
	tags := firstTags(g.Owner, 0, marks)[1:]
	// The member's record goes before the create marks, which by themselves would not say what the create was for.
	slices.Reverse(tags)
	g.api.awaited.Store(g.Owner+m.ID, true)
	return g.inTagTurn(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return g.usedBeside(0, tag) })
		g.Change(func(*table) {
			g.members[m.ID] = marks
			g.builds[m.ID] = cmp.Or(g.builds[m.ID], &build{tags: tags})
		})
		return cloud.ForEach(missing, func(tag string) error {
			_, err := g.api.createTag(ctx, tag)
			return err
		})
	})
}

func createRequest(m cloud.MemberSpec, tags []string) godo.DropletCreateRequest {
	o := OptionsOf(m.Template.Shape)
	request := godo.DropletCreateRequest{
		Name:             m.Name,
		Region:           o.Region,
		Size:             o.Size,
		VPCUUID:          cloud.ItemAt(m.Template.Resolved.NetworkIDs, 0),
		SSHKeys:          []godo.DropletCreateSSHKey{},
		IPv6:             o.IPv6,
		Monitoring:       o.Monitoring,
		Backups:          o.Backups,
		WithDropletAgent: o.DropletAgent,
		UserData:         string(m.UserData),
		Volumes:          cloud.Convert(m.VolumeIDs, func(id string) godo.DropletCreateVolume { return godo.DropletCreateVolume{ID: id} }),
		Tags:             tags,
	}
	request.Image.ID, _ = strconv.Atoi(m.Template.Resolved.ImageID)
	if o.NoPublicNetworking {
		request.PublicNetworking = new(false)
	}
	for _, key := range o.SSHKeys {
		if id, err := strconv.Atoi(key); err == nil {
			request.SSHKeys = append(request.SSHKeys, godo.DropletCreateSSHKey{ID: id})
		} else {
			request.SSHKeys = append(request.SSHKeys, godo.DropletCreateSSHKey{Fingerprint: key})
		}
	}
	return request
}

// beginBuild waits until the group builds fewer droplets than a team may build at once.
func (g *group) beginBuild(ctx context.Context, memberID string, tags []string) (b *build, err error) {
	const mostAtOnce = 10
	for b == nil && err == nil {
		err = g.inTagTurn(ctx, func() error {
			g.Change(func(*table) {
				running := 0
				for id, other := range g.builds {
					if id != memberID && time.Since(other.askedAt) < g.BootTimeout {
						running++
					}
				}
				if running < mostAtOnce {
					b = &build{tags: tags, askedAt: time.Now()}
					g.builds[memberID] = b
				}
			})
			return nil
		})
		if b == nil && err == nil {
			err = rolling.Sleep(ctx, 500*time.Millisecond)
		}
	}
	return b, err
}

func (g *group) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
	if g.ServerOf(m.ID) != nil {
		return nil
	}
	tags := slices.Concat(m.Settings.Tags, firstTags(g.Owner, 0, g.firstTexts(m).with(marks.Texts())))
	b, err := g.beginBuild(ctx, m.ID, tags)
	if err != nil {
		return err
	}
	var made godo.Droplet
	var links godo.Links
	create := func() error {
		answer, err := g.api.Send(ctx, http.MethodPost, "droplets", createRequest(m, tags))
		if err != nil {
			return err
		}
		links, _ = rest.Decode[godo.Links](answer, "links") // With no action, a failed build shows as a droplet that is gone.
		made, err = rest.Decode[godo.Droplet](answer, "droplet")
		return err
	}
	find := func(ctx context.Context) (bool, error) {
		found, err := g.api.findCreated(ctx, g.Owner, m.ID, m.Name)
		made = cmp.Or(found, &droplet{}).Droplet
		return found != nil, err
	}
	err = cloud.RepeatOn(ctx, cloud.OutageLimit, func() error { return cloud.CreateOnce(ctx, cloud.ListingLag, create, find) }, busy)
	g.Change(func(t *table) {
		if err != nil {
			b.askedAt = time.Time{}
			// The request may have made a droplet all the same, so the next listing looks for one.
			if !cloud.IsRefusal(err) {
				g.api.awaited.Delete(g.Owner + m.ID)
			}
			return
		}
		b.droplet = made
		b.action = cloud.ItemAt(links.Actions, 0).ID
		b.readAt = time.Now()
		b.droplet.Tags = nil
		t.Put(b.complete(newDroplet(b.droplet)))
	})
	return err
}

// complete gives the droplet the tags that the cloud has yet to apply.
func (b *build) complete(d droplet) droplet {
	d.lateTags = cloud.Filter(b.tags, func(tag string) bool { return d.spelling(tag) == "" })
	return d.withTags(slices.Concat(d.Tags, d.lateTags))
}

// buildOf returns a copy of the droplet's build, and the build itself. The latter is nil if the droplet is not being built.
func (g *group) buildOf(dropletID string) (state build, b *build) {
	g.Change(func(*table) {
		for _, other := range g.builds {
			if strconv.Itoa(other.droplet.ID) == dropletID {
				state, b = *other, other
			}
		}
	})
	return state, b
}

// withLateTags leaves a droplet alone once it has an owner: its tags have come, and may have been changed since.
func (g *group) withLateTags(d droplet) droplet {
	state, b := g.buildOf(d.Key())
	if b != nil && d.Status != statusNew {
		g.Change(func(*table) { b.shown, b.droplet = true, d.Droplet })
	}
	if b != nil && d.owner == "" {
		return state.complete(d)
	}
	return d
}

// ReadServer reads a droplet that is being built only now and then, and believes a 404 only once the create's action has ended.
func (g *group) ReadServer(ctx context.Context, id, _ string) (*droplet, error) {
	readPeriod := min(5*time.Second, g.BootTimeout/4)
	state, b := g.buildOf(id)
	lastRead := new(g.withLateTags(newDroplet(state.droplet)))
	if b != nil && !state.shown && time.Since(state.readAt) < readPeriod {
		return lastRead, nil
	}
	d, err := g.api.droplet(ctx, id)
	if b == nil || err != nil {
		return d, err
	}
	g.Change(func(*table) { b.droplet, b.readAt = cmp.Or(d, &droplet{Droplet: b.droplet}).Droplet, time.Now() })
	if d != nil {
		return new(g.withLateTags(*d)), nil
	}
	if state.action != 0 && !state.shown {
		action, err := rest.Get[godo.Action](ctx, g.api, pathOf("actions", strconv.Itoa(state.action)), "action")
		running := action == nil || action.Status == godo.ActionInProgress
		if err != nil || running || (action.Status == godo.ActionCompleted && time.Since(state.askedAt) < tagLag) {
			return lastRead, err
		}
	}
	g.Change(func(t *table) { t.Drop(id) })
	return nil, nil
}

func (g *group) AwaitBoot(ctx context.Context, m cloud.MemberSpec) error {
	state, b := g.buildOf(g.Member(m.ID).ServerID)
	var last droplet
	err := g.AwaitServer(ctx, m.ID, g.BootTimeout, func(d droplet) (bool, error) {
		last = d
		// A new droplet can be active before it has an address, and is locked until its create has ended.
		if d.Status == statusActive && d.accessAddress(d.shape) != "" && (b == nil || !d.Locked) {
			return len(d.lateTags) == 0 || time.Since(state.askedAt) > min(cloud.ListingLag, g.BootTimeout/2), nil
		}
		if b != nil && d.Status == statusOff {
			return false, nil
		}
		return false, g.Fault(m)
	})
	switch {
	case errors.Is(err, cloud.ErrServerGone) && state.action != 0:
		return fmt.Errorf("DigitalOcean could not build the droplet, and gives no reason (action %d): %w", state.action, err)
	case errors.Is(err, cloud.ErrTimedOut):
		return fmt.Errorf("the droplet has not finished its build after %s; its status is %s", g.BootTimeout, last.Status)
	case err != nil:
		return err
	}
	if len(last.lateTags) > 0 {
		if err := g.changeTags(ctx, last.Key(), func(droplet) (add, remove []string) { return last.lateTags, nil }); err != nil {
			return err
		}
	}
	g.Change(func(*table) { delete(g.builds, m.ID) })
	return g.awaitFirewalls(ctx, m)
}
