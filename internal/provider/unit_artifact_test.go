package provider

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
)

const programPath = "/opt/app/server"

// program is just too large to be held in memory.
func program(version string) string {
	return strings.Repeat(version+"\x00\xff\n", systemd.MaxFileSize/4)
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func build(t *testing.T, version string) {
	t.Helper()
	noError(t, os.WriteFile("server", []byte(program(version)), 0o644)) //nolint:gosec // A source that everyone may read.
}

// shipping is a unit that runs the file.
func shipping(file, more arguments) arguments {
	unit := arguments{
		"content": "[Service]\nExecStart=" + programPath + "\n",
		"file":    []arguments{merged(arguments{"path": programPath}, file)},
	}
	return merged(unit, more)
}

var fromSource = arguments{"source": "server"}

func (h hosts) wantOutputOn(i int, script, want string) {
	h.t.Helper()
	if got := h.all[i].Sh(script); got != want {
		h.t.Fatalf("on host %d, %s prints %q, want %q", i, script, got, want)
	}
}

func (h hosts) wantProgram(i int, version string) {
	h.t.Helper()
	h.wantOutputOn(i, "sha256sum <"+programPath, digestOf(program(version))+"  -")
}

// wantArtifacts checks which versions a host keeps.
func (h hosts) wantArtifacts(i int, versions ...string) {
	h.t.Helper()
	var digests []string
	for _, version := range versions {
		digests = append(digests, digestOf(program(version)))
	}
	slices.Sort(digests)
	h.wantOutputOn(i, "ls /var/lib/rolling/artifacts 2>/dev/null || :", strings.Join(digests, "\n"))
}

// replaceTool puts a script in front of a program. The script finds the program as $real.
func (h hosts) replaceTool(i int, name, script string) {
	h.t.Helper()
	h.all[i].Sh(fmt.Sprintf("cat >\"$FAKE_ROOT/bin/%s\" <<'END'\n#!/bin/sh\nreal=$FAKE_ROOT/tools/%[1]s\n%s\nEND\n"+
		"chmod 700 \"$FAKE_ROOT/bin/%[1]s\"", name, script))
}

// countBytes makes a host count the bytes of artifacts that it receives.
func (h hosts) countBytes(i int) {
	h.all[i].Sh(": >/var/received")
	h.replaceTool(i, "cat", `for partial in /var/lib/rolling/artifacts/*/partial; do
	if [ "$partial" -ef /dev/stdout ]; then exec tee -a /var/received; fi
done
exec "$real" "$@"`)
}

func (h hosts) wantReceived(bytes int) {
	h.t.Helper()
	h.wantOutputOn(0, "wc -c </var/received; : >/var/received", fmt.Sprint(bytes))
}

func TestALargeSourceIsSentOnce(t *testing.T) {
	h := newHosts(t, 1)
	size := len(program("v1"))
	h.countBytes(0)
	build(t, "v1")
	c := h.create(shipping(fromSource, arguments{"prepare": "echo ran >>/var/prepared\r\n"}), 0)
	h.wantProgram(0, "v1")
	h.wantReceived(size)
	h.wantOutputOn(0, "stat -c %a "+programPath+"; cat /var/prepared", "755\nran")
	if stored := len(c.state.String()) + len(c.private); stored > size/20 {
		t.Errorf("the state has %d bytes", stored)
	}

	// Another mode needs another copy, which must leave the previous revision's copy as it is.
	config := c.config(h.webUnit(shipping(merged(fromSource, arguments{"mode": "0750"}), nil), 0))
	c.must(c.apply(config))
	h.wantReceived(0)
	h.wantOutputOn(0, "find /var/lib/rolling/units/*/files-* -name server -printf '%m\\n' | sort", "750\n755")

	h.replaceTool(0, "cmp", `[ "$2" != `+programPath+` ] || echo read >>/var/received; exec "$real" "$@"`)
	c.refresh()
	c.planNothing(config)
	h.wantReceived(0)

	// An edit shows although it keeps the size and the time of modification.
	h.all[0].Sh("cp -p " + programPath + " /var/old; printf x 1<>" + programPath + "; touch -r /var/old " + programPath)
	h.all[0].Sh(`rm "$FAKE_ROOT/bin/cmp"`)
	c.refresh()
	c.must(c.apply(config))
	h.wantProgram(0, "v1")
	h.wantReceived(0)

	// From here on the host computes digests with OpenSSL, where the machine has that.
	if openssl, err := exec.LookPath("openssl"); err == nil {
		h.all[0].Sh("ln -s " + openssl + ` "$FAKE_ROOT/tools/openssl"`)
	}
	// An interrupted transfer is continued. A start that is damaged is sent again.
	for _, next := range []struct {
		version, start string
		received       int
	}{{"v2", "v2", size - 2}, {"v3", "xx", 2*size - 2}} {
		build(t, next.version)
		h.all[0].Sh(fmt.Sprintf("cd /var/lib/rolling/artifacts; mkdir %s; printf %s >%[1]s/partial", digestOf(program(next.version)), next.start))
		c.must(c.apply(config))
		h.wantProgram(0, next.version)
		h.wantReceived(next.received)
	}
	h.wantArtifacts(0, "v2", "v3")

	imported := h.client()
	wantSaid(t, imported.must(imported.importBy("web.service/"+h.id(0), nil))+imported.planNothing(imported.generated(nil)), programPath)
}

func TestAFailedProgramIsUndoneAndAnEarlierProgramComesFromAPeer(t *testing.T) {
	h := newHosts(t, 3)
	build(t, "v1")
	c := h.create(shipping(fromSource, nil), 0, 1)
	build(t, "v2")
	check := arguments{"run": "grep -q ^v1 " + programPath, "on": "member"}
	failing := arguments{"health": merged(commandCheck, arguments{"command": check, "timeout": "1s"})}
	wantSaid(t, c.apply(c.config(h.webUnit(shipping(fromSource, failing), 0, 1))), "ERROR")
	h.wantProgram(0, "v1")
	h.wantProgram(1, "v1")

	// The new host is beyond the limit, so it gets the last good revision, whose source has gone.
	c.refresh()
	c.must(c.apply(c.config(h.webUnit(shipping(fromSource, arguments{"rollout": arguments{"update_limit": "0"}}), 0, 1, 2))))
	h.wantProgram(2, "v1")

	c.must(c.apply(c.config(h.webUnit(shipping(fromSource, nil), 0))))
	h.wantProgram(0, "v2")
	h.wantArtifacts(1)
	h.wantArtifacts(2)
}

func TestStagingFailsBeforeAnythingStops(t *testing.T) {
	curl, err := exec.LookPath("curl")
	noError(t, err)
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2" {
			http.NotFound(w, r)
			return
		}
		downloads.Add(1)
		_, _ = fmt.Fprint(w, program("v2"))
	}))
	defer server.Close()
	fromURL := func(path, version string) arguments {
		return arguments{"url": server.URL + path + "?token=top-secret", "sha256": strings.ToUpper(digestOf(program(version))) + "\r\n"}
	}
	h := newHosts(t, 2)
	build(t, "v1")
	c := h.create(shipping(fromSource, nil), 0, 1)
	build(t, "v2")
	refused := func(file, more arguments, words ...string) {
		t.Helper()
		said := c.apply(c.config(h.webUnit(shipping(file, more), 0, 1)))
		wantSaid(t, said, append(words, "ERROR", "Nothing was stopped")...)
		if strings.Contains(said, "top-secret") {
			t.Errorf("the error has the URL's query: %s", said)
		}
	}

	refused(fromURL("/v2", "v2"), nil, "no curl")
	for _, host := range h.all {
		host.Sh("ln -s " + curl + ` "$FAKE_ROOT/tools/curl"`)
	}
	// Only the last host lacks room: it has 2 MiB.
	h.replaceTool(1, "stat", `case $2 in '%i %S'*) echo 1 1024 2048 9999 ;; '%S'*) echo 1024 2048 9999 ;; *) exec "$real" "$@" ;; esac`)
	refused(fromSource, nil, "no room for", "2 MiB free")
	refused(fromURL("/v2", "v2"), nil, "no room for it")
	h.all[1].Sh(`rm "$FAKE_ROOT/bin/stat"`)
	refused(fromURL("/v2", "v3"), nil, "has the SHA-256 digest "+digestOf(program("v2")))
	refused(fromURL("/gone", "v4"), nil, "404")
	refused(fromSource, arguments{"prepare": "echo no such user; false\ntrue"}, "prepare", "no such user")
	refused(merged(fromSource, arguments{"validate": "! grep -q ^v2 %s"}), nil, "validating")
	for i, host := range h.all {
		h.wantProgram(i, "v1")
		if history := host.History(); len(history) != 1 {
			t.Errorf("host %d has had %q", i, history)
		}
	}

	downloads.Store(0)
	h.all[0].Sh("rm -r /var/lib/rolling/artifacts/" + digestOf(program("v2")))
	c.must(c.apply(c.config(h.webUnit(shipping(fromURL("/v2", "v2"), nil), 0, 1))))
	h.wantProgram(0, "v2")
	if n := downloads.Load(); n != 1 {
		t.Errorf("%d downloads, want one for the host that lacked the file", n)
	}
	// The same content from another origin is the same revision.
	c.must(c.apply(c.config(h.webUnit(shipping(fromSource, nil), 0, 1))))
	if history := h.all[0].History(); len(history) != 2 {
		t.Errorf("the host has had %q", history)
	}
}

func TestAPlanRefusesABadOrigin(t *testing.T) {
	h := newHosts(t, 0)
	build(t, "v1")
	noError(t, os.WriteFile("huge", nil, 0o600))
	noError(t, os.Truncate("huge", systemd.MaxArtifactSize+1))
	digest := digestOf(program("v2"))
	for says, file := range map[string]arguments{
		"the limit for a file is 1 GiB":                     {"source": "huge"},
		"has the SHA-256 digest " + digestOf(program("v1")): {"source": "server", "sha256": digest},
		"It needs sha256":                                   {"url": "https://example.test/a"},
		"is not a SHA-256 digest":                           {"url": "https://example.test/a", "sha256": "abc"},
		"not an http or https URL":                          {"url": "file:///etc/shadow", "sha256": digest},
		"percent-encoding":                                  {"url": "https://example.test/a\"b", "sha256": digest},
		"~/.netrc":                                          {"url": "https://me:pw@example.test/a", "sha256": digest}, //nolint:gosec // The login guards nothing.
		"the block has neither":                             {"content": "a", "sha256": digest},
		"Set only one of":                                   {"url": "https://example.test/a", "source": "server", "sha256": digest},
	} {
		c := h.client()
		_, said := c.plan(c.config(h.webUnit(shipping(file, nil))))
		wantSaid(t, said, "ERROR", says)
	}
}

func TestAGroupTakesAURLAndRefusesALargeSource(t *testing.T) {
	isolate(t)
	build(t, "v1")
	read := func(file arguments) (diags diag.Diagnostics) {
		blocks := []arguments{shipping(file, arguments{"name": "web.service"})}
		readGroupUnits(rootValue(buildValue(groupUnitBlock().Type().TerraformType(t.Context()), blocks), &diags), validating)
		return diags
	}
	wantSaid(t, fmt.Sprint(read(fromSource)), "the limit for a source in a group")
	if diags := read(arguments{"url": "https://example.test/a", "sha256": digestOf("a")}); diags.HasError() {
		t.Error(diags)
	}
}

func TestADownloadOverHTTPSNeedsACertificateThatTheHostTrusts(t *testing.T) {
	curl, err := exec.LookPath("curl")
	noError(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, program("v1"))
	}))
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	defer server.Close()
	h := newHosts(t, 1)
	h.all[0].Sh("ln -s " + curl + ` "$FAKE_ROOT/tools/curl"`)
	c := h.client()
	config := c.config(h.webUnit(shipping(arguments{"url": server.URL + "/v1", "sha256": digestOf(program("v1"))}, nil), 0))
	wantSaid(t, c.apply(config), "ERROR", "curl: (60)")

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	h.all[0].Sh(`printf %s '` + string(certificate) + `' >"$FAKE_ROOT/ca.pem"`)
	h.replaceTool(0, "curl", `CURL_CA_BUNDLE="$FAKE_ROOT/ca.pem" exec "$real" "$@"`)
	c.must(c.apply(config))
	h.wantProgram(0, "v1")
}
