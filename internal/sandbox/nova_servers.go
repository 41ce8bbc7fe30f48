package sandbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type serverHandler func(*call, *server) *reply

func (s *Sandbox) withServer(h serverHandler) handler {
	return func(c *call) *reply {
		id := c.PathValue("id")
		if srv, ok := find(readable(s, c, "servers", s.servers), c.project, id); ok {
			return h(c, srv)
		}
		if srv, ok := find(s.deletedServers, c.project, id); ok && c.Method == http.MethodGet && time.Now().Before(srv.goneAt) {
			return h(c, srv)
		}
		return notFound("Instance %s could not be found.", id)
	}
}

// serverParameters are the query parameters of a listing that are not always among its filters.
var serverParameters = []string{"limit", "marker", "changes-since", "deleted", "all_tenants"}

// listServers ignores parameters that it does not know until 2.75, as Nova does.
func (s *Sandbox) listServers(view func(*call, *server) doc) handler {
	return func(c *call) *reply {
		name, err := regexp.Compile("(?i)" + c.query.Get("name"))
		if err != nil {
			return invalidField("name", c.query.Get("name"), "is not a 'regex'")
		}
		known := filters[*server]{
			"name":              func(srv *server, _ string) bool { return name.MatchString(srv.name) },
			"status":            equals(func(srv *server) string { return srv.shownStatus() }),
			"flavor":            equals(func(srv *server) string { return srv.flavor.id }),
			"availability_zone": equals(func(srv *server) string { return srv.zone }),
			"image":             func(srv *server, want string) bool { return srv.image != nil && srv.image.id == want },
		}
		if c.microversion >= sinceTags {
			known = known.withTags(func(srv *server) []string { return srv.tags })
		}
		for key := range c.query {
			if c.microversion >= sinceStrictQuery && known[key] == nil && !slices.Contains(serverParameters, key) {
				return unexpectedProperty("query parameters", key)
			}
		}
		items := maps.Clone(listed(s, "servers", s.servers))
		if c.query.Has("changes-since") {
			since, err := time.Parse(time.RFC3339, c.query.Get("changes-since"))
			if err != nil {
				return invalidField("changes-since", c.query.Get("changes-since"), "is not a 'date-time'")
			}
			maps.Copy(items, s.deletedServers)
			known["changes-since"] = func(srv *server, _ string) bool { return !srv.updated.Before(since) }
		}
		maps.DeleteFunc(items, func(_ string, srv *server) bool {
			return srv.hidden || (srv.status == statusSoftDeleted && !c.query.Has("changes-since"))
		})
		return list(s, c, listing[*server]{
			key: "servers", items: items, gone: s.deletedServers, filters: known, order: newestFirst,
			view: func(srv *server) doc { return view(c, srv) }, maxPage: defaultMaxPage, badMarker: unknownMarker,
		})
	}
}

func showServer(c *call, srv *server) *reply {
	return respond(http.StatusOK, doc{"server": serverView(c, srv)})
}

func briefServer(_ *call, srv *server) doc { return doc{"id": srv.id, "name": srv.name} }

// taskStatuses are the statuses that Nova shows during a task, in place of the server's own.
var taskStatuses = map[string]string{
	taskRebuilding: "REBUILD", taskResizing: "RESIZE", taskReverting: "REVERT_RESIZE",
	taskRebooting: "REBOOT", taskRebootingHard: "HARD_REBOOT",
}

func (srv *server) shownStatus() string { return cmp.Or(taskStatuses[srv.task], srv.status) }

func bookmark(path string) []doc { return []doc{{"rel": "bookmark", "href": "/compute" + path}} }

func serverView(c *call, srv *server) doc {
	view := doc{
		"id": srv.id, "name": srv.name, "status": srv.shownStatus(), "tenant_id": srv.project.id, "user_id": srv.project.userID,
		"created": timestamp(srv.created), "updated": timestamp(srv.updated), "hostId": "", "image": "", "config_drive": "",
		"flavor": doc{"id": srv.flavor.id, "links": bookmark("/flavors/" + srv.flavor.id)}, "metadata": srv.metadata, "key_name": orNull(srv.keyName),
		"addresses": srv.addressesView(), "locked": srv.locked,
		"OS-EXT-AZ:availability_zone":          srv.zone,
		"OS-EXT-STS:task_state":                orNull(srv.task),
		"OS-EXT-STS:vm_state":                  vmStates[srv.status],
		"OS-EXT-STS:power_state":               srv.power,
		"os-extended-volumes:volumes_attached": srv.volumesView(),
	}
	if srv.hasHost() {
		view["hostId"] = stableHex(srv.project.id + strconv.Itoa(srv.host))
	}
	if srv.image != nil {
		view["image"] = doc{"id": srv.image.id, "links": bookmark("/images/" + srv.image.id)}
	}
	if srv.configDrive {
		view["config_drive"] = "True"
	}
	if srv.fault != nil && (!srv.unscheduled || c.PathValue("id") != "") {
		view["fault"] = srv.fault
	}
	var groups []*securityGroup
	for _, p := range srv.ports {
		groups = append(groups, p.securityGroups...)
	}
	if len(groups) > 0 {
		view["security_groups"] = groupNames(groups)
	}
	if c.microversion >= sinceTags {
		view["tags"] = orEmpty(srv.tags)
	}
	if f := srv.flavor; c.microversion >= sinceEmbeddedFlavor {
		view["flavor"] = doc{
			"original_name": f.name, "vcpus": f.vcpus, "ram": f.ram, "disk": f.disk, "ephemeral": 0, "swap": 0, "extra_specs": doc{},
		}
	}
	if c.microversion >= sinceServerGroups && c.PathValue("id") != "" {
		view["server_groups"] = []string{}
		if srv.group != nil {
			view["server_groups"] = []string{srv.group.id}
		}
	}
	if c.microversion >= sinceHostname {
		view["OS-EXT-SRV-ATTR:hostname"] = srv.hostname
	}
	return view
}

func groupNames(groups []*securityGroup) []doc {
	return core.Each(groups, func(g *securityGroup) doc { return doc{"name": g.name} })
}

func (srv *server) addressesView() map[string][]doc {
	view := map[string][]doc{}
	if srv.status == statusBuild {
		return view
	}
	for _, p := range srv.ports {
		add := func(kind string, address fmt.Stringer) {
			view[p.network.name] = append(view[p.network.name],
				doc{"version": 4, "addr": address.String(), "OS-EXT-IPS:type": kind, "OS-EXT-IPS-MAC:mac_addr": p.mac()})
		}
		for _, ip := range p.fixedIPs {
			add("fixed", ip.address)
		}
		for _, f := range p.floatingIPs {
			add("floating", f.address)
		}
	}
	return view
}

func renameServer(c *call, srv *server) *reply {
	var in struct{ Server struct{ Name string } }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if refusal := checkServerName(in.Server.Name); refusal != nil {
		return refusal
	}
	srv.name = in.Server.Name
	srv.touch()
	return showServer(c, srv)
}

func (srv *server) consoleOutput(arguments json.RawMessage) *reply {
	var in struct{ Length *int }
	if err := json.Unmarshal(arguments, &in); err != nil {
		return badRequest("Invalid input for field/attribute length: %v", err)
	}
	if !srv.spawned || !srv.hasHost() {
		return conflict("Instance %s is not ready", srv.id)
	}
	if srv.hypervisorDead {
		return refuse(http.StatusInternalServerError, "Unexpected API Error. <class 'oslo_messaging.exceptions.MessagingTimeout'>")
	}
	lines := srv.guest.Console
	if in.Length != nil && *in.Length >= 0 {
		lines = lines[max(0, len(lines)-*in.Length):]
	}
	output := strings.Join(core.Each(lines, func(line string) string { return line + "\n" }), "")
	return respond(http.StatusOK, doc{"output": output})
}
