package oceansim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// never is a delay that no test outlasts.
const never = time.Hour

func TestADropletFromCreateToDelete(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	in := request("app-v1", "app:web")
	in.SSHKeys = []godo.DropletCreateSSHKey{{ID: SSHKeyID}, {Fingerprint: SSHKeyFingerprint}}
	in.VPCUUID = VPCID
	in.IPv6 = true
	in.UserData = strings.Repeat("é", largestUserData/2)
	accepted, response, err := f.do.Droplets.Create(ctx, in)
	must(err)
	f.expect(accepted.Status == "new" && len(accepted.Networks.V4) == 0, "the create answered %v", accepted)
	f.expect(got(f.do.Actions.Get(ctx, response.Links.Actions[0].ID)).Status == godo.ActionCompleted, "the create has not ended")

	d := f.droplet(accepted.ID)
	public, _ := d.PublicIPv4()
	private, _ := d.PrivateIPv4()
	f.expect(d.VPCUUID == VPCID && len(d.Networks.V6) == 1 && f.Servers()[0].UserData == in.UserData, "the droplet is %v", d)
	f.expect(f.versionAt(appAt(public)) == "v1" && f.versionAt(appAt(private)) == "v1", "the app does not answer")

	shutdown := got(f.do.DropletActions.Shutdown(ctx, d.ID))
	f.expect(got(f.do.DropletActions.Get(ctx, d.ID, shutdown.ID)).Status == godo.ActionCompleted, "the shutdown has not ended")
	f.expect(f.droplet(d.ID).Status == "off" && f.versionAt(appAt(public)) == "", "the droplet still runs")
	got(f.do.DropletActions.PowerOn(ctx, d.ID))
	f.SetGuestDead(strconv.Itoa(d.ID), true)
	got(f.do.DropletActions.Shutdown(ctx, d.ID))
	f.expect(f.droplet(d.ID).Status == "active", "a dead guest obeyed a shutdown")
	f.expect(len(got(f.do.Droplets.Actions(ctx, d.ID, nil))) == 4, "the droplet does not list its actions")

	f.RepublishImage("app-v1")
	f.expect(f.droplet(d.ID).Image.Slug == "" && got(f.do.Images.GetBySlug(ctx, "app-v1")).ID != d.Image.ID, "the slug has not moved")

	done(f.do.Droplets.Delete(ctx, d.ID))
	f.refused(errorOf(f.do.Droplets.Get(ctx, d.ID)), http.StatusNotFound, "")
	f.expect(slices.Contains(f.Objects(), "tag app:web app:web"), "the tag went with its droplet")
}

func TestTheStagesOfACreate(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{BuildTime: never}), t.Context()

	f.refused(errorOf(f.do.Droplets.Get(ctx, f.create("app-v1", "a"))), http.StatusNotFound, "")
	f.expect(len(f.listByTag("a")) == 0, "a droplet that is 404 is listed")

	f.SetDelays(Delays{Tags: never})
	untagged := f.create("app-v1", "a")
	byName := got(f.do.Droplets.ListByName(ctx, "WEB", nil))
	f.expect(len(f.listByTag("a")) == 0 && len(byName) == 1 && byName[0].ID == untagged, "late tags: found %v by name", byName)
	done(f.do.Droplets.Delete(ctx, untagged))
	f.expect(f.droplet(untagged).Status == "new", "the delete of a new droplet was not lost")

	f.SetDelays(Delays{NoAddress: never})
	d := f.droplet(f.create("app-v1"))
	f.expect(d.Status == "active" && d.Locked && len(d.Networks.V4) == 0, "the droplet is %v", d)
	f.refused(errorOf(f.do.DropletActions.PowerOff(ctx, d.ID)), http.StatusUnprocessableEntity, "pending event")
	f.refused(failure(f.do.Droplets.Delete(ctx, d.ID)), http.StatusUnprocessableEntity, "pending event")

	for len(f.Servers()) < mostCreatesAtOnce {
		f.create("app-v1")
	}
	f.refused(errorOf(f.do.Droplets.Create(ctx, request("app-v1"))), http.StatusUnprocessableEntity, "at the same time")
	f.SetQuota(core.Quota{Servers: 10})
	f.refused(errorOf(f.do.Droplets.Create(ctx, request("app-v1"))), http.StatusUnprocessableEntity, "will exceed your droplet limit")
	f.expect(got(f.do.Account.Get(ctx)).DropletLimit == 10, "the account hides its limit")
}

func TestAFailedCreateLeavesOnlyItsAction(t *testing.T) {
	t.Parallel()
	f := start(t, core.Options{})
	f.create("no-boot")
	actions := got(f.do.Actions.List(t.Context(), nil))
	f.expect(len(f.Servers()) == 0 && actions[0].Status == "errored", "left %v and %v", f.Servers(), actions)
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	f := start(t, core.Options{})
	before := f.Objects()
	// Of a repeated key, the last counts.
	create := func(fields string) string {
		return `{"name": "web", "region": "fra1", "size": "s-1vcpu-1gb", "image": "app-v1", "tags": ["new"], ` + fields + `}`
	}
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"POST /v2/droplets", create(`"userdata": ""`), 400, "userdata"},
		{"POST /v2/droplets", create(`"name": "web_1"`), 422, "hostname"},
		{"POST /v2/droplets", create(`"region": "nyc2"`), 422, "region"},
		{"POST /v2/droplets", create(`"size": "huge"`), 422, "invalid size"},
		{"POST /v2/droplets", create(`"size": "c-2"`), 422, "not available"},
		{"POST /v2/droplets", create(`"image": "app-snapshot"`), 422, "invalid image"},
		{"POST /v2/droplets", create(`"image": 2`), 422, "smaller disk"},
		{"POST /v2/droplets", create(`"image": 2, "region": "ams3"`), 422, "not available"},
		{"POST /v2/droplets", create(`"region": "ams3", "vpc_uuid": "` + VPCID + `"`), 422, "VPC"},
		{"POST /v2/droplets", create(`"ssh_keys": ["demo"]`), 422, "key identifiers"},
		{"POST /v2/droplets", create(`"volumes": ["none"]`), 422, "volume"},
		{"POST /v2/droplets", create(`"tags": ["a=b"]`), 422, "a=b"},
		{"POST /v2/droplets", create(`"tags": ["` + strings.Repeat("a", 256) + `"]`), 422, "255"},
		{"POST /v2/droplets", create(`"user_data": "` + strings.Repeat("a", largestUserData+1) + `"`), 422, "64 KiB"},
		{"POST /v2/droplets", create("\"user_data\": \"\x8b\""), 422, "plain text"},
		{"POST /v2/droplets", create(`"ipv6": true, "public_networking": false`), 422, "ipv6"},
		{"GET /v2/droplets?tag_name=a&name=b", "", 400, "combined"},
		{"GET /v2/droplets?tag=a", "", 400, "parameter tag"},
		{"GET /v2/droplets?page=0", "", 400, "positive"},
		{"POST /v2/tags", `{"name": "v1.2"}`, 400, "root_causes"},
		{"POST /v2/volumes", `{"name": "Data", "region": "fra1", "size_gigabytes": 1}`, 422, "lowercase"},
		{"POST /v2/volumes", `{"name": "data", "region": "fra1", "size_gigabytes": 0}`, 422, "size_gigabytes"},
		{"GET /v2/kubernetes/clusters", "", 400, "does not simulate"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, reply := f.send(method, f.Endpoint()+path, c.body, Token)
		if status != c.status || !strings.Contains(reply, c.says) {
			t.Errorf("%s %.150s: got %d %s, want %d %q", c.request, c.body, status, reply, c.status, c.says)
		}
	}
	status, _ := f.send(http.MethodGet, f.Endpoint()+"/v2/account", "", "another")
	f.expect(status == http.StatusUnauthorized, "another token got %d", status)
	f.expect(slices.Equal(f.Objects(), before), "the refused requests left %v", f.Objects())
}

func TestTagsBelongToTheAccount(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	first, second := f.create("app-v1", "PROD"), f.create("app-v1", "prod")
	f.expect(slices.Equal(f.droplet(second).Tags, []string{"PROD"}), "the first spelling does not hold")
	f.expect(got(f.do.Tags.Create(ctx, &godo.TagCreateRequest{Name: "Prod"})).Name == "PROD", "a second spelling was made")
	f.refused(errorOf(f.do.Tags.Get(ctx, "prod")), http.StatusNotFound, "")

	tagFirst := &godo.TagResourcesRequest{Resources: asResource(first)}
	f.refused(failure(f.do.Tags.TagResources(ctx, "ready", tagFirst)), http.StatusNotFound, "")
	got(f.do.Tags.Create(ctx, &godo.TagCreateRequest{Name: "ready"}))
	done(f.do.Tags.TagResources(ctx, "ready", tagFirst))
	done(f.do.Tags.UntagResources(ctx, "PROD", &godo.UntagResourcesRequest{Resources: asResource(first)}))
	f.expect(slices.Equal(f.droplet(first).Tags, []string{"ready"}), "the tags are %v", f.droplet(first).Tags)
	f.expect(got(f.do.Tags.Get(ctx, "PROD")).Resources.Droplets.Count == 1, "the tag miscounts")
	f.expect(len(f.listByTag("PROD")) == 1 && len(f.listByTag("prod")) == 0, "a listing takes another spelling")

	done(f.do.Tags.Delete(ctx, "PROD"))
	f.expect(len(f.droplet(second).Tags) == 0 && len(got(f.do.Tags.List(ctx, nil))) == 3, "the deleted tag is still there")
}

func TestADeleteBetweenPagesHidesADroplet(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{PageSize: 2}), t.Context()
	ids := []int{f.create("app-v1", "a"), f.create("app-v1", "a"), f.create("app-v1", "a"), f.create("app-v1", "a")}
	_, first, err := f.do.Droplets.ListByTag(ctx, "a", &godo.ListOptions{PerPage: 200})
	must(err)
	f.expect(!first.Links.IsLastPage() && first.Meta.Total == 4, "the first page has %+v", first.Links.Pages)
	done(f.do.Droplets.Delete(ctx, ids[0]))
	rest, second, err := f.do.Droplets.ListByTag(ctx, "a", &godo.ListOptions{PerPage: 200, Page: 2})
	must(err)
	f.expect(second.Links.IsLastPage() && len(rest) == 1 && rest[0].ID == ids[3], "the second page has %v", rest)
}

func TestTheCatalog(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	counts := fmt.Sprint(len(got(f.do.Regions.List(ctx, nil))), len(got(f.do.Sizes.List(ctx, nil))), len(got(f.do.VPCs.List(ctx, nil))),
		len(got(f.do.Images.ListUser(ctx, nil))), len(got(f.do.Images.ListDistribution(ctx, nil))), len(got(f.do.Keys.List(ctx, nil))))
	f.expect(counts == "4 5 5 1 9 1", "the catalog has %s regions, sizes, VPCs, snapshots, distributions and keys", counts)

	done(f.do.Keys.DeleteByID(ctx, SSHKeyID))
	key := got(f.do.Keys.Create(ctx, &godo.KeyCreateRequest{Name: "again", PublicKey: demoKey}))
	f.expect(key.Fingerprint == SSHKeyFingerprint, "the seeded key's fingerprint is %s", key.Fingerprint)

	gpu := request("app-v1", "a")
	gpu.Region = "nyc"
	gpu.Size = "gpu-h100x1-80gb"
	got(f.do.Droplets.Create(ctx, gpu))
	f.expect(len(f.listByTag("a")) == 0 && len(got(f.do.Droplets.ListWithGPUs(ctx, nil))) == 1, "a GPU droplet is listed like any other")
}

func TestRulesSpeakThisDialect(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, core.Options{}), t.Context()
	f.Inject("method=POST service=droplets status=500 after-effect times=1")
	f.refused(errorOf(f.do.Droplets.Create(ctx, request("app-v1", "a"))), http.StatusInternalServerError, "injected")
	f.Inject("empty times=1")
	f.Inject("server-status=off times=1")
	f.expect(len(f.listByTag("a")) == 0, "the listing is not empty")
	d := f.listByTag("a")[0]
	f.expect(d.Status == "off" && f.Servers()[0].Serving, "the status is %s", d.Status)

	f.Inject("method=DELETE stick-delete")
	done(f.do.Droplets.Delete(ctx, d.ID))
	f.expect(f.droplet(d.ID).Locked && f.Counts().Serving == 0, "the delete did not stick")
	f.SetDeleteStuck(strconv.Itoa(d.ID), false)
	counts := f.Counts()
	f.expect(counts.Servers == 0 && counts.MostServers == 1 && counts.Mutating == 2 && counts.ByService["droplets"] == 5, "the counts are %+v", counts)
}
