package provider

import (
	"unicode/utf8"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/release"
)

// readRelease reads and validates a configuration.
func readRelease(v value) release.Spec {
	const most = 100
	rollout, workloads := v.get("rollout"), v.get("workload")
	policy := readHostRollout(rollout, 0)
	readWindows(v, &policy)
	readWatch(v, &policy)
	spec := release.Spec{
		Gates: readGates(v, fixedHosts), SkipUnreachable: skipsUnreachable(v),
		SkipMismatches: v.get("on_mismatch").choice("fail", "skip") == "skip",
		Rollback:       policy.Rollback,
		Alarms:         policy.Alarms,
		BakeTime:       policy.BakeTime,
		Hooks:          readUpdateHooks(v.get("hook"), "A release"),
		Cause:          systemd.Cause{Message: readCause(v.get("cause").get("message")), User: readCause(v.get("cause").get("user"))},
	}
	checkPause(rollout)
	checkTimeouts(v.get("timeouts"))
	if policy.MaxUnavailable == 0 {
		rollout.get("max_unavailable").errorf("A release restarts the unit, so with 0 no host could ever be updated. Use 1 or more.")
	}
	if policy.Rollback && policy.KeepFailed {
		rollout.get("keep_failed").errorf("A kept host would stay on the new images, while a rollback takes away the workloads " +
			"that it needs. Drop one of the two.")
	}
	switch n := len(workloads.items()); {
	case workloads.empty():
		workloads.errorQuietly("At least one workload block is required.")
	case n > most:
		workloads.errorQuietly("There are %d workloads. Use at most %d.", n, most)
		return spec
	}
	taken := map[string]bool{}
	for _, block := range workloads.items() {
		w, service := readWorkload(block, rollout)
		w.Policy.Windows, w.Policy.WhenClosed = policy.Windows, policy.WhenClosed
		if taken[service] && service != "" {
			block.get("name").errorf("An earlier workload block is for %s too. Put their hosts and containers in one block.", service)
		}
		taken[service] = true
		spec.Workloads = append(spec.Workloads, w)
	}
	return spec
}

func readCause(v value) string {
	const longest = 1000
	if n := utf8.RuneCountInString(v.text()); n > longest {
		v.errorf("It has %d characters. Use at most %d, as with substr().", n, longest)
	}
	return v.text()
}

// readWorkload also returns the name of the workload's service: ui.service for ui.container.
func readWorkload(v, rollout value) (w release.Workload, service string) {
	checkHostsOrCloudHosts(v)
	w = release.Workload{
		Name: v.get("name").text(), Hosts: readHosts(v.get("hosts"), false), Pull: v.get("pull").nonEmpty(),
		User: v.get("scope").choice("system", "user") == "user",
	}
	w.Policy = readHostRollout(rollout, len(w.Hosts))
	checkHostZones(rollout, w.Policy, w.Hosts)
	w.Check = readHealth(v.get("health"), &w.Policy)
	if v.get("hosts").present() && len(w.Hosts) == 0 {
		v.get("hosts").errorf("It has no hosts, so the release would succeed with nothing released. " +
			"Give at least one, or leave the workload out.")
	}
	containers := v.get("container")
	if containers.empty() {
		v.errorf("At least one container block is required.")
	}
	// variables holds each container's name by its environment variable, such as UI_IMAGE.
	variables := map[string]string{}
	for _, block := range containers.items() {
		c := release.Container{
			Name:    block.get("name").text(),
			Current: readReference(block.get("current")),
			Target:  readReference(block.get("target")),
		}
		if name := block.get("name"); name.present() {
			variable := systemd.Variable(c.Name)
			name.fail(systemd.CheckContainerName(c.Name))
			if other, twice := variables[variable]; twice {
				name.errorf("The containers %s and %s both stand for %s. Remove one.", other, c.Name, variable)
			}
			variables[variable] = c.Name
		}
		w.Containers = append(w.Containers, c)
	}
	if !v.get("name").present() {
		return w, ""
	}
	name, err := unitfile.ParseName(w.Name)
	switch {
	case err != nil:
		v.get("name").fail(err)
		return w, ""
	case name.Suffix != "service" && name.Suffix != "container":
		v.get("name").errorf("A .%s runs no image of its own. Name a .service, or a Quadlet's .container.", name.Suffix)
	case name.Quadlet() && len(w.Containers) > 1:
		v.get("name").errorf("A Quadlet has one container. Remove the other container blocks.")
	}
	return w, name.Unit(unitfile.File{})
}

func readReference(v value) string {
	if v.present() {
		v.fail(release.CheckReference(v.text()))
	}
	return v.text()
}
