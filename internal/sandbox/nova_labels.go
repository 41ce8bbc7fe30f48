package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const (
	maxMetadata  = 128
	maxTags      = 50
	maxTagLength = 60
)

// labelStatuses are those in which metadata and tags can be written, whatever the task.
var labelStatuses = []string{statusActive, statusShutoff, statusPaused, statusSuspended}

var metadataKey = regexp.MustCompile(`^[a-zA-Z0-9\-_:. ]{1,255}$`)

func checkMetadata(metadata map[string]string) *reply {
	for key, value := range metadata {
		switch {
		case !metadataKey.MatchString(key):
			return invalidField("metadata", key, "does not match any of the regexes: '^[a-zA-Z0-9-_:. ]{1,255}$'")
		case utf8.RuneCountInString(value) > maxName:
			return invalidField(key, value, "is too long")
		// Nova's tables are in MySQL's three-byte utf8.
		case strings.ContainsFunc(value, func(r rune) bool { return utf8.RuneLen(r) == 4 }):
			return refuse(http.StatusInternalServerError, "Unexpected API Error. <class 'oslo_db.exception.DBDataError'>")
		}
	}
	if len(metadata) > maxMetadata {
		return refuse(http.StatusForbidden, "Maximum number of metadata items exceeds %d", maxMetadata)
	}
	return nil
}

func (srv *server) setMetadata(metadata map[string]string) *reply {
	if refusal := cmp.Or(srv.requireUnlocked(), srv.requireStatus("update metadata", labelStatuses...)); refusal != nil {
		return refusal
	}
	if refusal := checkMetadata(metadata); refusal != nil {
		return refusal
	}
	srv.metadata = metadata
	srv.touch()
	return nil
}

func showMetadata(_ *call, srv *server) *reply {
	return respond(http.StatusOK, doc{"metadata": srv.metadata})
}

// mergedMetadata is the result of a write: POST merges and PUT replaces.
func mergedMetadata(c *call, old map[string]string) (map[string]string, *reply) {
	var in struct{ Metadata map[string]string }
	if refusal := c.decode(&in); refusal != nil {
		return nil, refusal
	}
	if in.Metadata == nil {
		return nil, badRequest("Invalid input: 'metadata' is a required property")
	}
	metadata := map[string]string{}
	if c.Method == http.MethodPost {
		maps.Copy(metadata, old)
	}
	maps.Copy(metadata, in.Metadata)
	return metadata, nil
}

func writeMetadata(c *call, srv *server) *reply {
	metadata, refusal := mergedMetadata(c, srv.metadata)
	if refusal != nil {
		return refusal
	}
	if refusal := srv.setMetadata(metadata); refusal != nil {
		return refusal
	}
	return showMetadata(c, srv)
}

func writeMetadatum(c *call, srv *server) *reply {
	var in struct{ Meta map[string]string }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if _, named := in.Meta[c.PathValue("key")]; !named || len(in.Meta) != 1 {
		return badRequest("Request body and URI mismatch")
	}
	metadata := maps.Clone(srv.metadata)
	maps.Copy(metadata, in.Meta)
	if refusal := srv.setMetadata(metadata); refusal != nil {
		return refusal
	}
	return respond(http.StatusOK, doc{"meta": in.Meta})
}

func deleteMetadatum(c *call, srv *server) *reply {
	if _, exists := srv.metadata[c.PathValue("key")]; !exists {
		return notFound("Metadata item was not found")
	}
	metadata := maps.Clone(srv.metadata)
	delete(metadata, c.PathValue("key"))
	if refusal := srv.setMetadata(metadata); refusal != nil {
		return refusal
	}
	return respond(http.StatusNoContent, nil)
}

func checkTags(tags []string) *reply {
	if len(tags) > maxTags {
		return invalidField("tags", strings.Join(tags, ", "), "is too long")
	}
	for _, tag := range tags {
		switch {
		case utf8.RuneCountInString(tag) > maxTagLength:
			return invalidField("tags", tag, "is too long")
		case tag == "" || strings.ContainsAny(tag, ",/"):
			return invalidField("tags", tag, "does not match '^[^,/]*$'")
		}
	}
	return nil
}

// setTags leaves the server's updated time alone, as Nova does.
func (srv *server) setTags(tags []string) {
	srv.tags = slices.Compact(slices.Sorted(slices.Values(tags)))
}

func (s *Sandbox) withTags(h serverHandler) handler {
	return s.withServer(func(c *call, srv *server) *reply {
		if c.microversion < sinceTags {
			return notFound("The resource could not be found.")
		}
		if c.Method != http.MethodGet && !slices.Contains(labelStatuses, srv.status) {
			return conflict("Cannot 'update tag' instance %s while it is in vm_state %s", srv.id, vmStates[srv.status])
		}
		return h(c, srv)
	})
}

func showTags(_ *call, srv *server) *reply {
	return respond(http.StatusOK, doc{"tags": orEmpty(srv.tags)})
}

func replaceTags(c *call, srv *server) *reply {
	var in struct{ Tags []string }
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if in.Tags == nil {
		return badRequest("Invalid input for field/attribute tags. Value: None. None is not of type 'array'")
	}
	if refusal := checkTags(in.Tags); refusal != nil {
		return refusal
	}
	srv.setTags(in.Tags)
	return showTags(c, srv)
}

func clearTags(_ *call, srv *server) *reply {
	srv.tags = nil
	return respond(http.StatusNoContent, nil)
}

func addTag(c *call, srv *server) *reply {
	if slices.Contains(srv.tags, c.PathValue("tag")) {
		return respond(http.StatusNoContent, nil)
	}
	tags := append(slices.Clone(srv.tags), c.PathValue("tag"))
	if refusal := checkTags(tags); refusal != nil {
		return refusal
	}
	srv.setTags(tags)
	return respond(http.StatusCreated, nil)
}

func deleteTag(c *call, srv *server) *reply {
	tag := c.PathValue("tag")
	if !slices.Contains(srv.tags, tag) {
		return notFound("Instance %s has no tag '%s'", srv.id, tag)
	}
	srv.tags = core.Without(srv.tags, tag)
	return respond(http.StatusNoContent, nil)
}
