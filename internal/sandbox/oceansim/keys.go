package oceansim

import (
	"net/http"
	"strconv"

	"golang.org/x/crypto/ssh"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type sshKey struct {
	id                        int
	name, fingerprint, public string
}

func (s *Sandbox) findKey(idOrFingerprint string) *sshKey {
	return find(s.keys, func(k *sshKey) bool { return strconv.Itoa(k.id) == idOrFingerprint || k.fingerprint == idOrFingerprint })
}

func (k *sshKey) view() doc {
	return doc{"id": k.id, "name": k.name, "fingerprint": k.fingerprint, "public_key": k.public}
}

func (s *Sandbox) routeKeys() {
	s.routeListing("/v2/account/keys", func(c *call) *reply { return page(s, c, "ssh_keys", s.keys, (*sshKey).view) })
	s.route("POST /v2/account/keys", s.createKey)
	s.route("GET /v2/account/keys/{id}", show("ssh_key", s.findKey, (*sshKey).view))
	s.route("DELETE /v2/account/keys/{id}", on(s.findKey, func(_ *call, k *sshKey) *reply {
		s.keys = core.Without(s.keys, k)
		return noContent()
	}))
}

func (s *Sandbox) createKey(c *call) *reply {
	var in struct {
		Name      string `json:"name"`
		PublicKey string `json:"public_key"`
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(in.PublicKey))
	if err != nil || in.Name == "" {
		return unprocessable("A key needs a name and a valid public key.")
	}
	k := &sshKey{id: s.nextID(), name: in.Name, fingerprint: ssh.FingerprintLegacyMD5(parsed), public: in.PublicKey}
	if s.findKey(k.fingerprint) != nil {
		return unprocessable("SSH Key is already in use on your account")
	}
	s.keys = append(s.keys, k)
	return respond(http.StatusCreated, doc{"ssh_key": k.view()})
}
