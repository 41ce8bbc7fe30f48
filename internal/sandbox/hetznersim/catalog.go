package hetznersim

import (
	"net/http"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type location struct {
	object
	city, country, zone string
}

func (l *location) view() schema.Location {
	return schema.Location{ID: l.id, Name: l.name, Description: l.city, City: l.city, Country: l.country, NetworkZone: l.zone}
}

type serverType struct {
	object
	architecture string
	cores, disk  int
	// locations are where the type is sold.
	locations []*location
}

// stock names one server type in one location.
type stock struct{ serverType, location string }

func (s *Sandbox) serverTypeView(t *serverType) schema.ServerType {
	return schema.ServerType{
		ID: t.id, Name: t.name, Description: strings.ToUpper(t.name), Category: "cost_optimized", Architecture: t.architecture,
		Cores: t.cores, Memory: float32(2 * t.cores), Disk: t.disk, StorageType: "local", CPUType: "shared",
		Prices: []schema.PricingServerTypePrice{},
		Locations: core.Each(t.locations, func(l *location) schema.ServerTypeLocation {
			return schema.ServerTypeLocation{ID: l.id, Name: l.name, Available: !s.soldOut[stock{t.name, l.name}]}
		}),
	}
}

// image is a system image, or with no name a snapshot.
type image struct {
	object
	description, architecture string
	behaviour                 core.Behaviour
}

func (img *image) imageType() string {
	if img.name == "" {
		return "snapshot"
	}
	return "system"
}

func (img *image) view() schema.Image {
	view := schema.Image{
		ID: img.id, Status: "available", Type: img.imageType(), Description: img.description, DiskSize: 5,
		Created: &img.created, OSFlavor: "debian", Architecture: img.architecture, Labels: img.labels,
	}
	if img.name != "" {
		view.Name = &img.name
	}
	return view
}

type sshKey struct {
	object
	publicKey, fingerprint string
}

func (k *sshKey) view() any {
	return schema.SSHKey{ID: k.id, Name: k.name, Fingerprint: k.fingerprint, PublicKey: k.publicKey, Labels: k.labels, Created: k.created}
}

func (s *Sandbox) routeCatalog() {
	s.locations = newCollection(s, "location", func(l *location) any { return l.view() }, nil)
	s.serverTypes = newCollection(s, "server_type", func(t *serverType) any { return s.serverTypeView(t) }, nil)

	s.images = newCollection(s, "image", func(img *image) any { return img.view() }, map[string]func(*image) string{
		"type":         (*image).imageType,
		"status":       func(*image) string { return "available" },
		"architecture": func(img *image) string { return img.architecture },
	})
	s.images.routeDelete(s, func(img *image) *reply {
		if img.name != "" {
			return refuse(http.StatusForbidden, "forbidden", "only snapshots and backups can be deleted")
		}
		delete(s.images.items, img.id)
		return noContent()
	})

	s.sshKeys = newCollection(s, "ssh_key", (*sshKey).view, map[string]func(*sshKey) string{
		"fingerprint": func(k *sshKey) string { return k.fingerprint },
	})
	s.route("POST", "ssh_keys", func(c *call) *reply {
		var in schema.SSHKeyCreateRequest
		if refusal := c.decode(&in); refusal != nil {
			return refusal
		}
		return s.createSSHKey(&sshKey{}, in)
	})
	s.sshKeys.routeDelete(s, func(k *sshKey) *reply {
		delete(s.sshKeys.items, k.id)
		return noContent()
	})
}

func (s *Sandbox) createSSHKey(k *sshKey, in schema.SSHKeyCreateRequest) *reply {
	if refusal := s.sshKeys.describe(&k.object, in.Name, in.Labels); refusal != nil {
		return refusal
	}
	parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(in.PublicKey))
	if err != nil {
		return invalid("public_key", "not a valid SSH public key")
	}
	k.publicKey = in.PublicKey
	k.fingerprint = ssh.FingerprintLegacyMD5(parsed)
	if len(s.sshKeys.where(func(other *sshKey) bool { return other.fingerprint == k.fingerprint })) > 0 {
		return refuse(http.StatusConflict, "uniqueness_error", "SSH key with the same fingerprint already exists")
	}
	return created(doc{"ssh_key": s.sshKeys.add(s, k).view()})
}

// locationNamed resolves a field of a request that holds a location's name or id.
func (s *Sandbox) locationNamed(field, nameOrID string) (*location, *reply) {
	l, found := s.locations.named(nameOrID)
	if !found {
		return nil, invalid(field, "unknown location")
	}
	return l, nil
}
