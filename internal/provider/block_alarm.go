package provider

import (
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/endpoint"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func alarmBlock() schema.Block {
	const run = "A command for `/bin/sh` (`cmd` on Windows), on the machine that runs Terraform. The alarm fires when it exits with " +
		"another status than 0. With `above` or `below`, it must print a number instead. Required without `prometheus_url`."
	threshold := func(description string) schema.Attribute {
		return schema.NumberAttribute{Optional: true, MarkdownDescription: description}
	}
	return repeatedBlock("A signal that a release does harm, such as an error rate. It is read before the first member, after each member, "+
		"and throughout the rollout and its bake. When it fires, the rollout has failed. "+
		"A first create, a revert, a repair and a destroy ignore it. Changing it touches no member.",
		merged(metricArguments(run), attributes{
			"name":     textArg("What messages call the alarm. Default: its position, such as `alarm[0]`."),
			"above":    threshold("Fire when the number is greater than this. `prometheus_url` needs this or `below`. Default: no upper limit."),
			"below":    threshold("Fire when the number is less than this. Default: no lower limit."),
			"interval": textArg("The longest time between two readings. Default: `\"10s\"`."),
			"unreadable_timeout": textArg("How long the alarm may give no data, NaN or an error. " +
				"The rollout is held meanwhile, and then fails. Default: `\"5m\"`."),
		}), nil)
}

// readWatch fills in the policy from a resource's alarm blocks and its bake_time.
func readWatch(root value, policy *rolling.Policy) {
	policy.Alarms = readAlarms(root.get("alarm"))
	policy.BakeTime = root.get("rollout").get("bake_time").duration(0, 0)
	limit := root.get("timeouts").get("update")
	if d, err := time.ParseDuration(limit.text()); err == nil && d > 0 && d <= policy.BakeTime {
		limit.errorf("No release could end its bake of %s within %s. Raise it, or lower bake_time.", policy.BakeTime, d)
	}
}

func readAlarms(blocks value) []rolling.Alarm {
	const most = 20
	if n := len(blocks.items()); n > most {
		blocks.errorQuietly("There are %d alarms. Use at most %d.", n, most)
		return nil
	}
	var alarms []rolling.Alarm
	for _, block := range blocks.items() {
		above, below := block.get("above"), block.get("below")
		alarm := metric.Alarm{Source: readMetric(block), Above: readThreshold(above), Below: readThreshold(below)}
		switch {
		case block.get("prometheus_url").present() && above.absent() && below.absent():
			block.errorAboutArguments("Missing argument", "Set above or below, to say at which value of the query the alarm fires.")
		case alarm.Above != nil && alarm.Below != nil && *alarm.Below > *alarm.Above:
			below.errorf("Every number is above %v or below %v, so the alarm would always fire. Swap the two, or remove one.",
				*alarm.Above, *alarm.Below)
		}
		name := block.path.String()
		if given := block.get("name").nonEmpty(); given != "" {
			name = fmt.Sprintf("alarm %q", endpoint.Line(given))
		}
		alarms = append(alarms, rolling.Alarm{
			Name:              name,
			Read:              alarm.Read,
			Interval:          block.get("interval").duration(10*time.Second, shortestDuration),
			UnreadableTimeout: block.get("unreadable_timeout").duration(5*time.Minute, shortestDuration),
		})
	}
	return alarms
}

// readThreshold is nil for a number that is unset or unknown.
func readThreshold(v value) *float64 {
	if !v.present() {
		return nil
	}
	return new(v.float(0))
}
