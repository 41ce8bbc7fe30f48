package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
)

func groupSchema(ctx context.Context) schema.Schema {
	inner := blocks{
		"scaling":  scalingBlock(),
		"member":   memberBlock(),
		"unit":     groupUnitBlock(),
		"rollout":  groupRolloutBlock(),
		"health":   groupHealthBlock(),
		"hook":     hookBlock(groupWhenOptions),
		"timeouts": timeoutsBlock(ctx, true),
	}
	for _, support := range clouds {
		inner[support.wording.Block] = support.groupBlock()
	}
	return schema.Schema{
		MarkdownDescription: "A group of like servers that are replaced a few at a time, each proven healthy before the next is touched.",
		Attributes: attributes{
			"name": requiredText("The start of the servers' names, up to 200 characters. " +
				"It is shortened in a name that would exceed a host name's 63. A change rolls the group."),
			"size": schema.Int64Attribute{Optional: true, Computed: true, MarkdownDescription: "The number of members, from 0 to 2,000. " +
				"A change adds or removes the highest slots. Required, unless there is a `scaling` block: it then shows the current size."},

			"user_data": textArg("The bootstrap script, on OpenStack up to 49,149 bytes. A change rolls the group. Default: none."),
			"user_data_base64": textArg("The bootstrap script in base64, for binary data such as gzip. A change rolls the group. " +
				"Default: none."),
			"user_data_wo": writeOnlyArg("A bootstrap script that is kept out of the state and the plan. " +
				"A change to it rolls nothing: change `user_data_wo_version` for that. " +
				"A failed rollout can be undone only with `self_heal`, which keeps an encrypted copy in the store. " +
				"Incus keeps the script in the instance's configuration, where anyone who can list the project can read it. " +
				"Needs Terraform or OpenTofu 1.11. Default: none."),
			"user_data_wo_version": textArg("Stands for `user_data_wo`, and is required with it. A change rolls the group."),
			"triggers":             mapArg("Any values. A change rolls the group. Default: none."),
			"member_triggers": mapArg("Any values, by slot. A new or changed value replaces that member alone, " +
				"and removing one replaces nothing. " +
				"An entry beyond `size` waits for its slot. Default: none."),
			"max_member_age": textArg("How old a server may get, such as `\"720h\"`. Older members are replaced, oldest first, " +
				"within the budget and the windows: by the next apply, and with `self_heal` by the controller. Default: no limit."),
			"stable_identity": flagArg("Let each slot keep its name, zone, ports, floating IP and data volumes from one server to the next. " +
				"The old server then goes first. A change rolls the group. Default: `false`."),
			"adopt": mapArg("The ids of existing servers, by slot, to take over as they are. Each must be running and pass the health check. " +
				"An entry acts once, and can be removed afterwards. Default: none."),
			"self_heal": selfHealArg("refills its slots and replaces broken and unhealthy members"),
			"deletion_protection": flagArg("Refuse to destroy the group until this is applied as `false`. " +
				"It does not stop scaling in. Default: `false`."),

			"id": computedText("The mark on every object of the group, which on Incus follows `incus:`. " +
				"It is what `terraform import` and `cloud_hosts` take."),
			"revision": computedText("A hash of what a member is: everything whose change rolls the group. " +
				"With `unit` blocks, a `+` and a hash of those follow. With `member` blocks it covers those too, " +
				"and each member has the revision of its own slot."),
			"rollout_summary": computedText("One line on what the planned apply will do, or the last one did."),
			"planned": plannedAttribute(map[string]string{
				"create":  "The empty slots that get a server.",
				"replace": "The slots whose server is deleted for a new one, or that lose an extra server left by an earlier apply.",
				"update":  "The slots whose server stays, and is started or gets other units or settings.",
				"remove":  "The slots that a scale-in removes.",
			}),
			"pending": computedNumber("How many slots are not yet as configured. After an apply that succeeded, " +
				"these are the ones that `update_limit` holds or that were deferred."),
			"members": computedMembers(memberFields, "The members, by slot, from `\"0\"`. The keys are known at plan time, "+
				"and so are the members that the apply will keep. With `scaling`, a plan that adds, replaces or removes a member knows neither. "+
				"Resources that use it are updated only after the whole rollout."),
		},
		Blocks: withGates(inner, ownServers),
	}
}

// memberFields joins its lists into strings. For each member that is replaced, a plan prints three lines for a list, and one for a string.
var memberFields = map[string]string{
	"id":          "The server's id.",
	"name":        "The server's name.",
	"address":     "Its address on the access network.",
	"addresses":   "All its addresses but the floating IP, joined by commas.",
	"port_ids":    "The ids of its ports, joined by commas. Only OpenStack has ports.",
	"volume_ids":  "The ids of its data volumes in the order of their blocks, joined by commas.",
	"image_id":    "The id of the image that it runs. It is null for a server that boots from a volume or a snapshot.",
	"created_at":  "When the cloud created the server, in RFC 3339 and UTC.",
	"floating_ip": "Its floating IP, if the group has a `floating_ip` block.",
	"zone":        "Its availability zone.",
	"revision":    "The revision that it runs.",
	"status": "`ready`, `unhealthy`, `unproven`, `stopped`, `suspended`, `broken`, `deleting` or `missing`. " +
		"A missing member has no other attribute.",
}
