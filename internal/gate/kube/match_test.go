package kube

import (
	"errors"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
)

func TestMatch(t *testing.T) {
	const server, otherServer = "00112233-4455-6677-8899-aabbccddeeff", "99999999-4455-6677-8899-aabbccddeeff"
	type facts struct{ name, provider, system, machine, boot, address, hostname string }
	const web, ip = "web", "10.0.0.1"
	for name, c := range map[string]struct {
		machine gate.Machine
		nodes   []facts
		want    string // a node's name, or "" for gate.ErrNoNode
		failure string
	}{
		"providerID outranks all else": {
			machine: gate.Machine{ServerID: server, MachineID: "m", Name: web, Address: ip},
			nodes:   []facts{{name: "web", machine: "m", address: ip}, {name: "a", provider: "openstack://region/" + server}}, want: "a",
		},
		"system UUID in capitals": {machine: gate.Machine{ServerID: server}, nodes: []facts{{name: "a", system: "00112233-4455-6677-8899-AABBCCDDEEFF"}}, want: "a"},
		"system UUID swapped":     {machine: gate.Machine{ServerID: server}, nodes: []facts{{name: "a", system: "33221100-5544-7766-8899-aabbccddeeff"}}, want: "a"},
		"a Node taken over keeps its providerID": {
			machine: gate.Machine{ServerID: server}, nodes: []facts{{name: "a", provider: "openstack:///" + otherServer, system: server}}, want: "a",
		},
		"machine-id outranks a name": {machine: gate.Machine{MachineID: "m", Name: web}, nodes: []facts{{name: "web"}, {name: "a", machine: "m"}}, want: "a"},
		"a reboot is no objection":   {machine: gate.Machine{MachineID: "m", BootID: "2"}, nodes: []facts{{name: "a", machine: "m", boot: "1"}}, want: "a"},
		"boot id tells clones apart": {
			machine: gate.Machine{MachineID: "m", BootID: "b2"}, nodes: []facts{{name: "a", machine: "m", boot: "b-1"}, {name: "b", machine: "m", boot: "b-2"}}, want: "b",
		},
		"a kubelet in a container":  {machine: gate.Machine{MachineID: "m", BootID: "1"}, nodes: []facts{{name: "a", machine: "other", boot: "1"}}, want: "a"},
		"name outranks an address":  {machine: gate.Machine{Name: web, Address: ip}, nodes: []facts{{name: "a", address: ip}, {name: "web.lan"}}, want: "web.lan"},
		"the whole name is better":  {machine: gate.Machine{Name: web}, nodes: []facts{{name: "web.lan"}, {name: "web"}}, want: "web"},
		"case and our own domain":   {machine: gate.Machine{Name: "WEB.example.org."}, nodes: []facts{{name: "web"}}, want: "web"},
		"the reported host name":    {machine: gate.Machine{Name: web}, nodes: []facts{{name: "a", hostname: "web"}}, want: "a"},
		"an alias":                  {machine: gate.Machine{Alias: web, Address: ip}, nodes: []facts{{name: "web"}}, want: "web"},
		"another domain":            {machine: gate.Machine{Name: "web.a.org"}, nodes: []facts{{name: "web.b.org"}}},
		"a longer name":             {machine: gate.Machine{Name: "web-1"}, nodes: []facts{{name: "web-10"}}},
		"an address is no domain":   {machine: gate.Machine{Name: "10"}, nodes: []facts{{name: "10.0.0.1"}}},
		"IPv6, however written":     {machine: gate.Machine{Address: "FD00:0::1"}, nodes: []facts{{name: "a", address: "fd00::1"}}, want: "a"},
		"another kind of provider":  {machine: gate.Machine{ServerID: server, Name: web}, nodes: []facts{{name: "web", provider: "k3s://web"}}, want: "web"},
		"blanks match nothing":      {machine: gate.Machine{Name: "", Address: ""}, nodes: []facts{{name: "a"}}},
		"replaced, by providerID":   {machine: gate.Machine{ServerID: server, Name: web}, nodes: []facts{{name: "web", provider: "openstack:///" + otherServer}}},
		"replaced, by system UUID":  {machine: gate.Machine{ServerID: server, Address: ip}, nodes: []facts{{name: "a", system: otherServer, address: ip}}},
		"replaced, by machine-id":   {machine: gate.Machine{MachineID: "m", Name: web}, nodes: []facts{{name: "web", machine: "other"}}},
		"a clone of the same image": {machine: gate.Machine{ServerID: server, MachineID: "m"}, nodes: []facts{{name: "a", system: otherServer, machine: "m"}}},
		"a container has its host's UUID": {
			machine: gate.Machine{ServerID: server, MayBeContainer: true, Name: web}, nodes: []facts{{name: "web", system: otherServer}}, want: "web",
		},
		"equals": {
			machine: gate.Machine{MachineID: "m"}, nodes: []facts{{name: "b", machine: "m"}, {name: "a", machine: "m"}}, failure: "nodes a, b match the machine-id m equally",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []Node
			for _, f := range c.nodes {
				var object nodeObject
				object.Name, object.Spec.ProviderID = f.name, f.provider
				info := &object.Status.NodeInfo
				info.SystemUUID, info.MachineID, info.BootID = f.system, f.machine, f.boot
				object.Status.Addresses = []nodeAddress{{"InternalIP", f.address}, {"Hostname", f.hostname}}
				nodes = append(nodes, newNode(&object))
			}
			got, err := match(c.machine, nodes)
			if c.failure != "" {
				wantError(t, err, c.failure)
			}
			if got.Name != c.want || errors.Is(err, gate.ErrNoNode) != (c.want == "" && c.failure == "") {
				t.Errorf("got %q and %v, want %q", got.Name, err, c.want)
			}
		})
	}
}

func TestCheckPodSelector(t *testing.T) {
	if err := errors.Join(CheckPodSelector(""), CheckPodSelector("app in (a, b),!batch")); err != nil {
		t.Error(err)
	}
	wantError(t, CheckPodSelector("app: web"), `"app: web" is not a label selector`)
}
