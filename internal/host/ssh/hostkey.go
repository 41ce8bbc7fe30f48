package ssh

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh/sshconfig"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// trust is the keys that one host may show.
type trust struct {
	keys, authorities, revoked []ssh.PublicKey
	// listed means that the host has known keys, so any other key counts as changed and not as new.
	listed bool
	// noFile means that known_hosts does not exist.
	noFile bool
}

// add reports false for a malformed line.
func (t *trust) add(line keyLine) bool {
	key := line.key()
	switch {
	case key == nil:
		return false
	case line.marker == markerRevoked:
		t.revoked = append(t.revoked, key)
	case line.marker == markerAuthority:
		t.authorities = append(t.authorities, key)
	default:
		t.keys = append(t.keys, key)
	}
	return true
}

// hostKeyAlgorithms is in order of preference.
var hostKeyAlgorithms = []struct{ keyType, plain, certified string }{
	{ssh.KeyAlgoED25519, ssh.KeyAlgoED25519, ssh.CertAlgoED25519v01},
	{ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA256, ssh.CertAlgoECDSA256v01},
	{ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA384, ssh.CertAlgoECDSA384v01},
	{ssh.KeyAlgoECDSA521, ssh.KeyAlgoECDSA521, ssh.CertAlgoECDSA521v01},
	{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA512, ssh.CertAlgoRSASHA512v01},
	{ssh.KeyAlgoRSA, ssh.KeyAlgoRSASHA256, ssh.CertAlgoRSASHA256v01},
}

// algorithms orders the host key algorithms for a handshake. A host shows only one of its keys, so the algorithms
// of trusted keys and authorities come first. The rest follow, so that an error can give a fingerprint.
func (t *trust) algorithms() []string {
	var known, certified, others []string
	for _, a := range hostKeyAlgorithms {
		isKnown := slices.ContainsFunc(t.keys, func(key ssh.PublicKey) bool { return key.Type() == a.keyType })
		switch hasAuthority := len(t.authorities) > 0; {
		case isKnown && hasAuthority:
			known = append(known, a.certified, a.plain)
		case isKnown:
			known = append(known, a.plain, a.certified)
		case hasAuthority:
			certified = append(certified, a.certified)
			others = append(others, a.plain)
		default:
			others = append(others, a.plain, a.certified)
		}
	}
	return slices.Concat(known, certified, others)
}

// certifies reports whether an authority vouches for the key. The error says
// why a trusted authority's certificate is not valid.
func (t *trust) certifies(key ssh.PublicKey, address string) (bool, error) {
	cert, ok := key.(*ssh.Certificate)
	if !ok || cert.CertType != ssh.HostCert || !hasKey(t.authorities, cert.SignatureKey) {
		return false, nil
	}
	err := new(ssh.CertChecker).CheckCert(strings.ToLower(address), cert)
	return err == nil, err
}

func (t *trust) revokes(key ssh.PublicKey) bool {
	cert, ok := key.(*ssh.Certificate)
	return hasKey(t.revoked, key) || (ok && hasKey(t.revoked, cert.SignatureKey))
}

// verifier judges the keys of one host, and once it has accepted a key, accepts no other.
type verifier struct {
	at        destination
	given     []string // keys that replace the files
	files     []string // the paths of known_hosts
	acceptNew bool
	// role and widerTrust change only the advice in errors.
	role       role
	widerTrust sshconfig.Directive

	mu       sync.Mutex
	accepted ssh.PublicKey
}

func (v *verifier) acceptedKey() ssh.PublicKey {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.accepted
}

func (v *verifier) hasSourcesOf(other *verifier) bool {
	return slices.Equal(v.given, other.given) && slices.Equal(v.files, other.files)
}

// acceptedOneOf reports whether the accepted key is among these keys.
func (v *verifier) acceptedOneOf(texts []string) bool {
	accepted := v.acceptedKey()
	t, err := givenTrust(texts...)
	return accepted != nil && err == nil && hasKey(t.keys, accepted) && !t.revokes(accepted)
}

// trust returns the keys that the host may show. It reads known_hosts afresh, as the same apply may have written the file.
func (v *verifier) trust() (*trust, error) {
	if accepted := v.acceptedKey(); accepted != nil {
		return &trust{keys: []ssh.PublicKey{accepted}, listed: true}, nil
	}
	if len(v.given) > 0 {
		t, err := givenTrust(v.given...)
		if err != nil {
			return nil, fmt.Errorf("%w: reading host_key: %w", ErrHostKey, err)
		}
		return t, nil
	}
	var texts []string
	for _, file := range v.files {
		text, err := textfile.Read(file)
		switch {
		case err == nil:
			texts = append(texts, text)
		case isFileText(file):
			return nil, fmt.Errorf("%w: known_hosts holds the text of a file; give its path, without file()", ErrHostKey)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%w: reading known_hosts: %w", ErrHostKey, err)
		}
	}
	t := knownHostsTrust(strings.Join(texts, "\n"), v.at.inKnownHosts())
	t.noFile = len(texts) == 0
	if v.acceptNew && v.at.identity != "" {
		// The listed keys may be those of a deleted server that had this address.
		t.keys = nil
		t.listed = false
	}
	return t, nil
}

func (v *verifier) verify(t *trust, key ssh.PublicKey) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	certified, certErr := t.certifies(key, cmp.Or(v.at.keyAlias, v.at.address))
	var problem string
	switch {
	case v.accepted != nil && !hasKey([]ssh.PublicKey{v.accepted}, key):
		problem = fmt.Sprintf("but it had %s earlier in this run; find out why it changed before running again",
			describeKey(v.accepted))
	case t.revokes(key):
		problem = "which is marked @revoked; give the host a new key"
	case certified, hasKey(t.keys, key), v.acceptNew && !t.listed && certErr == nil:
		v.accepted = plainKey(key)
		return nil
	case certErr != nil:
		problem = fmt.Sprintf("whose certificate is not valid (%s); sign it again", certErr)
	default:
		problem = v.remedy(t)
	}
	return fmt.Errorf("%w: it shows %s, %s", ErrHostKey, describeKey(key), problem)
}

// remedy ends the error for a key that is not trusted.
func (v *verifier) remedy(t *trust) string {
	if len(v.given) > 0 {
		return "which is not the key that is set or pinned for it; if the host was rebuilt, set its host_key to the new key"
	}
	files := strings.Join(v.files, " or ")
	if t.listed {
		return fmt.Sprintf("but %s has another key for it; if the host was rebuilt, run ssh-keygen -f %s -R %s and add the new key",
			files, Quote(v.files[0]), Quote(v.at.inKnownHosts().knownHostsName()))
	}
	problem := "which is not in " + files
	if t.noFile {
		problem += " (there is no such file)"
	}
	if v.widerTrust.IsSet() {
		problem += fmt.Sprintf(", and the provider does not follow %s", v.widerTrust)
	}
	problem += fmt.Sprintf("; check that fingerprint, then add the output of ssh-keyscan -p %d %s to the file", v.at.port, v.at.address)
	if v.at.keyAlias != "" {
		problem += " under the name " + v.at.keyAlias
	}
	if v.role != roleJump {
		problem += ", or set its host_key"
	}
	if v.role == roleHost {
		problem += `, or set host_keys = "accept_new"`
	}
	return problem
}

// plainKey is the key itself, without any certificate.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

func hasKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	wanted := plainKey(key).Marshal()
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), wanted) })
}

func formatKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func describeKey(key ssh.PublicKey) string {
	return plainKey(key).Type() + " " + ssh.FingerprintSHA256(plainKey(key))
}
