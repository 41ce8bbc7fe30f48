package oceansim

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

func TestAVolumeHasOneDroplet(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	wanted := &godo.VolumeCreateRequest{Name: "data", Region: Region, SizeGigaBytes: 1, Tags: []string{"slot:0"}}
	v := got(f.do.Storage.CreateVolume(ctx, wanted))
	f.refused(errorOf(f.do.Storage.CreateVolume(ctx, wanted)), http.StatusConflict, "already exists")

	in := request("app-v1")
	in.Volumes = []godo.DropletCreateVolume{{ID: v.ID}}
	first, second := got(f.do.Droplets.Create(ctx, in)).ID, f.create("app-v1")
	f.refused(errorOf(f.do.Droplets.Create(ctx, in)), http.StatusUnprocessableEntity, "already attached")
	f.refused(errorOf(f.do.StorageActions.Attach(ctx, v.ID, second)), http.StatusUnprocessableEntity, "already attached")
	f.refused(failure(f.do.Storage.DeleteVolume(ctx, v.ID)), http.StatusConflict, "attached")

	got(f.do.DropletActions.Shutdown(ctx, first))
	detach := got(f.do.StorageActions.DetachByDropletID(ctx, v.ID, first))
	f.expect(got(f.do.StorageActions.Get(ctx, v.ID, detach.ID)).Status == godo.ActionCompleted, "the detach has not ended")
	got(f.do.StorageActions.Attach(ctx, v.ID, second))
	got(f.do.StorageActions.Resize(ctx, v.ID, 2, Region))
	listed := got(f.do.Storage.ListVolumes(ctx, &godo.ListVolumeParams{Name: "data", Region: Region}))
	f.expect(slices.Equal(listed[0].DropletIDs, []int{second}) && listed[0].SizeGigaBytes == 2, "the volume is %v", listed)

	done(f.do.Droplets.Delete(ctx, second))
	f.expect(f.Volumes()[0].UncleanDetachments == 1, "only the second droplet was running when it lost the volume: %+v", f.Volumes())
	done(f.do.Storage.DeleteVolume(ctx, v.ID))
}

func TestAReservedIPCarriesTraffic(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	ip := got(f.do.ReservedIPs.Create(ctx, &godo.ReservedIPCreateRequest{Region: Region})).IP
	newer, older := f.create("app-v2"), f.create("app-v1")
	got(f.do.ReservedIPActions.Assign(ctx, ip, older))
	f.expect(f.versionAt(appAt(ip)) == "v1", "the address does not lead to its droplet")
	got(f.do.ReservedIPActions.Assign(ctx, ip, newer))
	f.expect(f.versionAt(appAt(ip)) == "v2", "the address has not moved")

	f.SetDelays(Delays{Action: never})
	got(f.do.ReservedIPActions.Unassign(ctx, ip))
	shown := got(f.do.ReservedIPs.Get(ctx, ip))
	f.expect(shown.Locked && shown.Droplet.Locked, "the address is %v", shown)
	f.refused(errorOf(f.do.ReservedIPActions.Assign(ctx, ip, older)), http.StatusUnprocessableEntity, "pending event")
	f.refused(errorOf(f.do.ReservedIPActions.Assign(ctx, f.AddFloatingIP(), newer)), http.StatusUnprocessableEntity, "already assigned")
	f.DeleteServer(strconv.Itoa(newer))
	f.expect(got(f.do.ReservedIPs.List(ctx, nil))[0].Droplet == nil, "the address stays with a deleted droplet")
}

func TestFirewallsByIDAndByTag(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	id := f.create("app-v1")
	done(f.do.Firewalls.AddDroplets(ctx, AdminFirewallID, id))
	f.expect(!f.Servers()[0].Serving, "a firewall for SSH admits HTTP")
	done(f.do.Tags.TagResources(ctx, FirewallTag, &godo.TagResourcesRequest{Resources: asResource(id)}))
	f.expect(f.Servers()[0].Serving && len(got(f.do.Firewalls.ListByDroplet(ctx, id, nil))) == 2, "the tag has not opened the port")
	done(f.do.Firewalls.RemoveTags(ctx, TagFirewallID, FirewallTag))

	f.SetDelays(Delays{Action: never})
	done(f.do.Firewalls.RemoveDroplets(ctx, AdminFirewallID, id))
	made := got(f.do.Firewalls.Create(ctx, &godo.FirewallRequest{
		Name: "http", DropletIDs: []int{id}, Tags: []string{},
		InboundRules: []godo.InboundRule{{Protocol: "tcp", PortRange: "8000-9000", Sources: &godo.Sources{Tags: []string{BalancerTag}}}},
	}))
	f.expect(made.Status == "waiting" && got(f.do.Firewalls.Get(ctx, AdminFirewallID)).PendingChanges[0].Removing, "the changes are not pending")
	f.expect(!f.Servers()[0].Serving, "a pending change has taken effect")
}

func TestBalancersSendTrafficToHealthyDroplets(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	made := got(f.do.LoadBalancers.Create(ctx, &godo.LoadBalancerRequest{
		Name: "slow", Region: Region, Tag: BalancerTag, HealthCheck: &godo.HealthCheck{Port: 8080, CheckIntervalSeconds: 3600},
		ForwardingRules: []godo.ForwardingRule{{EntryProtocol: "http", EntryPort: 18080, TargetProtocol: "http", TargetPort: 8080}},
	}))
	byID, broken, byTag := f.create("app-v1"), f.create("broken-500"), f.create("app-v2", BalancerTag)
	done(f.do.LoadBalancers.AddDroplets(ctx, WebNextPoolID, broken, byID))
	f.refused(failure(f.do.LoadBalancers.AddDroplets(ctx, WebPoolID, byID)), http.StatusUnprocessableEntity, "tag")
	f.eventually("both balancers served", func() bool { return f.versionAt(f.PoolURL("web-next"))+f.versionAt(f.PoolURL("web")) == "v1v2" })
	f.expect(slices.Equal(f.HealthyServers("web-next"), []string{strconv.Itoa(byID)}), "the broken droplet gets traffic")
	f.expect(made.HealthCheck.HealthyThreshold == 3 && f.versionAt(f.PoolURL("slow")) == "", "a droplet gets traffic before its checks")
	f.expect(slices.Equal(got(f.do.LoadBalancers.Get(ctx, made.ID)).DropletIDs, []int{byTag}), "the balancer does not show its tagged droplet")

	done(f.do.LoadBalancers.RemoveDroplets(ctx, WebNextPoolID, byID))
	done(f.do.Tags.UntagResources(ctx, BalancerTag, &godo.UntagResourcesRequest{Resources: asResource(byTag)}))
	f.expect(f.versionAt(f.PoolURL("web-next"))+f.versionAt(f.PoolURL("web")) == "", "a removed droplet gets traffic")

	for range mostDropletsByID - 1 {
		done(f.do.LoadBalancers.AddDroplets(ctx, WebNextPoolID, f.create("broken")))
	}
	f.refused(failure(f.do.LoadBalancers.AddDroplets(ctx, WebNextPoolID, byID)), http.StatusUnprocessableEntity, "no more than 10")
	done(f.do.LoadBalancers.Delete(ctx, made.ID))
	f.expect(len(got(f.do.LoadBalancers.List(ctx, nil))) == 2, "the deleted balancer is listed")
}
