// Package incuslab gives lab tests a project of their own on a real Incus. It
// needs root, and a lab that cannot be had fails the test.
//
// The package shares no code with the provider's client, so what it reports
// does not depend on the code under test.
package incuslab

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// What the lab starts with.
const (
	Image   = "lab"
	Network = "lab0"
	Pool    = "default"
	// User is the guests' login, which has sudo.
	User = "debian"
)

// An install downloads a whole system.
const labTimeout = 20 * time.Minute

// Lab is a running lab, and the way to log in to it.
type Lab struct {
	// Address is the API's URL.
	Address string
	// These are the paths of PEM files.
	ClientCertificate, ClientKey, ServerCertificate string

	transport *http.Transport
}

// Project is one test's part of the lab. Whatever it holds after a destroy is a leak.
type Project struct {
	*Lab
	Name string

	t testing.TB
}

var shared = sync.OnceValues(start)

func start() (*Lab, error) {
	if _, err := control("up"); err != nil {
		return nil, err
	}
	env, err := control("env")
	if err != nil {
		return nil, err
	}
	vars := map[string]string{}
	for line := range strings.Lines(env) {
		name, value, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "export ")), "=")
		vars[name] = value
	}
	lab := &Lab{
		Address:           vars["INCUS_ADDRESS"],
		ClientCertificate: vars["INCUS_CLIENT_CERTIFICATE"],
		ClientKey:         vars["INCUS_CLIENT_KEY"],
		ServerCertificate: vars["INCUS_SERVER_CERTIFICATE"],
	}
	lab.transport, err = lab.newTransport()
	return lab, err
}

// Open starts the lab if need be, and makes a project that is deleted, with all that it holds, when the test ends.
// The project uses the images and networks of the default project, and has a copy of its default profile.
func Open(t testing.TB) *Project {
	t.Helper()
	lab, err := shared()
	if err != nil {
		t.Fatalf("the Incus lab is needed: %v", err)
	}
	p := &Project{Lab: lab, Name: "t-" + strings.ToLower(rand.Text()[:8]), t: t}
	p.Must(http.MethodPost, "/1.0/projects", Object{"name": p.Name, "config": Object{"features.images": "false"}}, nil)
	t.Cleanup(p.remove)
	var profile Object
	(&Project{Lab: lab, Name: "default", t: t}).Must(http.MethodGet, "/1.0/profiles/default", nil, &profile)
	p.Must(http.MethodPut, "/1.0/profiles/default", profile, nil)
	return p
}

func (p *Project) deleteInstances() {
	p.Settle()
	for _, instance := range p.Instances() {
		p.Delete(instance.Name)
	}
}

func (p *Project) remove() {
	p.deleteInstances()
	for _, volume := range p.Volumes() {
		p.Must(http.MethodDelete, volumesPath+"/"+volume, nil, nil)
	}
	for _, profile := range p.Profiles() {
		p.Must(http.MethodDelete, "/1.0/profiles/"+profile, nil, nil)
	}
	p.Must(http.MethodDelete, "/1.0/projects/"+p.Name, nil, nil)
}

// Env holds the variables that point the provider or rollingctl at the project.
func (p *Project) Env() []string {
	return []string{
		"INCUS_ADDRESS=" + p.Address,
		"INCUS_CLIENT_CERTIFICATE=" + p.ClientCertificate,
		"INCUS_CLIENT_KEY=" + p.ClientKey,
		"INCUS_SERVER_CERTIFICATE=" + p.ServerCertificate,
		"INCUS_PROJECT=" + p.Name,
	}
}

// FixedAddresses returns addresses on [Network] that DHCP never offers, and that no other test has until this one ends.
func (p *Project) FixedAddresses(count int) []string {
	p.t.Helper()
	const first, last = 210, 254
	api, err := url.Parse(p.Address)
	p.check(err)
	host, err := netip.ParseAddr(api.Hostname())
	p.check(err)

	var addresses []string
	var leases []*os.File
	p.t.Cleanup(func() {
		// No guest may still have an address when the next test takes it.
		p.deleteInstances()
		for _, lease := range leases {
			_ = lease.Close()
		}
	})
	octets := host.As4()
	for octets[3] = first; octets[3] <= last && len(addresses) < count; octets[3]++ {
		address := netip.AddrFrom4(octets).String()
		lease, err := os.Create(filepath.Join(filepath.Dir(p.ClientKey), address+".lease"))
		p.check(err)
		leases = append(leases, lease)
		if syscall.Flock(int(lease.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) < count {
		p.t.Fatalf("the lab has only %d free fixed addresses", len(addresses))
	}
	return addresses
}

// Sh runs a script as root in a guest, and returns its stdout without the last line breaks.
// A status other than 0 fails the test.
func (p *Project) Sh(instance, script string) string {
	p.t.Helper()
	stdout, err := control("exec", "incus", "exec", "--project", p.Name, instance, "--", "sh", "-ec", script)
	if err != nil {
		p.t.Fatalf("in %s: %v\nscript: %s", instance, err, script)
	}
	return stdout
}

// GiveGuests mounts a copy of a local program in each later guest, as if the image had it.
func (p *Project) GiveGuests(program, path string) {
	p.t.Helper()
	content, err := os.Open(program) //nolint:gosec // The test names the program.
	p.check(err)
	defer func() { _ = content.Close() }()
	copied := "/var/tmp/" + p.Name + "-" + filepath.Base(path)
	_, err = controlWithInput(content, "exec", "sh", "-c", `cat >"$0" && chmod 755 "$0"`, copied)
	p.check(err)
	p.t.Cleanup(func() {
		_, err := control("exec", "rm", copied)
		p.check(err)
	})
	device := Object{"type": "disk", "source": copied, "path": path}
	p.Must(http.MethodPatch, "/1.0/profiles/default", Object{"devices": Object{filepath.Base(path): device}}, nil)
}

func (p *Project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// control runs a verb of test/labs/incus-lab.
func control(arguments ...string) (string, error) { return controlWithInput(nil, arguments...) }

func controlWithInput(input io.Reader, arguments ...string) (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), labTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(root, "test", "labs", "incus-lab"), arguments...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &stdout, &stderr
	cmd.Env = append(os.Environ(), "SSH_AUTH_SOCK=")
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("incus-lab %s: %w\n%s%s", arguments[0], err, &stdout, &stderr)
	}
	return strings.TrimRight(stdout.String(), "\n"), nil
}
