package ssh

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// home is a user's home directory, whose .ssh has userKey as "work".
type home struct {
	*Environment
	t *testing.T
}

func newHome(t *testing.T, agentKeys ...*testKey) home {
	h := home{withAgent(t, agentKeys...), t}
	check(t, os.Mkdir(filepath.Join(h.Home, ".ssh"), 0o700))
	h.write("work", "%s", userKey.pem())
	return h
}

func (h home) write(name, format string, args ...any) string {
	h.t.Helper()
	path := filepath.Join(h.Home, ".ssh", name)
	check(h.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

func (h home) know(servers ...*server) {
	var lines string
	for _, s := range servers {
		lines += s.knownAs() + " " + public(s.hostKeys[0]) + "\n"
	}
	h.write("known_hosts", "%s", lines)
}

func (h home) pool(config Config) *Pool {
	config.Environment = h.Environment
	return newPool(h.t, config)
}

func (h home) host(name string, config Config) *Host {
	return h.pool(config).Host(Target{Address: name})
}

// serverFor lets only this user in, with userKey.
func serverFor(t *testing.T, user string, s *server) *server {
	s.config.PublicKeyCallback = func(login ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if login.User() != user {
			return nil, fmt.Errorf("unknown user %s", login.User())
		}
		return allowKey(userKey)(login, key)
	}
	return startServer(t, s)
}

func TestAnAliasAndWhatWinsOverIt(t *testing.T) {
	t.Parallel()
	s, other, h := serverFor(t, "deploy", &server{}), serverFor(t, "admin", &server{}), newHome(t)
	const alias = "Host web\nHostName 127.0.0.1\nPort %d\nUser %s\nIdentityFile ~/.ssh/work\n"
	path := h.write("config", alias, s.port, "deploy")
	h.know(s, other)
	pool := h.pool(Config{})
	wantLogin(t, pool.Host(Target{Address: "web"}))
	wantLogin(t, h.host("web", Config{ConfigFile: path}))
	if route, err := pool.Route(Target{Address: "web"}); err != nil || route != (Route{Redirect: Redirect{"127.0.0.1", s.port}}) {
		t.Errorf("the route is %+v, %v", route, err)
	}

	wantLogin(t, h.host("web", Config{User: "admin", Port: other.port}))
	wantLogin(t, h.pool(Config{User: "nobody", Port: s.port}).Host(Target{Address: "web", User: "admin", Port: other.port}))
	wantFailure(t, h.host("web", Config{Credentials: Credentials{PrivateKey: newKey().pem()}}), Script{}, ErrAuth, "web ("+s.address+")")
	wantFailure(t, h.host("web", Config{KnownHosts: os.DevNull}), Script{}, ErrHostKey)

	// A controller keeps its pool while the file is edited.
	h.write("config", alias, other.port, "admin")
	before := other.logins.Load()
	wantLogin(t, pool.Host(Target{Address: "web"}))
	wantCount(t, "logins after the edit", other.logins.Load()-before, 1)
}

func TestTheConfigFile(t *testing.T) {
	t.Parallel()
	s, h := startServer(t, &server{}), newHome(t, userKey)
	login := func(file string) *Host { return h.pool(Config{ConfigFile: file}).Host(s.target()) }
	wantLogin(t, login(""))
	wantFailure(t, login("~/absent"), Script{}, ErrConfig, "no such file", "correct config_file")
	wantFailure(t, login("Host a\n  User s3cret\n"), Script{}, ErrConfig, "without file()")
	h.write("config", "Host *\nAddressFamily inet6\nMACs hmac-sha2-512\nUseKeychain yes")
	wantLogin(t, login(""))
	path := h.write("config", "\nMatch exec on-vpn\n  ProxyJump gate\n")
	wantFailure(t, login(""), Script{}, ErrConfig, path+", line 2", path+", line 3", `to "none"`)
	wantLogin(t, login(NoConfigFile))
	h.write("config", "ProxyJump gate\n")
	wantFailure(t, login(""), Script{}, ErrConfig, "line 1", "ProxyJump none")
	wantCount(t, "logins", s.logins.Load(), 3)
}

func TestOneAddressBehindTwoJumpHosts(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	east, west := startServer(t, &server{env: []string{"SITE=east"}}), startServer(t, &server{env: []string{"SITE=west"}})
	eastGate, westGate := bastionTo(t, east), serverFor(t, "inner", &server{forward: func(string) string { return west.address }})
	outer := serverFor(t, "outer", &server{forward: func(to string) string { return map[string]string{"west-gate.test:2222": westGate.address}[to] }})
	h.write("config", `
Host east*
  ProxyJump 127.0.0.1:%d
  HostKeyAlias east
Host west?
  ProxyJump outer,inner@west-gate:2222
  HostKeyAlias west
Host outer
  HostName 127.0.0.1
  Port %d
  User outer
Host west-gate
  HostName west-gate.test
  ProxyJump never
Host east? west?
  HostName db.test
Host *
  IdentityFile ~/.ssh/work
`, eastGate.port, outer.port)
	known := fmt.Sprintf("east %s\nwest %s\n%s %s\n%s %s\n", public(east.hostKeys[0]), public(west.hostKeys[0]),
		eastGate.knownAs(), public(eastGate.hostKeys[0]), outer.knownAs(), public(outer.hostKeys[0]))
	h.write("known_hosts", "%s", known)
	// No mode accepts a new jump host.
	wantFailure(t, h.host("west1", Config{HostKeys: AcceptNew}), Script{}, ErrHostKey, "jump host west-gate (west-gate.test:2222)")

	h.write("known_hosts", "%s[west-gate.test]:2222 %s", known, public(westGate.hostKeys[0]))
	before := outer.logins.Load()
	// The provider's user and port are for the hosts alone.
	pool := h.pool(Config{User: "deploy", Port: 2200})
	var hosts sync.WaitGroup
	for _, name := range []string{"east1", "east2", "west1", "west2"} {
		hosts.Go(func() { wantOutput(t, pool.Host(Target{Address: name}), Script{Text: "printf $SITE"}, name[:4]) })
	}
	hosts.Wait()
	wantCount(t, "logins to the east's jump host", eastGate.logins.Load(), 1)
	wantCount(t, "logins to the west's first jump host", outer.logins.Load()-before, 1)
	wantCount(t, "logins to the west's second jump host", westGate.logins.Load(), 1)

	// A probe goes the way of its host.
	probe, err := pool.DialBeside(t.Context(), Target{Address: "west1"}, "tcp", "db.test:80")
	check(t, err)
	check(t, probe.Close())
	wantCount(t, "logins to the west's second jump host after a probe", westGate.logins.Load(), 1)
	if _, err := pool.DialBeside(t.Context(), Target{Address: "outer"}, "tcp", "db.test:80"); err == nil {
		t.Error("a host with no jump host was probed through one")
	}

	// The provider's bastion wins, and may itself be an alias.
	h.write("config", "Host gate\nHostName 127.0.0.1\nPort %d\nHost west1\nHostKeyAlias east\nProxyCommand false\nHost *\nIdentityFile ~/.ssh/work", eastGate.port)
	wantOutput(t, h.host("west1", Config{Bastion: &Bastion{Address: "gate"}}), Script{Text: "printf $SITE"}, "east")
}

func TestAJumpHostNeverGetsThePassword(t *testing.T) {
	t.Parallel()
	h, gate := newHome(t, userKey), &server{}
	gate.config.PasswordCallback = func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) {
		t.Error("the jump host was sent a password")
		return nil, io.EOF
	}
	h.know(startServer(t, gate))
	h.write("config", "Host web\nProxyJump %s", gate.address)
	wantFailure(t, h.host("web", Config{Credentials: Credentials{Password: password}}), Script{}, ErrAuth, "jump host "+gate.address)
}

func TestIdentityFiles(t *testing.T) {
	t.Parallel()
	s := startServer(t, &server{config: ssh.ServerConfig{MaxAuthTries: 2}})
	locked := string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(userKey.private, "", []byte(password)))))
	crowd := append(tenWrongKeys(), userKey)
	for name, c := range map[string]struct {
		config, file, text string
		agent              []*testKey
		credentials        Credentials
		refusal            string
	}{
		"before the agent's keys":    {config: "IdentityFile ~/.ssh/absent\nIdentityFile %d/.ssh/work", agent: tenWrongKeys()},
		"a default file":             {file: "id_ed25519", text: userKey.pem()},
		"a default file comes last":  {file: "id_rsa", text: newKey().pem(), agent: []*testKey{newKey(), userKey}},
		"a public key, in the agent": {config: "IdentityFile ~/.ssh/k.pub", file: "k.pub", text: public(userKey), agent: crowd},
		"locked, in the agent":       {config: "IdentityFile ~/.ssh/k", file: "k", text: locked, agent: crowd},
		"locked, with a passphrase":  {config: "IdentityFile ~/.ssh/k", file: "k", text: locked, credentials: Credentials{Passphrase: password}},
		"locked":                     {config: "IdentityFile ~/.ssh/k", file: "k", text: locked, refusal: "run ssh-add, or set passphrase"},
		"IdentitiesOnly":             {config: "IdentitiesOnly yes", agent: []*testKey{userKey}, refusal: "IdentitiesOnly"},
		"agent = true wins":          {config: "IdentitiesOnly yes", agent: []*testKey{userKey}, credentials: Credentials{Agent: new(true)}},
		"IdentityAgent none":         {config: "IdentityAgent none", agent: []*testKey{userKey}, refusal: "IdentityAgent"},
		"below Match exec":           {config: "Match exec on-desktop\nIdentityAgent none", agent: []*testKey{userKey}},
		"only below Match exec":      {config: "Match exec on-desktop\nIdentityFile ~/.ssh/work", refusal: "line 2), whose Match is not supported"},
		"both agents":                {config: "IdentityAgent " + withAgent(t, newKey()).AgentSocket, agent: []*testKey{userKey}},
		"the named agent first":      {config: "IdentityAgent " + withAgent(t, userKey).AgentSocket, agent: tenWrongKeys()},
		"the named agent is off":     {config: "IdentityAgent ~/absent.sock", agent: []*testKey{userKey}},
		"agent = true over none":     {config: "IdentityAgent none", agent: []*testKey{userKey}, credentials: Credentials{Agent: new(true)}},
		"another agent":              {config: "IdentityAgent " + withAgent(t, userKey).AgentSocket},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, c.agent...)
			h.write("config", "%s", c.config)
			if c.file != "" {
				h.write(c.file, "%s", c.text)
			}
			if host := h.pool(Config{Credentials: c.credentials}).Host(s.target()); c.refusal == "" {
				wantLogin(t, host)
			} else {
				wantFailure(t, host, Script{}, ErrAuth, c.refusal)
			}
		})
	}
}

func TestACertificateOfAnIdentityFile(t *testing.T) {
	t.Parallel()
	certified := newKey().sign(userKey, ssh.UserCert, "ops", ssh.CertTimeInfinity)
	s := startServer(t, &server{config: ssh.ServerConfig{PublicKeyCallback: allowKey(certified)}})
	for file, config := range map[string]string{"work-cert.pub": "", "issued": "CertificateFile ~/.ssh/issued"} {
		h := newHome(t)
		h.write("config", "IdentityFile ~/.ssh/work\n%s", config)
		h.write(file, "%s", public(certified))
		wantLogin(t, h.pool(Config{}).Host(s.target()))
	}
}

func TestTheConfigurationCannotTurnOffTheCheckOfHostKeys(t *testing.T) {
	t.Parallel()
	s, h := startServer(t, &server{}), newHome(t, userKey)
	login := func(mode HostKeyMode) *Host { return h.pool(Config{HostKeys: mode}).Host(s.unpinned()) }
	path := h.write("config", "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null")
	wantFailure(t, login(Strict), Script{}, ErrHostKey, "StrictHostKeyChecking ("+path+", line 1)", "accept_new")
	h.know(s)
	wantLogin(t, login(Strict))
	h.write("known_hosts", "%s %s", s.knownAs(), public(newKey()))
	wantFailure(t, login(AcceptNew), Script{}, ErrHostKey, "has another key")

	h.write("config", "UserKnownHostsFile ~/.ssh/absent ~/.ssh/team")
	h.write("team", "%s %s", s.knownAs(), public(s.hostKeys[0]))
	wantLogin(t, login(Strict))
}

// relay is the test binary's work as a ProxyCommand.
func relay(address string) {
	conn := must(net.Dial("tcp", address)) //nolint:noctx,gosec // The test names its own server, and kills this process.
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.Close()
	}()
	_, _ = io.Copy(os.Stdout, conn)
}

func TestProxyCommand(t *testing.T) {
	t.Parallel()
	s, h := startServer(t, &server{}), newHome(t, userKey)
	h.know(s)
	path := h.write("config", `Host web
  HostName 127.0.0.1
  Port %d
  ProxyCommand RELAY_TO=%%h:%%p %s
Host denied
  ProxyCommand echo "no session for %%n" >&2; exit 3 # s3cret
Host silent
  ProxyCommand echo waiting for a login >&2; sleep 600
`, s.port, Quote(must(os.Executable())))
	web := h.host("web", Config{})
	wantOutput(t, web, Script{Text: "printf %s " + strings.Repeat("x", 1<<20) + " | wc -c"}, "1048576\n")
	stream := start(t, web, Script{Text: "cat"})
	s.cut()
	_, err := stream.ReadLine(t.Context())
	wantError(t, err, ErrUnreachable)
	wantLogin(t, web)

	wantFailure(t, h.host("denied", Config{}), Script{}, ErrUnreachable, path+", line 6", "exit status 3", "no session for denied")
	wantFailure(t, h.host("silent", Config{ConnectTimeout: brief}), Script{}, ErrUnreachable, "within 2s", path+", line 8")
}

func TestALoginThatWouldGoElsewhereThanTheApplys(t *testing.T) {
	t.Parallel()
	s, h := startServer(t, &server{}), newHome(t, userKey)
	h.know(s)
	h.write("config", "Host web\nHostName 127.0.0.1\nPort %d", s.port)
	login := func(file, name string, applied Redirect) *Host {
		return h.pool(Config{ConfigFile: file}).Host(Target{Address: name, Applied: &applied})
	}
	wantLogin(t, login("", "web", Redirect{"127.0.0.1", s.port}))
	wantFailure(t, login(NoConfigFile, "web", Redirect{"127.0.0.1", s.port}), Script{}, ErrConfig, s.address, "leads to web:22", "--ssh-config")
	wantFailure(t, login("", "web", Redirect{"127.0.0.1", 1}), Script{}, ErrConfig, "127.0.0.1:1,")
	wantFailure(t, login("", "web", Redirect{}), Script{}, ErrConfig, "at web:")
	wantCount(t, "logins", s.logins.Load(), 1)
}
