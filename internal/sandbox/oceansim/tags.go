package oceansim

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

var tagName = regexp.MustCompile(`^[A-Za-z0-9_:-]{1,255}$`)

func checkTags(names ...string) error {
	for _, name := range names {
		if !tagName.MatchString(name) {
			return fmt.Errorf("tag-name %q is not 1 to 255 letters, numbers, colons, dashes and underscores", name)
		}
	}
	return nil
}

// spelling returns the account's spelling of a tag, or "" if it has no such tag.
func (s *Sandbox) spelling(name string) string {
	if i := slices.IndexFunc(s.tags, func(tag string) bool { return strings.EqualFold(tag, name) }); i >= 0 {
		return s.tags[i]
	}
	return ""
}

// makeTags creates the tags that are missing, and returns all in the account's spelling: the first one used.
func (s *Sandbox) makeTags(names ...string) []string {
	tags := []string{}
	for _, name := range names {
		if s.spelling(name) == "" {
			s.tags = append(s.tags, name)
		}
		tags = with(tags, s.spelling(name))
	}
	return tags
}

// findTag takes only the account's spelling, as a URL must have it.
func (s *Sandbox) findTag(name string) *string {
	if !slices.Contains(s.tags, name) {
		return nil
	}
	return &name
}

func (s *Sandbox) tagView(tag string) doc {
	droplets := len(s.tagged(tag))
	volumes := len(core.Filter(s.volumes, func(v *volume) bool { return slices.Contains(v.tags, tag) }))
	none := doc{"count": 0}
	return doc{"name": tag, "resources": doc{
		"count": droplets + volumes, "droplets": doc{"count": droplets}, "volumes": doc{"count": volumes},
		"images": none, "volume_snapshots": none, "databases": none,
	}}
}

func (s *Sandbox) tagged(tag string) []*droplet {
	return core.Filter(s.droplets, func(d *droplet) bool { return slices.Contains(d.tags, tag) })
}

func (s *Sandbox) routeTags() {
	s.routeListing("/v2/tags", func(c *call) *reply { return page(s, c, "tags", s.tags, s.tagView) })
	s.route("POST /v2/tags", s.createTag)
	s.route("GET /v2/tags/{id}", show("tag", s.findTag, func(tag *string) doc { return s.tagView(*tag) }))
	s.route("DELETE /v2/tags/{id}", on(s.findTag, s.deleteTag))
	s.route("POST /v2/tags/{id}/resources", on(s.findTag, func(c *call, tag *string) *reply { return s.retag(c, *tag, with) }))
	s.route("DELETE /v2/tags/{id}/resources", on(s.findTag, func(c *call, tag *string) *reply { return s.retag(c, *tag, core.Without) }))
}

func (s *Sandbox) createTag(c *call) *reply {
	var in struct {
		Name string `json:"name"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if err := checkTags(in.Name); err != nil {
		// This one error has a format of its own.
		message := "Error validating resource tag: " + err.Error()
		return respond(http.StatusBadRequest, doc{"error": message, "messages": nil, "root_causes": []string{message}})
	}
	return respond(http.StatusCreated, doc{"tag": s.tagView(s.makeTags(in.Name)[0])})
}

// deleteTag takes the tag from everything that bears it.
func (s *Sandbox) deleteTag(_ *call, tag *string) *reply {
	s.tags = core.Without(s.tags, *tag)
	for _, d := range s.droplets {
		d.tags = core.Without(d.tags, *tag)
	}
	for _, v := range s.volumes {
		v.tags = core.Without(v.tags, *tag)
	}
	for _, f := range s.firewalls {
		f.tags = core.Without(f.tags, *tag)
	}
	return noContent()
}

func (s *Sandbox) retag(c *call, tag string, change func([]string, string) []string) *reply {
	var in struct {
		Resources []struct {
			ID   string `json:"resource_id"`
			Type string `json:"resource_type"`
		} `json:"resources"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	if len(in.Resources) == 0 {
		return unprocessable("resources must not be empty.")
	}
	var lists []*[]string
	for _, resource := range in.Resources {
		d, v := s.findDroplet(resource.ID), s.findVolume(resource.ID)
		switch {
		case resource.Type != "droplet" && resource.Type != "volume":
			return unsimulated(fmt.Sprintf("tags on the resource type %q", resource.Type))
		case resource.Type == "droplet" && d != nil:
			lists = append(lists, &d.tags)
		case resource.Type == "volume" && v != nil:
			lists = append(lists, &v.tags)
		default:
			return notFound()
		}
	}
	for _, tags := range lists {
		*tags = change(*tags, tag)
	}
	return noContent()
}
