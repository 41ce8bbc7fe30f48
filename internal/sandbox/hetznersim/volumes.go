package hetznersim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// The sizes of a volume, in GB.
const (
	minVolumeSize = 10
	maxVolumeSize = 10240
)

type volume struct {
	object
	status   string
	size     int
	format   *string
	location *location
	server   *server
}

func (v *volume) view() schema.Volume {
	return schema.Volume{
		ID: v.id, Name: v.name, Labels: v.labels, Created: v.created, Status: v.status, Size: v.size, Format: v.format,
		Server: v.server.idOrNull(), Location: v.location.view(), Protection: schema.VolumeProtection{Delete: v.protected},
		LinuxDevice: "/dev/disk/by-id/scsi-0HC_Volume_" + v.key(),
	}
}

func (s *Sandbox) volumesOf(srv *server) []*volume {
	return s.volumes.where(func(v *volume) bool { return v.server == srv })
}

var volumeName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?$`)

func (s *Sandbox) routeVolumes() {
	s.volumes = newCollection(s, "volume", func(v *volume) any { return v.view() },
		map[string]func(*volume) string{"status": func(v *volume) string { return v.status }})
	s.volumes.checkName = func(name string) *reply {
		if !volumeName.MatchString(name) {
			return invalid("name", "must be at most 64 letters, digits, dots, dashes and underscores")
		}
		return nil
	}
	s.route("POST", "volumes", s.createVolume)
	s.volumes.routeUpdate(s)
	s.volumes.routeDelete(s, func(v *volume) *reply {
		if v.server != nil {
			return unprocessable("service_error", "volume with ID '%d' is still attached to a server", v.id)
		}
		delete(s.volumes.items, v.id)
		return noContent()
	})
	s.volumes.routeProtection(s)
	s.volumes.routeAction(s, "attach", s.attachVolume)
	s.volumes.routeAction(s, "resize", s.resizeVolume)
	s.volumes.routeAction(s, "detach", func(_ *call, v *volume) *reply {
		if v.server == nil {
			return unprocessable("service_error", "volume with ID '%d' is not attached to a server", v.id)
		}
		return s.act("detach_volume", s.actionTime(), func() { v.server = nil }, &v.object, &v.server.object)
	})
}

func checkVolumeSize(size, least int) *reply {
	if size < least || size > maxVolumeSize {
		return invalid("size", fmt.Sprintf("must be between %d and %d", least, maxVolumeSize))
	}
	return nil
}

func (s *Sandbox) createVolume(c *call) *reply {
	var in schema.VolumeCreateRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	switch {
	case in.Server != nil:
		return invalid("server", "not simulated by the sandbox: give a location")
	case valueOr(in.Automount, false):
		return invalid("automount", "needs a server")
	case !slices.Contains([]string{"ext4", "xfs"}, valueOr(in.Format, "ext4")):
		return invalid("format", "must be ext4 or xfs")
	}
	v := &volume{status: "creating", size: in.Size, format: in.Format}
	var refusal *reply
	v.location, refusal = s.locationNamed("location", reference(valueOr(in.Location, schema.IDOrName{})))
	refusal = cmp.Or(refusal,
		checkVolumeSize(in.Size, minVolumeSize),
		s.volumes.describe(&v.object, in.Name, in.Labels),
		overQuota("volume", len(s.volumes.items), s.Opts.Quota.Volumes))
	if refusal != nil {
		return refusal
	}
	view := s.volumes.add(s, v).view()
	a := s.run("create_volume", s.Opts.BuildTime/2, func() { v.status = "available" }, &v.object)
	return created(schema.VolumeCreateResponse{Volume: view, Action: &a, NextActions: []schema.Action{}})
}

func (v *volume) checkAttach(srv *server) *reply {
	switch {
	case v.server != nil:
		return unprocessable("volume_already_attached", "volume with ID '%d' is already attached to a server", v.id)
	case v.location != srv.location:
		return invalid("volumes", "the volume and the server must be in the same location")
	}
	return v.requireIdle()
}

func (s *Sandbox) attachVolume(c *call, v *volume) *reply {
	var in schema.VolumeActionAttachVolumeRequest
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	srv, refusal := s.servers.get(in.Server)
	if refusal == nil {
		refusal = v.checkAttach(srv)
	}
	if refusal != nil {
		return refusal
	}
	return s.act("attach_volume", s.actionTime(), func() { v.server = srv }, &v.object, &srv.object)
}

func (s *Sandbox) resizeVolume(c *call, v *volume) *reply {
	var in schema.VolumeActionResizeVolumeRequest
	if refusal := cmp.Or(c.decode(&in), checkVolumeSize(in.Size, v.size+1)); refusal != nil {
		return refusal
	}
	return s.act("resize_volume", s.actionTime(), func() { v.size = in.Size }, &v.object)
}
