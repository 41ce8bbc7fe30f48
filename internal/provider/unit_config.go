package provider

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// readUnitSpec reads and validates the configuration of a rolling_unit.
func readUnitSpec(v value, during phase) unit.Spec {
	u, fleet := readUnit(v, during)
	v.exactlyOneOf("hosts", "cloud_hosts", "openstack_hosts")
	spec := unit.Spec{
		Unit: u.WithHostRevisions(), Hosts: readHosts(v.get("hosts"), true),
		Selector:       cmp.Or(readCloudHosts(v.get("cloud_hosts")), readOpenStackHosts(v.get("openstack_hosts"))),
		Matches:        []unitfile.Match{fleet, readMatch(v.get("match"))},
		MemberTriggers: v.get("member_triggers").textMap(),
		Hooks:          readHooks(v.get("hook")), Repair: v.get("health").get("repair").flag(false),
		Gates:           readGates(v, removableHosts),
		SkipUnreachable: skipsUnreachable(v),
	}
	spec.SelectorBlock = "cloud_hosts"
	if v.get("openstack_hosts").present() {
		spec.SelectorBlock = "openstack_hosts"
	}
	checkHostKeys(v, spec, during)
	spec.Check, spec.Policy = readHostPolicy(v)
	checkTimeouts(v.get("timeouts"))
	spec.Healing = readHealing(v)
	unavailable := v.get("rollout").get("max_unavailable")
	if budget, err := rolling.ParseAmount(unavailable.text()); err == nil && budget.Percent {
		spec.Healing.UnavailablePercent = budget.Value
	}

	if spec.Policy(0).MaxUnavailable == 0 {
		if u.Handling.OnChange == systemd.Restart && v.get("on_change").known() {
			unavailable.errorf(`A restart takes a host out of service, so with 0 no host could ever be updated. ` +
				`Use 1 or more, or on_change = "overlap" or "reload".`)
		}
		if v.get("kubernetes").present() {
			unavailable.errorf("A drain takes a host out of service, so with 0 no host could ever be updated. " +
				"Use 1 or more, or remove the kubernetes block.")
		}
	}
	if health := v.get("health"); spec.Repair && health.known() && !spec.Check.Probes() {
		health.get("repair").errorf("There is nothing to probe. Add http, tcp or command, or remove this. " +
			"Stopped and edited units are repaired without it.")
	}
	return spec
}

func skipsUnreachable(root value) bool {
	return root.get("unreachable").choice("fail", "skip") == "skip"
}

func readUnitState(v value, record unit.Record) unit.Spec {
	spec := readUnitSpec(v, fromState)
	// After an import that could not read the unit back, the state has neither content nor a revision.
	spec.Unit.Packaged = spec.Unit.Packaged && v.get("revision").present()
	spec.Unit = withStoredFiles(spec.Unit, record.Templates[v.get("revision").text()].Unit)
	return spec
}

func readHosts(v value, withMetadata bool) map[string]host.Endpoint {
	entries := v.entries()
	if len(entries) > unit.MaxHosts {
		v.errorQuietly("There are %d hosts. Use at most %d.", len(entries), unit.MaxHosts)
		return nil
	}
	type login struct {
		address, user string
		port          int
	}
	hosts := map[string]host.Endpoint{}
	keyByLogin := map[login]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entry := entries[key]
		endpoint := host.Endpoint{
			Address: strings.TrimSpace(entry.need("address").nonEmpty()),
			Port:    entry.get("port").port(),
			User:    entry.get("user").nonEmpty(),
			HostKey: strings.TrimSpace(entry.get("host_key").text()),
			Zone:    readZone(entry.get("zone")),
		}
		if withMetadata {
			endpoint.Metadata = entry.get("metadata").textMap()
		}
		entry.get("address").fail(checkAddress(endpoint.Address))
		if endpoint.HostKey != "" {
			entry.get("host_key").fail(ssh.ParseHostKey(endpoint.HostKey))
		}
		if !entry.allKnown("address", "port", "user") {
			endpoint.Address = host.UnknownAddress + key
		}
		at := login{strings.ToLower(endpoint.Address), endpoint.User, endpoint.Port}
		if other, twice := keyByLogin[at]; twice && endpoint.Address != "" {
			v.errorf("The hosts %s and %s are both %s. Remove one.", other, key, endpoint.Address)
		}
		if strings.TrimSpace(key) == "" {
			v.errorf("A key is empty. Give each host a name.")
		}
		hosts[key] = endpoint
		keyByLogin[at] = key
	}
	return hosts
}

func readMatch(v value) unitfile.Match {
	match := unitfile.Match{}
	for key, values := range v.entries() {
		match[key] = values.textList()
		if values.empty() {
			values.errorf("It has no values, so no host would match. Give some, or remove the key.")
		}
	}
	return match
}
