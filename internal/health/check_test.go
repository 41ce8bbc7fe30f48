package health_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	secret = "hunter2"
	ample  = time.Minute
)

var local = command.Facts{Address: "127.0.0.1"}

func app(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/sick":
		http.Error(w, secret, http.StatusServiceUnavailable)
	case "/moved":
		http.Redirect(w, r, "/", http.StatusFound)
	case "/hang":
		<-r.Context().Done()
	case "/drop":
		panic(http.ErrAbortHandler)
	default:
		_, _ = fmt.Fprintf(w, "ok host=%s token=%s query=%s", r.Host, r.Header.Get("X-Token"), r.URL.RawQuery) //nolint:gosec // No browser reads it.
	}
}

func serve(t *testing.T, start func(*httptest.Server)) (*httptest.Server, int) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(app))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().(*net.TCPAddr).Port
}

// expect wants Up if detail is empty, and otherwise Down with that detail.
func expect(t *testing.T, got rolling.Reading, detail string) {
	t.Helper()
	want := rolling.Up
	if detail != "" {
		want = rolling.Down
	}
	if got.Health != want || !strings.Contains(got.Detail, detail) || strings.Contains(got.Detail, secret) {
		t.Errorf("got %+v; want %s with %q and no secret", got, want, detail)
	}
}

func TestHTTP(t *testing.T) {
	_, plainPort := serve(t, (*httptest.Server).Start)
	tlsServer, tlsPort := serve(t, (*httptest.Server).StartTLS)
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tlsServer.Certificate().Raw}))
	token := map[string]string{"X-Token": secret}
	host := func(name string) map[string]string { return map[string]string{"Host": name} }

	for name, c := range map[string]struct {
		check  health.HTTP
		detail string
	}{
		"a good status":              {health.HTTP{}, ""},
		"a bad status":               {health.HTTP{Path: "/sick?key=" + secret, Headers: token}, "/sick: status 503"},
		"a status that is listed":    {health.HTTP{Path: "/sick", Status: [][2]int{{200, 200}, {503, 503}}}, ""},
		"a redirect is not followed": {health.HTTP{Path: "/moved"}, "status 302"},
		"a body that matches":        {health.HTTP{Body: "^ok "}, ""},
		"a body that does not":       {health.HTTP{Body: "^" + secret, Headers: token}, "does not match"},
		"headers and query are sent": {health.HTTP{Path: "/?a=b", Headers: token, Body: "token=" + secret + " query=a=b$"}, ""},
		"a Host header":              {health.HTTP{Headers: host("web.test"), Body: "host=web.test "}, ""},
		"no answer":                  {health.HTTP{Path: "/hang?key=" + secret, Timeout: 20 * time.Millisecond}, "no answer within 20ms"},
		"a dropped connection":       {health.HTTP{Path: "/drop?key=" + secret}, "/drop: "},

		"TLS with its CA":            {health.HTTP{Scheme: "https", CACert: ca}, ""},
		"TLS with a BOM in the CA":   {health.HTTP{Scheme: "https", CACert: "\ufeff" + ca}, ""},
		"TLS with an unknown CA":     {health.HTTP{Scheme: "https"}, "certificate"},
		"TLS, unverified":            {health.HTTP{Scheme: "https", Insecure: true}, ""},
		"Host names the certificate": {health.HTTP{Scheme: "https", CACert: ca, Headers: host(tlsServer.Certificate().DNSNames[0])}, ""},
		"Host names another":         {health.HTTP{Scheme: "https", CACert: ca, Headers: host("other.test")}, "not other.test"},
	} {
		t.Run(name, func(t *testing.T) {
			h := c.check
			if h.Port = tlsPort; h.Scheme == "" {
				h.Scheme, h.Port = "http", plainPort
			}
			if h.Status == nil {
				h.Status = [][2]int{{200, 299}}
			}
			if h.Timeout == 0 {
				h.Timeout = ample
			}
			expect(t, health.Check{HTTP: &h}.Probe(t.Context(), command.Target{Facts: local}), c.detail)
		})
	}
}

// answeredConn has its answer ready before any request, and takes the request all the same.
type answeredConn struct {
	net.Conn
	answer io.Reader
}

func (c answeredConn) Read(buffer []byte) (int, error) { return c.answer.Read(buffer) }
func (answeredConn) Write(data []byte) (int, error)    { return len(data), nil }
func (answeredConn) Close() error                      { return nil }

func TestAnAnswerThatComesBeforeTheRequestCounts(t *testing.T) {
	check := health.Check{HTTP: &health.HTTP{Scheme: "http", Port: 80, Status: [][2]int{{200, 200}}, Timeout: ample, ViaBastion: true}}
	for status, detail := range map[string]string{"200 OK": "", "403 Forbidden": "status 403"} {
		member := command.Target{Facts: local, Bastion: func(context.Context, string, string) (net.Conn, error) {
			return answeredConn{answer: strings.NewReader("HTTP/1.0 " + status + "\r\n\r\n")}, nil
		}}
		// Which of the transport's goroutines runs first differs from probe to probe.
		for range 2000 {
			expect(t, check.Probe(t.Context(), member), detail)
		}
	}
}

func TestProbe(t *testing.T) {
	_, port := serve(t, (*httptest.Server).Start)
	tcp := &health.TCP{Port: port, Timeout: ample}
	run := func(script string) *health.Command { return &health.Command{Run: script, Timeout: ample} }
	// The server listens on 127.0.0.1 alone.
	const deaf = "127.0.0.2"

	for name, c := range map[string]struct {
		check          health.Check
		member         command.Facts
		detail, output string
	}{
		"no check":                    {},
		"an open port":                {check: health.Check{TCP: tcp}, member: local},
		"a closed port":               {check: health.Check{TCP: tcp}, member: command.Facts{Address: deaf}, detail: "connection refused"},
		"the floating IP comes first": {check: health.Check{TCP: tcp}, member: command.Facts{Address: deaf, FloatingIP: "127.0.0.1"}},
		"no address is not localhost": {check: health.Check{TCP: tcp}, detail: "it has no address"},
		"a command gets the facts":    {check: health.Check{Command: run(`test "$ROLLING_ADDRESS" = 127.0.0.1`)}, member: local},
		"every check must pass":       {check: health.Check{TCP: tcp, Command: run("exit 3")}, member: local, detail: "exit status 3"},
		"output is kept apart":        {check: health.Check{Command: run("echo " + secret + "; false")}, detail: "exit status 1", output: secret},
	} {
		t.Run(name, func(t *testing.T) {
			got := c.check.Probe(t.Context(), command.Target{Facts: c.member})
			expect(t, got, c.detail)
			if got.Output != c.output {
				t.Errorf("got the output %q, want %q", got.Output, c.output)
			}
		})
	}
}

func TestPublic(t *testing.T) {
	plain := health.Check{HTTP: &health.HTTP{Port: 80, Path: "/healthz"}, TCP: &health.TCP{Port: 22}, LoadBalancer: true}
	portOnly := health.Check{TCP: &health.TCP{Port: 80}}
	for name, c := range map[string]struct{ check, want health.Check }{
		"a plain check stands":    {plain, plain},
		"no command, nor console": {health.Check{Command: &health.Command{Run: secret}, Console: secret}, health.Check{}},
		"headers":                 {health.Check{HTTP: &health.HTTP{Port: 80, Headers: map[string]string{"X-Token": secret}}}, portOnly},
		"a query":                 {health.Check{HTTP: &health.HTTP{Port: 80, Path: "/?key=" + secret}}, portOnly},
		"a CA":                    {health.Check{HTTP: &health.HTTP{Port: 80, CACert: "PEM"}}, portOnly},
		"too long for a mark":     {health.Check{HTTP: &health.HTTP{Port: 80, Body: strings.Repeat("x", 300)}}, portOnly},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.check.Public(); !reflect.DeepEqual(got, c.want) {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestParseStatus(t *testing.T) {
	for text, want := range map[string][][2]int{
		"204":            {{204, 204}},
		"200-299, 401":   {{200, 299}, {401, 401}},
		"100 - 599":      {{100, 599}},
		"":               nil,
		"2xx":            nil,
		"200,":           nil,
		"99":             nil,
		"600":            nil,
		"299-200":        nil,
		"200-299-399":    nil,
		"200 or perhaps": nil,
	} {
		t.Run(text, func(t *testing.T) {
			if got, err := health.ParseStatus(text); !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		})
	}
}
