// Package promlab gives lab tests a real Prometheus of their own, on loopback. One
// that cannot be had fails the test.
package promlab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// ScrapeInterval is short, so that a rate over two seconds has several samples.
const ScrapeInterval = 250 * time.Millisecond

// Servers listen apart from 127.0.0.1, where other tests take ports all the time.
const host = "127.0.0.25"

var binary = sync.OnceValues(func() (string, error) { return harness.Tool("prometheus") })

// Server lasts as long as the test.
type Server struct {
	// URL is a value for prometheus_url.
	URL  string
	Kill func()

	log string
}

// Exporter serves what metrics returns, in Prometheus' text format, and returns its address as a target.
func Exporter(t testing.TB, metrics func() string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = io.WriteString(w, metrics())
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Start returns a server that has tried to scrape /metrics of each target, given as host:port.
func Start(t testing.TB, targets ...string) *Server {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("cannot start Prometheus: %v", err)
		}
	}
	path, err := binary()
	check(err)
	dir := t.TempDir()
	list, err := json.Marshal(targets)
	check(err)
	config := fmt.Sprintf("scrape_configs: [{job_name: lab, scrape_interval: %s, static_configs: [{targets: %s}]}]\n", ScrapeInterval, list)
	check(os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", host+":0")
	check(err)
	check(listener.Close())
	address := listener.Addr().String()

	log, err := os.Create(filepath.Join(dir, "log"))
	check(err)
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), path, "--web.listen-address", address)
	cmd.Dir = dir
	cmd.Env = []string{}
	cmd.Stdout = log
	cmd.Stderr = log
	check(cmd.Start())
	s := &Server{URL: "http://" + address, log: log.Name()}
	s.Kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(s.Kill)
	check(log.Close())
	s.Await(t, "count(up) or vector(0)", func(scraped float64) bool { return int(scraped) == len(targets) })
	return s
}

// Await returns once the query gives a number that is accepted, and fails the test after a minute.
func (s *Server) Await(t testing.TB, query string, accepted func(float64) bool) {
	t.Helper()
	source := metric.Source{URL: s.URL, Query: query}
	deadline := time.Now().Add(time.Minute)
	for {
		value, err := source.Read(t.Context())
		if err == nil && accepted(value) {
			return
		}
		if time.Now().After(deadline) {
			said, _ := os.ReadFile(s.log)
			t.Fatalf("%s is still %v, with the error %v. Prometheus said:\n%s", query, value, err, said)
		}
		time.Sleep(ScrapeInterval)
	}
}
