package ssh

import (
	"bytes"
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

// defaultIdentityFiles are those that ssh tries if no IdentityFile applies.
var defaultIdentityFiles = []string{"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"}

// identities are the key files of one host, by OpenSSH's configuration.
type identities struct {
	files, certificates []string
	// areDefaults means that no IdentityFile names the files.
	areDefaults bool
	// only leaves out the agent's keys that no file has.
	only bool
	// skipped is [sshconfig.Settings.SkippedCredential], which the error of a refused login names.
	skipped sshconfig.Directive
}

// keyCache parses each private key once, as a passphrase is slow by design.
type keyCache struct{ parsers sync.Map }

func (c *keyCache) parse(text, passphrase string) (ssh.Signer, error) {
	parser := sync.OnceValues(func() (ssh.Signer, error) { return parsePrivateKey(text, passphrase) })
	cached, _ := c.parsers.LoadOrStore([2]string{text, passphrase}, parser)
	return cached.(func() (ssh.Signer, error))()
}

// withIdentities returns the keys of the identity files and of the agent, in the order in which to offer them:
//
//  1. certificates
//  2. the files whose keys the agent holds too
//  3. the other files that an IdentityFile names
//  4. the agent's other keys
//  5. the other default files
//
// As with ssh, a file that is of no use is passed over. The notes, for errors, say what became of each file.
func (l *login) withIdentities(agentKeys []ssh.Signer) (signers []ssh.Signer, notes []string) {
	var held, read []ssh.Signer
	certificates := slices.Clone(l.identities.certificates)
	for _, path := range l.identities.files {
		certificates = append(certificates, strings.TrimSuffix(path, ".pub")+"-cert.pub")
		if key := signerFor(publicKeyOf(path), agentKeys); key != nil {
			held = append(held, key)
			continue
		}
		key, err := l.readIdentity(path)
		switch {
		case err == nil:
			read = append(read, key)
			notes = append(notes, "the key "+path)
		case !l.identities.areDefaults || !errors.Is(err, fs.ErrNotExist):
			notes = append(notes, fmt.Sprintf("no key from %s (%s)", path, err))
		}
	}
	for _, path := range certificates {
		text, _ := textfile.Read(path)
		if signer, summary, err := certify(text, slices.Concat(held, read, agentKeys)); err == nil {
			signers = append(signers, signer)
			notes = append(notes, summary)
		} else if slices.Contains(l.identities.certificates, path) {
			notes = append(notes, fmt.Sprintf("no certificate from %s (it is unreadable, or for none of these keys)", path))
		}
	}
	if l.identities.skipped.IsSet() {
		notes = append(notes, fmt.Sprintf("nothing from %s, whose Match is not supported", l.identities.skipped))
	}
	switch {
	case l.identities.only:
		notes = append(notes, "IdentitiesOnly, which leaves out those of the agent's keys that no IdentityFile names")
		signers = slices.Concat(signers, held, read)
	case l.identities.areDefaults:
		signers = slices.Concat(signers, held, agentKeys, read)
	default:
		signers = slices.Concat(signers, held, read, agentKeys)
	}
	return withoutRepeats(signers), notes
}

func (l *login) readIdentity(path string) (ssh.Signer, error) {
	text, err := textfile.Read(path)
	if failure, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, failure.Err
	}
	key, err := l.keys.parse(text, l.Passphrase)
	if err != nil {
		return nil, errors.New("it is no private key that opens here, and the agent lacks it; run ssh-add, or set passphrase")
	}
	return key, nil
}

// publicKeyOf needs no passphrase, and returns nil if it finds no key.
// The path may be that of a public key, as when a password manager keeps the private key.
func publicKeyOf(path string) ssh.PublicKey {
	text, _ := textfile.Read(path)
	signer, err := ssh.ParsePrivateKey(tidyPEM(text))
	if err == nil {
		return signer.PublicKey()
	}
	if locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err); isLocked && locked.PublicKey != nil {
		return locked.PublicKey
	}
	beside, _ := textfile.Read(path + ".pub")
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(text + "\n" + beside))
	return key
}

// signerFor returns nil if no signer has the key.
func signerFor(key ssh.PublicKey, signers []ssh.Signer) ssh.Signer {
	for _, signer := range signers {
		if key != nil && bytes.Equal(signer.PublicKey().Marshal(), key.Marshal()) {
			return signer
		}
	}
	return nil
}

// withoutRepeats offers each key once, as a server allows only a few tries.
func withoutRepeats(signers []ssh.Signer) (distinct []ssh.Signer) {
	for _, signer := range signers {
		if signerFor(signer.PublicKey(), distinct) == nil {
			distinct = append(distinct, signer)
		}
	}
	return distinct
}
