package provider

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
)

// slots gives the sandbox's servers by their slots.
func (p project) slots() map[string]sandbox.Server {
	servers := map[string]sandbox.Server{}
	for _, s := range p.Servers() {
		servers[s.Metadata["rolling:slot"]] = s
	}
	return servers
}

// wantReplaced checks which slots get another server during a change.
func (p project) wantReplaced(change func(), want ...string) {
	p.t.Helper()
	before := p.slots()
	change()
	after := p.slots()
	replaced := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(slot string) bool { return after[slot].ID == before[slot].ID })
	if !slices.Equal(replaced, want) {
		p.t.Fatalf("the slots %q were replaced, want %q", replaced, want)
	}
}

// wantSlots takes "NAME SCRIPT ROLE" for each slot.
func (p project) wantSlots(want ...string) {
	p.t.Helper()
	var got []string
	servers := p.slots()
	for _, slot := range slices.Sorted(maps.Keys(servers)) {
		s := servers[slot]
		got = append(got, s.Name+" "+strings.TrimPrefix(s.UserData, shebang)+" "+s.Metadata["role"])
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("the slots have %q, want %q", got, want)
	}
}

// wantPlanned checks lists of the planned attribute, such as "replace": "0 1".
func (c *protocolClient) wantPlanned(args arguments, want map[string]string) {
	c.t.Helper()
	plan, said := c.plan(c.config(args))
	c.must(said)
	planned := rootValue(c.decode(plan.PlannedState, c.state.Type()), &diag.Diagnostics{}).get("planned")
	for list, slots := range want {
		if got := strings.Join(planned.get(list).textList(), " "); got != slots {
			c.t.Errorf("planned.%s is %q, want %q", list, got, slots)
		}
	}
}

// settle applies a configuration, after which a plan must be empty.
func (c *protocolClient) settle(args arguments) {
	c.t.Helper()
	c.must(c.apply(c.config(args)))
	c.refresh()
	c.planNothing(c.config(args))
}

const shebang = "#!/bin/sh\n"

func stableGroup(size int, members ...arguments) arguments {
	root := arguments{"size": size, "stable_identity": true, "user_data": shebang + "shared", "member": members}
	return webGroup(root, arguments{"metadata": map[string]string{"role": "any"}})
}

func scripted(slot, text string) arguments {
	return arguments{"slot": slot, "user_data": shebang + text}
}

var firstMember = arguments{"slot": "0", "name": "db01.prod", "metadata": map[string]string{"role": "first"}}

func TestAMemberBlockConcernsItsOwnSlotAlone(t *testing.T) {
	p := newProject(t)
	c := p.create(stableGroup(2))
	p.wantReplaced(func() { c.settle(stableGroup(2, scripted("1", "shared"), arguments{"slot": "0"})) })

	named := stableGroup(2, firstMember)
	c.wantPlanned(named, map[string]string{"replace": "0", "update": "", "because": "member"})
	p.wantReplaced(func() { c.settle(named) }, "0")

	grown := stableGroup(3, scripted("2", "one"), firstMember)
	c.wantPlanned(grown, map[string]string{"create": "2", "replace": "", "update": ""})
	_, said := c.plan(c.config(stableGroup(3, firstMember, arguments{"slot": "2", "user_data": unknownText})))
	if strings.Contains(c.must(said), "replace") {
		t.Errorf("an unknown script for a new slot threatens other members: %s", said)
	}
	p.wantReplaced(func() { c.settle(grown) })
	p.wantSlots("db01.prod shared first", "web-1 shared any", "web-2 one any")

	p.wantReplaced(func() { c.settle(merged(grown, arguments{"user_data": shebang + "next"})) }, "0", "1")
	p.wantSlots("db01.prod next first", "web-1 next any", "web-2 one any")
}

func TestAFailedMemberBlockIsRolledBackToTheSlotsOwnValues(t *testing.T) {
	p := newProject(t)
	rollback := arguments{
		"rollout": arguments{"on_failure": "rollback"},
		"hook":    []arguments{{"when": "after_healthy", "run": `test "$ROLLING_NAME" != bad`}},
	}
	good := merged(stableGroup(3, firstMember, scripted("1", "one"), scripted("2", "two")), rollback)
	c := p.create(good)
	bad := merged(stableGroup(3, firstMember, scripted("1", "new"), arguments{"slot": "2", "name": "bad"}), rollback)
	p.wantReplaced(func() { wantSaid(t, c.apply(c.config(bad)), "ERROR", "after_healthy") }, "1", "2")
	p.wantSlots("db01.prod shared first", "web-1 one any", "web-2 two any")
	c.refresh()
	c.planNothing(c.config(good))

	staged := merged(stableGroup(3, firstMember, scripted("1", "a"), scripted("2", "b")), arguments{"rollout": arguments{"update_limit": "1"}})
	p.wantReplaced(func() { c.settle(staged) }, "1")
	p.DeleteServer(p.slots()["2"].ID)
	c.refresh()
	c.settle(staged)
	p.wantSlots("db01.prod shared first", "web-1 a any", "web-2 two any")

	_, said := c.plan(c.config(merged(staged, arguments{"size": 4, "member": append(staged["member"].([]arguments), scripted("3", "c"))})))
	wantSaid(t, said, "Add the slot in an apply of its own")
}

func TestEachSlotGetsItsOwnWriteOnlyScript(t *testing.T) {
	p := newProject(t)
	secret := func(slot, text, version string) arguments {
		return arguments{"slot": slot, "user_data_wo": shebang + text, "user_data_wo_version": version}
	}
	withSecrets := func(members ...arguments) arguments {
		return merged(stableGroup(3, members...), arguments{"user_data": nil, "user_data_wo": shebang + "secret-all", "user_data_wo_version": "1"})
	}
	c := p.create(withSecrets(secret("1", "secret-b", "1"), secret("0", "secret-a", "1")))
	p.wantReplaced(func() {
		c.must(c.apply(c.config(withSecrets(secret("1", "secret-c", "2"), secret("0", "secret-x", "1")))))
	}, "1")
	p.wantSlots("web-0 secret-a any", "web-1 secret-c any", "web-2 secret-all any")
	// The record would hold a script in base64.
	if strings.Contains(c.state.String(), "secret-") || strings.Contains(string(c.private), `"user_data"`) {
		t.Error("the state holds a write-only script")
	}
}

func TestAnImportKeepsWhatIsASlotsOwn(t *testing.T) {
	p := newProject(t)
	unscripted := arguments{"user_data": nil}
	last := arguments{"slot": "1", "metadata": map[string]string{"role": "last"}}
	plain := merged(stableGroup(2, firstMember, last), unscripted)
	plain["openstack"] = webGroup(nil, arguments{"metadata": map[string]string{"tier": "db"}})["openstack"]
	lost := p.create(plain)
	c := p.importGroup(lost)
	if got, want := c.stored().get("member").raw, fieldsOf(c.config(plain))["member"]; !got.Equal(want) {
		t.Errorf("the import has read %v, want %v", got, want)
	}
	p.wantReplaced(func() { c.settle(plain) })

	withScript := merged(plain, arguments{"member": []arguments{merged(firstMember, scripted("0", "one")), last}})
	c.settle(withScript)
	c.settle(merged(withScript, arguments{"member_triggers": map[string]string{"1": "so that the import describes this member"}}))
	c = p.importGroup(c)
	wantSaid(t, c.apply(c.config(plain)), "ERROR", "script")
	p.wantReplaced(func() { c.settle(withScript) })
}

func TestMemberBlocksAreValidated(t *testing.T) {
	on := func(cloud string, block, member arguments) arguments {
		return arguments{"name": "web", "size": 1, "stable_identity": true, cloud: block, "member": []arguments{merged(member, arguments{"slot": "0"})}}
	}
	incus := incusGroup(nil, nil)["incus"].(arguments)
	hetzner := arguments{"image": "debian-13", "server_type": "cx23", "locations": []string{"fsn1"}}
	droplet := arguments{"image": "debian-13-x64", "size": "s-1vcpu-1gb", "region": "fra1"}
	labelled := func(key string) arguments { return arguments{"metadata": map[string]string{key: "x"}} }
	scaled := arguments{"size": nil, "self_heal": true, "scaling": arguments{"min": 1, "max": 4}}
	for want, args := range map[string]arguments{
		"With size = 2 the group has no slot 2": stableGroup(2, scripted("2", "")),
		"the group never has a slot 4":          merged(stableGroup(0, scripted("4", "")), scaled),
		`"01" is not a slot`:                    stableGroup(2, scripted("01", "")),
		"member[0] is for slot 1 too":           stableGroup(2, scripted("1", "a"), scripted("1", "b")),
		"Set stable_identity = true":            webGroup(arguments{"member": []arguments{firstMember}}, nil),
		"Slot 1 has this name too":              stableGroup(2, arguments{"slot": "0", "name": "WEB-1"}),
		"Slot 0 has this name too":              stableGroup(2, firstMember, merged(firstMember, arguments{"slot": "1"})),
		`"db 1" is not a host name`:             stableGroup(1, arguments{"slot": "0", "name": "db 1"}),
		"It needs user_data_wo_version":         stableGroup(1, arguments{"slot": "0", "user_data_wo": shebang}),
		"which marks the group's own":           stableGroup(1, merged(labelled("rolling:slot"), arguments{"slot": "0"})),
		"has no dots":                           on("incus", incus, firstMember),
		"has a meaning of its own":              on("incus", incus, labelled("rolling.slot")),
		"Invalid member[0].metadata: Hetzner":   on("hetzner", hetzner, labelled("a b")),
		"Hetzner Cloud takes only text":         on("hetzner", hetzner, arguments{"user_data_base64": "H4sIAAAAAAAAA1NW1E/KzNMvzuACAB2d+wQKAAAA"}),
		"A droplet has no metadata":             on("digitalocean", droplet, labelled("role")),
	} {
		config, said := configOf(t, groupSchema(t.Context()), args)
		readGroup(config, planning)
		wantSaid(t, said(), want)
	}
}

func TestANewMemberIsAnnouncedOnceThoseBeforeItAreReady(t *testing.T) {
	p := newProject(t)
	announced := func(size int, run string) arguments {
		return merged(stableGroup(size), arguments{"hook": []arguments{{"when": "before_create", "run": run}}})
	}
	c := p.create(announced(1, "true"))
	const record = `echo "$ROLLING_SLOT/$ROLLING_SIZE $ROLLING_NAME $ROLLING_ADDRESS [$ROLLING_ID] $ROLLING_PEERS" >>log`
	c.settle(announced(3, record))
	address := func(slot string) string { return p.slots()[slot].Addresses[0] }
	want := fmt.Sprintf("1/3 web-1 %[2]s [] %[1]s\n2/3 web-2 %[3]s [] %[1]s %[2]s\n", address("0"), address("1"), address("2"))
	if log, err := os.ReadFile("log"); string(log) != want {
		t.Errorf("the hook has written %q (%v), want %q", log, err, want)
	}

	// The undo refills the slot although the hook fails again.
	broken := merged(announced(3, "false"), arguments{"user_data": shebang + "next"})
	p.wantReplaced(func() { wantSaid(t, c.apply(c.config(broken)), "ERROR", "before_create") }, "0")
	p.wantSlots("web-0 shared any", "web-1 shared any", "web-2 shared any")

	onMember := merged(broken, arguments{"hook": []arguments{{"when": "before_create", "run": "true", "on": "member"}}})
	wantSaid(t, c.apply(c.config(onMember)), "The server does not exist yet")
}

func withVolume(size, gigabytes int, root arguments) arguments {
	return webGroup(merged(arguments{"size": size, "stable_identity": true}, root), arguments{"data_volume": []arguments{{"size": gigabytes}}})
}

func TestVolumesGrowAndNeverShrink(t *testing.T) {
	p := newProject(t)
	wantSizes := func(want ...int) {
		t.Helper()
		var got []int
		for _, v := range p.Volumes() {
			got = append(got, v.Size)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("the volumes have %v GB, want %v", got, want)
		}
	}
	c := p.create(withVolume(2, 1, nil))
	c.settle(withVolume(1, 1, nil))
	c.wantPlanned(withVolume(1, 2, nil), map[string]string{"update": "0", "replace": "", "because": "openstack.data_volume[0].size"})
	p.wantReplaced(func() { c.settle(withVolume(1, 2, nil)) })
	wantSizes(1, 2)
	c.settle(withVolume(2, 2, nil))
	wantSizes(2, 2)
	wantSaid(t, c.apply(c.config(withVolume(2, 1, nil))), "ERROR", "cannot shrink")

	// The rollback builds members of the smaller size on the grown volumes, and comes to an end.
	failing := arguments{
		"rollout": arguments{"on_failure": "rollback"},
		"hook":    []arguments{{"when": "after_healthy", "run": `test "$ROLLING_SLOT" != 2`}},
	}
	wantSaid(t, c.apply(c.config(withVolume(3, 3, failing))), "ERROR", "after_healthy")
	c.refresh()
	c.settle(withVolume(3, 3, nil))
	wantSizes(3, 3, 3)
}

func TestMembersHaveTheirDetailsAndAPlanKnowsThoseThatStay(t *testing.T) {
	p := newProject(t)
	config := func(image string) arguments {
		networks := []arguments{{"name": "private"}, {"name": "backend"}}
		return webGroup(arguments{"size": 1, "stable_identity": true},
			arguments{"image_name": image, "network": networks, "data_volume": []arguments{{"size": 1}}})
	}
	c := p.create(config("app-v1"))
	server, member := p.Servers()[0], c.stored().get("members").entries()["0"]
	for name, want := range map[string]string{
		"addresses": strings.Join(server.Addresses, ","), "volume_ids": server.Volumes[0], "image_id": server.ImageID,
	} {
		if got := member.get(name).text(); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	for _, port := range p.Ports() {
		wantSaid(t, member.get("port_ids").text(), port.ID)
	}
	_, err := time.Parse(time.RFC3339, member.get("created_at").text())
	noError(t, err)

	plan, said := c.plan(c.config(config("app-v2")))
	c.must(said)
	var changing []string
	planned := rootValue(c.decode(plan.PlannedState, c.state.Type()), &diag.Diagnostics{}).get("members").entries()["0"]
	for name, field := range fieldsOf(planned.raw) {
		if !field.Equal(member.get(name).raw) {
			changing = append(changing, name)
		}
	}
	if slices.Sort(changing); strings.Join(changing, " ") != "created_at id image_id revision zone" {
		t.Errorf("a roll of a stable slot changes %q", changing)
	}
}
