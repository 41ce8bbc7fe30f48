//go:build samples

package oceanspec

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestBreachesAreFound(t *testing.T) {
	t.Parallel()
	const refusal = `{"id": "bad_request", "message": "no"}`
	for _, c := range []struct {
		request, body string
		status        int
		reply, says   string
	}{
		{"POST /v2/tags", `{"name": "a"}`, 201, `{"tag": {"name": "a"}}`, ""},
		{"POST /v2/tags", `{"name": "a=b"}`, 201, `{"tag": {"name": "a"}}`, "regular expression"},
		{"POST /v2/tags", `{"name": "a"}`, 200, `{"tag": {"name": "a"}}`, "status 200"},
		{"POST /v2/tags", `{"name": "a"}`, 201, `{"tag": {"nmae": "a"}}`, "/tag/nmae"},
		{"POST /v2/droplets", `{"name": "a", "size": "s", "image": 1, "userdata": ""}`, 400, refusal, "/userdata"},
		{"POST /v2/droplets", `{"name": "a", "image": 1}`, 400, refusal, "size"},
		{"GET /v2/droplets/1", "", 200, `{"droplet": {"id": 1}}`, "missing"},
		{"GET /v2/droplets/1", "", 404, `{"message": "no"}`, "missing"},
		{"GET /v2/droplets?per_page=500", "", 400, refusal, "per_page"},
		{"GET /v2/volumes?tag_name=a", "", 400, refusal, "tag_name"},
		{"GET /v2/servers", "", 404, refusal, "no matching operation"},
	} {
		auditor, err := New()
		if err != nil {
			t.Fatal(err)
		}
		method, path, _ := strings.Cut(c.request, " ")
		r := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(c.body))
		r.Header.Set("Content-Type", "application/json")
		auditor.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.reply))
		})).ServeHTTP(httptest.NewRecorder(), r)
		if breach := breachOf(auditor); (breach == "") != (c.says == "") || !strings.Contains(breach, c.says) {
			t.Errorf("%s %s, answered with %d %s: got %q, want %q", c.request, c.body, c.status, c.reply, breach, c.says)
		}
	}
}

func breachOf(auditor *Auditor) (breach string) {
	defer func() { breach, _ = recover().(string) }()
	auditor.Finish()
	return ""
}
