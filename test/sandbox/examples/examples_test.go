// Package examples_test holds examples/ to the provider as it is.
package examples_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// applied are the examples that have a test of their own.
var applied = []string{"examples/web-tier", "examples/cluster", "examples/testing", "examples/autoscaling", "examples/digitalocean"}

// open copies an example. One CLI is enough, as the examples are under test and not the provider.
func open(t *testing.T, example string, env ...string) *harness.Fixture {
	t.Helper()
	tf := harness.New(t, harness.CLIs(t)[0], env...)
	tf.Copy(example, ".")
	return tf
}

func startSandbox(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	cloud, err := sandbox.Start(sandbox.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	return cloud
}

// roll applies the second release, and checks the budget and the outcome.
func roll(t *testing.T, tf *harness.Fixture, cloud *sandbox.Sandbox, size, floor, ceiling int) {
	t.Helper()
	cloud.ResetExtremes()
	tf.Setenv("TF_VAR_image=app-v2")
	tf.MustApply()
	if fewest, most := cloud.Extremes(); fewest < floor || most > ceiling {
		t.Errorf("as few as %d served and as many as %d existed; want %d and %d", fewest, most, floor, ceiling)
	}
	servers := cloud.Servers()
	if len(servers) != size || slices.ContainsFunc(servers, func(s sandbox.Server) bool { return s.Image != "app-v2" || !s.Serving }) {
		t.Errorf("want %d servers that serve app-v2, got %+v", size, servers)
	}
	tf.MustPlanNothing()
}

func TestWebTier(t *testing.T) {
	t.Parallel()
	cloud := startSandbox(t)
	tf := open(t, "examples/web-tier", cloud.Env()...)
	tf.Setenv("TF_VAR_pool_id="+sandbox.WebPoolID, `TF_VAR_timing={drain="0s", interval="50ms", min_healthy="100ms"}`)
	tf.MustSucceed(tf.Run("get"))
	tf.MustApply()

	roll(t, tf, cloud, 4, 4, 5)
	if entries := cloud.PoolMembers("web"); len(entries) != 4 {
		t.Errorf("the pool has %+v, want 4 members", entries)
	}

	tf.MustDestroy()
	if left := len(cloud.Servers()) + len(cloud.Ports()) + len(cloud.PoolMembers("web")); left > 0 {
		t.Errorf("destroy left %d objects", left)
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cloud := startSandbox(t)
	addresses := []string{cloud.FreeAddress("private"), cloud.FreeAddress("private"), cloud.FreeAddress("private")}
	list, err := json.Marshal(addresses)
	if err != nil {
		t.Fatal(err)
	}
	tf := open(t, "examples/cluster", cloud.Env()...)
	tf.Setenv("TF_VAR_addresses="+string(list), "TF_VAR_min_healthy_time=100ms")
	tf.MustApply()
	identities := func() (lines []string) {
		for _, s := range cloud.Servers() {
			lines = append(lines, fmt.Sprint(s.Name, s.Addresses, s.Zone, s.Volumes))
		}
		slices.Sort(lines)
		return lines
	}
	before := identities()

	roll(t, tf, cloud, 3, 2, 3)
	if after := identities(); !slices.Equal(after, before) {
		t.Errorf("the members were %q, and are %q", before, after)
	}
	for slot, address := range addresses {
		if got := tf.State().Members[fmt.Sprint(slot)].Address; got != address {
			t.Errorf("slot %d has the address %s, want %s", slot, got, address)
		}
	}
	if log, err := os.ReadFile(filepath.Join(tf.Dir, "stopped.log")); string(log) != "db-0\ndb-1\ndb-2\n" {
		t.Errorf("the hook wrote %q (%v), want each member in turn", log, err)
	}

	tf.MustSucceed(tf.Destroy(), "Data volumes were kept")
	if left, volumes := len(cloud.Servers())+len(cloud.Ports()), len(cloud.Volumes()); left > 0 || volumes != 3 {
		t.Errorf("destroy left %d servers and ports and %d volumes, want 0 and 3", left, volumes)
	}
}

func TestTheOthersAreValid(t *testing.T) {
	t.Parallel()
	for _, example := range otherExamples(t) {
		t.Run(example, func(t *testing.T) {
			tf := open(t, example)
			// The fragments for the reference pages leave out the provider's source.
			if _, err := os.Stat(filepath.Join(tf.Dir, "source.tf")); err != nil && example != "examples/provider" {
				tf.WriteFile("source.tf", fmt.Sprintf("terraform {\n  required_providers {\n    rolling = { source = %q }\n  }\n}\n", harness.Address()))
			}
			// These two import the same resource, so no module could hold both. TestAConfigurationIsGenerated uses them.
			for _, name := range []string{"import-by-string-id.tf", "import-by-identity.tf"} {
				if err := os.RemoveAll(filepath.Join(tf.Dir, name)); err != nil {
					t.Fatal(err)
				}
			}
			tf.MustSucceed(tf.Run("validate"))
		})
	}
}

// otherExamples lists the directories that hold a configuration which no test applies.
func otherExamples(t *testing.T) []string {
	t.Helper()
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	var dirs []string
	err = fs.WalkDir(os.DirFS(root), "examples", func(name string, _ fs.DirEntry, err error) error {
		if slices.Contains(applied, name) {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, ".tf") && !slices.Contains(dirs, path.Dir(name)) {
			dirs = append(dirs, path.Dir(name))
		}
		return err
	})
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found the examples %q: %v", dirs, err)
	}
	return dirs
}
