package sandbox_test

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

func TestImagesDecideBehaviour(t *testing.T) {
	c := start(t, sandbox.Options{FlakyTime: time.Millisecond})
	c.AddImage("alias", "app-v2")
	for image, want := range map[string]struct{ answer, lastLine string }{
		"app-v1":     {"200 v1", "app ready"},
		"alias":      {"200 v2", "app ready"},
		"app-9090":   {noAnswer, "app ready"},
		"broken":     {noAnswer, "app: fatal: /etc/app"},
		"broken-500": {"500 error", "app: error"},
		"flaky":      {noAnswer, "app: fatal: out of memory"},
	} {
		srv := c.boot(image, "")
		c.await(image+"'s last line", func() bool {
			line, err := servers.ShowConsoleOutput(t.Context(), c.nova, srv.ID, servers.ShowConsoleOutputOpts{Length: 1}).Extract()
			return err == nil && strings.HasPrefix(line, want.lastLine)
		})
		c.equal(image, c.app(srv.Addresses[0]), want.answer)
	}
	c.equal("app-9090", fetch(t.Context(), "http://"+c.boot("app-9090", "").Addresses[0]+":9090"), "200 v9090")

	c.SetLatencies(sandbox.Latencies{StartTime: forever})
	starting := c.boot("app-v1", "")
	c.equal("a starting server", []any{starting.Status, starting.Serving, c.app(starting.Addresses[0])}, []any{"ACTIVE", false, noAnswer})
}

func TestExtremesSeeEveryChange(t *testing.T) {
	c := start(t, sandbox.Options{DeleteTime: forever})
	extremes := func() []int {
		fewest, most := c.Extremes()
		return []int{fewest, most}
	}
	first, second := c.boot("app-v1", ""), c.boot("app-v1", "")
	c.ResetExtremes()
	c.equal("at rest", extremes(), []int{2, 2})

	c.SetSick(first.ID, true)
	c.SetSick(first.ID, false)
	c.equal("after a blip", extremes(), []int{1, 2})

	c.ResetExtremes()
	c.ok(servers.Delete(t.Context(), c.nova, second.ID).Err)
	c.boot("app-v2", "")
	c.equal("while a delete lingers", extremes(), []int{1, 3})
	_, err := c.tryBoot("app-v2", c.Ports()[1].ID)
	c.refused(err, http.StatusConflict, "still in use")
}

func TestSecurityGroupsAndFloatingIPsCarryTraffic(t *testing.T) {
	c, ctx := start(t, sandbox.Options{}), t.Context()
	first, second := c.port("private"), c.port("backend")
	srv := c.boot("app-v1", first)
	c.boot("app-v2", second)
	address := c.AddFloatingIP()
	point := func(port string) error {
		return floatingips.Update(ctx, c.neutron, c.FloatingIPs()[0].ID, floatingips.UpdateOpts{PortID: &port}).Err
	}
	c.equal("unassociated", c.app(address), noAnswer)
	c.ok(point(second))
	c.equal("associated", c.app(address), "200 v2")
	c.ok(point(first))
	c.equal("moved", c.app(address), "200 v1")
	c.refused(point(c.port("isolated")), http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound")

	for groups, want := range map[string]string{"closed": noAnswer, "closed web": "200 v1", "": noAnswer} {
		ids := []string{}
		for name := range strings.FieldsSeq(groups) {
			ids = append(ids, c.SecurityGroupID(name))
		}
		c.ok(ports.Update(ctx, c.neutron, first, ports.UpdateOpts{SecurityGroups: &ids}).Err)
		c.equal("behind ["+groups+"]", []any{c.app(srv.Addresses[0]), c.app(address), c.server(srv.ID).Serving}, []any{want, want, want != noAnswer})
	}
}

func TestRepeatedBootBreaksTheFirstServer(t *testing.T) {
	c := start(t, sandbox.Options{BuildTime: 2 * time.Second})
	port := c.port("private")
	c.boot("app-v1", port)
	c.boot("app-v1", port)
	var statuses map[string]int
	c.await("both builds", func() bool {
		statuses = map[string]int{}
		for _, srv := range c.Servers() {
			statuses[srv.Status]++
		}
		return statuses["BUILD"] == 0
	})
	c.equal("statuses", statuses, map[string]int{"ACTIVE": 1, "ERROR": 1})
	c.equal("the port's device", c.Ports()[0].DeviceID, "")
}

func TestDeleteDuringBuildLeavesNothing(t *testing.T) {
	c := start(t, sandbox.Options{BuildTime: forever, DeleteTime: 20 * time.Millisecond})
	volume := c.AddVolume(1)
	created, err := servers.Create(t.Context(), c.nova, servers.CreateOpts{
		Name: "web", ImageRef: c.ImageID("app-v1"), FlavorRef: "1", Networks: []servers.Network{{UUID: c.NetworkID("private")}},
		BlockDevice: []servers.BlockDevice{{SourceType: "volume", DestinationType: "volume", UUID: volume, BootIndex: -1}},
	}, nil).Extract()
	c.ok(err)
	c.equal("the volume in BUILD", c.Volumes()[0].Status, "reserved")
	c.ok(servers.Delete(t.Context(), c.nova, created.ID).Err)
	c.await("the delete", func() bool { return len(c.Servers()) == 0 })
	c.equal("ports and volume", []any{len(c.Ports()), c.Volumes()[0].Status}, []any{0, "available"})
}

func TestQuotas(t *testing.T) {
	c, ctx := start(t, sandbox.Options{Quota: sandbox.Quota{Instances: 1, Ports: 2, FloatingIPs: 1, Volumes: 1}}), t.Context()
	c.boot("app-v1", "")
	spare := c.port("private")
	c.AddFloatingIP()
	c.AddVolume(1)

	_, err := c.tryBoot("app-v1", spare)
	c.refused(err, http.StatusForbidden, "already used 1 of 1 instances")
	_, err = c.tryPort("private")
	c.refused(err, http.StatusConflict, "OverQuota")
	c.refused(floatingips.Create(ctx, c.neutron, floatingips.CreateOpts{FloatingNetworkID: c.NetworkID("public")}).Err, http.StatusConflict, "OverQuota")
	c.refused(volumes.Create(ctx, c.cinder, volumes.CreateOpts{Size: 1}, nil).Err, http.StatusRequestEntityTooLarge, "VolumeLimitExceeded")

	c.SetQuota(sandbox.Quota{Instances: 1, AfterAccept: true})
	late, err := servers.Get(ctx, c.nova, c.boot("app-v1", spare).ID).Extract()
	c.ok(err)
	c.equal("a boot that fails late", []any{late.Status, late.Fault.Code}, []any{"ERROR", 413})
}

func TestLargeFleetIsPaged(t *testing.T) {
	const size = 2000
	c := start(t, sandbox.Options{})
	var last *servers.Server
	for range size {
		var err error
		last, err = c.tryBoot("app-v1", "")
		c.ok(err)
	}
	c.HideServer(last.ID, true)
	c.ResetRequests()
	pages, err := servers.List(c.nova, nil).AllPages(t.Context())
	c.ok(err)
	listed, err := servers.ExtractServers(pages)
	c.ok(err)
	c.equal("servers listed, one being hidden", len(listed), size-1)
	c.equal("pages", len(c.Requests()), 2)
	c.ok(servers.Get(t.Context(), c.nova, last.ID).Err)
	c.equal("serving", c.Counts().Serving, size)
	c.equal("the last server", c.app(c.server(last.ID).Addresses[0]), "200 v1")
}

func TestApplicationCredential(t *testing.T) {
	c := start(t, sandbox.Options{})
	login := func(opts gophercloud.AuthOptions) error {
		opts.IdentityEndpoint = c.AuthURL()
		_, err := openstack.AuthenticatedClient(t.Context(), opts)
		return err
	}
	id := sandbox.ApplicationCredentialID("demo")
	c.ok(login(gophercloud.AuthOptions{ApplicationCredentialID: id, ApplicationCredentialSecret: sandbox.Password}))
	c.ok(login(gophercloud.AuthOptions{ApplicationCredentialName: "alt", UserID: sandbox.UserID("alt"), ApplicationCredentialSecret: sandbox.Password}))
	c.refused(login(gophercloud.AuthOptions{ApplicationCredentialID: id, ApplicationCredentialSecret: "wrong"}), http.StatusUnauthorized, "")

	// Written out, because gophercloud leaves the scope off by itself.
	scoped := json.RawMessage(`{"auth": {"scope": {"project": {"id": "` + sandbox.ProjectID("demo") + `"}}, "identity": {
		"methods": ["application_credential"], "application_credential": {"id": "` + id + `", "secret": "sandbox"}}}}`)
	_, err := c.nova.Post(t.Context(), c.AuthURL()+"/auth/tokens", scoped, nil, nil) //nolint:bodyclose // gophercloud closes it.
	c.refused(err, http.StatusUnauthorized, "cannot request a scope")
}

func TestRangeIsHeldUntilClose(t *testing.T) {
	c := start(t, sandbox.Options{})
	address := c.boot("app-v1", "").Addresses[0]
	held := netip.PrefixFrom(netip.MustParseAddr(address), 16).Masked().String()
	if second, err := sandbox.Start(sandbox.Options{Range: held}); err == nil {
		second.Close()
		t.Fatalf("two sandboxes took %s", held)
	}
	c.Close()
	c.equal("a server after Close", c.app(address), noAnswer)
	c.equal("the first address of the range's next owner", start(t, sandbox.Options{Range: held}).boot("app-v1", "").Addresses[0], address)
}
