package sandbox

import (
	"maps"
	"net/http"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type image struct {
	object
	behaviour core.Behaviour
	// A community image is listed only to those who ask for that visibility.
	community   bool
	deactivated bool
}

func (s *Sandbox) routeGlance() {
	s.routeVersions("/image", http.StatusMultipleChoices, func() doc {
		return doc{"versions": []doc{s.version("v2.15", "/image/v2")}}
	})
	s.route("GET", "/image/v2/images", s.listImages)
	s.route("GET", "/image/v2/images/{id}", s.withImage(func(img *image) *reply {
		return respond(http.StatusOK, img.view())
	}))
	s.route("DELETE", "/image/v2/images/{id}", s.withImage(func(img *image) *reply {
		delete(s.images, img.id)
		return respond(http.StatusNoContent, nil)
	}))
	for action, deactivated := range map[string]bool{"deactivate": true, "reactivate": false} {
		s.route("POST", "/image/v2/images/{id}/actions/"+action, s.withImage(func(img *image) *reply {
			img.deactivated = deactivated
			return respond(http.StatusNoContent, nil)
		}))
	}
}

func (img *image) status() string {
	if img.deactivated {
		return "deactivated"
	}
	return "active"
}

func (img *image) visibility() string {
	if img.community {
		return "community"
	}
	return "public"
}

// addImage adds an image that behaves like a built-in one.
func (s *Sandbox) addImage(name, behavesLike string) *image {
	b, known := core.Image(behavesLike)
	if !known {
		panic("sandbox: no built-in image " + behavesLike)
	}
	img := &image{object: s.newObject(nil, name), behaviour: b}
	s.images[img.id] = img
	return img
}

func (s *Sandbox) withImage(h func(*image) *reply) handler {
	return func(c *call) *reply {
		img, ok := s.images[c.PathValue("id")]
		if !ok {
			return notFound("No image found with ID %s", c.PathValue("id"))
		}
		return h(img)
	}
}

func (s *Sandbox) listImages(c *call) *reply {
	items := maps.Clone(s.images)
	if !c.query.Has("visibility") {
		maps.DeleteFunc(items, func(_ string, img *image) bool { return img.community })
	}
	views, next, refusal := listing[*image]{
		items: items, order: newestFirst, view: (*image).view, maxPage: defaultMaxPage,
		filters: commonFilters(filters[*image]{
			"status":     equals((*image).status),
			"visibility": func(img *image, want string) bool { return want == img.visibility() || want == "all" },
		}),
		badMarker: func(id string) *reply { return badRequest("No image found with ID %s", id) },
	}.page(c, s.opts.PageSize)
	if refusal != nil {
		return refusal
	}
	body := doc{"images": views, "first": "/v2/images", "schema": "/v2/schemas/images"}
	if next != "" {
		body["next"] = "/v2/images?" + next
	}
	return respond(http.StatusOK, body)
}

func (img *image) view() doc {
	return doc{
		"id": img.id, "name": img.name, "status": img.status(), "visibility": img.visibility(), "owner": img.projectID(),
		"disk_format": "raw", "container_format": "bare", "size": 1024, "min_disk": 0, "min_ram": 0,
		"protected": false, "os_hidden": false, "tags": []string{},
		"created_at": timestamp(img.created), "updated_at": timestamp(img.updated),
		"self": "/v2/images/" + img.id, "file": "/v2/images/" + img.id + "/file", "schema": "/v2/schemas/image",
	}
}
