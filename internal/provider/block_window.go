package provider

import (
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func windowBlock() schema.Block {
	return repeatedBlock("A weekly span in which members may be disrupted; with several, any will do. It is checked before each member. "+
		"Members in flight finish, and refilling an empty slot, undoing a failure and a destroy need no window. "+
		"Changing it touches no member.", windowArguments(), nil)
}

func windowArguments() attributes {
	return attributes{
		"days":      listArg("The days on which it opens, such as `[\"sat\", \"Sunday\"]`. It may run on past midnight. Default: every day."),
		"start":     requiredText("When it opens, such as `\"23:00\"` or `\"9:00\"`."),
		"duration":  requiredText("How long it stays open by the wall clock, such as `\"3h\"`, up to `\"168h\"`."),
		"time_zone": textArg("An IANA name, such as `\"Europe/Berlin\"`. Default: `\"UTC\"`."),
	}
}

// readWindows fills in the policy from a resource's window blocks and its when_closed.
func readWindows(root value, policy *rolling.Policy) {
	whenClosed := root.get("rollout").get("when_closed")
	policy.WhenClosed = rolling.WhenClosed(whenClosed.choice(string(rolling.Fail), string(rolling.Wait), string(rolling.Defer)))
	for _, block := range root.get("window").items() {
		policy.Windows = append(policy.Windows, readWindow(block))
	}
	if root.get("window").empty() {
		// A module may set when_closed and give no window. Members may then be disrupted at any time.
		policy.WhenClosed = rolling.Fail
	}
}

func readWindow(v value) rolling.Window {
	w := rolling.Window{Zone: time.UTC, Length: v.get("duration").duration(time.Hour, time.Second)}
	if w.Length > rolling.LongestWindow {
		v.get("duration").errorf(`It is longer than a week. Use at most "168h", or remove the block to be always open.`)
	}
	days := v.get("days")
	for _, item := range days.items() {
		if item.known() {
			day, err := rolling.ParseDay(item.text())
			item.fail(err)
			w.Days = append(w.Days, day)
		}
	}
	if days.present() && days.empty() {
		days.errorf("With no day it would never open. Name some, or leave it out for every day.")
	}
	if len(w.Days) == 0 {
		w.Days = []time.Weekday{0, 1, 2, 3, 4, 5, 6}
	}
	if start := v.get("start"); start.present() {
		var err error
		w.Start, err = rolling.ParseClock(start.text())
		start.fail(err)
	}
	if name := v.get("time_zone"); name.present() {
		if zone, err := rolling.ParseZone(name.text()); err != nil {
			name.fail(err)
		} else {
			w.Zone = zone
		}
	}
	return w
}

// windowSentences tells a plan's reader what a closed window does, and whether the windows are closed now.
func windowSentences(root value, now time.Time) string {
	if root.get("window").empty() {
		return ""
	}
	var policy rolling.Policy
	readWindows(root, &policy)
	var text string
	switch {
	case !root.get("rollout").get("when_closed").known():
		text = "when_closed decides what becomes of work that needs a window while none is open."
	case policy.WhenClosed == rolling.Defer:
		text = "work that needs a window is deferred if none is open."
	case policy.WhenClosed == rolling.Wait:
		text = "work that needs a window waits for one, within the limit in timeouts."
	default:
		text = "work that needs a window fails the apply if none is open."
	}
	if root.allKnown("window") && !policy.Windows.Open(now) {
		closed := rolling.Closed{Until: policy.Windows.Next(now)}
		text += " None is open until " + closed.Opening() + "."
	}
	return text
}

// mayDefer reports whether an apply may succeed and leave planned work undone.
func mayDefer(root value) bool {
	whenClosed := root.get("rollout").get("when_closed")
	return !root.get("window").empty() && (!whenClosed.known() || whenClosed.text() == string(rolling.Defer))
}
