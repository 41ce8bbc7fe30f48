package ssh

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// login turns Credentials into what each handshake offers.
type login struct {
	Credentials
	// agentSockets are in the order in which to offer their keys.
	agentSockets []string
	// identities is nil if the Credentials stand alone.
	identities *identities
	keys       *keyCache
}

// credentials are those of the provider's settings for a host in this role.
func (p *Pool) credentials(as role) Credentials {
	c := p.config.Credentials
	switch {
	case as == roleBastion && p.config.Bastion.Credentials != (Credentials{}):
		return p.config.Bastion.Credentials
	case as == roleJump:
		// The provider block has not named a jump host, which therefore never learns the hosts' password.
		// As with ssh -i, a key for the hosts does not keep the agent from the jump host.
		c.Password = ""
		c.Agent = cmp.Or(c.Agent, new(true))
		if c.PrivateKey == "" {
			c.Certificate = ""
		}
	}
	return c
}

func (p *Pool) newLogin(r *route) *login {
	l := &login{Credentials: p.credentials(r.role), agentSockets: []string{p.config.Environment.AgentSocket}, keys: &p.keys}
	l.Password = trimLineBreak(l.Password)
	l.Passphrase = trimLineBreak(l.Passphrase)
	if p.config.readsNoFiles() || (r.role != roleJump && l.excludeFiles()) {
		return l
	}
	settings := r.settings
	l.identities = &identities{
		files:        settings.IdentityFiles,
		certificates: settings.CertificateFiles,
		only:         settings.IdentitiesOnly,
		skipped:      settings.SkippedCredential,
	}
	if len(settings.IdentityFiles) == 0 {
		l.identities.areDefaults = true
		for _, path := range defaultIdentityFiles {
			l.identities.files = append(l.identities.files, p.file.Local.ExpandHome(path))
		}
	}
	// agent = true asks for all the keys of the agent at SSH_AUTH_SOCK.
	wantsAgent := r.role != roleJump && l.Agent != nil && *l.Agent
	l.identities.only = l.identities.only && !wantsAgent
	switch named := settings.IdentityAgent; {
	case named == "none" && !wantsAgent:
		l.agentSockets = []string{named}
	case named != "" && named != "none" && named != p.config.Environment.AgentSocket:
		// Password managers put IdentityAgent under "Host *". A key that was added with ssh-add is still offered, after theirs.
		l.agentSockets = slices.Insert(l.agentSockets, 0, named)
	}
	return l
}

// trimLineBreak drops the line break that file() leaves on a secret, and that no prompt could take.
func trimLineBreak(secret string) string { return strings.TrimRight(secret, "\r\n") }

// offer is the credentials of one handshake, and the [dialogue] of questions and messages that the server replies with.
type offer struct {
	dialogue
	methods []ssh.AuthMethod
	// lastResort holds the agent's keys if there is a password. It is offered once, after all the methods.
	lastResort ssh.AuthMethod
	summary    string // for errors
	agents     []net.Conn
}

func (o *offer) close() {
	for _, conn := range o.agents {
		_ = conn.Close()
	}
}

func (l *login) usesAgent() bool {
	if l.Agent != nil {
		return *l.Agent
	}
	// A certificate needs its key, which without private_key can only be in the agent.
	return l.PrivateKey == "" && (l.Password == "" || l.Certificate != "")
}

// prepare gathers the credentials for one handshake. The caller closes the offer, which may hold the agent's socket.
func (l *login) prepare(ctx context.Context, timeout time.Duration) (*offer, error) {
	o := &offer{dialogue: dialogue{password: l.Password}}
	// The configured key comes first, as a server hangs up after a few wrong keys.
	var signers, agentKeys []ssh.Signer
	var parts []string
	if l.PrivateKey != "" {
		key, err := l.keys.parse(l.PrivateKey, l.Passphrase)
		if err != nil {
			return nil, err
		}
		signers = append(signers, key)
		parts = append(parts, "the key "+ssh.FingerprintSHA256(key.PublicKey()))
	}
	if l.usesAgent() {
		for _, socket := range l.agentSockets {
			if keys, err := o.askAgent(ctx, socket, timeout); err != nil {
				parts = append(parts, fmt.Sprintf("no agent (%s)", err))
			} else {
				agentKeys = append(agentKeys, keys...)
				parts = append(parts, fmt.Sprintf("%d of the agent's keys", len(keys)))
			}
		}
	}
	otherKeys := agentKeys
	if l.identities != nil {
		var notes []string
		otherKeys, notes = l.withIdentities(agentKeys)
		parts = append(parts, notes...)
	}
	if l.Certificate != "" {
		signer, summary, err := certify(l.Certificate, slices.Concat(signers, agentKeys, otherKeys))
		if err != nil {
			o.close()
			return nil, err
		}
		signers = slices.Insert(signers, 0, signer)
		parts = slices.Insert(parts, 0, summary)
	}
	if l.Password == "" {
		signers = withoutRepeats(append(signers, otherKeys...))
	} else if len(otherKeys) > 0 {
		// The agent's keys could use up the server's tries before the configured password.
		o.lastResort = ssh.PublicKeys(otherKeys...)
	}
	if len(signers) > 0 || o.lastResort != nil {
		o.methods = append(o.methods, ssh.PublicKeys(signers...))
	}
	if l.Password != "" {
		o.methods = append(o.methods, ssh.Password(l.Password), ssh.KeyboardInteractive(o.answer))
		parts = append(parts, "the password")
	}
	o.summary = strings.Join(parts, " and ")
	if len(o.methods) == 0 {
		o.close()
		lacking := "no private_key or password is set"
		if o.summary != "" {
			lacking += ", and there is " + o.summary // The summary says why the agent and the files gave no key.
		}
		return nil, errors.New(lacking + "; set one in the provider's ssh block, or add a key to an agent")
	}
	return o, nil
}

// next is called before each credential is offered. The library tries each kind of method
// only once, so next supplies the last resort. With nil, the library picks from the methods.
func (o *offer) next(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	o.begun = true
	isUntried := func(method string) bool {
		return slices.Contains(state.AllowedMethods, method) && !slices.Contains(state.TriedMethods, method)
	}
	methodsRemain := isUntried("publickey") || isUntried("password") || isUntried("keyboard-interactive")
	if methodsRemain || !slices.Contains(state.AllowedMethods, "publickey") {
		return nil, nil
	}
	method := o.lastResort
	o.lastResort = nil
	return method, nil
}

func (o *offer) askAgent(ctx context.Context, socket string, timeout time.Duration) ([]ssh.Signer, error) {
	switch socket {
	case "":
		return nil, errors.New("SSH_AUTH_SOCK is not set")
	case "none":
		return nil, errors.New("IdentityAgent names none")
	}
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	o.agents = append(o.agents, conn)
	// This time-out covers listing the keys. The handshake's deadline covers signing.
	timer := time.AfterFunc(timeout, func() { _ = conn.Close() })
	defer timer.Stop()
	signers, err := agent.NewClient(conn).Signers()
	if err == nil && len(signers) == 0 {
		err = errors.New("it holds no keys")
	}
	return signers, err
}

// certify pairs a certificate with the signer that holds its key.
func certify(text string, signers []ssh.Signer) (signer ssh.Signer, summary string, err error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(textfile.Decode(text)))
	cert, ok := key.(*ssh.Certificate)
	if err != nil || !ok {
		return nil, "", errors.New("certificate is not an OpenSSH certificate; give the text of the -cert.pub file, as with file()")
	}
	summary = fmt.Sprintf("the certificate for %q", cert.ValidPrincipals)
	if cert.ValidBefore <= uint64(time.Now().Unix()) { //nolint:gosec // The present is after 1970.
		summary += ", which has expired,"
	}
	if holder := signerFor(cert.Key, signers); holder != nil {
		signer, err = ssh.NewCertSigner(cert, holder)
		return signer, summary, err
	}
	return nil, "", fmt.Errorf("certificate is for the key %s, which is neither private_key nor in the agent",
		ssh.FingerprintSHA256(cert.Key))
}

func parsePrivateKey(text, passphrase string) (ssh.Signer, error) {
	block := tidyPEM(textfile.Decode(text))
	if block == nil {
		if _, err := givenTrust(text); err == nil {
			return nil, errors.New("private_key is a public key; give the file without .pub")
		}
		return nil, errors.New("private_key is not a key in OpenSSH or PEM format; give its text, as with file(), and not its path")
	}
	if bytes.HasPrefix(block, []byte("-----BEGIN ENCRYPTED ")) {
		return nil, errors.New("private_key is in encrypted PKCS #8 format; convert a copy with ssh-keygen -p -f, or use an agent")
	}
	signer, err := ssh.ParsePrivateKey(block)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if passphrase == "" {
			return nil, errors.New("private_key is encrypted; set passphrase, or use an agent")
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase(block, []byte(passphrase))
	}
	if errors.Is(err, x509.IncorrectPasswordError) {
		return nil, errors.New("passphrase does not open private_key")
	}
	if err != nil {
		return nil, fmt.Errorf("reading private_key: %w", err)
	}
	return signer, nil
}

var pemBlock = regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----)(.*?)(-----END [A-Z ]*PRIVATE KEY-----)`)

// tidyPEM undoes what heredocs and CI secret stores do to a key: indentation,
// CRLF, and line breaks turned into spaces or into a literal \n. It returns nil
// if there is no key.
func tidyPEM(text string) []byte {
	parts := pemBlock.FindStringSubmatch(strings.NewReplacer(`\n`, "\n", `\r`, "").Replace(text))
	if parts == nil {
		return nil
	}
	// One word a line, but for headers such as "Proc-Type: 4,ENCRYPTED".
	body := strings.ReplaceAll(strings.Join(strings.Fields(parts[2]), "\n"), ":\n", ": ")
	block, _ := pem.Decode([]byte(parts[1] + "\n" + body + "\n" + parts[3] + "\n"))
	if block == nil {
		return nil
	}
	return pem.EncodeToMemory(block)
}
