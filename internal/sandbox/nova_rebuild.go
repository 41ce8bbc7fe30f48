package sandbox

import (
	"net/http"
	"slices"
)

// rebuild gives the server another image. It keeps its id, ports, metadata and data volumes.
func (s *Sandbox) rebuild(c *call, srv *server) *reply {
	var in struct{ Rebuild struct{ ImageRef string } }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	img, refusal := s.bootableImage(in.Rebuild.ImageRef)
	if refusal != nil {
		return refusal
	}
	root := slices.IndexFunc(srv.disks, func(d *disk) bool { return d.boots() && d.volume != nil })
	switch {
	case root < 0:
		srv.image = img
	case img != srv.bootImage && c.microversion < sinceVolumeRebuild:
		return badRequest("Unable to rebuild with a different image for a volume-backed server.")
	default:
		srv.disks[root].volume.image = img
	}
	srv.bootImage = img
	stopped := srv.status == statusShutoff
	srv.guest.PowerOff()
	s.beginTask(srv, taskRebuilding, s.opts.BuildTime, func() {
		srv.guest.Install(img.behaviour)
		switch {
		case img.behaviour.NeverBoots:
			srv.status = statusError
			srv.power = powerShutdown
			srv.fault = doc{
				"code": http.StatusInternalServerError, "created": timestamp(srv.updated),
				"message": "Image " + img.name + " is unacceptable: it has no bootable partition",
			}
		case !stopped:
			s.restart(srv)
		}
	})
	return respond(http.StatusAccepted, doc{"server": serverView(c, srv)})
}

// resize restarts the server with another flavor, and leaves it in VERIFY_RESIZE.
func (s *Sandbox) resize(c *call, srv *server) *reply {
	var in struct{ Resize struct{ FlavorRef string } }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	wanted := flavors[in.Resize.FlavorRef]
	switch {
	case wanted == nil:
		return badRequest("Unable to locate requested flavor.")
	case wanted == srv.flavor:
		return badRequest("When resizing, instances must change flavor!")
	case srv.hypervisorDead:
		return conflict("Service is unavailable at this time.")
	}
	srv.beforeResize.flavor = srv.flavor
	srv.beforeResize.status = srv.status
	s.shutDown(srv)
	s.beginTask(srv, taskResizing, s.opts.BuildTime, func() {
		srv.status = statusVerifyResize
		srv.flavor = wanted
		if srv.beforeResize.status != statusShutoff {
			s.powerOn(srv)
		}
	})
	return nil
}

func (s *Sandbox) confirmResize(_ *call, srv *server) *reply {
	srv.status = statusActive
	if srv.power == powerShutdown {
		srv.status = statusShutoff
	}
	srv.touch()
	return respond(http.StatusNoContent, nil)
}

func (s *Sandbox) revertResize(srv *server) {
	// A server that SetStatus put in VERIFY_RESIZE has no earlier flavor.
	if srv.beforeResize.flavor != nil {
		srv.flavor = srv.beforeResize.flavor
	}
	if srv.beforeResize.status == statusShutoff {
		srv.status = statusShutoff
		return
	}
	s.restart(srv)
}
