package hetzner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// This file builds and changes a member's server.

// firstMarks are all the marks that make a server a member.
func (g *group) firstMarks(m cloud.MemberSpec, marks cloud.Marks, firewallIDs []string) map[string]string {
	texts := marks.Texts()
	maps.Copy(texts, g.NewCreateMarks().Texts())
	maps.Copy(texts, shapeMarks(m.Template))
	texts["format"] = marksFormat
	texts["firewalls"] = strings.Join(firewallIDs, ",")
	// The mark keeps the order of the data_volume blocks, as a server lists its volumes in no fixed order.
	// An adopted server has no m.VolumeIDs, and takes those that the user gives.
	volumeIDs := slices.Clone(m.VolumeIDs)
	for block := len(volumeIDs); block < len(m.Template.Shape.DataVolumes); block++ {
		volumeIDs = append(volumeIDs, m.VolumeID(block))
	}
	texts["volumes"] = strings.Join(volumeIDs, ",")
	return texts
}

func (g *group) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) (err error) {
	shape, resolved := m.Template.Shape, m.Template.Resolved
	request := schema.ServerCreateRequest{
		Name:           m.Name,
		ServerType:     schema.IDOrName{ID: idNumber(resolved.FlavorID)},
		Image:          schema.IDOrName{ID: idNumber(resolved.ImageID)},
		Location:       m.Zone(),
		UserData:       string(m.UserData),
		Labels:         labels(m.Settings.Metadata).withMarks(g.firstMarks(m, marks, m.Settings.GroupIDs)).field(),
		Volumes:        cloud.Convert(m.VolumeIDs, idNumber),
		PlacementGroup: idNumber(shape.PlacementGroup),
	}
	for _, id := range m.Settings.GroupIDs {
		request.Firewalls = append(request.Firewalls, schema.ServerCreateFirewalls{Firewall: idNumber(id)})
	}
	// A create takes neither an address nor a subnet, and a guest may overlook an interface that is attached after its start.
	// So such a server is created off, and attachAndStart finishes it.
	hasSubnet := slices.ContainsFunc(shape.Networks, func(n cloud.Network) bool { return n.SubnetID != "" })
	private := resolved.NetworkIDs[1:]
	attachLater := shape.Stable || hasSubnet || len(families(shape)) == 0
	if len(private) > 0 && attachLater {
		request.StartAfterCreate = new(false)
	} else {
		request.Networks = cloud.Convert(private, idNumber)
	}
	if request.SSHKeys, err = g.api.sshKeys(ctx, shape.SSHKeys); err != nil {
		return err
	}
	if request.PublicNet, err = g.publicNet(ctx, m); err != nil {
		return err
	}
	_, actions, err := create[server](ctx, g, servers, m.Name, map[string]string{"owner": g.Owner, "member": m.ID}, request)
	if len(actions) > 0 {
		g.started.Store(m.ID, actions)
	}
	return err
}

func (g *group) AwaitBoot(ctx context.Context, m cloud.MemberSpec) error {
	if err := g.awaitCreation(ctx, m); err != nil {
		return err
	}
	isOff := false
	settled := func(s server) (bool, error) {
		isOff = s.Status == "off" && s.Neutral().Building
		return isOff || s.Neutral().Running, g.Fault(m)
	}
	err := g.AwaitServer(ctx, m.ID, g.BootTimeout, settled)
	if err == nil && isOff {
		err = g.attachAndStart(ctx, m)
	}
	return cloud.IfTimedOut(err, fmt.Errorf("the server does not run after %s: %w", g.BootTimeout, err))
}

// awaitCreation waits for the create's actions, as a server has no status that shows a failure.
func (g *group) awaitCreation(ctx context.Context, m cloud.MemberSpec) (err error) {
	stored, _ := g.started.LoadAndDelete(m.ID)
	actions, known := stored.([]schema.Action)
	if !known {
		if actions, err = g.findCreation(ctx, m); err != nil {
			return err
		}
	}
	err = g.actions.await(ctx, g.BootTimeout, actions, string(m.UserData))
	if s := g.ServerOf(m.ID); s != nil && cloud.IsRefusal(err) {
		// The mark lets the next run replace the server. If this write fails, that run reads the action again.
		_ = g.writeMarks(cloud.FailFast(ctx), *s, map[string]string{"unbuilt": "1"})
	}
	return err
}

// findCreation reads the actions of a create whose reply was lost, or that an earlier run has made. A server that runs needs this too:
// if its volume could not be attached, it would keep the slot's data on a disk that goes with the server (P10).
func (g *group) findCreation(ctx context.Context, m cloud.MemberSpec) ([]schema.Action, error) {
	s := g.ServerOf(m.ID)
	if s == nil || s.Neutral().Marks.State != cloud.Starting {
		return nil, nil
	}
	all, err := list[schema.Action](ctx, g.api, collection(s.ref().String()+"/actions"))
	return cloud.Filter(all, func(a schema.Action) bool {
		return isRunning(a) || a.Command == "create_server" || a.Command == "attach_volume"
	}), err
}

// attachAndStart finishes a server that was created off.
func (g *group) attachAndStart(ctx context.Context, m cloud.MemberSpec) error {
	s := g.ServerOf(m.ID)
	if s == nil {
		return cloud.ErrServerGone
	}
	for nic, id := range cloud.SplitList(s.labels().mark("networks")) {
		if id == Public || s.address(id) != "" {
			continue
		}
		request := schema.ServerActionAttachToNetworkRequest{Network: idNumber(id)}
		if address := m.FixedIP(nic); address != "" {
			request.IP = &address
		} else if _, subnet, given := strings.Cut(cloud.ItemAt(s.shape().Networks, nic).SubnetID, "-"); given {
			request.IPRange = &subnet
		}
		if err := g.attach(ctx, s.ref(), request); err != nil {
			return err
		}
	}
	return g.powerOn(ctx, m, s.ref())
}

// attach repeats two refusals for a short while, as Hetzner's own provider does. Either may pass, or may mean that the subnet is full.
func (g *group) attach(ctx context.Context, r ref, request schema.ServerActionAttachToNetworkRequest) error {
	const patience = 15 * time.Second
	attach := func() error {
		return cloud.IgnoreCodes(g.act(ctx, r, "attach_to_network", request), "server_already_attached")
	}
	return cloud.RepeatOn(ctx, patience, attach, "service_error", "no_subnet_available")
}

func (g *group) powerOn(ctx context.Context, m cloud.MemberSpec, r ref) error {
	if err := g.act(ctx, r, "poweron", nil); err != nil {
		return err
	}
	return g.AwaitServer(ctx, m.ID, g.BootTimeout, func(s server) (bool, error) { return s.Neutral().Running, nil })
}

func (g *group) SetMarks(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	return g.ChangeMarks(m.ID, change, func(s server, changed map[string]string) error {
		if len(changed) == 0 {
			return nil
		}
		return g.writeMarks(ctx, s, changed)
	})
}

func (g *group) writeMarks(ctx context.Context, s server, texts map[string]string) error {
	return amend(ctx, g, s.ref(), func(current server) labels { return current.labels().withMarks(texts) })
}

// Configure records a firewall before it applies the firewall, and forgets one only after its removal.
// So a later run knows which firewalls are the group's to remove (P5).
func (g *group) Configure(ctx context.Context, m cloud.MemberSpec, change func(*cloud.Marks)) error {
	wanted := m.Settings.GroupIDs
	var s server
	err := g.ChangeMarks(m.ID, change, func(listed server, changed map[string]string) error {
		if len(m.Template.Resolved.NetworkIDs) > 0 {
			maps.Copy(changed, shapeMarks(m.Template))
		}
		changed["labels"] = m.Settings.Fingerprints()
		return amend(ctx, g, listed.ref(), func(current server) labels {
			s = current
			changed["firewalls"] = cloud.JoinSet(slices.Concat(s.ownFirewalls(), wanted))
			marks, _ := s.labels().split()
			_, others := m.Settings.Relabel(s.Neutral())
			maps.Copy(marks, others)
			return marks.withMarks(changed)
		})
	})
	missing := cloud.Without(wanted, s.firewalls())
	unwanted := cloud.Without(s.ownFirewalls(), wanted)
	if err != nil || s.ID == 0 || len(missing)+len(unwanted) == 0 {
		return err
	}
	if err := g.swapFirewalls(ctx, s, missing, unwanted); err != nil {
		return err
	}
	return g.writeMarks(ctx, s, map[string]string{"firewalls": strings.Join(wanted, ",")})
}

// swapFirewalls applies before it removes, as a server with no firewall is open to everyone. It removes first only to make room.
func (g *group) swapFirewalls(ctx context.Context, s server, missing, unwanted []string) (err error) {
	target := []schema.FirewallResource{{Type: "server", Server: &schema.FirewallResourceServer{ID: s.ID}}}
	for count := len(s.firewalls()); err == nil && len(missing)+len(unwanted) > 0; {
		if len(missing) > 0 && (count < MostFirewalls || len(unwanted) == 0) {
			err = g.act(ctx, firewalls.ref(missing[0]), "apply_to_resources", schema.FirewallActionApplyToResourcesRequest{ApplyTo: target})
			err = cloud.IgnoreCodes(err, "firewall_already_applied")
			missing = missing[1:]
			count++
			continue
		}
		if slices.Contains(s.firewalls(), unwanted[0]) {
			request := schema.FirewallActionRemoveFromResourcesRequest{RemoveFrom: target}
			err = cloud.IgnoreCodes(g.act(ctx, firewalls.ref(unwanted[0]), "remove_from_resources", request),
				"firewall_already_removed", "firewall_resource_not_found", "firewall_managed_by_label_selector", "not_found")
			count--
		}
		unwanted = unwanted[1:]
	}
	return err
}

func (g *group) Start(ctx context.Context, m cloud.MemberSpec) (wasOff bool, err error) {
	// A shutdown that was called off goes on, and must end first.
	var s server
	err = g.AwaitServer(ctx, m.ID, g.BootTimeout, func(listed server) (bool, error) {
		s = listed
		return s.Status == "off" || s.Neutral().Running, nil
	})
	if err != nil || s.Status != "off" {
		return false, err
	}
	return true, g.powerOn(ctx, m, s.ref())
}
