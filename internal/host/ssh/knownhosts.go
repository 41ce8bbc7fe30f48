package ssh

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // known_hosts hashes names with it
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh/sshconfig"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// This file parses host keys: in known_hosts, in arguments and in boot logs.
//
// The package x/crypto/ssh/knownhosts is not used, as it judges real files differently from OpenSSH.
// That package misses a name in capitals, does not let "host" vouch for "[host]:2222", and accepts
// the key of a @cert-authority line as the host's own. It also takes only paths, so it misses
// a first line that follows a byte order mark. TestKnownHostsAsPeopleHaveIt has these cases.

const (
	markerAuthority = "@cert-authority"
	markerRevoked   = "@revoked"
)

// keyLine is a line of known_hosts, or a bare public key.
type keyLine struct {
	marker string
	hosts  string
	rest   []string // the key's type, its data, and any comment
}

// keyLines splits text, leaving out blank lines and comments.
func keyLines(text string) []keyLine {
	var lines []keyLine
	for line := range strings.Lines(textfile.DecodeJoined(text)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		var l keyLine
		if strings.HasPrefix(fields[0], "@") {
			l.marker, fields = fields[0], fields[1:]
		}
		// A key's data starts with "AAAA". If the second field does not, the first field names hosts.
		if len(fields) > 1 && !strings.HasPrefix(fields[1], "AAAA") {
			l.hosts, fields = fields[0], fields[1:]
		}
		l.rest = fields
		lines = append(lines, l)
	}
	return lines
}

// key returns nil for a malformed line.
func (l keyLine) key() ssh.PublicKey {
	if len(l.rest) < 2 || (l.marker != "" && l.marker != markerAuthority && l.marker != markerRevoked) {
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(l.rest[1])
	if err != nil {
		return nil
	}
	key, err := ssh.ParsePublicKey(data)
	if err != nil || key.Type() != l.rest[0] {
		return nil
	}
	return plainKey(key)
}

// lists reports whether the line is about name, which is "host" or "[host]:port".
func (l keyLine) lists(name string) bool {
	if hashed, ok := strings.CutPrefix(l.hosts, "|1|"); ok {
		salt, sum, _ := strings.Cut(hashed, "|")
		key, err := base64.StdEncoding.DecodeString(salt)
		mac := hmac.New(sha1.New, key)
		mac.Write([]byte(name))
		return err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
	}
	return sshconfig.MatchesList(strings.Split(strings.ToLower(l.hosts), ","), name)
}

// inKnownHosts is the destination under which known_hosts has the keys.
func (e destination) inKnownHosts() destination {
	if e.keyAlias != "" {
		return destination{address: e.keyAlias, port: defaultPort}
	}
	return e
}

// knownHostsName is how known_hosts spells the destination.
func (e destination) knownHostsName() string {
	if e.port == defaultPort {
		return strings.ToLower(e.address)
	}
	return e.bracketed()
}

func (e destination) bracketed() string {
	return "[" + strings.ToLower(e.address) + "]:" + strconv.Itoa(e.port)
}

// knownHostsTrust is what a known_hosts file says of one host. As in OpenSSH,
// malformed lines are skipped.
func knownHostsTrust(text string, at destination) *trust {
	t := &trust{}
	var portless trust
	name, bare := at.knownHostsName(), strings.ToLower(at.address)
	for _, line := range keyLines(text) {
		// Some tools write "[host]:22".
		exact := line.lists(name) || (strings.HasPrefix(line.hosts, "[") && line.lists(at.bracketed()))
		switch {
		case exact, line.marker == markerRevoked:
			t.add(line)
		case name == bare, !line.lists(bare):
			// The line is about another host.
		case line.marker == markerAuthority:
			t.add(line)
		default:
			portless.add(line)
		}
	}
	// As in OpenSSH, a key listed without a port vouches for the host's other ports too.
	// A different key on such a port is new and not changed, as the port may lead to another machine.
	t.listed = len(t.keys) > 0
	if !t.listed {
		t.keys = portless.keys
	}
	return t
}

// givenTrust is trust in these keys alone, whatever hosts their lines name.
func givenTrust(texts ...string) (*trust, error) {
	t := &trust{listed: true}
	for _, line := range keyLines(strings.Join(texts, "\n")) {
		if !t.add(line) {
			return nil, errors.New(`not a public key such as "ssh-ed25519 AAAA...", or a line of known_hosts`)
		}
	}
	if len(t.keys)+len(t.authorities) == 0 {
		return nil, errors.New("no public key is given")
	}
	return t, nil
}

// isFileText reports whether what should be the path of known_hosts is its text.
func isFileText(path string) bool {
	return strings.Contains(path, "\n") || slices.ContainsFunc(keyLines(path), func(l keyLine) bool { return l.key() != nil })
}

// ParseHostKey checks a value for Target.HostKeys: one or more lines in
// authorized_keys or known_hosts form.
func ParseHostKey(text string) error {
	_, err := givenTrust(text)
	return err
}

const (
	consoleBegin = "-----BEGIN SSH HOST KEY KEYS-----"
	consoleEnd   = "-----END SSH HOST KEY KEYS-----"
)

var consoleKey = regexp.MustCompile(`((?:ssh|ecdsa)-[a-z0-9-]+) +(AAAA[A-Za-z0-9+/]+=*)`)

// ConsoleHostKeys returns, in authorized_keys form, the keys that cloud-init
// last printed to a boot log. A block that is still being written gives none.
func ConsoleHostKeys(log string) []string {
	start := strings.LastIndex(log, consoleBegin)
	if start < 0 {
		return nil
	}
	block, _, complete := strings.Cut(log[start:], consoleEnd)
	if !complete {
		return nil
	}
	var keys []string
	// Lines have prefixes, and the kernel may write between or into them.
	for _, match := range consoleKey.FindAllStringSubmatch(block, -1) {
		if key := (keyLine{rest: match[1:]}).key(); key != nil {
			keys = append(keys, formatKey(key))
		}
	}
	return keys
}
