package main

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestIdealSchedule(t *testing.T) {
	for _, test := range []struct {
		name     string
		boots    []time.Duration
		lockstep bool
		want     time.Duration
	}{
		{"even waves", []time.Duration{10, 10, 10, 10}, false, 26},
		{"a last wave that is not full", []time.Duration{10, 10, 10}, true, 26},
		{"quick members pass a slow one", []time.Duration{9, 1, 1, 1}, false, 12},
		{"a batch waits for its slowest", []time.Duration{9, 1, 1, 1}, true, 16},
	} {
		if got := (timetable{boots: test.boots, start: 1, soak: 2, lockstep: test.lockstep}).ideal(2); got != test.want {
			t.Errorf("%s: got %d, want %d", test.name, got, test.want)
		}
	}
}

func TestOnlyAProjectsOwnRequestsCount(t *testing.T) {
	const id = "24f30f1f-957a-4c0f-a384-48462cd402e6"
	s := newSample()
	s.countLogged(`
INFO nova [None req-1 user mine - - default default] 127.0.0.1 "GET /v2.1/servers/`+id+` HTTP/1.1" status: 404
INFO nova [None req-2 user theirs - - default default] 127.0.0.1 "GET /v2.1/servers HTTP/1.1" status: 200
INFO nova [None req-3 user mine - - default default] a line that is no request
INFO neutron [req-1 req-4 user mine - - default default] 127.0.0.1 "PUT /v2.0/ports/`+id+` HTTP/1.1" status: 200
INFO neutron [None req-5 user mine - - default default] 127.0.0.1 "GET /v2.0/ports?name=a HTTP/1.1" status: 200
`, "mine")
	if want := map[string]int{"GET /v2.1/servers/ID": 1, "GET /v2.0/ports": 1}; !maps.Equal(s.Requests, want) || s.Figures[requests] != 2 {
		t.Errorf("got %v, %v in all; want %v", s.Requests, s.Figures[requests], want)
	}
}

func TestWatchSeesAnOutageAfterTheCommandHasEnded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "v1") }))
	defer server.Close()
	// More rounds than watch and await each make at their start.
	outage := make(chan struct{}, 4)
	p := prober{size: 1, timeout: hostTimeout, port: server.Listener.Addr().(*net.TCPAddr).Port, addresses: func() ([]string, error) {
		select {
		case outage <- struct{}{}:
			return nil, nil
		default:
			return []string{"127.0.0.1"}, nil
		}
	}}
	s := newSample()
	if err := p.watch(t.Context(), "v1", s, func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	if s.Figures[fewest] != 0 || s.Serving[len(s.Serving)-1].Members != 1 {
		t.Errorf("got the figures %v and the timeline %v; want an outage, and its end", s.Figures, s.Serving)
	}
}

func TestSavedResultsPrintAndDraw(t *testing.T) {
	r := &row{Name: "server-roll", Work: "a < b"}
	for name, walls := range map[string][]float64{ours: {30, 10, 20}, "Heat & co": {90, 70}} {
		into := r.add(name, "")
		for _, took := range walls {
			into.Samples = append(into.Samples, &sample{Figures: map[figure]float64{wall: took, fewest: 1, requests: 7}, Serving: []point{{0, 2}, {5, 1}, {took, 2}}})
		}
	}
	slices.SortFunc(r.Series, func(a, b *series) int { return strings.Compare(a.Name, b.Name) })
	r.want("lead", ratio(wall, r.Series[0], r.Series[1]), atLeast, 4)
	r.want("lead", ratio(wall, r.Series[0], r.Series[1]), over, 4)

	dir := t.TempDir()
	saved, svg := filepath.Join(dir, "results.json"), filepath.Join(dir, "serving.svg")
	var all results
	for _, err := range []error{(&results{Rows: []*row{r}}).save(saved), all.load(saved), all.draw(svg)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var report strings.Builder
	all.print(&report)
	for _, want := range []string{"met     lead: 4 (target: at least 4)", "MISSED  lead: 4 (target: over 4)"} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &report)
		}
	}

	text, err := os.ReadFile(svg)
	if err != nil {
		t.Fatal(err)
	}
	var drawn struct {
		Labels []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(text, &drawn); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{ours, "Heat & co", "fewest serving: 1 · 20 s · 7 requests"} {
		if !slices.Contains(drawn.Labels, want) {
			t.Errorf("the chart's labels %q lack %q", drawn.Labels, want)
		}
	}
}

func TestANarrowMissIsNotRoundedAway(t *testing.T) {
	got := target{What: "lead", Value: 0.997, Relation: atLeast, Bound: 1}.String()
	if want := "MISSED  lead: 0.997 (target: at least 1)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
