package provider

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

func memberBlock() schema.Block {
	return repeatedBlock("The values that one slot has for itself. A change replaces that slot's member alone. "+
		"See [Values for each member](#values-for-each-member).", attributes{
		"slot": requiredText("The slot, as a key of `members`: `\"0\"`, `\"1\"` and so on. It must be below `size`, or below `scaling.max`."),
		"name": textArg("The server's whole name, a host name of up to 63 characters. Needs `stable_identity`. " +
			"Default: the group's name and the slot."),
		"user_data":        textArg("The bootstrap script, in place of the group's. Default: the group's."),
		"user_data_base64": textArg("The same in base64. Default: the group's script."),
		"user_data_wo": writeOnlyArg("The same, kept out of the state and the plan as the group's `user_data_wo` is. " +
			"Default: the group's script."),
		"user_data_wo_version": textArg("Stands for this block's `user_data_wo`, and is required with it."),
		"metadata": mapArg("Items that are added to the `metadata` of the cloud's block, or to its `labels` on Hetzner Cloud, " +
			"and that win over those. DigitalOcean has none. Default: none."),
	}, nil)
}

// readMembers needs the spec to have the group's own values and those of its cloud's block already.
func readMembers(root value, spec *group.Spec, during phase) {
	support, _ := configuredCloud(root)
	blockOf := map[string]value{}
	for _, block := range root.get("member").items() {
		script := support.readScript(block, during)
		own := group.MemberBlock{
			Name:            readMemberName(cloudReader{root, spec}, block.get("name")),
			UserData:        script.data,
			UserDataVersion: script.version,
			Metadata:        block.get("metadata").textMap(),
		}
		slot := readMemberSlot(root, block.get("slot"), spec, during)
		if other, twice := blockOf[slot]; twice {
			block.get("slot").errorf("%s is for slot %s too. Merge the two blocks.", other.path, slot)
		}
		if slot == "" {
			continue
		}
		blockOf[slot] = block
		if !memberIsKnown(block) {
			// A plan takes the block for changed. The apply reads the block again.
			own.UserData = append(own.UserData, "(known after apply)"...)
		}
		addMember(spec, slot, own, script.writeOnly)
		if spec.Cloud.Name != "" && memberIsKnown(block) {
			slotSpec := spec.ForSlot(slot)
			support.checkMember(cloudReader{root, &slotSpec}, block)
		}
	}
	checkMemberNames(*spec, blockOf)
}

func addMember(spec *group.Spec, slot string, own group.MemberBlock, writeOnlyScript []byte) {
	if own.Empty() {
		return
	}
	if spec.Members == nil {
		spec.Members = map[string]group.MemberBlock{}
		spec.SlotScripts = map[string][]byte{}
	}
	spec.Members[slot] = own
	if own.UserDataVersion != "" {
		spec.SlotScripts[slot] = writeOnlyScript
	}
}

// readMemberSlot gives "" for a slot that is unknown or wrong.
func readMemberSlot(root, v value, spec *group.Spec, during phase) string {
	if !v.present() {
		return ""
	}
	slot := v.text()
	// The state of a failed apply may have another size than its blocks were written for.
	sizeCounts := sizeIsKnown(root) && during != fromState
	switch index, isSlot := parseSlot(slot); {
	case !isSlot:
		v.errorf(`%q is not a slot. The slots are the keys of members: "0", "1" and so on.`, slot)
	case sizeCounts && index >= spec.Size && spec.Scaling != nil:
		v.errorf("With scaling.max = %d the group never has a slot %s. Remove this block, or raise scaling.max.", spec.Size, slot)
	case sizeCounts && index >= spec.Size:
		v.errorf("With size = %d the group has no slot %s, as slots count from 0. Remove this block, or raise size.", spec.Size, slot)
	default:
		return slot
	}
	return ""
}

var memberNamePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*$`)

func readMemberName(r cloudReader, v value) string {
	const longest = 63
	if !v.present() {
		return ""
	}
	r.needStable(v)
	if name := v.text(); len(name) > longest || !memberNamePattern.MatchString(name) {
		v.errorf("%q is not a host name. Use up to %d letters and digits, with hyphens or dots between them.", name, longest)
	}
	return v.text()
}

// checkMemberNames ignores letter case, as host names do.
func checkMemberNames(spec group.Spec, blockOf map[string]value) {
	if len(spec.Members) == 0 || !spec.Shape.Stable {
		return
	}
	slotNamed := map[string]string{}
	for _, slot := range group.Slots(spec.Size) {
		if block, given := blockOf[slot]; !given || block.get("name").absent() {
			slotNamed[strings.ToLower(spec.Shape.MemberName(slot, ""))] = slot
		}
	}
	for _, slot := range slices.Sorted(maps.Keys(spec.Members)) {
		name := strings.ToLower(spec.Members[slot].Name)
		if other, taken := slotNamed[name]; taken && name != "" {
			blockOf[slot].get("name").errorf("Slot %s has this name too. Give each slot a name of its own.", other)
		}
		slotNamed[name] = slot
	}
}

// memberIsKnown leaves out the write-only script, whose value decides nothing in a plan.
func memberIsKnown(block value) bool { return block.raw.IsKnown() && block.knownExcept("user_data_wo") }

// allMembers reports whether the member blocks are known to exist, and all pass the test.
func allMembers(config value, test func(block value) bool) bool {
	fails := func(block value) bool { return !test(block) }
	return config.allShallowKnown("member") && !slices.ContainsFunc(config.get("member").items(), fails)
}

// memberArguments is the reverse of [readMembers], for what an import reads back.
func memberArguments(spec group.Spec) []arguments {
	var blocks []arguments
	for _, slot := range group.Slots(spec.Size) {
		if own := spec.Members[slot]; !own.Empty() {
			blocks = append(blocks, arguments{"slot": slot, "name": own.Name, "metadata": own.Metadata})
		}
	}
	return blocks
}

func isText(script []byte) bool { return utf8.Valid(script) && !slices.Contains(script, 0) }

func requireTextScript(r cloudReader, block value) {
	if encoded := block.get("user_data_base64"); encoded.present() && !isText(r.Shape.UserData) {
		encoded.errorQuietly("%s takes only text as user data. Do not compress it.", r.Cloud.Name)
	}
}
