package provider

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
)

func groupUnitBlock() schema.Block {
	return repeatedBlock("A systemd unit that every member has before it counts as healthy, put there over SSH. "+
		"A change is rolled in place. "+
		"Where that needs a restart and `max_unavailable` is 0, "+
		"the members are replaced instead.", unitArguments(), blocks{"file": fileBlock(nil)})
}

func readGroupUnits(v value, during phase) systemd.Units {
	const most = 20
	if len(v.items()) > most {
		v.errorQuietly("There are %d units. Use at most %d.", len(v.items()), most)
		return nil
	}
	var units systemd.Units
	// claimedBy holds, for each unit name and file path, the unit that has it.
	claimedBy := map[string]string{}
	for _, block := range v.items() {
		u, match := readUnit(block, during)
		if match != nil {
			block.get("content").errorQuietly("[X-Fleet] MachineMetadata picks some hosts, and a group's unit runs on every " +
				"member. Remove it, or use a rolling_unit.")
		}
		refuseLargeSources(block, u)
		units = append(units, u)
		if !block.get("name").present() || !block.get("scope").known() {
			continue
		}
		claims := append([]string{u.Name}, u.Paths("~")...)
		for _, claim := range claims {
			if other, twice := claimedBy[claim]; twice && claim != "" {
				block.get("name").errorf("%s is part of the earlier unit block for %s too. Give it to only one.", claim, other)
				break
			}
		}
		for _, claim := range claims {
			claimedBy[claim] = u.Name
		}
	}
	slices.SortStableFunc(units, func(a, b systemd.Unit) int { return strings.Compare(a.Name, b.Name) })
	return units
}

// refuseLargeSources keeps a group able to build members of its last good revision, as a rollback and the controller must.
// Neither has the local file, and no member with a copy may be left by then.
func refuseLargeSources(block value, u systemd.Unit) {
	for _, file := range block.get("file").items() {
		if source := file.get("source"); source.present() && u.Handling.Origins[file.get("path").text()].Size > 0 {
			source.errorf("%q is larger than 1 MiB, the limit for a source in a group, as a rollback or the controller could not "+
				"build a member without it. Use url with sha256, or a rolling_unit with cloud_hosts.", source.text())
		}
	}
}
