package sandbox

import "net/http"

type image struct {
	object
	behaviour behaviour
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
}

func (s *Sandbox) addImage(name string, b behaviour) *image {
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
	views, next, refusal := listing[*image]{
		items: s.images, order: newestFirst, view: (*image).view, maxPage: defaultMaxPage,
		filters: commonFilters(filters[*image]{
			"status":     equals(func(*image) string { return "active" }),
			"visibility": func(_ *image, want string) bool { return want == "public" || want == "all" },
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
		"id": img.id, "name": img.name, "status": "active", "visibility": "public", "owner": img.projectID(),
		"disk_format": "raw", "container_format": "bare", "size": 1024, "min_disk": 0, "min_ram": 0,
		"protected": false, "os_hidden": false, "tags": []string{},
		"created_at": zulu(img.created), "updated_at": zulu(img.updated),
		"self": "/v2/images/" + img.id, "file": "/v2/images/" + img.id + "/file", "schema": "/v2/schemas/image",
	}
}
