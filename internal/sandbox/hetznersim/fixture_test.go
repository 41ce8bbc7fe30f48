package hetznersim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
)

// project is a sandbox with a bare HTTP client, which can send what Hetzner's own client would not.
type project struct {
	*hetznersim.Sandbox
	t *testing.T
}

func start(t *testing.T, opts core.Options) project {
	t.Helper()
	t.Parallel()
	sim, err := hetznersim.Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sim.Close)
	return project{sim, t}
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (p project) fetch(method, url, body string) answer {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+hetznersim.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(text)}
}

// expect sends a request such as "GET /servers", and checks that the reply has the status and holds each of says.
func (p project) expect(request, body string, status int, says ...string) answer {
	p.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	got := p.fetch(method, p.Endpoint()+path, body)
	if got.status != status || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(got.body, text) }) {
		p.t.Fatalf("%s %.200s gave %d %s, want %d and %q", request, body, got.status, got.body, status, says)
	}
	return got
}

// create makes an object of a kind such as "server", and returns its id.
func (p project) create(kind, body string) string {
	p.t.Helper()
	var reply map[string]json.RawMessage
	var object struct{ ID json.Number }
	text := p.expect("POST /"+kind+"s", body, http.StatusCreated).body
	if err := errors.Join(json.Unmarshal([]byte(text), &reply), json.Unmarshal(reply[kind], &object)); err != nil {
		p.t.Fatal(err)
	}
	return object.ID.String()
}

// server is the body of a create. Later fields win over the defaults.
func server(name string, fields ...string) string {
	defaults := fmt.Sprintf(`"name": %q, "server_type": "cx23", "image": "app-v1", "location": "fsn1"`, name)
	return "{" + strings.Join(append([]string{defaults}, fields...), ", ") + "}"
}

// await repeats a GET until its reply holds the text.
func (p project) await(url, says string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(p.fetch("GET", url, "").body, says); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never said %q", url, says)
		}
	}
}

// setDeleteTime changes how long deletes and most actions take from now on.
func (p project) setDeleteTime(d time.Duration) {
	p.Mu.Lock()
	defer p.Mu.Unlock()
	p.Opts.DeleteTime = d
}
