package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func unitSchema(ctx context.Context) schema.Schema {
	arguments := attributes{
		"hosts": hostsArgument(),
		"match": schema.MapAttribute{
			Optional: true, ElementType: types.ListType{ElemType: types.StringType},
			MarkdownDescription: "Only hosts whose metadata has every one of these keys, each with one of its values, get the unit. " +
				"`MachineMetadata` in an `[X-Fleet]` section must hold too. Default: every host.",
		},
		"member_triggers": mapArg("Any values, by host key. A new or changed value updates that host alone, " +
			"and removing one updates nothing. Default: none."),
		"self_heal": selfHealArg("puts it on servers that newly match, and repairs it where it is stopped, edited or unhealthy,"),
		"unreachable": textArg("`\"fail\"` changes nothing unless every host can be reached, and keeps a host in the state until " +
			"the unit is off it. " +
			"`\"skip\"` goes on with the others and warns; a skipped host that had the unit counts as down. Default: `\"fail\"`."),

		"id":              computedText("The mark on the unit's record on every host."),
		"revision":        computedText("A hash of the unit, its drop-ins, its companions, its files and its triggers."),
		"rollout_summary": computedText("One line on what the planned apply will do, or the last one did."),
		"planned": plannedAttribute(map[string]string{
			"create":  "The keys of the hosts that get the unit.",
			"replace": "The keys whose unit moves to another address or login.",
			"update":  "The keys of the hosts on which the unit is changed or repaired.",
			"remove":  "The keys of the hosts that the unit is taken off.",
		}),
		"pending": computedNumber("How many hosts are not yet as configured. After an apply that succeeded, " +
			"these are the ones that `update_limit` holds or that were skipped or deferred."),
		"members": computedMembers(hostFields, "The hosts that get the unit, by their keys in `hosts`, "+
			"or by server id with `cloud_hosts` and `openstack_hosts`."),
	}
	return schema.Schema{
		MarkdownDescription: "A systemd unit on a set of hosts, changed over SSH a few hosts at a time, " +
			"each proven healthy before the next is touched.",
		Attributes: merged(arguments, unitArguments()),
		Blocks: withGates(blocks{
			"cloud_hosts":     cloudHostsBlock(),
			"openstack_hosts": openstackHostsBlock(),
			"file":            fileBlock(byHostArguments()),
			"rollout":         hostRolloutBlock(),
			"health":          hostHealthBlock(),
			"hook":            hookBlock(whenOptions),
			"timeouts":        timeoutsBlock(ctx, true),
		}, removableHosts),
	}
}

// unreachableArgument is for releases and upgrades.
func unreachableArgument() schema.Attribute {
	return textArg("`\"fail\"` changes nothing unless every host can be reached. `\"skip\"` goes on with the others and warns; " +
		"a skipped host counts as down, and stays pending. Default: `\"fail\"`.")
}

func hostsArgument() schema.Attribute {
	host := loginArguments()
	host["metadata"] = mapArg("Any values, for `match` and `[X-Fleet]`. Default: none.")
	return schema.MapNestedAttribute{
		Optional: true,
		MarkdownDescription: "The hosts, under keys of your choice, up to 2,000. A host is known by its machine-id, " +
			"so a new key or address removes nothing. " +
			"One of this, `cloud_hosts` and `openstack_hosts` is required.",
		NestedObject: schema.NestedAttributeObject{Attributes: host},
	}
}

func loginArguments() attributes {
	return attributes{
		// The framework would miss a required attribute in a host that is not known yet.
		"address":  textArg("A name or an IP address. Required."),
		"port":     numberArg("The port of sshd. Default: that of the provider's `ssh` block."),
		"user":     textArg("The user to log in as. Default: that of the provider's `ssh` block."),
		"zone":     textArg("The rack, data center or other failure domain of the host, for `rollout.one_zone_at_a_time`. Default: none."),
		"host_key": textArg("The host's public key, as `ssh-ed25519 AAAA...`. Default: as the provider's `host_keys` says."),
	}
}

var hostFields = map[string]string{
	"address": "The host's address.",
	"revision": "The revision that it has, or `unmanaged` for a unit that ran there before. " +
		"With `content_by_host`, each host has a revision of its own.",
	"status": "`ready`, `edited` (a file was changed by hand), `unhealthy`, `unproven`, `broken` (the unit is stopped or " +
		"crashing), `missing` or `unreachable`.",
}
