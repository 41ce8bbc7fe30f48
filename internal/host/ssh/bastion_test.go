package ssh

import (
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"
)

// bastionTo starts a bastion from which every address leads to s.
func bastionTo(t *testing.T, s *server) *server {
	return startServer(t, &server{forward: func(string) string { return s.address }})
}

func (s *server) asBastion() *Bastion {
	return &Bastion{Address: "127.0.0.1", Port: s.port, HostKey: public(s.hostKeys[0])}
}

// Scenario ansible/ansible#17349: 50 hosts share one bastion connection.
func TestFiftyHostsShareOneBastionConnection(t *testing.T) {
	t.Parallel()
	s := startServer(t, &server{})
	jump := bastionTo(t, s)
	pool := newPool(t, Config{Bastion: jump.asBastion()})
	var hosts sync.WaitGroup
	for i := range 50 {
		hosts.Go(func() {
			wantLogin(t, pool.Host(Target{Address: fmt.Sprintf("web%d.test", i), HostKeys: s.target().HostKeys}))
		})
	}
	hosts.Wait()
	wantCount(t, "logins to hosts", s.logins.Load(), 50)
	wantCount(t, "logins to the bastion", jump.logins.Load(), 1)
}

func TestALostBastionIsDialledAgain(t *testing.T) {
	t.Parallel()
	s := startServer(t, &server{})
	jump := bastionTo(t, s)
	h := s.host(Config{Bastion: jump.asBastion()})
	stream := start(t, h, Script{Text: "cat"})
	jump.cut()
	_, err := stream.ReadLine(t.Context())
	wantError(t, err, ErrUnreachable)
	wantLogin(t, h)
	wantCount(t, "logins to the bastion", jump.logins.Load(), 2)
}

func TestABastionsFaultsNameIt(t *testing.T) {
	t.Parallel()
	s := startServer(t, &server{})
	jump := bastionTo(t, s)
	name := "bastion " + jump.address

	unknown := jump.asBastion()
	unknown.HostKey = ""
	wantFailure(t, s.host(Config{Bastion: unknown, HostKeys: AcceptNew}), Script{}, ErrHostKey, name)
	wantLogin(t, s.host(Config{Bastion: unknown, KnownHosts: writeFile(t, jump.knownAs()+" "+public(jump.hostKeys[0]))}))

	refused := jump.asBastion()
	refused.Password = password
	wantFailure(t, s.host(Config{Bastion: refused}), Script{}, ErrAuth, name)

	wantFailure(t, s.host(Config{Bastion: startServer(t, &server{}).asBastion()}), Script{}, ErrUnreachable, "AllowTcpForwarding")
	deadEnd := startServer(t, &server{forward: func(string) string { return "127.0.0.1:0" }})
	wantFailure(t, s.host(Config{Bastion: deadEnd.asBastion()}), Script{}, ErrUnreachable, "cannot connect to "+s.address)
	stuck := startServer(t, &server{forward: func(string) string {
		<-t.Context().Done()
		return s.address
	}})
	wantFailure(t, s.host(Config{Bastion: stuck.asBastion(), ConnectTimeout: brief}), Script{}, ErrUnreachable, "bastion "+stuck.address, "within 2s")
}

func TestDialFromTheBastion(t *testing.T) {
	t.Parallel()
	echo, _ := listen(t, func(conn net.Conn) {
		_, _ = io.CopyN(conn, conn, 4)
		_ = conn.Close()
	})
	jump := startServer(t, &server{forward: func(address string) string { return map[string]string{"web.test:80": echo}[address] }})
	pool, direct := newPool(t, Config{Bastion: jump.asBastion()}), newPool(t, Config{})
	if _, err := direct.DialBeside(t.Context(), Target{Address: "web.test"}, "tcp", echo); err == nil || direct.HasBastion() || !pool.HasBastion() {
		t.Errorf("HasBastion is %t without one and %t with one, and a dial without one gave %v", direct.HasBastion(), pool.HasBastion(), err)
	}

	conn, err := pool.DialBeside(t.Context(), Target{Address: "web.test"}, "tcp", "web.test:80")
	check(t, err)
	defer func() { _ = conn.Close() }()
	check(t, conn.SetReadDeadline(time.Now()))
	_, err = conn.Read(make([]byte, 1))
	wantError(t, err, os.ErrDeadlineExceeded)
	check(t, conn.SetReadDeadline(time.Time{}))
	_, err = io.WriteString(conn, "ping")
	check(t, err)
	if got, err := io.ReadAll(conn); err != nil || string(got) != "ping" {
		t.Errorf("read %q, %v", got, err)
	}
}
