package provider

import (
	"cmp"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// readUpgrade reads and validates a configuration.
func readUpgrade(v value) upgrade.Spec {
	checkHostsOrCloudHosts(v)
	version := v.get("version")
	reboot := v.get("reboot").choice(string(upgrade.Always), string(upgrade.IfRequired), string(upgrade.Never))
	spec := upgrade.Spec{
		Hosts: readHosts(v.get("hosts"), false), Version: upgrade.TrimVersion(version.text()),
		Reboot:          upgrade.Reboot(reboot),
		RebootTimeout:   v.get("reboot_timeout").duration(10*time.Minute, time.Second),
		Hooks:           readUpdateHooks(v.get("hook"), "An upgrade"),
		Gates:           readGates(v, fixedHosts),
		SkipUnreachable: skipsUnreachable(v),
	}
	if err := upgrade.CheckVersion(spec.Version); err != nil && version.present() {
		version.errorf("It cannot be a version, as %s.", err)
	}
	check, policy := readHostPolicy(v)
	spec.Check = check
	spec.Policy = policy(len(spec.Hosts))
	checkUpgradeRollout(v.get("rollout"), spec.Policy)
	checkHostZones(v.get("rollout"), spec.Policy, spec.Hosts)
	checkTimeouts(v.get("timeouts"))

	v.exactlyOneOf("script", "rpm_ostree")
	method := v.get("script")
	if method.absent() {
		method = v.get("rpm_ostree")
		readOstree(v, &spec)
	} else {
		spec.Script = readScripts(v, spec.Reboot)
	}
	spec.Timeout = method.get("timeout").duration(30*time.Minute, time.Second)
	return spec
}

func readScripts(root value, reboot upgrade.Reboot) *upgrade.Script {
	v := root.get("script")
	read := func(script value) string {
		if strings.ContainsRune(script.text(), 0) {
			script.errorQuietly("It holds a NUL byte, as a file in UTF-16 does. Save it as UTF-8.")
		}
		return script.nonEmpty()
	}
	if required := v.get("reboot_required"); required.present() && root.get("reboot").known() && reboot != upgrade.IfRequired {
		required.errorf(`It is asked only with reboot = "if_required". Set that, or remove this.`)
	}
	return &upgrade.Script{
		ReadVersion:    read(v.need("read_version")),
		Prepare:        read(v.get("prepare")),
		Upgrade:        read(v.need("upgrade")),
		RebootRequired: cmp.Or(read(v.get("reboot_required")), "test -e /run/reboot-required"),
	}
}

func readOstree(root value, spec *upgrade.Spec) {
	block := root.get("rpm_ostree")
	spec.Paths = readUpgradePaths(block.need("upgrade_paths"))
	if block.present() && spec.Reboot != upgrade.Always {
		root.get("reboot").errorf(`With rpm_ostree only a reboot brings the new version. Use "always", or leave it out.`)
	}
	if version := root.get("version"); version.present() && len(spec.Paths.Releases) > 0 {
		version.fail(spec.Paths.CheckTarget(spec.Version))
	}
}

func checkUpgradeRollout(v value, policy rolling.Policy) {
	if policy.Rollback {
		v.get("on_failure").errorf(`An upgrade cannot be undone. Use "halt", and keep a canary to limit what a bad version costs.`)
	}
	if policy.MaxFailures > 0 {
		v.get("max_failures").errorf("A host that comes back on its old version would reboot in a loop, " +
			"so a failure always halts. Remove it; the next apply tries again.")
	}
	if !v.get("keep_failed").flag(true) {
		v.get("keep_failed").errorf("An upgrade cannot be undone, so a host that fails always stays as it is. Remove it.")
	}
	if policy.MaxUnavailable == 0 {
		v.get("max_unavailable").errorf("An upgrade takes a host out of service, so with 0 none could ever be upgraded. Use 1 or more.")
	}
}
