package cloud

import (
	"context"
	"slices"
)

// Directory gives a [Cloud] that embeds it the methods that find servers in the whole project.
type Directory struct {
	// All lists the project's servers. It may leave out servers that have no marks if ByID is set.
	All func(context.Context) ([]Server, error)
	// ByID gives nil if there is no such server. It is nil for a cloud whose listing is the only way to find an id.
	ByID func(ctx context.Context, id string) (*Server, error)
}

// NewDirectory takes All and ByID in the cloud's own form of a server.
func NewDirectory[S ServerObject[S]](all func(context.Context) ([]S, error), byID func(context.Context, string) (*S, error)) (d Directory) {
	d.All = func(ctx context.Context) ([]Server, error) {
		servers, err := all(ctx)
		return Convert(servers, S.Neutral), err
	}
	if byID != nil {
		d.ByID = func(ctx context.Context, id string) (*Server, error) {
			s, err := byID(ctx, id)
			return ConvertFound(s, S.Neutral), err
		}
	}
	return d
}

func (d Directory) matching(ctx context.Context, match func(Server) bool) ([]Server, error) {
	servers, err := d.All(ctx)
	return Filter(servers, match), err
}

// MarkedServers is as in [Discovery].
func (d Directory) MarkedServers(ctx context.Context) ([]Server, error) {
	return d.matching(ctx, func(s Server) bool { return s.Marks.Owner != "" })
}

// ServersNamed is as in [Cloud].
func (d Directory) ServersNamed(ctx context.Context, name string) ([]Server, error) {
	return d.matching(ctx, func(s Server) bool { return s.Marks.Owner != "" && s.Marks.Group == name })
}

// ServersByID is as in [Cloud].
func (d Directory) ServersByID(ctx context.Context, ids []string) ([]Server, error) {
	if d.ByID == nil && len(ids) > 0 {
		return d.matching(ctx, func(s Server) bool { return slices.Contains(ids, s.ID) })
	}
	return ReadEach(ids, func(id string) (*Server, error) { return d.ByID(ctx, id) })
}

// Exists is as in [Cloud].
func (d Directory) Exists(ctx context.Context, id string) (bool, error) {
	servers, err := d.ServersByID(ctx, []string{id})
	return len(servers) > 0 && !servers[0].Deleting, err
}
