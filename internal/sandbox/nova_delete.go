package sandbox

import (
	"net/http"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

func (s *Sandbox) deleteServer(_ *call, srv *server) *reply {
	if refusal := srv.requireUnlocked(); refusal != nil {
		return refusal
	}
	// Nova keeps only a server that has run, and whose hypervisor answers.
	keepable := srv.spawned && !srv.hypervisorDead && srv.hasHost()
	if s.opts.SoftDelete && keepable && !srv.deleting && !srv.deleteSticks {
		s.softDelete(srv)
	} else {
		s.beginDelete(srv)
	}
	return respond(http.StatusNoContent, nil)
}

func (s *Sandbox) softDelete(srv *server) {
	if srv.task == taskSoftDeleting {
		return
	}
	srv.guest.PowerOff()
	s.beginTask(srv, taskSoftDeleting, s.opts.DeleteTime, func() {
		srv.status = statusSoftDeleted
		srv.power = powerShutdown
	})
}

// beginDelete cuts the server's traffic at once, the worst case for a client,
// and frees what it holds only after DeleteTime.
func (s *Sandbox) beginDelete(srv *server) {
	if srv.deleting {
		return
	}
	srv.endTask()
	srv.deleting = true
	srv.task = "deleting"
	srv.guest.PowerOff()
	wait := s.opts.DeleteTime
	if srv.status == statusBuild {
		// Nova lets the build finish first, and for a moment the server looks fine.
		s.After(wait/2, func() {
			if srv.status == statusBuild {
				srv.status = statusActive
				srv.task = ""
			}
		})
	}
	s.After(wait, func() {
		if srv.deleting && !srv.deleteSticks {
			s.removeServer(srv, wait/4)
		}
	})
}

// removeServer ends a server, which then shows as DELETED for linger.
func (s *Sandbox) removeServer(srv *server, linger time.Duration) {
	if srv.status == statusDeleted {
		return
	}
	srv.endTask()
	srv.deleting = true
	srv.status = statusDeleted
	srv.power = 0
	srv.goneAt = srv.updated.Add(linger)
	srv.guest.PowerOff()
	s.After(s.unbindTime, func() { s.releasePorts(srv) })
	s.releaseDisks(srv)
	if srv.group != nil {
		srv.group.members = core.Without(srv.group.members, srv)
	}
	srv.tags = nil
	srv.userData = ""
	srv.guest.Console = nil
	delete(s.servers, srv.id)
	s.SetServerCount(len(s.servers))
	s.deletedServers[srv.id] = srv
}
