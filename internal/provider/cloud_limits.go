package provider

import (
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

// This file refuses, at plan time, what several clouds cannot do.

// refuseConsole is for the reader of a cloud that keeps no boot log.
func (r cloudReader) refuseConsole() {
	if console := r.root.get("health").get("console"); console.present() {
		console.errorf("%s keeps no boot log, so there is nothing to match. Use http, tcp or command, and remove this.", r.Cloud.Name)
	}
}

// checkConsoleKeys refuses to log in to the servers of a cloud that has no boot log to take their host keys from.
func (c *connection) checkConsoleKeys(wording cloud.Wording, root value) {
	if c.known && wording.Name != "" && wording.ShowConsole == "" && c.ssh.Mode() == ssh.Console {
		root.diags.AddError(`host_keys = "console" does not work on `+wording.Name, wording.Name+" keeps no boot log to read "+
			`a server's SSH host keys from. In the provider's ssh block, set host_keys = "accept_new", or "strict" with known_hosts.`)
	}
}

// logsInToMembers reports whether anything runs on a group's members over SSH.
func logsInToMembers(spec group.Spec) bool {
	checksOnMember := spec.Check.Command != nil && spec.Check.Command.OnMember
	hooksOnMember := slices.ContainsFunc(spec.Hooks, func(h hook.Hook) bool { return h.OnMember })
	return len(spec.Units) > 0 || checksOnMember || hooksOnMember || spec.Policy.Last.OnMember
}

// userDataLimit gives the [cloudSupport.fitsUserData] of a cloud that takes so many bytes of text.
func userDataLimit(cloudName string, most int) func(value, int) bool {
	return func(v value, size int) bool {
		if size > most {
			v.errorQuietly("It has %d bytes, and %s takes at most %d. Let a short script fetch the rest, or put it in the image.",
				size, cloudName, most)
		}
		return size <= most
	}
}
