package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// execute runs a command in this process. Its output has single spaces between words.
func execute(t *testing.T, line string) (string, error) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(t.Context())
	return strings.Join(strings.Fields(out.String()), " "), err
}

func frozenStore(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../internal/store/published/testdata/format1")); err != nil {
		t.Fatal(err)
	}
	t.Setenv(store.EnvURL, "file://"+filepath.ToSlash(dir))
	t.Setenv(store.EnvSecret, "")
	return dir
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	dir := frozenStore(t)
	t.Setenv(envFleetLockPassword, "")
	for line, says := range map[string]string{
		"controller --ssh-config /nonexistent":                            "no such file",
		"controller --interval 0s":                                        "at least 100ms",
		"controller --fleet-lock a=1":                                     "needs --listen",
		"controller --listen x --fleet-lock a":                            "write it as workers=2",
		"controller --listen x --fleet-lock a=0":                          "1 to 2000 slots",
		"controller --listen x --fleet-lock a_b=1":                        "not a FleetLock group",
		"controller --listen x --fleet-lock a=1 --fleet-lock a=2":         "twice",
		"controller --listen x --fleet-lock-user ops":                     "needs --fleet-lock",
		"controller --listen x --fleet-lock a=1 --fleet-lock-user ops":    "ROLLING_FLEET_LOCK_PASSWORD",
		"controller --listen x --fleet-lock a=1 --fleet-lock-user ops:pw": "no colon",
		"controller --listen 9333":                                        "such as 127.0.0.1:9333",
		"controller --log-format xml":                                     "json or text",
		"controller --log-level loud":                                     "debug, info",
		"controller --ssh-host-keys any":                                  "strict, accept_new or console",
		"controller --ssh-port 0":                                         "from 1 to 65535",
		"controller --ssh-key " + dir + "/none":                           "--ssh-key must name a file",
		"controller --bastion-host-key k":                                 "need --bastion",
		"controller --bastion ops@127.0.0.1:ssh":                          "write it as ops@",
		"controller --kubeconfig " + dir + "/none":                        "--kubeconfig",
		"controller --store consul://127.0.0.1":                           "not a store's URL",
		"controller --store-username ops":                                 "has no login",
		"status --store file://" + filepath.ToSlash(dir) + "/a-typo":      "there is no store at",
		"status web":            `no resource in the store has the name or id "web"`,
		"history web":           "no resource",
		"unlock":                "give one resource",
		"unlock db --id a":      "give one resource",
		"unlock db --group a":   "give one resource",
		"unlock db":             "nobody holds the lease of db",
		"unlock --controller":   "nobody holds the lease",
		"unlock --id a-machine": "holds no slot in the group default",
	} {
		if _, err := execute(t, line); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", line, err, says)
		}
	}
	t.Setenv(store.EnvURL, "")
	if _, err := execute(t, "status"); err == nil || !strings.Contains(err.Error(), "pass --store URL") {
		t.Errorf("with no store, got %v", err)
	}
}

func TestWithNoClusterTheErrorNamesTheFlag(t *testing.T) {
	for _, name := range []string{"KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS", "KUBE_HOST"} {
		t.Setenv(name, "")
	}
	if _, err := new(controllerFlags).cluster(); err == nil || !strings.Contains(err.Error(), "pass --kubeconfig") {
		t.Errorf("got %v", err)
	}
}

func TestEverySSHFlagReachesTheLogin(t *testing.T) {
	const hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKxe9H3Tu/vgikCyTudjdFa0NHEOE5dXsdjvcct2tHBU"
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	t.Setenv("ROLLING_SSH_PASSPHRASE", "phrase")
	t.Setenv("ROLLING_SSH_PASSWORD", "word")
	t.Setenv("ROLLING_SSH_SUDO_PASSWORD", "sudo")
	var f sshFlags
	cmd := &cobra.Command{}
	f.addTo(cmd)
	if err := cmd.ParseFlags([]string{
		"--ssh-config=none",
		"--ssh-user=ops", "--ssh-port=2222", "--ssh-key", file("key"), "--ssh-certificate", file("cert"), "--ssh-sudo=false", "--ssh-known-hosts=known",
		"--ssh-host-keys=console", "--ssh-connect-timeout=3s", "--bastion=jump@[2001:db8::1]:23", "--bastion-key", file("other"), "--bastion-host-key", hostKey,
	}); err != nil {
		t.Fatal(err)
	}
	want := ssh.Config{
		ConfigFile: "none", DirectHint: directHint,
		User: "ops", Port: 2222, Sudo: new(false), SudoPassword: "sudo", KnownHosts: "known", HostKeys: ssh.Console, ConnectTimeout: 3 * time.Second,
		Credentials: ssh.Credentials{PrivateKey: "key", Passphrase: "phrase", Certificate: "cert", Password: "word"},
		Bastion: &ssh.Bastion{
			Address: "2001:db8::1", Port: 23, User: "jump", HostKey: hostKey, Credentials: ssh.Credentials{PrivateKey: "other", Passphrase: "phrase"},
		},
	}
	if got, err := f.config(cmd); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with the bastion %+v, and %v", got, got.Bastion, err)
	}
}

func TestStatusAndHistory(t *testing.T) {
	dir := frozenStore(t)
	for line, says := range map[string]string{
		"status":                       "No controller is running",
		"status db":                    "group db (7abe183c00d7f332880a) Last apply: settled Lease: free",
		"status 7f45d53983238d3cc757":  "HEALTH DETAIL 0 0 192.0.2.14 a1b36143acbe ready up - 1 1 192.0.2.15 498632552f3c ready up -",
		"status db --json":             `"members":[{"slot":"0","name":"db-0","address":"192.0.2.4","revision":"bf20c17dd5e8","state":"ready","health":"up"}`,
		"history":                      "2026-06-01T14:43:08Z t-web.service controller by ops on runner (pid 16820) 1 update: it is not serving",
		"history t-web.service --json": `{"version":1,"resource":"t-web.service","id":"7f45d53983238d3cc757","by":"apply by ops`,
	} {
		if out, err := execute(t, line); err != nil || !strings.Contains(out, says) {
			t.Errorf("%s: got %s and %v, want %s", line, out, err, says)
		}
	}

	if err := os.WriteFile(filepath.Join(dir, "resources", "7abe183c00d7f332880a.json"), []byte(`{"version":99}`), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := execute(t, "status --json")
	var shown overview
	if err == nil || json.Unmarshal([]byte(out), &shown) != nil || len(shown.Resources) != 2 ||
		!strings.Contains(shown.Resources[0].Error, "has format 99") || len(shown.Resources[1].Members) != 2 {
		t.Errorf("with one record of a newer format, got %s and %v", out, err)
	}
}

// wantAnswer runs a command line, and looks for a text in its output or its error.
func wantAnswer(t *testing.T, line, want string) {
	t.Helper()
	if out, err := execute(t, line); !strings.Contains(fmt.Sprint(out, err), want) {
		t.Errorf("%s: got %q and %v, want %q", line, out, err, want)
	}
}

func TestForget(t *testing.T) {
	const group, unit = "7abe183c00d7f332880a", "7f45d53983238d3cc757"
	dir := frozenStore(t)
	s, err := store.OpenExisting(t.Context(), store.Config{URL: os.Getenv(store.EnvURL)})
	if err != nil {
		t.Fatal(err)
	}
	apply, err := published.Begin(t.Context(), s, group, published.RoleApply, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, "forget db", "its lease is held for apply")
	apply.Release(t.Context())
	wantAnswer(t, "forget db", "Removed db")
	if left, _ := filepath.Glob(filepath.Join(dir, "*", group+"*")); len(left) > 0 {
		t.Errorf("the store still has %v", left)
	}

	if err := os.WriteFile(filepath.Join(dir, "resources", unit+".json"), []byte(`{"version":99}`), 0o600); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, "forget "+unit, "has format 99")
	wantAnswer(t, "status "+unit, "has format 99")
}
