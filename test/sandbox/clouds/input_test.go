package clouds

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// quotedLine matches a line of the configuration in a diagnostic.
var quotedLine = regexp.MustCompile(`(?m)^ +\d+: .*$`)

func TestMistakesFailAtPlan(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		valid := f.config
		for says, mistake := range map[string]set{
			"web front": f.block(f.badLabel),
			"app-v9":    f.image("app-v9"),
			"huge":      f.block(set{f.size: "huge"}),
		} {
			f.config = valid
			f.edit(mistake)
			result := f.MustFail(f.Plan())
			message := quotedLine.ReplaceAllString(strings.TrimPrefix(result.Output, result.Stdout), "")
			if !(harness.Result{Output: message}).Says(says) {
				t.Errorf("the error does not name %s: %s", says, result)
			}
			if n := f.sim.Counts().Mutating; n > 0 {
				t.Errorf("a plan with %s asked for %d changes", says, n)
			}
		}
	})
}

func TestSecretsStayOutOfErrorsLogsAndState(t *testing.T) {
	onEachCloud(t, core.Options{}, func(t *testing.T, f *fleet) {
		log := filepath.Join(t.TempDir(), "log")
		f.Setenv("TF_LOG=trace", "TF_LOG_PATH="+log)
		// With no SSH key, Hetzner's reply to a create has a root password.
		created := f.apply(set{"size": 1})

		// The first refusal is waited out, and the second is reported.
		f.sim.Inject(fmt.Sprintf(`times=1 status=429 message="limit for %s reached"`, f.quoted))
		f.sim.Inject(fmt.Sprintf(`mutating status=403 message="the token %s may only read"`, f.quoted))
		f.edit(f.image("app-v2"))
		refused := f.MustFail(f.Apply(), "may only read")

		texts := map[string]string{"the create's output": created.Output, "the error": refused.Output, "the private state": privateState(t, f.StatePath())}
		for _, path := range []string{log, f.StatePath(), f.EventsPath(), f.ProgressPath()} {
			texts[filepath.Base(path)] = string(read(t, path))
		}
		for name, text := range texts {
			if text == "" {
				t.Errorf("%s is empty", name)
			}
			for _, secret := range []string{f.token[:24], f.token[len(f.token)-24:], hetznersim.RootPassword} {
				if at := strings.Index(text, secret); at >= 0 {
					t.Errorf("%s holds a secret: %s", name, text[max(0, at-200):at+len(secret)])
				}
			}
		}
	})
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// privateState returns the provider's own record of the only resource, which the file holds in two layers of base64.
func privateState(t *testing.T, path string) string {
	t.Helper()
	var state struct {
		Resources []struct{ Instances []struct{ Private []byte } }
	}
	var values map[string][]byte
	if err := json.Unmarshal(read(t, path), &state); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(state.Resources[0].Instances[0].Private, &values); err != nil {
		t.Fatal(err)
	}
	return string(bytes.Join(slices.Collect(maps.Values(values)), nil))
}
