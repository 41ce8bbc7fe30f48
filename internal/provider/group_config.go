package provider

import (
	"strconv"
	"time"
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

// readGroup reads and validates a configuration.
func readGroup(v value, during phase) group.Spec {
	spec := group.Spec{Size: v.get("size").integer(0, 0, group.MaxSize), Hooks: readHooks(v.get("hook"), string(hook.BeforeCreate))}
	if spec.Scaling = readScaling(v, during); spec.Scaling != nil {
		// The arguments that go by slot must suit every size. See [group.Change.Sized] for the present size.
		spec.Size = spec.Scaling.Max
	}
	spec.Shape.Name = readName(v.get("name"))
	spec.Shape.Triggers = v.get("triggers").textMap()
	spec.Shape.Stable = v.get("stable_identity").flag(false)
	readUserData(v, &spec, during)
	readGroupCloud(v, &spec)
	readMembers(v, &spec, during)
	spec.Units = readGroupUnits(v.get("unit"), during)
	spec.Identities.Triggers = readBySlot(v, "member_triggers", spec.Size)
	spec.Adopt = readAdopt(v, spec.Size)

	rollout, health := v.get("rollout"), v.get("health")
	spec.Policy, spec.Amounts = readGroupRollout(rollout, spec.Size, spec.Shape.Stable)
	if sizeIsKnown(v) && v.get("stable_identity").known() && rollout.known() {
		checkBudget(rollout, spec.Size, spec.Policy)
	}
	checkPause(rollout)
	checkGroupZones(v, spec)
	readWindows(v, &spec.Policy)
	readWatch(v, &spec.Policy)
	spec.Policy.MaxAge = v.get("max_member_age").duration(0, time.Second)
	spec.Gates = readGates(v, ownServers)
	spec.Healing = readHealing(v)
	checkGroupNodeName(v, spec.Gates.Kubernetes)
	spec.Check = readHealth(health, &spec.Policy)
	spec.Check.Console = readPattern(health.get("console").need("pattern"))
	// load_balancer has three states: true asks the pools' monitors, false does not, and unset asks them if there is no other check.
	spec.Check.LoadBalancer = health.get("load_balancer").flag(false)
	spec.Check.NoMonitor = !health.get("load_balancer").flag(true)
	spec.Repair = health.get("repair").flag(false)
	spec.Unchecked = health.get("unchecked").flag(false)
	spec.Protected = v.get("deletion_protection").flag(false)
	checkTimeouts(v.get("timeouts"))
	checkGroupCombinations(v, spec)
	return spec
}

// checkGroupCombinations refuses arguments that are each valid, but not together.
func checkGroupCombinations(v value, spec group.Spec) {
	for i, block := range v.get("hook").items() {
		if h := spec.Hooks[i]; h.OnMember && h.When == hook.AfterDelete {
			block.get("on").errorf(`The server is gone by then. Use on = "local", or when = "before_stop".`)
		} else if h.OnMember && h.When == hook.BeforeCreate {
			block.get("on").errorf(`The server does not exist yet. Use on = "local", and reach the other members at $ROLLING_PEERS.`)
		}
	}

	health := v.get("health")
	noUnits := v.get("unit").empty()
	if spec.Repair && health.known() && !spec.Check.Probes() && !spec.Check.LoadBalancer && noUnits {
		health.get("repair").errorf("There is nothing to probe. Add http, tcp, command or load_balancer, or remove this. " +
			"Lost and stopped servers are repaired without it.")
	}
	if len(spec.Check.IgnoreUnits) > 0 && noUnits {
		health.get("ignore_units").errorf("A member's other services are checked only when its units change. " +
			"Add a unit block, or remove this.")
	}

	onFailure := v.get("rollout").get("on_failure")
	rollbackWithoutStore := spec.Policy.Rollback && v.get("self_heal").known() && !spec.Healing.Enabled
	if rollbackWithoutStore && (spec.Shape.WriteOnly() || len(spec.SlotScripts) > 0) {
		onFailure.errorf(`A rollback needs the earlier script, and user_data_wo is never stored. ` +
			`Use on_failure = "halt", or user_data. With self_heal, the store keeps an encrypted copy.`)
	}
	if rollbackWithoutStore && spec.Units.WriteOnly() {
		onFailure.errorf(`A rollback may have to build a member with the earlier files, and content_wo is never stored. ` +
			`Use on_failure = "halt", or content. With self_heal, the store keeps an encrypted copy.`)
	}
}

func readGroupState(v value, record group.Record) group.Spec {
	spec := readGroup(v, fromState)
	spec.Size = v.get("size").integer(0, 0, group.MaxSize)
	if stored := record.Templates[v.get("revision").text()].Units; len(stored) == len(spec.Units) {
		for i := range stored {
			spec.Units[i] = withStoredFiles(spec.Units[i], stored[i])
		}
	}
	return spec
}

func readName(v value) string {
	const longest = 200
	name := v.nonEmpty()
	if length := utf8.RuneCountInString(name); length > longest {
		v.errorf("It has %d characters. Use at most %d.", length, longest)
	}
	return name
}

// readBySlot reads a map whose keys are slots, such as member_triggers.
func readBySlot(root value, name string, size int) map[string]string {
	v := root.get(name)
	values := v.textMap()
	for key := range v.entries() {
		switch index, isSlot := parseSlot(key); {
		case !isSlot:
			v.errorf(`%q is not a slot. The keys are those of members: "0", "1" and so on.`, key)
		case index >= size && sizeIsKnown(root):
			// An entry that is left over must not block a scale-in.
			delete(values, key)
		}
	}
	return values
}

// parseSlot takes only the spelling of the keys of members: "1", but not "01" or "+1".
func parseSlot(text string) (index int, isSlot bool) {
	index, err := strconv.Atoi(text)
	return index, err == nil && index >= 0 && strconv.Itoa(index) == text
}

func readAdopt(root value, size int) map[string]string {
	slots := map[string]string{}
	for slot, entry := range root.get("adopt").entries() {
		id := entry.nonEmpty()
		if other, taken := slots[id]; taken && id != "" {
			root.get("adopt").errorf("The server %s is given for both slot %s and slot %s. Remove one.", id, min(slot, other), max(slot, other))
		}
		slots[id] = slot
	}
	return readBySlot(root, "adopt", size)
}
