//go:build lab

package units

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// oneLab is for behaviour in which systemd's version plays no part.
func oneLab(t *testing.T, suite string, n int) *fleet {
	t.Helper()
	t.Parallel()
	return newFleet(t, suite, n)
}

// noProbe leaves health to systemd's own state.
var noProbe = set{"health.http": nil}

// crashing is a release that dies at once.
var crashing = set{"content": service("exit 3")}

// longHold is for a release that no probe fails, and that is caught only because a process ends within min_healthy_time.
// On a busy machine, even a process that ends at once can outlast the usual 200ms.
var longHold = set{"health.min_healthy_time": "2s"}

// atStep matches the start of a step on the host with this key.
func atStep(key, step string) func(map[string]any) bool {
	return func(event map[string]any) bool {
		return event["type"] == "step_started" && event["slot"] == key && event["message"] == step
	}
}

// startUntil starts an apply, and returns once it has emitted an event that matches.
func (f *fleet) startUntil(match func(map[string]any) bool) *harness.Process {
	f.t.Helper()
	from := len(f.Events())
	apply := f.Start("apply", "-auto-approve")
	f.await(apply, from, match)
	return apply
}

// wantStatus checks the members in the state, in the order of their keys.
func (f *fleet) wantStatus(statuses ...string) {
	f.t.Helper()
	members := f.State().Members
	got := make([]string, len(members))
	for i := range got {
		got[i] = members[fmt.Sprint(i)].Status
	}
	equal(f.t, "statuses", got, statuses)
}

func (f *fleet) wantOutput(host int, script, want string) {
	f.t.Helper()
	equal(f.t, script, f.sh(host, script), want)
}

// local is the text of a file, or of one in the module. It is "" if there is none.
func (f *fleet) local(path string) string {
	if !strings.HasPrefix(path, "/") {
		path = f.Dir + "/" + path
	}
	text, _ := os.ReadFile(path)
	return string(text)
}

// sshSettings adds to the provider's ssh block.
func (f *fleet) sshSettings(text string) {
	f.provider = strings.Replace(f.lab.ProviderBlock(), "ssh {\n", "ssh {\n"+text+"\n", 1)
}

// door is a loopback port that leads to a host's sshd. It keeps its port while
// it is shut, so that no other test can take that.
type door struct {
	port int

	mu sync.Mutex
	to string
	// passing holds the clients that have been let through.
	passing []net.Conn
}

func openDoor(t *testing.T, at string, to hostlab.Host) *door {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", at)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	d := &door{port: listener.Addr().(*net.TCPAddr).Port, to: to.Address}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go d.pass(t, client)
		}
	}()
	return d
}

func (d *door) pass(t *testing.T, client net.Conn) {
	defer func() { _ = client.Close() }()
	d.mu.Lock()
	to := d.to
	d.passing = append(d.passing, client)
	d.mu.Unlock()
	if to == "" {
		return
	}
	server, err := new(net.Dialer).DialContext(t.Context(), "tcp", net.JoinHostPort(to, "22"))
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		// The host learns of a broken connection later than the client.
		time.Sleep(time.Second)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// lead sends later connections to another address, or with "" drops them.
func (d *door) lead(to string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.to = to
}

// cut breaks the connections that are open.
func (d *door) cut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, client := range d.passing {
		_ = client.Close()
	}
}

// behindDoor puts a door before one of the hosts. Probes from the runner cannot follow it.
func (f *fleet) behindDoor(host int) (*door, set) {
	f.t.Helper()
	d, change := openDoor(f.t, "127.0.0.1:0", f.hosts[host]), f.on(upTo(len(f.hosts))...)
	change["hosts"].(map[string]any)[fmt.Sprint(host)] = map[string]any{"address": "127.0.0.1", "port": d.port, "host_key": f.hosts[host].HostKey}
	return d, change.And(noProbe)
}
