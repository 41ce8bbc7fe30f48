package unit

import (
	"context"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// relist returns the record with the servers that the spec's selector picks now.
func (r Record) relist(ctx context.Context, clients Clients, spec Spec) (Record, error) {
	if spec.Selector == nil {
		r.Selector, r.Servers, r.Location = nil, nil, cloud.Location{}
		return r, nil
	}
	login, err := clients.Cloud(ctx, spec.Selector.Cloud)
	if err != nil {
		return r, err
	}
	servers, err := selectServers(ctx, login, *spec.Selector, r.Hosts)
	if err != nil {
		return r, err
	}
	// Finding a server that was found before shows that this login sees the same project.
	// The location on one cloud says nothing of the login to another.
	found := len(r.Servers) == 0 || (r.Selector != nil && r.Selector.Cloud != spec.Selector.Cloud)
	for id := range r.Servers {
		found = found || servers[id].ServerID != ""
	}
	r.Location, err = cloud.Locate(login, r.Location, found)
	if err == nil {
		r.Selector, r.Servers = spec.Selector, servers
	}
	return r, err
}

// selectServers lists what the selector picks, by server id, as names can repeat.
// A server in ERROR is listed only if it has the unit already.
func selectServers(ctx context.Context, login cloud.Cloud, selector cloud.Selector, known []Seen) (map[string]host.Endpoint, error) {
	hosts, err := cloud.SelectHosts(ctx, login, selector)
	servers := map[string]host.Endpoint{}
	for _, server := range hosts {
		hasUnit := func(s Seen) bool { return s.Endpoint.ServerID == server.ID && s.Status.Managed() }
		if server.Faulty && !slices.ContainsFunc(known, hasUnit) {
			continue
		}
		servers[server.ID] = host.Endpoint{
			Address: server.Address, ServerID: server.ID, Cloud: string(selector.Cloud), Name: server.Name, Metadata: server.Metadata,
			Zone: server.Zone,
		}
	}
	return servers, err
}

// Refresh reads every host. It changes nothing and never waits for health, and
// a host that cannot be read only gives a warning (P8).
func Refresh(ctx context.Context, clients Clients, id string, spec Spec, record Record) (Record, []report.Notice, error) {
	record, err := record.relist(ctx, clients, spec)
	if err != nil {
		return record, nil, err
	}
	f, err := newFleet(ctx, clients, id, spec, record)
	if err != nil {
		return record, nil, err
	}
	f.connect(ctx, nil)
	f.inspect(ctx)
	d := newDriver(f, Change{Spec: spec, Record: record}, nil, f.wanted())
	_ = each(f.machines, func(m *machine) error {
		m.seen.Failing = ""
		if m.wanted && m.seen.Status.State == rolling.Ready && (spec.Repair || m.seen.Suspect) {
			m.seen.Failing = rolling.KeepsFailing(ctx, d, rolling.Member{ID: m.seen.Key}, spec.Policy(0).Interval)
		}
		m.seen.Suspect = m.seen.Suspect && m.seen.Failing != ""
		return nil
	})
	record.Hosts = f.hosts()
	record.Released = f.released(record.Released)
	record = record.withhold(spec.Unit)
	var notices []report.Notice
	if unread := describeUnread(f.machines); unread != "" {
		notices = append(notices, report.Notice{
			Summary: "Some hosts of " + spec.Unit.Name + " could not be read",
			Detail:  unread + "\n\nThe plan goes by what was last seen of them.",
		})
	}
	return record.withTemplates(), notices, context.Cause(ctx)
}

// describeUnread names the hosts that could not be read, and says why.
func describeUnread(machines []*machine) string {
	var paragraphs []string
	for _, m := range machines {
		if m.err != nil {
			paragraphs = append(paragraphs, m.seen.label()+": "+m.err.Error())
		}
	}
	slices.Sort(paragraphs)
	return host.ListUnread(paragraphs)
}
