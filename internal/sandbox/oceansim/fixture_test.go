package oceansim

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// fixture is a sandbox and DigitalOcean's own client.
type fixture struct {
	*Sandbox
	t  *testing.T
	do *godo.Client
}

func start(t *testing.T, opts core.Options) *fixture {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	client, err := godo.New(&http.Client{}, godo.SetBaseURL(s.Endpoint()), godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + Token}))
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{s, t, client}
}

// got returns the result of a call that must succeed.
func got[T any](value T, _ *godo.Response, err error) T {
	must(err)
	return value
}

func done(_ *godo.Response, err error) { must(err) }

func errorOf[T any](_ T, _ *godo.Response, err error) error { return err }

func failure(_ *godo.Response, err error) error { return err }

func (f *fixture) refused(err error, status int, says string) {
	f.t.Helper()
	refusal, ok := errors.AsType[*godo.ErrorResponse](err)
	if !ok || refusal.Response.StatusCode != status || !strings.Contains(refusal.Message, says) {
		f.t.Fatalf("got %v, want %d %q", err, status, says)
	}
}

func (f *fixture) expect(ok bool, format string, args ...any) {
	f.t.Helper()
	if !ok {
		f.t.Fatalf(format, args...)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		f.expect(time.Now().Before(deadline), "it never happened that %s", what)
	}
}

func request(image string, tags ...string) *godo.DropletCreateRequest {
	return &godo.DropletCreateRequest{Name: "web", Region: Region, Size: Size, Image: godo.DropletCreateImage{Slug: image}, Tags: tags}
}

func (f *fixture) create(image string, tags ...string) int {
	return got(f.do.Droplets.Create(f.t.Context(), request(image, tags...))).ID
}

func (f *fixture) droplet(id int) *godo.Droplet { return got(f.do.Droplets.Get(f.t.Context(), id)) }

func (f *fixture) listByTag(tag string) []godo.Droplet {
	return got(f.do.Droplets.ListByTag(f.t.Context(), tag, nil))
}

func asResource(id int) []godo.Resource {
	return []godo.Resource{{ID: strconv.Itoa(id), Type: godo.DropletResourceType}}
}

// send makes a request that the client could not, and that the specification may forbid.
func (f *fixture) send(method, url, body, token string) (status int, reply string) {
	f.t.Helper()
	r, err := http.NewRequestWithContext(f.t.Context(), method, url, strings.NewReader(body))
	must(err)
	r.Close = true
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "X-Wrong-On-Purpose": {"1"}}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// versionAt returns the version of the app that answers at a URL, or "" if none does.
func (f *fixture) versionAt(url string) string {
	status, reply := f.send(http.MethodGet, url, "", "")
	if status != http.StatusOK {
		return ""
	}
	return strings.Fields(reply)[0]
}

func appAt(address string) string { return "http://" + address + ":8080" }
