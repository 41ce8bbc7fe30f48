// Package etcdlab gives lab tests a real etcd of their own, on loopback. One
// that cannot be had fails the test.
package etcdlab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

// The login of a secure server.
const (
	User     = "rolling"
	Password = "etcd-lab-password" //nolint:gosec // It guards nothing.
)

// Servers listen apart from 127.0.0.1, where other tests take ports all the time.
const clientHost, peerHost = "127.0.0.23", "127.0.0.24"

// Server is a member of a cluster. It lasts as long as the test.
type Server struct {
	// CACert, Cert and Key are the paths that a client of a secure server needs.
	CACert, Cert, Key string
	Kill              func()

	address string
	client  *clientv3.Client
}

var binary = sync.OnceValues(func() (string, error) { return harness.Tool("etcd") })

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start returns a server that asks for nothing.
func Start(t testing.TB) *Server {
	t.Helper()
	return StartCluster(t, 1)[0]
}

// StartCluster returns the members of a cluster that asks for nothing.
func StartCluster(t testing.TB, size int) []*Server {
	t.Helper()
	members := make([]*Server, size)
	for i := range members {
		members[i] = &Server{}
	}
	run(t, members, "http", nil)
	return members
}

// StartSecure returns a server that asks for TLS, a client certificate and a
// login. [User] may only read and write the keys that start with a slash.
func StartSecure(t testing.TB) *Server {
	t.Helper()
	s, ctx := &Server{}, t.Context()
	config := s.issueCertificate(t)
	run(t, []*Server{s}, "https", config, "--cert-file", s.Cert, "--key-file", s.Key, "--trusted-ca-file", s.CACert, "--client-cert-auth", "--bcrypt-cost", "4")
	for _, name := range []string{"root", User} {
		_, userErr := s.client.UserAdd(ctx, name, Password)
		_, roleErr := s.client.RoleAdd(ctx, name)
		_, err := s.client.UserGrantRole(ctx, name, name)
		must(t, errors.Join(userErr, roleErr, err))
	}
	_, grantErr := s.client.RoleGrantPermission(ctx, User, "/", clientv3.GetPrefixRangeEnd("/"), clientv3.PermissionType(clientv3.PermReadWrite))
	_, err := s.client.AuthEnable(ctx)
	must(t, errors.Join(grantErr, err))
	s.connect(t, clientv3.Config{TLS: config, Username: User, Password: Password})
	return s
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func freeAddress(t testing.TB, host string) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", host+":0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

func run(t testing.TB, members []*Server, scheme string, config *tls.Config, flags ...string) {
	t.Helper()
	path, err := binary()
	must(t, err)
	peers, cluster, dir := make([]string, len(members)), make([]string, len(members)), t.TempDir()
	for i, s := range members {
		s.address, peers[i] = freeAddress(t, clientHost), "http://"+freeAddress(t, peerHost)
		cluster[i] = fmt.Sprintf("%d=%s", i, peers[i])
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	for i, s := range members {
		name, client := strconv.Itoa(i), scheme+"://"+s.address
		cmd := exec.CommandContext(context.WithoutCancel(t.Context()), path, slices.Concat(flags, []string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--listen-client-urls", client, "--advertise-client-urls", client,
			"--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i], "--initial-cluster", strings.Join(cluster, ","),
		})...)
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
		must(t, cmd.Start())
		s.Kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		t.Cleanup(s.Kill)
	}
	must(t, log.Close())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, s := range members {
		s.connect(t, clientv3.Config{TLS: config})
		if _, err := s.client.Get(ctx, "ready"); err != nil {
			said, _ := os.ReadFile(log.Name())
			t.Fatalf("etcd has not started: %v\n%s", err, said)
		}
	}
}

// Leads reports whether the member is its cluster's leader.
func (s *Server) Leads(t testing.TB) bool {
	t.Helper()
	status, err := s.client.Status(t.Context(), s.address)
	must(t, err)
	return status.Leader == status.Header.MemberId
}

func (s *Server) connect(t testing.TB, config clientv3.Config) {
	t.Helper()
	config.Endpoints, config.Logger = []string{s.address}, zap.NewNop()
	client, err := clientv3.New(config)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	s.client = client
}

// URL is that of a store with the default prefix.
func (s *Server) URL() string { return "etcd://" + s.address }

// Put writes a key, around the code under test.
func (s *Server) Put(t testing.TB, key, value string) {
	t.Helper()
	_, err := s.client.Put(t.Context(), key, value)
	must(t, err)
}

// Dump reads every key.
func (s *Server) Dump(t testing.TB) map[string]string {
	t.Helper()
	reply, err := s.client.Get(t.Context(), "/", clientv3.WithPrefix())
	must(t, err)
	all := map[string]string{}
	for _, kv := range reply.Kvs {
		all[string(kv.Key)] = string(kv.Value)
	}
	return all
}
