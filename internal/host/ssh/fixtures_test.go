package ssh

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"flag"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const (
	// patient is a time-out that no test should reach, on however busy a machine.
	patient = time.Minute
	// brief is for a test that waits for a time-out, but has to log in first.
	brief = 2 * time.Second
	// password has what a shell, or sudo's prompt, could mangle.
	password = `s3cret 'p%ss" $w\örd` //nolint:gosec // it opens only what the tests set up
)

var (
	userKey  = newKey()
	ecdsaKey = keyOf(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
	rsaKey   = sync.OnceValue(func() *testKey { return keyOf(must(rsa.GenerateKey(rand.Reader, 2048))) })
)

func TestMain(m *testing.M) {
	if address := os.Getenv("RELAY_TO"); address != "" {
		relay(address)
		return
	}
	// The slow tests wait for time-outs, and need no core each. A -parallel argument still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	m.Run()
}

type testKey struct {
	ssh.AlgorithmSigner
	private crypto.Signer
}

func keyOf(private crypto.Signer) *testKey {
	return &testKey{AlgorithmSigner: must(ssh.NewSignerFromKey(private)).(ssh.AlgorithmSigner), private: private}
}

func newKey() *testKey {
	return keyOf(ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize]))
}

func (k *testKey) pem() string {
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(k.private, ""))))
}

func public(key ssh.Signer) string { return formatKey(key.PublicKey()) }

// sign returns key with a certificate for the principal.
func (k *testKey) sign(key ssh.Signer, kind uint32, principal string, validBefore uint64) ssh.Signer {
	cert := &ssh.Certificate{
		Key: key.PublicKey(), CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: validBefore,
		Permissions: ssh.Permissions{Extensions: map[string]string{"permit-port-forwarding": ""}},
	}
	if err := cert.SignCert(rand.Reader, k); err != nil {
		panic(err)
	}
	return must(ssh.NewCertSigner(cert, key))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPool logs in as ops with userKey unless told otherwise, and takes nothing from this machine.
func newPool(t *testing.T, config Config) *Pool {
	if config.Environment == nil {
		config.Environment = &Environment{Home: t.TempDir(), User: "ops"}
		if config.Credentials == (Credentials{}) {
			config.PrivateKey = userKey.pem()
		}
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = patient
	}
	pool := NewPool(config)
	t.Cleanup(pool.Close)
	return pool
}

// withAgent is an environment whose agent holds the keys.
func withAgent(t *testing.T, keys ...*testKey) *Environment {
	t.Helper()
	keyring := agent.NewKeyring()
	for _, key := range keys {
		check(t, keyring.Add(agent.AddedKey{PrivateKey: key.private}))
	}
	return withAgentSocket(t, func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) })
}

func withAgentSocket(t *testing.T, serve func(net.Conn)) *Environment {
	t.Helper()
	// The path of a t.TempDir can be too long for a socket.
	dir := must(os.MkdirTemp("", "agent"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	accept(t, must(new(net.ListenConfig).Listen(t.Context(), "unix", socket)), serve)
	return &Environment{Home: dir, User: "ops", AgentSocket: socket}
}

func tenWrongKeys() []*testKey {
	keys := make([]*testKey, 10)
	for i := range keys {
		keys[i] = newKey()
	}
	return keys
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "known_hosts")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// wantOutput demands that a script succeeds, and prints just this.
func wantOutput(t *testing.T, h *Host, script Script, stdout string) {
	t.Helper()
	got, err := h.Run(t.Context(), script)
	if err != nil || got != (Result{Stdout: stdout}) {
		t.Errorf("got %+v, %v; want the output %q", got, err, stdout)
	}
}

func wantLogin(t *testing.T, h *Host) {
	t.Helper()
	wantOutput(t, h, Script{Text: "echo in"}, "in\n")
}

// wantFailure demands that a script fails as wantError says, with no status.
func wantFailure(t *testing.T, h *Host, script Script, kind error, phrases ...string) {
	t.Helper()
	script.Text += "\n# " + password
	result, err := h.Run(t.Context(), script)
	wantError(t, err, kind, phrases...)
	if result.Status != -1 {
		t.Errorf("the status is %d, want -1", result.Status)
	}
}

// wantError demands an error of this kind and no other, which has the phrases and no secret.
func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %q", err, kind)
	}
	for _, other := range []error{ErrUnreachable, ErrHostKey, ErrAuth, ErrSudo, ErrConfig} {
		if errors.Is(err, other) && !errors.Is(kind, other) {
			t.Errorf("%v: is also %q", err, other)
		}
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%v: lacks %q", err, phrase)
		}
	}
	// Each test password starts with the first, and each OpenSSH private key with the second.
	for _, secret := range []string{"s3cret", "b3BlbnNzaC1rZXktdjE", "-----BEGIN"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("%v: gives away a secret", err)
		}
	}
}

func start(t *testing.T, h *Host, script Script) *Stream {
	t.Helper()
	stream, err := h.Start(t.Context(), script)
	check(t, err)
	return stream
}

func wantLine(t *testing.T, stream *Stream, want string) {
	t.Helper()
	if got, err := stream.ReadLine(t.Context()); err != nil || got != want {
		t.Fatalf("got the line %q, %v; want %q", got, err, want)
	}
}

func wantCount(t *testing.T, what string, got int32, want int) {
	t.Helper()
	if int(got) != want {
		t.Errorf("%d %s, want %d", got, what, want)
	}
}

// awkwardWords are what Quote must carry.
func awkwardWords() []string {
	var everyByte []byte
	for b := byte(1); b != 0; b++ {
		everyByte = append(everyByte, b)
	}
	return []string{
		"", " ", "'", "''", `'\''`, `"`, `\`, `\n`, "$HOME", "$(echo ran)", "`echo ran`", "; echo ran", "*", "~", "!!", "%i", "-n", "#",
		"a\nb\n\n", "a\r\nb", "naïve 日本語", "\xff\xfe", string(everyByte),
	}
}

func wantQuoteRoundTrip(t *testing.T, h *Host, root bool) {
	t.Helper()
	script, want := `printf '<%s>'`, ""
	for _, word := range awkwardWords() {
		script, want = script+" "+Quote(word), want+"<"+word+">"
	}
	wantOutput(t, h, Script{Text: script, Root: root}, want)
}
