package harness_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/harness"
)

// makeInstall runs make install for a new home directory, which it returns.
func makeInstall(t *testing.T) string {
	t.Helper()
	root, err := harness.Root()
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	install := exec.CommandContext(t.Context(), "make", "-C", root, "install", "ADDRESS="+harness.Address())
	install.Env = append(os.Environ(), "HOME="+home, "MAKEFLAGS=")
	// Go's caches and settings would otherwise move with HOME.
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		value, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		install.Env = append(install.Env, name+"="+strings.TrimSpace(string(value)))
	}
	if config, err := os.UserConfigDir(); err == nil {
		install.Env = append(install.Env, "XDG_CONFIG_HOME="+config)
	}
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("make install: %v\n%s", err, output)
	}
	return home
}

func TestMakeInstallLetsInitWorkOffline(t *testing.T) {
	home := makeInstall(t)
	harness.EachCLI(t, func(t *testing.T, cli harness.CLI) {
		// With no CLI configuration, as a user has, nothing else would stop a
		// call to a registry or show that there was one.
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			t.Errorf("%s tried to reach %s", cli.Name, r.Host)
			w.WriteHeader(http.StatusForbidden)
		}))
		defer proxy.Close()

		tf := harness.New(t, cli, "HOME="+home, "TF_CLI_CONFIG_FILE=", "TF_DISABLE_PLUGIN_TLS=",
			"HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
		tf.Write(`provider "rolling" {}`)
		tf.MustSucceed(tf.Run("init"), "Installed "+harness.Address())
		tf.MustSucceed(tf.Run("providers", "schema", "-json"), `"rolling_group"`)
	})
}
