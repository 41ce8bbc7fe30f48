package clouds

import (
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/hetznersim"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

type set = harness.Args

// cloud is what a test must spell differently for each cloud. Arguments are those of the cloud's block.
type cloud struct {
	name, token string
	// required are the arguments besides the image, and size is the one that gives the server's size.
	required set
	size     string
	// labelled gives the members a label or tag of the user's, and selector picks them by it in cloud_hosts.
	labelled, selector set
	// badLabel has a character that the cloud refuses.
	badLabel set
	// create is the path and the body of a request for a server, whose name is %q.
	create [2]string
	// quoted is the part of the token that the cloud's errors may hold.
	quoted string
	// keepsAddress is whether a stable slot keeps its server's own public address.
	keepsAddress bool
}

var clouds = []cloud{
	{
		name: "hetzner", token: hetznersim.Token, quoted: hetznersim.Token[:32], keepsAddress: true,
		required: set{"server_type": "cx23", "locations": []string{"fsn1"}}, size: "server_type",
		labelled: set{"labels": map[string]string{"role": "web"}},
		selector: set{"cloud_hosts.metadata": map[string]string{"role": "web"}},
		badLabel: set{"labels": map[string]string{"web front": "yes"}},
		create:   [2]string{"/servers", `{"name": %q, "image": "app-v1", "server_type": "cx23", "location": "fsn1"}`},
	},
	{
		name: "digitalocean", token: oceansim.Token, quoted: oceansim.Token,
		required: set{"size": "s-1vcpu-1gb", "region": "fra1"}, size: "size",
		labelled: set{"tags": []string{"role:web"}},
		selector: set{"cloud_hosts.tags": []string{"role:web"}},
		badLabel: set{"tags": []string{"web front"}},
		create:   [2]string{"/v2/droplets", `{"name": %q, "image": "app-v1", "size": "s-1vcpu-1gb", "region": "fra1"}`},
	},
}

// block puts arguments inside the cloud's block.
func (c cloud) block(arguments set) set {
	inside := set{}
	for path, value := range arguments {
		inside[c.name+"."+path] = value
	}
	return inside
}

func (c cloud) image(name string) set { return c.block(set{"image": name}) }
