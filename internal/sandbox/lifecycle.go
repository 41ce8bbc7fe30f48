package sandbox

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	statusBuild        = "BUILD"
	statusActive       = "ACTIVE"
	statusShutoff      = "SHUTOFF"
	statusError        = "ERROR"
	statusDeleted      = "DELETED"
	statusSoftDeleted  = "SOFT_DELETED"
	statusPaused       = "PAUSED"
	statusSuspended    = "SUSPENDED"
	statusShelved      = "SHELVED_OFFLOADED"
	statusRescue       = "RESCUE"
	statusVerifyResize = "VERIFY_RESIZE"
)

// vmStates are Nova's internal names for the statuses; its errors quote them.
var vmStates = map[string]string{
	statusBuild: "building", statusActive: "active", statusShutoff: "stopped", statusError: "error", statusDeleted: "deleted",
	statusSoftDeleted: "soft-delete", statusPaused: "paused", statusSuspended: "suspended", statusShelved: "shelved_offloaded",
	statusRescue: "rescued", statusVerifyResize: "resized",
}

// The power states, as Nova numbers them.
const (
	powerRunning  = 1
	powerPaused   = 3
	powerShutdown = 4
)

var zones = []string{"az1", "az2"}

const noHost = -1

type server struct {
	object
	status, task string
	// power is what the hypervisor last reported, which the status can contradict.
	power    int
	hostname string
	fault    doc
	// unscheduled is set if it failed before it had a host. Listings then lack its fault.
	unscheduled bool
	// image is nil for a server that boots from a volume.
	image *image
	// bootImage is the image that the guest came from, also through a volume.
	bootImage   *image
	flavor      *flavor
	zone        string
	host        int
	group       *serverGroup
	hints       doc
	keyName     string
	configDrive bool
	userData    string
	metadata    map[string]string
	tags        []string

	nics           []nic
	securityGroups []*securityGroup
	ports          []*port
	disks          []*disk

	locked, hidden, spawned, deleting bool
	hypervisorDead, deleteSticks      bool
	// finishTask ends the present task, if that waits for a dead hypervisor.
	finishTask func()
	// tasks counts the tasks begun or called off, so that a timer can tell that it is stale.
	tasks int
	// beforeResize is what a resize that is not yet confirmed can go back to.
	beforeResize struct {
		flavor *flavor
		status string
	}
	// goneAt ends the time for which a deleted server can still be fetched.
	goneAt time.Time
	guest  *core.Guest
}

// nic is a requested interface: an existing port, or one for Nova to make.
type nic struct {
	portID  string
	network *network
	fixedIP string
}

// build takes a new server through BUILD. Its ports stay free until half way,
// which is the window in which a repeated boot on one port is accepted.
func (s *Sandbox) build(srv *server) {
	half := s.opts.BuildTime / 2
	s.After(half, func() {
		if srv.deleting || !s.prepare(srv) {
			return
		}
		s.After(half, func() {
			switch {
			case srv.deleting:
			case srv.bootImage.behaviour.NeverBoots:
				s.failBuild(srv, http.StatusInternalServerError,
					"Build of instance %s aborted: Image %s is unacceptable: it has no bootable partition", srv.id, srv.bootImage.name)
			default:
				srv.status = statusActive
				srv.task = ""
				srv.spawned = true
				srv.touch()
				s.powerOn(srv)
			}
		})
	})
}

// prepare gives the server a host, its ports and its volumes, or fails it.
func (s *Sandbox) prepare(srv *server) bool {
	srv.host = s.schedule(srv)
	if srv.host == noHost {
		s.failBuild(srv, http.StatusInternalServerError, "No valid host was found. There are not enough hosts available.")
		return false
	}
	srv.zone = zoneOf(srv.host)
	if !s.plugNICs(srv) {
		s.failBuild(srv, http.StatusInternalServerError,
			"Build of instance %s aborted: Failed to allocate the network(s), not rescheduling.", srv.id)
		return false
	}
	if refusal := s.attachDisks(srv); refusal != nil {
		s.failBuild(srv, http.StatusInternalServerError, "Build of instance %s aborted: %s", srv.id, refusal.message)
		return false
	}
	srv.task = "spawning"
	return true
}

func zoneOf(host int) string { return zones[host%len(zones)] }

// schedule picks a host that the zone, the server group and the hints allow.
func (s *Sandbox) schedule(srv *server) int {
	avoided := s.hostsOf(srv.hints["different_host"])
	required := s.hostsOf(srv.hints["same_host"])
	var peers map[int]int
	policy := ""
	if srv.group != nil {
		peers = srv.group.hosts()
		policy = srv.group.policy
	}
	best := noHost
	for i := range s.opts.Hosts {
		host := (srv.sequence + i) % s.opts.Hosts
		switch {
		case srv.zone != "" && zoneOf(host) != srv.zone,
			slices.Contains(s.fullZones, zoneOf(host)),
			slices.Contains(avoided, host),
			len(required) > 0 && !slices.Contains(required, host),
			policy == antiAffinity && peers[host] > 0,
			policy == affinity && len(peers) > 0 && peers[host] == 0:
		case best == noHost,
			policy == softAntiAffinity && peers[host] < peers[best],
			policy == softAffinity && peers[host] > peers[best]:
			best = host
		}
	}
	return best
}

// hostsOf returns the hosts of the servers that a hint names.
func (s *Sandbox) hostsOf(hint any) []int {
	ids, isList := hint.([]any)
	if !isList {
		ids = []any{hint}
	}
	var hosts []int
	for _, id := range ids {
		if other := s.servers[fmt.Sprint(id)]; other != nil {
			hosts = append(hosts, other.host)
		}
	}
	return hosts
}

func (s *Sandbox) failBuild(srv *server, code int, format string, args ...any) {
	srv.unscheduled = srv.host == noHost
	srv.status = statusError
	srv.task = ""
	srv.host = noHost
	srv.touch()
	srv.fault = doc{"code": code, "created": timestamp(srv.updated), "message": fmt.Sprintf(format, args...)}
	s.releasePorts(srv)
	srv.detachDisks()
}
