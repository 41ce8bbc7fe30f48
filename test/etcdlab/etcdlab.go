// Package etcdlab gives lab tests a real etcd of their own, on loopback. One
// that cannot be had fails the test.
package etcdlab

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"terraform.local/rolling/terraform-provider-rolling/test/harness"
)

// The login of a secure server.
const (
	User     = "root"
	Password = "etcd-lab-password"
)

// Server is a cluster of one member, which lasts as long as the test.
type Server struct {
	// CACert, Cert and Key are the paths that a client of a secure server needs.
	CACert, Cert, Key string

	address string
	client  *clientv3.Client
}

var binary = sync.OnceValues(func() (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	tool := exec.CommandContext(context.Background(), filepath.Join(root, "scripts", "tool"), "etcd")
	tool.Stderr = os.Stderr
	path, err := tool.Output()
	return strings.TrimSpace(string(path)), err
})

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Start returns a server that asks for nothing.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{}
	s.run(t, "http", nil)
	return s
}

// StartSecure returns a server that asks for TLS, a client certificate and a login.
func StartSecure(t testing.TB) *Server {
	t.Helper()
	s := &Server{}
	config := s.issueCertificate(t)
	s.run(t, "https", config, "--cert-file", s.Cert, "--key-file", s.Key, "--trusted-ca-file", s.CACert, "--client-cert-auth", "--bcrypt-cost", "4")
	_, userErr := s.client.UserAdd(t.Context(), User, Password)
	_, roleErr := s.client.RoleAdd(t.Context(), "root")
	_, grantErr := s.client.UserGrantRole(t.Context(), User, "root")
	_, err := s.client.AuthEnable(t.Context())
	must(t, errors.Join(userErr, roleErr, grantErr, err))
	s.connect(t, clientv3.Config{TLS: config, Username: User, Password: Password})
	return s
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func (s *Server) run(t testing.TB, scheme string, config *tls.Config, flags ...string) {
	t.Helper()
	path, err := binary()
	must(t, err)
	clients, peers, dir := listen(t), listen(t), t.TempDir()
	s.address = clients.Addr().String()
	client, peer := scheme+"://"+s.address, "http://"+peers.Addr().String()
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, errors.Join(err, clients.Close(), peers.Close()))
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), path, append(flags,
		"--name", "lab", "--data-dir", filepath.Join(dir, "data"), "--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "lab="+peer)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, log, log
	must(t, errors.Join(cmd.Start(), log.Close()))
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })

	s.connect(t, clientv3.Config{TLS: config})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := s.client.Get(ctx, "ready"); err != nil {
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("etcd has not started: %v\n%s", err, said)
	}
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
