package cloudtest

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

var realAccount = flag.Bool("real-account", false, "run the conformance suite against a real account, which is billed for the servers")

// Account is a project of a cloud whose API takes a bearer token. The suite reaches it through a relay on loopback,
// which loses replies and shortens pages. The project may have other servers, but no rolling_group.
type Account struct {
	// Endpoint is the API's URL, in the form that Connect takes.
	Endpoint, Token string
	Connect         func(endpoint, token string) (cloud.Cloud, error)
	// Rig needs no Cloud, PageSize or OnWrite.
	Rig Rig
}

// RealToken reads the variable, and fails the test unless it was run with -real-account.
func RealToken(t *testing.T, variable string) string {
	t.Helper()
	if !*realAccount {
		t.Fatal("this test is billed, and so needs -real-account and " + variable)
	}
	token := os.Getenv(variable)
	if token == "" {
		t.Fatal("-real-account needs a token in " + variable)
	}
	return token
}

// Run runs the named cases, or else all, one at a time. It deletes what each case has made, and what an interrupted run has left.
func (a Account) Run(t *testing.T, names ...string) {
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(cases))
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			relay, rig := a.startRelay(t)
			servers, err := rig.Cloud.MarkedServers(t.Context())
			must(t, err)
			for _, s := range servers {
				if s.Marks.Owner != ours && s.Marks.Owner != theirs {
					t.Fatalf("the server %s is a rolling_group's; give the suite a project of its own", s.Name)
				}
			}
			rig.removeMembers(t)
			// These are not left to t.Cleanup, before which the test's context ends.
			defer relay.deleteCreated(t, a.Token)
			defer rig.removeMembers(t)
			cases[name](t, rig)
		})
	}
}

func (r Rig) removeMembers(t *testing.T) {
	r.OnWrite(nil)
	for _, owner := range []string{ours, theirs} {
		group := r.open(t, owner)
		for _, m := range group.Members() {
			if err := group.remove(group.spec(m.ID)); err != nil {
				t.Errorf("%s may be left: %v", m.Name, err)
			}
		}
		if addresses, offered := group.Servers.(cloud.Addresses); offered {
			must(t, addresses.DeleteIdle(t.Context(), nil))
		}
	}
}

type relay struct {
	mu     sync.Mutex
	decide func() Fate
	// created holds the URL of each object that a request has made.
	created []string
}

func (a Account) startRelay(t *testing.T) (*relay, Rig) {
	const pageSize = 2
	api, err := url.Parse(a.Endpoint)
	must(t, err)
	r := &relay{}
	proxy := &httputil.ReverseProxy{ModifyResponse: r.noteCreated, Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(&url.URL{Scheme: api.Scheme, Host: api.Host})
		// The relay reads the replies, so it leaves their compression to its own transport.
		request.Out.Header.Del("Accept-Encoding")
		query := request.Out.URL.Query()
		if listing := path.Base(request.Out.URL.Path); listing == "servers" || listing == "droplets" {
			if query.Has("per_page") {
				query.Set("per_page", strconv.Itoa(pageSize))
			}
			request.Out.URL.RawQuery = query.Encode()
		}
	}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch r.fate(request) {
		case Deliver:
			proxy.ServeHTTP(w, request)
		case LoseReply:
			proxy.ServeHTTP(httptest.NewRecorder(), request)
			panic(http.ErrAbortHandler)
		case Refuse:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			// This is an error in the forms of both Hetzner and DigitalOcean.
			_, _ = io.WriteString(w, `{"error": {"code": "forbidden", "message": "refused"}, "id": "forbidden", "message": "refused"}`)
		}
	}))
	t.Cleanup(server.Close)

	rig := a.Rig
	rig.PageSize = pageSize
	rig.Cloud, err = a.Connect(server.URL+api.Path, a.Token)
	must(t, err)
	rig.OnWrite = func(decide func() Fate) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.decide = decide
	}
	return r, rig
}

func (r *relay) fate(request *http.Request) Fate {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.decide == nil || request.Method == http.MethodGet {
		return Deliver
	}
	return r.decide()
}

// noteCreated records an object that the reply to a POST to its collection shows, as {"server": {"id": 7}} does for /servers.
func (r *relay) noteCreated(response *http.Response) error {
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	var objects map[string]struct{ ID json.RawMessage }
	_ = json.Unmarshal(body, &objects) // The reply has other parts too.
	target := response.Request.URL
	kind := strings.TrimSuffix(path.Base(target.Path), "s")
	if id := objects[kind].ID; response.Request.Method == http.MethodPost && kind != "action" && id != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.created = append(r.created, target.JoinPath(strings.Trim(string(id), `"`)).String())
	}
	return err
}

// deleteCreated does not rely on the code under test. It finds the servers that a case has stripped of their marks, or has leaked.
func (r *relay) deleteCreated(t *testing.T, token string) {
	const limit = 5 * time.Minute
	client := &http.Client{Transport: &cloud.Transport{Refill: time.Second}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, target := range r.created {
		var status int
		err := cloud.Poll(t.Context(), limit, func(ctx context.Context) (bool, error) {
			request, err := http.NewRequestWithContext(ctx, http.MethodDelete, target, nil)
			if err != nil {
				return false, err
			}
			request.Header.Set("Authorization", "Bearer "+token)
			if response, err := client.Do(request); err == nil {
				status = response.StatusCode
				_ = response.Body.Close()
			}
			return status == http.StatusNotFound, nil
		})
		if err != nil {
			t.Errorf("%s may be left (status %d): %v", target, status, err)
		}
	}
}
