package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	volumeCreating  = "creating"
	volumeAvailable = "available"
	volumeReserved  = "reserved"
	volumeInUse     = "in-use"
	volumeDeleting  = "deleting"
)

// onlineExtendVersion is the first microversion that extends an attached volume.
const onlineExtendVersion = "3.42"

const multiattachType = "multiattach"

var volumeTypes = []string{"__DEFAULT__", "ssd", multiattachType}

type volume struct {
	object
	status, description, zone, volumeType string
	size                                  int
	metadata                              map[string]string
	image                                 *image
	multiattach                           bool
	// Only a multiattach volume has more than one server in these two lists.
	reservedFor, attachedTo []*server
	detachments             []Detachment
}

type volumeInput struct {
	Name, Description, ImageRef string
	Size                        int
	Zone                        string `json:"availability_zone"`
	Type                        string `json:"volume_type"`
	Metadata                    map[string]string
}

func (s *Sandbox) routeCinder() {
	version := func() doc {
		v := s.version("v3.0", "/volume/v3")
		v["min_version"] = "3.0"
		v["version"] = onlineExtendVersion
		return doc{"versions": []doc{v}}
	}
	s.routeVersions("/volume", http.StatusMultipleChoices, version)
	s.routeVersions("/volume/v3", http.StatusOK, version)

	for pattern, h := range map[string]handler{
		"POST /volumes":                       s.createVolume,
		"GET /volumes/detail":                 s.listVolumes,
		"GET /volumes/{id}":                   s.withVolume(showVolume),
		"PUT /volumes/{id}":                   s.withVolume(updateVolume),
		"DELETE /volumes/{id}":                s.withVolume(s.deleteVolume),
		"POST /volumes/{id}/action":           s.withVolume(s.extendVolume),
		"GET /volumes/{id}/metadata":          s.withVolume(showVolumeMetadata),
		"POST /volumes/{id}/metadata":         s.withVolume(writeVolumeMetadata),
		"PUT /volumes/{id}/metadata":          s.withVolume(writeVolumeMetadata),
		"DELETE /volumes/{id}/metadata/{key}": s.withVolume(deleteVolumeMetadatum),
		"GET /os-availability-zone":           listZones,
		"GET /types":                          listVolumeTypes,
	} {
		method, path, _ := strings.Cut(pattern, " ")
		s.route(method, "/volume/v3/{project}"+path, func(c *call) *reply {
			if c.PathValue("project") != c.project.id {
				return badRequest("Malformed request url")
			}
			return h(c)
		})
	}
}

func (s *Sandbox) addVolume(p *project, in volumeInput, source *image) *volume {
	v := &volume{
		object: s.newObject(p, in.Name), status: volumeAvailable, description: in.Description, size: in.Size,
		zone: cmp.Or(in.Zone, zones[0]), volumeType: cmp.Or(in.Type, volumeTypes[0]),
		metadata: map[string]string{}, image: source, multiattach: in.Type == multiattachType,
	}
	maps.Copy(v.metadata, in.Metadata)
	s.volumes[v.id] = v
	return v
}

func (s *Sandbox) volumeQuota(p *project) *reply {
	if !atLimit(s.volumes, p, s.opts.Quota.Volumes) {
		return nil
	}
	return refuse(http.StatusRequestEntityTooLarge,
		"VolumeLimitExceeded: Maximum number of volumes allowed (%d) exceeded for quota 'volumes'.", s.opts.Quota.Volumes)
}

func (s *Sandbox) createVolume(c *call) *reply {
	var body struct{ Volume volumeInput }
	if refusal := c.decode(&body); refusal != nil {
		return refusal
	}
	in := body.Volume
	switch {
	case in.Size < 1:
		return invalidField("size", strconv.Itoa(in.Size), "is less than the minimum of 1")
	case in.Zone != "" && !slices.Contains(zones, in.Zone):
		return badRequest("Availability zone '%s' is invalid.", in.Zone)
	case in.Type != "" && !slices.Contains(volumeTypes, in.Type):
		return notFound("Volume type with name %s could not be found.", in.Type)
	case in.ImageRef != "" && s.images[in.ImageRef] == nil:
		return badRequest("Invalid image identifier or unable to access requested image.")
	case in.ImageRef != "" && s.images[in.ImageRef].deactivated:
		return badRequest("Invalid input received: Image %s is not active.", in.ImageRef)
	}
	if refusal := cmp.Or(checkVolumeMetadata(in.Metadata), s.volumeQuota(c.project)); refusal != nil {
		return refusal
	}
	v := s.addVolume(c.project, in, s.images[in.ImageRef])
	v.status = volumeCreating
	answer := respond(http.StatusAccepted, doc{"volume": v.view()})
	s.After(s.opts.BuildTime/2, func() { v.status = volumeAvailable })
	return answer
}

func (s *Sandbox) withVolume(h func(*call, *volume) *reply) handler {
	return func(c *call) *reply {
		v, ok := find(readable(s, c, "volumes", s.volumes), c.project, c.PathValue("id"))
		if !ok {
			return notFound("Volume %s could not be found.", c.PathValue("id"))
		}
		return h(c, v)
	}
}

// metadataPair matches one item of the Python dict that the filter is written as.
var metadataPair = regexp.MustCompile(`['"]([^'"]*)['"]\s*:\s*['"]([^'"]*)['"]`)

func (s *Sandbox) listVolumes(c *call) *reply {
	pairs := metadataPair.FindAllStringSubmatch(c.query.Get("metadata"), -1)
	return list(s, c, listing[*volume]{
		key: "volumes", items: listed(s, "volumes", s.volumes), order: newestFirst, view: (*volume).view, maxPage: defaultMaxPage,
		filters: filters[*volume]{
			"name":              equals(func(v *volume) string { return v.name }),
			"status":            equals(func(v *volume) string { return v.status }),
			"availability_zone": equals(func(v *volume) string { return v.zone }),
			"metadata": func(v *volume, _ string) bool {
				return !slices.ContainsFunc(pairs, func(pair []string) bool {
					value, exists := v.metadata[pair[1]]
					return !exists || !strings.EqualFold(value, pair[2])
				})
			},
		},
		badMarker: func(id string) *reply { return notFound("Volume %s could not be found.", id) },
	})
}

func showVolume(_ *call, v *volume) *reply { return respond(http.StatusOK, doc{"volume": v.view()}) }

func updateVolume(c *call, v *volume) *reply {
	var in struct {
		Volume struct {
			Name, Description *string
			Metadata          map[string]string
		}
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if refusal := checkVolumeMetadata(in.Volume.Metadata); refusal != nil {
		return refusal
	}
	assign(&v.name, in.Volume.Name)
	assign(&v.description, in.Volume.Description)
	if in.Volume.Metadata != nil {
		v.metadata = in.Volume.Metadata
	}
	v.touch()
	return showVolume(c, v)
}

func (s *Sandbox) deleteVolume(_ *call, v *volume) *reply {
	if v.status != volumeAvailable {
		return badRequest("Invalid volume: Volume status must be available or error or error_restoring or error_extending " +
			"or error_managing and must not be migrating, attached, belong to a group, have snapshots, awaiting a transfer, " +
			"or be disassociated from snapshots after volume transfer.")
	}
	v.status = volumeDeleting
	s.After(s.opts.DeleteTime/2, func() { delete(s.volumes, v.id) })
	return respond(http.StatusAccepted, nil)
}

// extendVolume is the only action. The volume shows its new size only once the work is done.
func (s *Sandbox) extendVolume(c *call, v *volume) *reply {
	var in struct {
		Extend struct {
			Size int `json:"new_size"`
		} `json:"os-extend"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	online := v.status == volumeInUse && c.Header.Get("OpenStack-API-Version") == "volume "+onlineExtendVersion
	switch {
	case v.status != volumeAvailable && !online:
		return badRequest("Invalid volume: Volume %s status must be available to extend, currently %s.", v.id, v.status)
	case in.Extend.Size <= v.size:
		return badRequest("Invalid input received: New size for extend must be greater than current size. (current: %d, extended: %d).",
			v.size, in.Extend.Size)
	}
	s.After(s.opts.BuildTime/2, func() { v.size = max(v.size, in.Extend.Size) })
	return respond(http.StatusAccepted, nil)
}

func checkVolumeMetadata(metadata map[string]string) *reply {
	for key, value := range metadata {
		if !metadataKey.MatchString(key) || utf8.RuneCountInString(value) > maxName {
			return invalidField("metadata", key, "has an invalid key or a value that is too long")
		}
	}
	return nil
}

func showVolumeMetadata(_ *call, v *volume) *reply {
	return respond(http.StatusOK, doc{"metadata": v.metadata})
}

func writeVolumeMetadata(c *call, v *volume) *reply {
	metadata, refusal := mergedMetadata(c, v.metadata)
	if refusal = cmp.Or(refusal, checkVolumeMetadata(metadata)); refusal != nil {
		return refusal
	}
	v.metadata = metadata
	return showVolumeMetadata(c, v)
}

func deleteVolumeMetadatum(c *call, v *volume) *reply {
	key := c.PathValue("key")
	if _, exists := v.metadata[key]; !exists {
		return notFound("Volume %s has no metadata with key %s.", v.id, key)
	}
	delete(v.metadata, key)
	return respond(http.StatusOK, nil)
}

func listVolumeTypes(*call) *reply {
	return respond(http.StatusOK, doc{"volume_types": core.Each(volumeTypes, func(name string) doc {
		return doc{"id": stableID("volume-type/" + name), "name": name, "is_public": true}
	})})
}

func (v *volume) view() doc {
	const layout = "2006-01-02T15:04:05.000000"
	attachments := []doc{}
	for _, srv := range v.attachedTo {
		position := slices.IndexFunc(srv.disks, func(d *disk) bool { return d.volume != nil && d.volume.id == v.id })
		if srv.image != nil && !srv.disks[0].boots() {
			position++
		}
		attachments = append(attachments, doc{
			"id": v.id, "volume_id": v.id, "server_id": srv.id, "attachment_id": stableID(v.id + srv.id),
			"device": fmt.Sprintf("/dev/vd%c", 'a'+position), "attached_at": v.updated.UTC().Format(layout),
		})
	}
	view := doc{
		"id": v.id, "name": v.name, "description": orNull(v.description), "status": v.status, "size": v.size,
		"availability_zone": v.zone, "volume_type": v.volumeType, "metadata": v.metadata, "attachments": attachments,
		"bootable": strconv.FormatBool(v.image != nil), "encrypted": false, "multiattach": v.multiattach,
		"created_at": v.created.UTC().Format(layout), "updated_at": v.updated.UTC().Format(layout),
		"user_id": v.project.userID, "os-vol-tenant-attr:tenant_id": v.project.id,
	}
	if v.image != nil {
		view["volume_image_metadata"] = doc{"image_id": v.image.id, "image_name": v.image.name}
	}
	return view
}
