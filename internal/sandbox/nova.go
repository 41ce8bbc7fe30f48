package sandbox

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// The minor parts of the microversions at which simulated behaviour changes.
const (
	sinceTags            = 26
	sinceNetworksNeeded  = 37
	sinceEmbeddedFlavor  = 47
	sinceTagsAtCreate    = 52
	sinceMultiattach     = 60
	sinceSinglePolicy    = 64
	sinceVolumeType      = 67
	sinceServerGroups    = 71
	sinceResourceRequest = 72
	sinceStrictQuery     = 75
	sinceHostname        = 90
	sinceVolumeRebuild   = 93
	maxMicroversion      = 93
)

const (
	computeRoot       = "/compute/v2.1"
	legacyComputeRoot = "/compute/v2"
)

type flavor struct {
	object
	vcpus, ram, disk int
}

var flavors = map[string]*flavor{
	"1": {object: object{id: "1", name: "small"}, vcpus: 1, ram: 512, disk: 1},
	"2": {object: object{id: "2", name: "medium"}, vcpus: 2, ram: 1024, disk: 2},
}

func (s *Sandbox) routeNova() {
	version := func() doc {
		v := s.version("v2.1", computeRoot)
		v["min_version"] = "2.1"
		v["version"] = fmt.Sprintf("2.%d", s.opts.MaxMicroversion)
		return v
	}
	legacy := func() doc {
		v := s.version("v2.0", legacyComputeRoot)
		v["status"] = "SUPPORTED"
		v["min_version"] = ""
		v["version"] = ""
		return v
	}
	s.routeVersions(legacyComputeRoot, http.StatusOK, func() doc { return doc{"version": legacy()} })
	s.routeVersions("/compute", http.StatusOK, func() doc { return doc{"versions": []doc{legacy(), version()}} })
	s.routeVersions(computeRoot, http.StatusOK, func() doc { return doc{"version": version()} })

	for pattern, h := range map[string]handler{
		"POST /servers":                       s.createServer,
		"GET /servers":                        s.listServers(briefServer),
		"GET /servers/detail":                 s.listServers(serverView),
		"GET /servers/{id}":                   s.withServer(showServer),
		"PUT /servers/{id}":                   s.withServer(renameServer),
		"DELETE /servers/{id}":                s.withServer(s.deleteServer),
		"POST /servers/{id}/action":           s.withServer(s.serverAction),
		"GET /servers/{id}/metadata":          s.withServer(showMetadata),
		"POST /servers/{id}/metadata":         s.withServer(writeMetadata),
		"PUT /servers/{id}/metadata":          s.withServer(writeMetadata),
		"PUT /servers/{id}/metadata/{key}":    s.withServer(writeMetadatum),
		"DELETE /servers/{id}/metadata/{key}": s.withServer(deleteMetadatum),
		"GET /servers/{id}/tags":              s.withTags(showTags),
		"PUT /servers/{id}/tags":              s.withTags(replaceTags),
		"DELETE /servers/{id}/tags":           s.withTags(clearTags),
		"PUT /servers/{id}/tags/{tag}":        s.withTags(addTag),
		"DELETE /servers/{id}/tags/{tag}":     s.withTags(deleteTag),
		"GET /flavors":                        s.listFlavors,
		"GET /flavors/detail":                 s.listFlavors,
		"GET /flavors/{id}":                   showFlavor,
		"POST /os-keypairs":                   createKeyPair,
		"GET /os-keypairs/{name}":             showKeyPair,
		"DELETE /os-keypairs/{name}":          deleteKeyPair,
		"GET /os-availability-zone":           listZones,
		"POST /os-server-groups":              s.createServerGroup,
		"GET /os-server-groups":               s.listServerGroups,
		"GET /os-server-groups/{id}":          s.withServerGroup(showServerGroup),
		"DELETE /os-server-groups/{id}":       s.withServerGroup(s.deleteServerGroup),
		"GET /limits":                         s.showLimits,
	} {
		method, path, _ := strings.Cut(pattern, " ")
		s.route(method, computeRoot+path, s.withMicroversion(h))
		s.route(method, legacyComputeRoot+path, func(c *call) *reply {
			c.legacy = true
			return h(c)
		})
	}
}

func (s *Sandbox) withMicroversion(h handler) handler {
	return func(c *call) *reply {
		asked := cmp.Or(strings.TrimPrefix(c.Header.Get("OpenStack-API-Version"), "compute "),
			c.Header.Get("X-OpenStack-Nova-API-Version"), "2.1")
		if asked == "latest" {
			asked = fmt.Sprintf("2.%d", s.opts.MaxMicroversion)
		}
		major, minor, _ := strings.Cut(asked, ".")
		var err error
		if c.microversion, err = strconv.Atoi(minor); err != nil {
			return badRequest("API Version String %s is of invalid format. Must be of format MajorNum.MinorNum.", asked)
		}
		if major != "2" || c.microversion < 1 || c.microversion > s.opts.MaxMicroversion {
			return refuse(http.StatusNotAcceptable,
				"Version %s is not supported by the API. Minimum is 2.1 and maximum is 2.%d.", asked, s.opts.MaxMicroversion)
		}
		answer := h(c)
		answer.header = http.Header{"Openstack-Api-Version": {"compute " + asked}}
		return answer
	}
}

func unknownMarker(id string) *reply { return badRequest("marker [%s] not found", id) }

func (s *Sandbox) listFlavors(c *call) *reply {
	return list(s, c, listing[*flavor]{
		key: "flavors", items: flavors, order: byID, maxPage: defaultMaxPage, badMarker: unknownMarker,
		view: func(f *flavor) doc { return f.view(c) },
	})
}

func showFlavor(c *call) *reply {
	f, ok := flavors[c.PathValue("id")]
	if !ok {
		return notFound("Flavor %s could not be found.", c.PathValue("id"))
	}
	return respond(http.StatusOK, doc{"flavor": f.view(c)})
}

func (f *flavor) view(c *call) doc {
	var swap any = ""
	if c.microversion >= sinceStrictQuery {
		swap = 0
	}
	return doc{
		"id": f.id, "name": f.name, "vcpus": f.vcpus, "ram": f.ram, "disk": f.disk, "swap": swap, "rxtx_factor": 1.0,
		"OS-FLV-EXT-DATA:ephemeral": 0, "os-flavor-access:is_public": true,
	}
}

// placeholderKey stands in for a public key. Servers run no sshd.
const placeholderKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA sandbox"

func createKeyPair(c *call) *reply {
	var in struct {
		KeyPair struct {
			Name      string
			PublicKey string `json:"public_key"`
		}
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	name := in.KeyPair.Name
	if name == "" || in.KeyPair.PublicKey == "" {
		return badRequest("Keypair data is invalid: the sandbox needs a name and a public_key.")
	}
	if _, exists := c.project.keyPairs[name]; exists {
		return conflict("Key pair '%s' already exists.", name)
	}
	c.project.keyPairs[name] = in.KeyPair.PublicKey
	if c.microversion <= 1 {
		return respond(http.StatusOK, keyPairView(c.project, name))
	}
	return respond(http.StatusCreated, keyPairView(c.project, name))
}

func showKeyPair(c *call) *reply {
	name := c.PathValue("name")
	if _, exists := c.project.keyPairs[name]; !exists {
		return notFound("Keypair %s not found for user %s", name, c.project.userID)
	}
	return respond(http.StatusOK, keyPairView(c.project, name))
}

func deleteKeyPair(c *call) *reply {
	if shown := showKeyPair(c); shown.status != http.StatusOK {
		return shown
	}
	delete(c.project.keyPairs, c.PathValue("name"))
	if c.microversion <= 1 {
		return respond(http.StatusAccepted, nil)
	}
	return respond(http.StatusNoContent, nil)
}

func keyPairView(p *project, name string) doc {
	return doc{"keypair": doc{"name": name, "public_key": p.keyPairs[name], "type": "ssh", "user_id": p.userID}}
}

// listZones serves Cinder too, whose reply has the same form.
func listZones(*call) *reply {
	return respond(http.StatusOK, doc{"availabilityZoneInfo": core.Each(zones, func(zone string) doc {
		return doc{"zoneName": zone, "zoneState": doc{"available": true}, "hosts": nil}
	})})
}

func (s *Sandbox) showLimits(c *call) *reply {
	return respond(http.StatusOK, doc{"limits": doc{"rate": []doc{}, "absolute": doc{
		"maxTotalInstances":  cmp.Or(s.opts.Quota.Instances, -1),
		"totalInstancesUsed": s.instancesUsed(c.project),
		"maxTotalCores":      -1,
		"maxTotalRAMSize":    -1,
		"maxServerMeta":      maxMetadata,
	}}})
}
