package provider

import (
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner"
)

func hetznerGroup(root, cloudBlock arguments) arguments {
	usual := arguments{"image": "debian-13", "server_type": "cx23", "locations": []string{"fsn1"}}
	return merged(arguments{"name": "web", "size": 1, "health": quickHealth, "hetzner": merged(usual, cloudBlock)}, root)
}

func TestHetznerDefaultsAndSettingsRollNothing(t *testing.T) {
	plain := readValidGroup(t, hetznerGroup(nil, nil))
	spelled := readValidGroup(t, hetznerGroup(nil, arguments{
		"public_net": arguments{"ipv4_enabled": true, "ipv6_enabled": true}, "labels": map[string]string{"example.com/a": ""},
		"firewall_ids": []string{"1"}, "load_balancer": []arguments{{"id": "1"}}, "shutdown_before_deletion": true,
	}))
	// If this changes, an upgrade of the provider replaces every server (P7).
	if want := "1bb7c45b4d74"; plain.Revision() != want || spelled.Revision() != want {
		t.Errorf("the revisions are %s and %s, want %s", plain.Revision(), spelled.Revision(), want)
	}
}

func TestWhatHetznerCannotDoIsRefused(t *testing.T) {
	stable := arguments{"stable_identity": true}
	private := arguments{"ipv4_enabled": new(false), "ipv6_enabled": new(false)}
	network := []arguments{{"network_id": "1"}}
	for want, args := range map[string]arguments{
		"The server_type argument is required": hetznerGroup(nil, arguments{"server_type": nil}),
		"is a host name":                       hetznerGroup(arguments{"name": "web_1"}, nil),
		"takes at most 32768":                  hetznerGroup(arguments{"user_data": script + strings.Repeat("#", hetzner.MostUserData)}, nil),
		"keeps no boot log":                    hetznerGroup(arguments{"health": arguments{"console": arguments{"pattern": "up"}}}, nil),
		"no load balancer to ask":              hetznerGroup(arguments{"health": arguments{"load_balancer": true}}, nil),
		`refuses the label "role"`:             hetznerGroup(nil, arguments{"labels": map[string]string{"role": "café"}}),
		"are taken":                            hetznerGroup(nil, arguments{"labels": map[string]string{"rolling/owner": "me"}}),
		"10 members and a surge of 1":          hetznerGroup(arguments{"size": 10}, arguments{"placement_group_id": "1"}),
		"There are 6 firewalls":                hetznerGroup(nil, arguments{"firewall_ids": strings.Fields("1 2 3 4 5 6")}),
		`"web" is not an id`:                   hetznerGroup(nil, arguments{"load_balancer": []arguments{{"id": "web"}}}),
		"is given twice":                       hetznerGroup(nil, arguments{"load_balancer": []arguments{{"id": "1"}, {"id": "1"}}}),
		"on no private network":                hetznerGroup(nil, arguments{"load_balancer": []arguments{{"id": "1", "use_private_ip": true}}}),
		"needs a private one":                  hetznerGroup(nil, arguments{"public_net": private}),
		"not the id of a subnet":               hetznerGroup(nil, arguments{"network": []arguments{{"subnet_id": "10.0.1.0/24"}}}),
		"on a network only once":               hetznerGroup(nil, arguments{"network": append(network, network...)}),
		"Set stable_identity = true":           hetznerGroup(nil, arguments{"floating_ip": arguments{"addresses": []string{"192.0.2.1"}}}),
		"Give at least one location":           hetznerGroup(stable, arguments{"locations": nil}),
		"could choose one":                     hetznerGroup(nil, arguments{"locations": nil, "network": network}),
		"reserves no private address":          hetznerGroup(stable, arguments{"network": network}),
		"Use 10 to 10240":                      hetznerGroup(stable, arguments{"data_volume": []arguments{{"size": 5}}}),
		"not an IPv4 address":                  hetznerGroup(stable, arguments{"public_net": arguments{"fixed_ips": []string{"2001:db8::1"}}}),
		"filters only public traffic": hetznerGroup(nil,
			arguments{"public_net": private, "network": network, "firewall_ids": []string{"1"}}),
		"Without use_private_ip": hetznerGroup(nil,
			arguments{"public_net": private, "network": network, "load_balancer": []arguments{{"id": "1"}}}),
	} {
		config, said := configOf(t, groupSchema(t.Context()), args)
		readGroup(config, planning)
		wantSaid(t, said(), want)
	}
}
