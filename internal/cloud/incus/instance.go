package incus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file builds, changes and deletes a member's instance.

func (g *group) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
	create, err := g.createRequest(ctx, m, marks)
	if err != nil {
		return err
	}
	created, err := converge(ctx, g.api, pathOf("instances", m.Name), func(i *instance) (*request, error) {
		if i == nil {
			return &create, nil
		}
		if !g.Owns(*i) || i.Config.mark("member") != m.ID {
			return nil, cloud.BlamePlatform(fmt.Errorf("another instance is named %s; rename or delete it", m.Name))
		}
		return nil, nil
	})
	if err != nil {
		return err
	}
	g.put(*created)
	// If the start has failed, the instance is left Stopped. A second start then succeeds, or gives the cause.
	_, err = g.Start(ctx, m)
	return err
}

func (g *group) createRequest(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) (request, error) {
	shape := m.Template.Shape
	if !utf8.Valid(m.UserData) {
		return request{}, errors.New("the user data is not text, which is all that Incus takes; do not compress it")
	}
	keys := labelKeys(m.Settings.Tags, m.Settings.Metadata).withMarks(g.FirstMarks(m.Name, m, marks))
	maps.Copy(keys, shape.Config)
	keys[keyUserData] = string(m.UserData)
	maps.DeleteFunc(keys, func(_, value string) bool { return value == "" })
	devices, err := g.nics(ctx, m)
	if err != nil {
		return request{}, err
	}
	query := url.Values{}
	for n, id := range m.VolumeIDs {
		pool, name, _ := strings.Cut(id, "/")
		devices["rolling-data-"+strconv.Itoa(n)] = device{"type": "disk", "pool": pool, "source": name, "path": shape.DataVolumes[n].Path}
		// In a cluster, a volume in a local pool binds the instance to one cluster member.
		v, err := get[volume](ctx, g.api, volumePath(id))
		if err != nil {
			return request{}, err
		}
		if v != nil && v.Location != "" && v.Location != "none" {
			query.Set("target", v.Location)
		}
	}
	return request{method: http.MethodPost, path: "/instances", query: query, secret: string(m.UserData), body: object{
		"name":     m.Name,
		"type":     shape.FlavorName,
		"source":   object{"type": "image", "fingerprint": m.Template.Resolved.ImageID},
		"profiles": profilesOf(shape),
		"config":   keys,
		"devices":  devices,
		"start":    true,
	}}, nil
}

// nics gives a NIC for each network block. A NIC replaces the profiles' device of the same name,
// and keeps that device's options, such as its ACLs, if both are on the same network.
func (g *group) nics(ctx context.Context, m cloud.MemberSpec) (map[string]device, error) {
	inherited, err := g.api.profileDevices(ctx, m.Template.Shape)
	if err != nil {
		return nil, err
	}
	devices := map[string]device{}
	for n, network := range m.Template.Resolved.NetworkIDs {
		found, err := g.api.network(ctx, n, network)
		if err != nil {
			return nil, err
		}
		name := "eth" + strconv.Itoa(n)
		switch {
		case networkOf(inherited[name]) == network:
			devices[name] = inherited[name]
		case found.Managed:
			devices[name] = device{"type": "nic", "name": name, "network": network}
		default:
			devices[name] = device{"type": "nic", "name": name, "nictype": "bridged", "parent": network}
		}
		if address := g.SlotAddress(m, n); address != "" {
			devices[name]["ipv4.address"] = address
		}
	}
	return devices, nil
}

// put records an instance as it is after a write. Only a listing gives addresses, so those stay.
func (g *group) put(i instance) {
	g.Change(func(instances *cloud.Table[instance]) {
		i.State = instances.Items[i.Key()].State
		instances.Put(i)
	})
}

// amend is [converge] for an instance that was listed. It gives [cloud.ErrServerGone] if no instance, or another, has the name now.
func (g *group) amend(ctx context.Context, listed *instance, next func(instance) *request) error {
	if listed == nil {
		return cloud.ErrServerGone
	}
	changed, err := converge(ctx, g.api, pathOf("instances", listed.Name), func(i *instance) (*request, error) {
		if i == nil || i.Key() != listed.Key() {
			return nil, cloud.ErrServerGone
		}
		needed := next(*i)
		if needed != nil && i.owner() != listed.owner() && !g.Owns(*i) {
			return nil, cloud.BlamePlatform(fmt.Errorf("instance %s has changed its owner", i.Name))
		}
		return needed, nil
	})
	if err == nil {
		g.put(*changed)
	}
	return err
}

func (g *group) AwaitBoot(ctx context.Context, m cloud.MemberSpec) error {
	listed := g.ServerOf(m.ID)
	if listed == nil {
		return cloud.ErrServerGone
	}
	// Many images bring up only their first NIC, so only the first network is waited for.
	first, err := g.api.network(ctx, 0, cloud.ItemAt(cloud.SplitList(listed.Config.mark("networks")), 0))
	if err != nil {
		return err
	}
	wanted := g.SlotAddress(m, 0)
	err = g.AwaitServer(ctx, m.ID, g.BootTimeout, func(i instance) (bool, error) {
		if !i.running() {
			return false, g.Fault(m)
		}
		nic := i.On(first.Name)
		if wanted != "" {
			return slices.Contains(nic.Addresses, wanted), nil
		}
		// An IPv6 address is there before DHCP has answered.
		return cloud.IsIPv4(nic.Address()) || (nic.Address() != "" && !first.hasIPv4()), nil
	})
	if i := g.ServerOf(m.ID); errors.Is(err, cloud.ErrTimedOut) && i != nil && !i.running() {
		return fmt.Errorf("the instance was started, and is %s after %s", i.Status, g.BootTimeout)
	}
	if errors.Is(err, cloud.ErrTimedOut) {
		return fmt.Errorf("the instance has not taken %s on %s after %s; check that the image asks for one by DHCP, "+
			"and that the host's firewall allows that", cmp.Or(wanted, "an address"), first.Name, g.BootTimeout)
	}
	if err != nil {
		return err
	}
	return g.KeepAddresses(ctx, m.ID)
}

// WriteMarks also records the instance's id, by which [instance.owner] knows an instance that has been renamed.
func (g *group) WriteMarks(ctx context.Context, listed instance, texts map[string]string) error {
	return g.writeKeys(ctx, listed, texts, func(cloud.Server) config { return nil })
}

// writeKeys changes the marks and the other keys that labels gives, in one request.
func (g *group) writeKeys(ctx context.Context, listed instance, texts map[string]string, labels func(cloud.Server) config) error {
	return g.amend(ctx, &listed, func(i instance) *request {
		keys := labels(i.Neutral()).withMarks(texts)
		keys[markPrefix+"uuid"] = listed.Key()
		return i.Config.patch(keys)
	})
}

func (g *group) Configure(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	labels := func(s cloud.Server) config {
		keys := config{markPrefix + "labels": m.Settings.Fingerprints()}
		for key := range s.Metadata {
			keys[userPrefix+key] = ""
		}
		maps.Copy(keys, labelKeys(m.Settings.Relabel(s)))
		return keys
	}
	write := func(listed instance, changed map[string]string) error {
		return g.writeKeys(ctx, listed, changed, labels)
	}
	if err := g.ChangeMarks(m.ID, change, write); err != nil {
		return err
	}
	return g.KeepAddresses(ctx, m.ID)
}

func (g *group) Reserve(ctx context.Context, listed instance, addresses map[string]string) error {
	return g.amend(ctx, &listed, func(i instance) *request {
		devices := map[string]device{}
		for network, address := range addresses {
			if nic := i.On(network); nic.Name != "" && nic.Reserved == "" {
				devices[nic.Name] = maps.Clone(i.ExpandedDevices[nic.Name])
				devices[nic.Name]["ipv4.address"] = address
			}
		}
		if len(devices) == 0 {
			return nil
		}
		return &request{method: http.MethodPatch, body: object{"devices": devices}}
	})
}

func stateRequest(i instance, body object) *request {
	return &request{method: http.MethodPut, path: pathOf("instances", i.Name, "state"), body: body}
}

func (g *group) Start(ctx context.Context, m cloud.MemberSpec) (wasOff bool, err error) {
	listed := g.ServerOf(m.ID)
	if listed == nil {
		return false, cloud.ErrServerGone
	}
	// A shutdown that was called off goes on in Incus, and must end first.
	if err := g.api.settle(ctx, listed.Name); err != nil {
		return false, err
	}
	err = g.amend(ctx, listed, func(i instance) *request {
		if !i.stopped() {
			return nil
		}
		wasOff = true
		return stateRequest(i, object{"action": "start"})
	})
	if err == nil && wasOff {
		// The next listing replaces any listing that began before the start, and has the new addresses.
		err = g.Listing().Await(ctx, 0, func() (bool, error) { return true, nil })
	}
	return wasOff, err
}

func (g *group) Stop(ctx context.Context, m cloud.MemberSpec) error {
	return g.StopWithin(m, func(limit time.Duration) error {
		return g.amend(ctx, g.ServerOf(m.ID), func(i instance) *request {
			if !i.running() {
				return nil
			}
			return stateRequest(i, object{"action": "stop", "timeout": int(limit.Seconds())})
		})
	})
}

// Delete returns once the instance is gone. Incus deletes only an instance that is off.
func (g *group) Delete(ctx context.Context, m cloud.MemberSpec) error {
	listed := g.ServerOf(m.ID)
	if listed == nil {
		return nil
	}
	// The create of a killed run may still be unpacking the instance.
	if listed.stopped() {
		if err := g.api.settle(ctx, listed.Name); err != nil {
			return err
		}
	}
	var locked error
	err := g.amend(ctx, listed, func(i instance) *request {
		switch locked = i.Neutral().Locked; {
		case locked != nil:
			return nil
		case i.stopped():
			return &request{method: http.MethodDelete}
		default:
			return stateRequest(i, object{"action": "stop", "force": true})
		}
	})
	return cmp.Or(cloud.StuckIfRefused(cloud.IgnoreGone(err)), locked)
}

// AwaitDeletion goes by a listing, as an instance that was only renamed also seems gone to [group.Delete].
func (g *group) AwaitDeletion(ctx context.Context, m cloud.MemberSpec) error {
	return g.AwaitGone(ctx, m.ID, func(instance) error { return g.Delete(ctx, m) })
}
