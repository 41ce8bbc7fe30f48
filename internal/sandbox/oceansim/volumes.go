package oceansim

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/google/uuid"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	largestVolume        = 16384
	mostVolumesOnDroplet = 15
)

var volumeName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)

// longestLabel has the filesystems that a volume can be formatted with.
var longestLabel = map[string]int{"": 0, "ext4": 16, "xfs": 12}

type volumeInput struct {
	Name        string   `json:"name"`
	Region      string   `json:"region"`
	Description string   `json:"description"`
	Size        int      `json:"size_gigabytes"`
	Snapshot    string   `json:"snapshot_id"`
	Filesystem  string   `json:"filesystem_type"`
	Label       string   `json:"filesystem_label"`
	Tags        []string `json:"tags"`
}

type volume struct {
	volumeInput
	id      string
	region  *region
	tags    []string
	created time.Time
	droplet *droplet
	// last is its latest action.
	last *action
	// unclean counts the times that it left a guest that had not been shut down.
	unclean int
}

func (v *volume) busy() bool { return v.last != nil && v.last.status == inProgress }

func (v *volume) detach() {
	if v.droplet.guest.Mounted {
		v.unclean++
	}
	v.droplet = nil
}

func (v *volume) checkAttachable(d *droplet) *reply {
	switch {
	case v.region != d.vpc.region:
		return unprocessable("The volume and the Droplet must be in the same region.")
	case v.droplet != nil || v.busy():
		return unprocessable("The volume is already attached to a Droplet.")
	}
	return nil
}

func tooManyVolumes() *reply {
	return unprocessable("A Droplet can have no more than %d volumes.", mostVolumesOnDroplet)
}

func (s *Sandbox) findVolume(id string) *volume {
	return find(s.volumes, func(v *volume) bool { return v.id == id })
}

func (s *Sandbox) volumesOf(d *droplet) []*volume {
	return core.Filter(s.volumes, func(v *volume) bool { return v.droplet == d })
}

func (s *Sandbox) volumeIDs(d *droplet) []string {
	return core.Each(s.volumesOf(d), func(v *volume) string { return v.id })
}

func (v *volume) view() doc {
	return doc{
		"id": v.id, "name": v.Name, "description": v.Description, "size_gigabytes": v.Size, "region": v.region.view(),
		"filesystem_type": v.Filesystem, "filesystem_label": v.Label, "tags": v.tags, "created_at": timestamp(v.created),
		"droplet_ids": dropletIDs(core.Without([]*droplet{v.droplet}, nil)),
	}
}

func (s *Sandbox) routeVolumes() {
	s.routeListing("/v2/volumes", s.listVolumes, "name", "region")
	s.route("POST /v2/volumes", s.createVolume)
	s.route("GET /v2/volumes/{id}", show("volume", s.findVolume, (*volume).view))
	s.route("DELETE /v2/volumes/{id}", on(s.findVolume, s.deleteVolume))
}

// volumesWith takes "" for any name or region. The API has no filter by tag.
func (s *Sandbox) volumesWith(name, region string) []*volume {
	return core.Filter(s.volumes, func(v *volume) bool {
		return (name == "" || v.Name == name) && (region == "" || v.Region == region)
	})
}

func (s *Sandbox) listVolumes(c *call) *reply {
	return page(s, c, "volumes", s.volumesWith(c.query.Get("name"), c.query.Get("region")), (*volume).view)
}

func (s *Sandbox) createVolume(c *call) *reply {
	var in volumeInput
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	r := findRegion(in.Region)
	longest, formats := longestLabel[in.Filesystem]
	switch {
	case in.Snapshot != "":
		return unsimulated("snapshots of volumes")
	case !volumeName.MatchString(in.Name):
		return unprocessable("A volume's name is at most 64 lowercase letters, numbers and dashes, and begins with a letter.")
	case r == nil || !r.available:
		return unprocessable("invalid region: %q", in.Region)
	case in.Size < 1 || in.Size > largestVolume:
		return unprocessable("size_gigabytes must be from 1 to %d.", largestVolume)
	case !formats || len(in.Label) > longest:
		return unprocessable("invalid filesystem_type or filesystem_label")
	case checkTags(in.Tags...) != nil:
		return unprocessable("%v", checkTags(in.Tags...))
	case len(s.volumesWith(in.Name, in.Region)) > 0:
		return refuse(http.StatusConflict, "a volume with that name already exists")
	case s.Opts.Quota.Volumes > 0 && len(s.volumes) >= s.Opts.Quota.Volumes:
		return unprocessable("creating this volume will exceed your volume limit")
	}
	v := &volume{volumeInput: in, id: uuid.NewString(), region: r, tags: s.makeTags(in.Tags...), created: time.Now()}
	s.volumes = append(s.volumes, v)
	return respond(http.StatusCreated, doc{"volume": v.view()})
}

func (s *Sandbox) deleteVolume(_ *call, v *volume) *reply {
	if v.droplet != nil || v.busy() {
		return refuse(http.StatusConflict, "A volume that's attached to a Droplet cannot be deleted. Please detach it first before deleting.")
	}
	s.volumes = core.Without(s.volumes, v)
	return noContent()
}

func (s *Sandbox) actOnVolume(c *call, v *volume) *reply {
	var in struct {
		Type      string `json:"type"`
		Region    string `json:"region"`
		DropletID int    `json:"droplet_id"`
		Size      int    `json:"size_gigabytes"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	switch {
	case in.Region != "" && in.Region != v.Region:
		return notFound()
	case in.Type == "resize":
		return s.resizeVolume(v, in.Size)
	case in.Type != "attach" && in.Type != "detach":
		return unprocessable("invalid action type: %q", in.Type)
	}
	d := s.findDroplet(fmt.Sprint(in.DropletID))
	effect := v.detach
	switch {
	case d == nil:
		return notFound()
	case d.busy():
		return pendingEvent()
	case in.Type == "detach" && v.droplet != d:
		return unprocessable("The volume is not attached to this Droplet.")
	case in.Type == "attach" && v.checkAttachable(d) != nil:
		return v.checkAttachable(d)
	case in.Type == "attach" && len(s.volumesOf(d)) >= mostVolumesOnDroplet:
		return tooManyVolumes()
	case in.Type == "attach":
		effect = func() { v.droplet = d }
	}
	v.last = s.newAction(in.Type+"_volume", "volume", v.region, v)
	return s.perform(v.last, d, http.StatusAccepted, effect)
}

func (s *Sandbox) resizeVolume(v *volume, size int) *reply {
	if size <= v.Size || size > largestVolume {
		return unprocessable("A volume can only grow, and to at most %d GiB.", largestVolume)
	}
	v.Size = size
	a := s.newAction("resize_volume", "volume", v.region, v)
	a.end(completed)
	return respond(http.StatusAccepted, doc{"action": a.view()})
}
