package sandbox

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The task states that something other than their own action looks at.
const (
	taskSoftDeleting  = "soft-deleting"
	taskRebuilding    = "rebuilding"
	taskResizing      = "resize_migrating"
	taskReverting     = "resize_reverting"
	taskRebooting     = "rebooting"
	taskRebootingHard = "rebooting_hard"
)

// action is a server action that needs an unlocked, idle server that has run.
type action struct {
	// from are the statuses in which Nova allows it.
	from []string
	// begin returns nil for a plain 202.
	begin func(*Sandbox, *call, *server) *reply
}

// plain is an action with no arguments, whose task ends as soon as the hypervisor answers.
func plain(task string, finish func(*Sandbox, *server), from ...string) action {
	return action{from: from, begin: func(s *Sandbox, _ *call, srv *server) *reply {
		s.beginTask(srv, task, 0, func() { finish(s, srv) })
		return nil
	}}
}

var actions = map[string]action{
	"os-stop": {[]string{statusActive, statusError}, func(s *Sandbox, _ *call, srv *server) *reply {
		s.stop(srv, s.opts.DeleteTime/2)
		return nil
	}},
	"os-start": plain("powering-on", (*Sandbox).restart, statusShutoff),
	"restore":  plain("restoring", (*Sandbox).restart, statusSoftDeleted),
	"pause":    plain("pausing", (*Sandbox).pause, statusActive),
	"unpause":  plain("unpausing", (*Sandbox).resume, statusPaused),
	"suspend":  plain("suspending", (*Sandbox).suspend, statusActive),
	"resume":   plain("resuming", (*Sandbox).resume, statusSuspended),
	"shelve":   plain("shelving", (*Sandbox).shelve, statusActive, statusShutoff, statusPaused, statusSuspended),
	"unshelve": plain("unshelving", (*Sandbox).unshelve, statusShelved),
	"rescue": {[]string{statusActive, statusShutoff, statusError}, func(s *Sandbox, _ *call, srv *server) *reply {
		s.beginTask(srv, "rescuing", 0, func() {
			s.shutDown(srv)
			srv.status = statusRescue
			srv.power = powerRunning
		})
		return respond(http.StatusOK, doc{"adminPass": Password})
	}},
	"unrescue":      plain("unrescuing", (*Sandbox).restart, statusRescue),
	"reboot":        {[]string{statusActive, statusShutoff, statusPaused, statusSuspended, statusError}, (*Sandbox).reboot},
	"rebuild":       {[]string{statusActive, statusShutoff, statusError}, (*Sandbox).rebuild},
	"resize":        {[]string{statusActive, statusShutoff}, (*Sandbox).resize},
	"confirmResize": {[]string{statusVerifyResize}, (*Sandbox).confirmResize},
	"revertResize":  plain(taskReverting, (*Sandbox).revertResize, statusVerifyResize),
}

func (s *Sandbox) serverAction(c *call, srv *server) *reply {
	var in map[string]json.RawMessage
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	accepted := respond(http.StatusAccepted, nil)
	name := strings.Join(slices.Sorted(maps.Keys(in)), ", ")
	switch name {
	case "os-getConsoleOutput":
		return srv.consoleOutput(in[name])
	case "lock", "unlock":
		srv.locked = name == "lock"
		return accepted
	case "os-resetState":
		return cmp.Or(srv.resetStateAction(c), accepted)
	case "forceDelete":
		if refusal := srv.requireUnlocked(); refusal != nil {
			return refusal
		}
		s.beginDelete(srv)
		return accepted
	}
	a, known := actions[name]
	if !known {
		return badRequest("There is no such action: %s", name)
	}
	verb := strings.TrimPrefix(name, "os-")
	if refusal := srv.requireUnlocked(); refusal != nil {
		return refusal
	}
	if (verb == "stop" || verb == "start") && !srv.hasHost() {
		return conflict("Instance %s is not ready", srv.id)
	}
	if refusal := cmp.Or(srv.requireStatus(verb, a.from...), srv.requireIdle(verb)); refusal != nil {
		return refusal
	}
	if !srv.spawned {
		return conflict("Cannot '%s' instance %s while it is in launched_at None", verb, srv.id)
	}
	return cmp.Or(a.begin(s, c, srv), accepted)
}

func (srv *server) hasHost() bool { return srv.host != noHost && srv.status != statusShelved }

func (srv *server) requireUnlocked() *reply {
	if srv.locked {
		return conflict("Instance %s is locked", srv.id)
	}
	return nil
}

func (srv *server) requireStatus(verb string, statuses ...string) *reply {
	if !slices.Contains(statuses, srv.status) {
		return conflict("Cannot '%s' instance %s while it is in vm_state %s", verb, srv.id, vmStates[srv.status])
	}
	return nil
}

func (srv *server) requireIdle(verb string) *reply {
	if srv.deleting || srv.task != "" {
		return conflict("Cannot '%s' instance %s while it is in task_state %s", verb, srv.id, cmp.Or(srv.task, "deleting"))
	}
	return nil
}

// beginTask holds the server in a task state for wait, and for as long as its
// hypervisor is dead. It then runs finish, unless the task was called off.
func (s *Sandbox) beginTask(srv *server, task string, wait time.Duration, finish func()) {
	srv.endTask()
	srv.task = task
	begun := srv.tasks
	end := func() {
		srv.endTask()
		finish()
	}
	s.After(wait, func() {
		switch {
		case srv.tasks != begun:
		case srv.hypervisorDead:
			srv.finishTask = end
		default:
			end()
		}
	})
}

// endTask clears the task state, and calls off what the task had yet to do.
func (srv *server) endTask() {
	srv.tasks++
	srv.task = ""
	srv.finishTask = nil
	srv.touch()
}

// resetStateAction is for administrators in Nova. The sandbox has none, so the owner may use it.
func (srv *server) resetStateAction(c *call) *reply {
	var in struct {
		Reset struct{ State string } `json:"os-resetState"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.Reset.State != "active" && in.Reset.State != "error" {
		return invalidField("state", in.Reset.State, "is not one of ['active', 'error']")
	}
	srv.resetState(strings.ToUpper(in.Reset.State))
	return nil
}

// resetState changes what Nova says, and nothing on the hypervisor. A delete
// that is under way goes on, unless it is stuck.
func (srv *server) resetState(status string) {
	srv.endTask()
	srv.status = status
	if srv.deleteSticks {
		srv.deleting = false
	}
}

// stop cuts the server's traffic at once, and has it shut down after wait.
func (s *Sandbox) stop(srv *server, wait time.Duration) {
	srv.guest.PowerOff()
	s.beginTask(srv, "powering-off", wait, func() {
		s.shutDown(srv)
		srv.status = statusShutoff
	})
}

// shutDown ends the guest, which unmounts its disks if it is able to run.
func (s *Sandbox) shutDown(srv *server) {
	srv.guest.PowerOff()
	srv.power = powerShutdown
	if !srv.guest.Frozen {
		srv.guest.Mounted = false
	}
}

func (s *Sandbox) restart(srv *server) {
	srv.guest.PowerOff()
	srv.status = statusActive
	s.powerOn(srv)
}

func (s *Sandbox) pause(srv *server) {
	srv.status = statusPaused
	srv.power = powerPaused
	srv.guest.Frozen = true
	srv.syncSockets()
}

// suspend saves the guest's memory to disk, which libvirt reports as shut down.
func (s *Sandbox) suspend(srv *server) {
	srv.status = statusSuspended
	srv.power = powerShutdown
	srv.guest.Frozen = true
	srv.syncSockets()
}

func (s *Sandbox) resume(srv *server) {
	srv.status = statusActive
	srv.power = powerRunning
	srv.guest.Frozen = false
	srv.syncSockets()
}

// shelve offloads at once, as Nova does by default. The server keeps its ports,
// and its volumes are reserved for it.
func (s *Sandbox) shelve(srv *server) {
	s.shutDown(srv)
	srv.status = statusShelved
	srv.detachDisks()
	srv.reserveDisks()
}

func (s *Sandbox) unshelve(srv *server) {
	for _, d := range srv.disks {
		if d.volume != nil {
			d.volume.attach(srv)
		}
	}
	s.restart(srv)
}

func (s *Sandbox) reboot(c *call, srv *server) *reply {
	var in struct{ Reboot struct{ Type string } }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	task := map[string]string{"SOFT": taskRebooting, "HARD": taskRebootingHard}[strings.ToUpper(in.Reboot.Type)]
	if task == "" {
		return invalidField("type", in.Reboot.Type, "is not one of ['HARD', 'SOFT']")
	}
	if task == taskRebooting && srv.status != statusActive {
		return srv.requireStatus("reboot", statusActive)
	}
	srv.guest.PowerOff()
	s.beginTask(srv, task, s.opts.DeleteTime/2, func() { s.restart(srv) })
	return nil
}
