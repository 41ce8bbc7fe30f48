package sandbox

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxName            = 255
	maxHostname        = 63
	maxEncodedUserData = 65535
)

type serverInput struct {
	Name           string
	Hostname       string
	ImageRef       string
	FlavorRef      string
	KeyName        string `json:"key_name"`
	Zone           string `json:"availability_zone"`
	UserData       string `json:"user_data"`
	ConfigDrive    bool   `json:"config_drive"`
	Metadata       map[string]string
	Tags           []string
	Networks       []nicInput
	SecurityGroups []struct{ Name string } `json:"security_groups"`
	Disks          []diskInput             `json:"block_device_mapping_v2"`
}

type nicInput struct {
	UUID, Port string
	FixedIP    string `json:"fixed_ip"`
}

func invalidField(field, value, why string) *reply {
	return badRequest("Invalid input for field/attribute %s. Value: %s. '%s' %s", field, value, value, why)
}

func unexpectedProperty(field, property string) *reply {
	return badRequest("Invalid input for field/attribute %s. Additional properties are not allowed ('%s' was unexpected)", field, property)
}

func (s *Sandbox) createServer(c *call) *reply {
	var in struct {
		Server serverInput
		Hints  doc `json:"os:scheduler_hints"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	srv := &server{
		object: s.newObject(c.project, in.Server.Name), status: statusBuild, task: "scheduling", host: noHost,
		hints: in.Hints, configDrive: in.Server.ConfigDrive, metadata: map[string]string{},
	}
	srv.guest = s.NewGuest(func() string { return srv.name }, srv.reachableAt)
	for _, resolve := range []func(*call, serverInput, *server) *reply{
		resolveLabels, resolveHostname, resolveUserData, s.resolvePlacement, s.resolveDisks, s.resolveNICs,
	} {
		if refusal := resolve(c, in.Server, srv); refusal != nil {
			return refusal
		}
	}
	overQuota := s.instanceQuota(c.project)
	if overQuota != nil && !s.opts.Quota.AfterAccept {
		return overQuota
	}

	s.servers[srv.id] = srv
	s.SetServerCount(len(s.servers))
	if srv.group != nil {
		srv.group.members = append(srv.group.members, srv)
	}
	srv.reserveDisks()
	if overQuota != nil {
		s.failBuild(srv, http.StatusRequestEntityTooLarge, "%s", overQuota.message)
	} else {
		s.build(srv)
	}
	return respond(http.StatusAccepted, doc{"server": doc{
		"id": srv.id, "OS-DCF:diskConfig": "MANUAL", "security_groups": groupNames(srv.securityGroups),
		"links": []doc{{"rel": "self", "href": s.URL() + c.URL.Path + "/" + srv.id}},
	}})
}

func (s *Sandbox) instanceQuota(p *project) *reply {
	limit := s.opts.Quota.Instances
	used := s.instancesUsed(p)
	if limit == 0 || used < limit {
		return nil
	}
	return refuse(http.StatusForbidden,
		"Quota exceeded for instances: Requested 1, but already used %d of %d instances", used, limit)
}

// instancesUsed leaves out soft-deleted servers, as Nova's quota does.
func (s *Sandbox) instancesUsed(p *project) int {
	used := 0
	for _, srv := range s.servers {
		if srv.project == p && srv.status != statusSoftDeleted {
			used++
		}
	}
	return used
}

func checkServerName(name string) *reply {
	switch {
	case name == "":
		return invalidField("name", name, "is too short")
	case utf8.RuneCountInString(name) > maxName:
		return invalidField("name", name, "is too long")
	case strings.TrimSpace(name) != name:
		return badRequest("An invalid 'name' value was provided. The name must be: printable characters. Can not start or end with whitespace.")
	}
	return nil
}

func resolveLabels(c *call, in serverInput, srv *server) *reply {
	if refusal := checkServerName(in.Name); refusal != nil {
		return refusal
	}
	// The legacy API drops the properties that it does not know.
	if c.legacy {
		in.Tags = nil
	}
	if in.Tags != nil && c.microversion < sinceTagsAtCreate {
		return unexpectedProperty("server", "tags")
	}
	if refusal := checkTags(in.Tags); refusal != nil {
		return refusal
	}
	srv.setTags(in.Tags)
	maps.Copy(srv.metadata, in.Metadata)
	return checkMetadata(srv.metadata)
}

var (
	validHostname     = regexp.MustCompile(`^[a-zA-Z0-9]+[a-zA-Z0-9-]*[a-zA-Z0-9]+$`)
	hostnameSeparator = regexp.MustCompile(`[ _.]`)
	notInHostname     = regexp.MustCompile(`[^\w-]`)
)

// resolveHostname derives the host name from the name, unless one is given.
// Nova cuts the name first, so two long names can give the same host name.
func resolveHostname(c *call, in serverInput, srv *server) *reply {
	if in.Hostname != "" && !c.legacy {
		if c.microversion < sinceHostname {
			return unexpectedProperty("server", "hostname")
		}
		if len(in.Hostname) > maxHostname || !validHostname.MatchString(in.Hostname) {
			return invalidField("hostname", in.Hostname, "is not a valid host name")
		}
		srv.hostname = in.Hostname
		return nil
	}
	letters := []rune(in.Name)
	name := string(letters[:min(len(letters), maxHostname)])
	name = hostnameSeparator.ReplaceAllString(name, "-")
	name = notInHostname.ReplaceAllString(name, "")
	srv.hostname = cmp.Or(strings.Trim(strings.ToLower(name), "-"), "Server-"+srv.id)
	return nil
}

// resolveUserData echoes what it refuses, as Nova does; clients must not pass
// that on.
func resolveUserData(_ *call, in serverInput, srv *server) *reply {
	if len(in.UserData) > maxEncodedUserData {
		return invalidField("user_data", in.UserData, "is too long")
	}
	decoded, err := base64.StdEncoding.DecodeString(in.UserData)
	if err != nil {
		return invalidField("user_data", in.UserData, "is not a 'base64'")
	}
	srv.userData = string(decoded)
	return nil
}

func (s *Sandbox) resolvePlacement(c *call, in serverInput, srv *server) *reply {
	srv.flavor = flavors[in.FlavorRef]
	if srv.flavor == nil {
		return badRequest("Flavor %s could not be found.", in.FlavorRef)
	}
	srv.zone = in.Zone
	if in.Zone != "" && !slices.Contains(zones, in.Zone) {
		return badRequest("The requested availability zone is not available")
	}
	srv.keyName = in.KeyName
	if _, exists := c.project.keyPairs[in.KeyName]; in.KeyName != "" && !exists {
		return badRequest("Invalid key_name provided.")
	}
	if id, given := srv.hints["group"]; given {
		var ok bool
		if srv.group, ok = find(s.serverGroups, c.project, fmt.Sprint(id)); !ok {
			return badRequest("Instance group %v could not be found.", id)
		}
	}
	return nil
}

func (s *Sandbox) resolveNICs(c *call, in serverInput, srv *server) *reply {
	if len(in.Networks) == 0 {
		if c.microversion >= sinceNetworksNeeded {
			return badRequest("Invalid input for field/attribute server. 'networks' is a required property")
		}
		return conflict("Multiple possible networks found, use a Network ID to be more specific.")
	}
	for _, wanted := range in.Networks {
		n, refusal := s.resolveNIC(c, wanted)
		if refusal != nil {
			return refusal
		}
		if n.portID != "" && slices.Contains(srv.nics, n) {
			return badRequest("Port ID '%s' was specified twice: you cannot attach a port multiple times.", n.portID)
		}
		srv.nics = append(srv.nics, n)
	}
	// These reach only the ports that Nova makes.
	for _, wanted := range in.SecurityGroups {
		group, ok := findNamed(s.securityGroups, c.project, wanted.Name)
		if !ok {
			return badRequest("Security group %s not found.", wanted.Name)
		}
		srv.securityGroups = append(srv.securityGroups, group)
	}
	if srv.securityGroups == nil {
		srv.securityGroups = s.defaultSecurityGroups(c.project)
	}
	return nil
}

func (s *Sandbox) resolveNIC(c *call, in nicInput) (nic, *reply) {
	p := c.project
	if in.Port != "" {
		existing, ok := find(s.ports, p, in.Port)
		switch {
		case !ok:
			return nic{}, badRequest("Port id %s could not be found.", in.Port)
		case in.FixedIP != "":
			return nic{}, badRequest("Specified Fixed IP '%s' cannot be used with port '%s': the two cannot be specified together.", in.FixedIP, in.Port)
		case existing.deviceID != "":
			return nic{}, conflict("Port %s is still in use.", in.Port)
		case existing.network.traits.GuaranteedBandwidth && c.microversion < sinceResourceRequest:
			return nic{}, badRequest("Creating servers with ports having resource requests, like a port with a QoS " +
				"minimum bandwidth policy, is not supported until microversion 2.72.")
		}
		return nic{portID: in.Port}, nil
	}
	n, ok := find(s.networks, p, in.UUID)
	if !ok {
		return nic{}, badRequest("Network %s could not be found.", in.UUID)
	}
	if n.external {
		return nic{}, refuse(http.StatusForbidden, "It is not allowed to create an interface on external network %s", n.id)
	}
	if address, err := netip.ParseAddr(in.FixedIP); err == nil && n.subnet.pool.Used[address] {
		return nic{}, badRequest("Fixed IP address %s is already in use.", address)
	}
	if atLimit(s.ports, p, s.opts.Quota.Ports) {
		return nic{}, refuse(http.StatusForbidden, "The number of defined ports: %d is over the limit: %d", countOwned(s.ports, p)+1, s.opts.Quota.Ports)
	}
	return nic{network: n, fixedIP: in.FixedIP}, nil
}
