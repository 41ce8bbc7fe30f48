package incus

import (
	"context"
	"net/http"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
)

// Incus has no ports, so an anchor is a [record.Record], which is stored as a profile that no instance uses.

func (p profile) record() record.Record {
	return record.Record{ID: p.Name, Marks: p.Config.marks(), FormatError: p.Config.checkFormat("profile", p.Name)}
}

func (*client) MarksFormat() string { return marksFormat }

// ListRecords leaves out copies (P5). Projects can share their profiles, so each record names its project.
func (c *client) ListRecords(ctx context.Context) ([]record.Record, error) {
	profiles, err := list[profile](ctx, c, "/profiles")
	isRecord := func(p profile) bool { return p.Config.mark("name") == p.Name && p.Config.mark("project") == c.project }
	return cloud.Convert(cloud.Filter(profiles, isRecord), profile.record), err
}

func (c *client) ReadRecord(ctx context.Context, id string) (*record.Record, error) {
	p, err := get[profile](ctx, c, pathOf("profiles", id))
	return cloud.ConvertFound(p, profile.record), err
}

// WriteRecord relies on its callers to take turns, as Incus does not lock a profile between checking its ETag and writing.
func (c *client) WriteRecord(ctx context.Context, id string, next func(*record.Record) record.Edit) (*record.Record, error) {
	written, err := converge(ctx, c, pathOf("profiles", id), func(p *profile) (*request, error) {
		edit := next(cloud.ConvertFound(p, profile.record))
		keys := config{}.withMarks(edit.Marks)
		switch {
		case p != nil && edit.Delete:
			return &request{method: http.MethodDelete}, nil
		case p != nil:
			return p.Config.patch(keys), nil
		case len(keys) == 0:
			return nil, nil
		}
		keys = keys.withMarks(map[string]string{"format": marksFormat, "name": id, "project": c.project})
		body := object{"name": id, "description": edit.Description, "config": keys}
		return &request{method: http.MethodPost, path: "/profiles", body: body}, nil
	})
	return cloud.ConvertFound(written, profile.record), err
}
