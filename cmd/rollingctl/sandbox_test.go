//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

// TestMain lets the test binary stand in for rollingctl, so that signals and
// exit codes are real.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_ROLLINGCTL") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// startSandbox returns once the command has printed its last export.
func startSandbox(t *testing.T, args ...string) (cmd *exec.Cmd, exports map[string]string, stderr *bytes.Buffer) {
	t.Helper()
	cmd = exec.CommandContext(t.Context(), os.Args[0], append([]string{"sandbox"}, args...)...)
	cmd.Env = []string{"RUN_AS_ROLLINGCTL=1"}
	stderr = &bytes.Buffer{}
	cmd.Stderr = stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	exports = map[string]string{}
	for lines := bufio.NewScanner(stdout); exports["SANDBOX_COUNTS_URL"] == ""; {
		if !lines.Scan() {
			t.Fatalf("the sandbox ended early (%v): %s", cmd.Wait(), stderr)
		}
		name, value, _ := strings.Cut(strings.TrimPrefix(lines.Text(), "export "), "=")
		exports[name] = strings.Trim(value, "'")
	}
	return cmd, exports, stderr
}

func TestSandboxStopsCleanly(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			envFile := filepath.Join(t.TempDir(), "sandbox.env")
			cmd, exports, stderr := startSandbox(t, "--env-file", envFile, "--fault", "service=identity status=503")
			if got := exports["SANDBOX_POOL_WEB_NEXT_ID"]; got != sandbox.WebNextPoolID {
				t.Errorf("the id of web-next is %q", got)
			}
			sourced, err := exec.CommandContext(t.Context(), "sh", "-c", `OS_CLOUD=real; . "$0"; printf %s "$OS_CLOUD$OS_AUTH_URL"`, envFile).Output()
			if err != nil || string(sourced) != exports["OS_AUTH_URL"] {
				t.Errorf("sourcing the env file gave %q, %v", sourced, err)
			}
			if status := statusOf(t, exports["OS_AUTH_URL"], ""); status != http.StatusServiceUnavailable {
				t.Errorf("Keystone answered %d despite the fault rule", status)
			}

			if err := cmd.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); err != nil {
				t.Errorf("exit: %v", err)
			}
			if !strings.Contains(stderr.String(), "Requests: 1, of which mutating: 0") {
				t.Errorf("no counts in %q", stderr)
			}
			if _, err := os.Stat(envFile); err == nil {
				t.Error("the env file outlived the sandbox")
			}
		})
	}
}

func TestSandboxOfAnotherCloud(t *testing.T) {
	t.Parallel()
	for cloud, test := range map[string]struct{ endpoint, token, balancers string }{
		"hetzner":      {"HCLOUD_ENDPOINT", "HCLOUD_TOKEN", "/load_balancers/"},
		"digitalocean": {"DIGITALOCEAN_API_URL", "DIGITALOCEAN_TOKEN", "/v2/load_balancers/"},
	} {
		t.Run(cloud, func(t *testing.T) {
			_, exports, _ := startSandbox(t, "--cloud", cloud, "--fault", "service=load_balancers times=1 status=502")
			balancer := exports[test.endpoint] + test.balancers + exports["SANDBOX_POOL_WEB_ID"]
			login := "Bearer " + exports[test.token]
			got := []int{statusOf(t, balancer, login), statusOf(t, balancer, login), statusOf(t, balancer, ""), statusOf(t, exports["SANDBOX_POOL_WEB_URL"], "")}
			want := []int{http.StatusBadGateway, http.StatusOK, http.StatusUnauthorized, http.StatusServiceUnavailable}
			if !slices.Equal(got, want) {
				t.Errorf("the fault, the balancer's record, a request with no token and the empty balancer gave %v, want %v", got, want)
			}
		})
	}
}

func statusOf(t *testing.T, url, authorization string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestPublishedSettingsLogInOverTLS(t *testing.T) {
	dir := t.TempDir()
	yaml := filepath.Join(dir, "clouds.yaml")
	_, exports, _ := startSandbox(t, "--clouds-yaml", yaml, "--tls-ca", filepath.Join(dir, "the ca.pem"))
	withoutCA := maps.Clone(exports)
	delete(withoutCA, "OS_CACERT")

	for name, test := range map[string]struct {
		vars    map[string]string
		trusted bool
	}{
		"clouds.yaml":    {map[string]string{"OS_CLOUD": "sandbox", "OS_CLIENT_CONFIG_FILE": yaml}, true},
		"variables":      {exports, true},
		"without the CA": {withoutCA, false},
	} {
		_, err := auth.Connect(t.Context(), auth.Config{MaxRetries: new(0), Environment: &auth.Environment{Vars: test.vars}}, "test")
		if (err == nil) != test.trusted {
			t.Errorf("logging in with %s: %v", name, err)
		}
	}
}

func TestBadFlags(t *testing.T) {
	dir := t.TempDir()
	precious, fresh := filepath.Join(dir, "clouds.yaml"), filepath.Join(dir, "fresh")
	if err := os.WriteFile(precious, []byte("clouds: {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		want string
		args []string
	}{
		{"unknown command", []string{"extra"}},
		{"rollingctl sandbox --help", []string{"--build-time", "soon"}},
		{"build time must not be negative", []string{"--build-time", "-1s"}},
		{"must be a loopback address", []string{"--listen", "5000"}},
		{"must be 127.N.0.0/16", []string{"--range", "127.0.0.0/16"}},
		{"between 1 and 65535", []string{"--app-port", "70000"}},
		{"needs --quota-instances", []string{"--quota-after-accept"}},
		{"needs --fault-rate", []string{"--fault-seed", "7"}},
		{"between 0 and 1", []string{"--fault-rate", "5"}},
		{"between 0 and 1", []string{"--fault-rate", "NaN"}},
		{"does nothing", []string{"--fault", "method=POST"}},
		{"stauts=500: unknown word", []string{"--fault", "stauts=500"}},
		{"from 400 to 599", []string{"--fault", "status=200"}},
		{"must be one of identity", []string{"--fault", "service=nova drop"}},
		{"missing closing )", []string{"--fault", "path=( drop"}},
		{"not both", []string{"--fault", "status=500 drop"}},
		{"after-effect needs", []string{"--fault", "delay=1s after-effect"}},
		{"message needs status", []string{"--fault", `drop message="no"`}},
		{"text in double quotes", []string{"--fault", "status=500 message=no"}},
		{"only to GET", []string{"--fault", "method=POST empty"}},
		{"cannot go with status", []string{"--fault", "empty status=503"}},
		{"server needs", []string{"--fault", "server=web status=503"}},
		{"a rule for each", []string{"--fault", "kill-guest stick-delete"}},
		{"must be one of ACTIVE", []string{"--fault", "server-status=fine"}},
		{"positive duration", []string{"--fault", "status=503 for=0s"}},
		{"needs --listing-lag", []string{"--lag-only", "ports"}},
		{"cannot lag", []string{"--listing-lag", "1s", "--lag-only", "images"}},
		{"such as 2.60", []string{"--max-microversion", "60"}},
		{"from 2.1 to 2.93", []string{"--max-microversion", "2.94"}},
		{"amphora or ovn", []string{"--load-balancer-provider", "f5"}},
		{"must be one of openstack, digitalocean, hetzner", []string{"--cloud", "aws"}},
		{"--soft-delete means nothing on hetzner", []string{"--cloud", "hetzner", "--soft-delete"}},
		{"--hosts means nothing on digitalocean", []string{"--cloud", "digitalocean", "--hosts", "2"}},
		{"--tag-lag means nothing on hetzner", []string{"--cloud", "hetzner", "--tag-lag", "1s"}},
		{"use --cloud digitalocean or hetzner", []string{"--requests-left", "5"}},
		{"must be 1 or more", []string{"--cloud", "hetzner", "--requests-left", "0"}},
		{"at most 3600", []string{"--cloud", "hetzner", "--requests-left", "3601"}},
		{"must be one of actions", []string{"--cloud", "hetzner", "--fault", "service=compute drop"}},
		{"kill-hypervisor: unknown word", []string{"--cloud", "digitalocean", "--fault", "kill-hypervisor"}},
		{"was not written by a sandbox", []string{"--clouds-yaml", precious}},
		{"was not written by a sandbox", []string{"--env-file", dir}},
		{"another flag already names", []string{"--clouds-yaml", fresh, "--env-file", fresh}},
	} {
		t.Run(test.want, func(t *testing.T) {
			// Cancelled, so that flags wrongly accepted end the command too.
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			root := newRootCommand()
			root.SetArgs(append([]string{"sandbox"}, test.args...))
			if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%q gave %v", test.args, err)
			}
		})
	}
	if content, _ := os.ReadFile(precious); string(content) != "clouds: {}\n" {
		t.Errorf("someone else's file became %q", content)
	}
}
