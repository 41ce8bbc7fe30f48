package metric_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const secret = "s3cr3t-word"

// outcome is a number, or else the kind of an error and a part of its text.
type outcome struct {
	value float64
	kind  error
	says  string
}

func (want outcome) check(t *testing.T, source metric.Source, env ...string) {
	t.Helper()
	value, err := source.Read(t.Context(), env...)
	if value != want.value || !errors.Is(err, want.kind) || !strings.Contains(fmt.Sprint(err), want.says) {
		t.Errorf("got %v and the error %v, want %+v", value, err, want)
	}
	if said := fmt.Sprint(err, source); strings.Contains(said, secret) {
		t.Errorf("the secret is in %q", said)
	}
}

// lab_test.go has the answers that a real Prometheus can be made to give.
func TestAnswersOfAServer(t *testing.T) {
	t.Parallel()
	vector := func(series string) string {
		return `{"status":"success","data":{"resultType":"vector","result":[` + series + `]}}`
	}
	const one = `{"metric":{},"value":[1.5,"2.5"]}`
	for name, c := range map[string]struct {
		status int
		body   string
		want   outcome
	}{
		"one series":      {200, vector(one), outcome{value: 2.5}},
		"no series":       {200, vector(""), outcome{kind: metric.ErrNoData}},
		"NaN":             {200, vector(`{"value":[1,"NaN"]}`), outcome{kind: metric.ErrNotFinite}},
		"two series":      {200, vector(one + "," + one), outcome{kind: metric.ErrSeveral, says: "2 series"}},
		"a flood":         {200, vector(strings.Repeat(one+",", 40_000) + one), outcome{kind: metric.ErrSeveral, says: "1 MiB"}},
		"a histogram":     {200, vector(`{"histogram":[1,{"count":"3"}]}`), outcome{kind: metric.ErrRejected}},
		"a bad query":     {400, `{"status":"error","error":"1:5: bad, ` + secret + `"}`, outcome{kind: metric.ErrRejected, says: "1:5: bad, ***"}},
		"a slow query":    {503, `{"status":"error","error":"timed out"}`, outcome{kind: metric.ErrUnavailable, says: "timed out"}},
		"a proxy's 400":   {400, "bad request " + secret, outcome{kind: metric.ErrUnavailable, says: "status 400"}},
		"a refused login": {401, "who is " + secret, outcome{kind: metric.ErrUnavailable, says: "check the login"}},
		"a login page":    {200, "<html>" + secret, outcome{kind: metric.ErrUnavailable, says: "base URL"}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}))
			sources := []metric.Source{
				{URL: server.URL, Query: "up", Headers: map[string]string{"Authorization": "Bearer " + secret, "X-Scope-OrgID": "1"}},
				{URL: "http://me:" + secret + "@" + server.Listener.Addr().String(), Query: "up"},
				{URL: server.URL + "/?token=" + secret, Query: "up"},
			}
			for _, source := range sources {
				c.want.check(t, source)
			}
			server.Close()
		})
	}
}

func TestTheRequest(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		requests <- fmt.Sprint(r.Host, " ", r.URL.Path, " ", r.URL.Query(), " ", password)
		<-r.Context().Done()
	}))
	defer server.Close()
	outcome{kind: metric.ErrUnavailable, says: "no answer within 1s"}.check(t, metric.Source{
		URL:     "http://me:" + secret + "@" + server.Listener.Addr().String() + "/prometheus/?dedup=true",
		Query:   "a{b=\"é&c#\"}\r\n+ 1",
		Headers: map[string]string{"Host": "metrics.test"},
		Timeout: time.Second,
	})
	want := "metrics.test /prometheus/api/v1/query map[dedup:[true] query:[a{b=\"é&c#\"}\n+ 1]] " + secret
	if got := <-requests; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPrivateAuthority(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"status":"success","data":{"resultType":"scalar","result":[1,"7"]}}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for caCert, want := range map[string]outcome{
		authority: {value: 7},
		"\ufeff" + strings.ReplaceAll(authority, "\n", "\r\n"): {value: 7},
		"":       {kind: metric.ErrUnavailable, says: "unknown authority"},
		"ca.pem": {kind: metric.ErrUnavailable, says: "ca_cert"},
	} {
		want.check(t, metric.Source{URL: server.URL, Query: "up", CACert: caCert})
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	for run, want := range map[string]outcome{
		`echo "$LOAD"; echo noise >&2`:  {value: 12.5},
		`printf '\357\273\2771e3\r\n'`:  {value: 1000},
		"true":                          {kind: metric.ErrNoData},
		"echo nan":                      {kind: metric.ErrNotFinite},
		"echo 1; echo 2":                {kind: metric.ErrSeveral},
		"echo 1,5":                      {kind: metric.ErrRejected},
		"echo " + secret:                {kind: metric.ErrRejected},
		"echo 3 " + secret + "; exit 4": {kind: metric.ErrUnavailable, says: "exit status 4"},
	} {
		t.Run(run, func(t *testing.T) { want.check(t, metric.Source{Run: run}, "LOAD=12.5") })
	}
}

func TestAlarms(t *testing.T) {
	t.Parallel()
	band := func(run string) metric.Alarm {
		return metric.Alarm{Source: metric.Source{Run: run}, Below: new(-1.0), Above: new(0.05)}
	}
	for name, c := range map[string]struct {
		alarm metric.Alarm
		kind  error
		says  string
	}{
		"a command that succeeds": {alarm: metric.Alarm{Source: metric.Source{Run: "echo 9"}}},
		"a command that fails":    {metric.Alarm{Source: metric.Source{Run: "exit 3"}}, rolling.ErrAlarmFired, "exit status 3"},
		"a command that hangs":    {metric.Alarm{Source: metric.Source{Run: "sleep 60", Timeout: time.Millisecond}}, rolling.ErrPlatform, "did not finish"},
		"at the threshold":        {alarm: band("echo 0.05")},
		"just above":              {band("echo 0.05000001"), rolling.ErrAlarmFired, "0.05000001 is above 0.05"},
		"below":                   {band("echo -2"), rolling.ErrAlarmFired, "-2 is below -1"},
		"NaN":                     {band("echo NaN"), metric.ErrNotFinite, "NaN"},
		"a number that fails":     {band("echo 0; exit 1"), rolling.ErrPlatform, "exit status 1"},
	} {
		if err := c.alarm.Read(t.Context()); !errors.Is(err, c.kind) || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: got %v, want %v with %q", name, err, c.kind, c.says)
		}
	}
}
