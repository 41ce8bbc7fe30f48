package unit

import (
	"maps"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// CheckHostKeys refuses a file whose content by host does not fit the listed hosts. The spec must have no selector.
func (s Spec) CheckHostKeys() error {
	if err := s.checkMissingKeys(s.matching(s.Hosts)); err != nil {
		return err
	}
	if path, what := s.unknownKey(s.Hosts); path != "" {
		return report.At("file").Errorf("For %s, %s that is not in hosts. Correct or remove that entry.", path, what)
	}
	return nil
}

func (s Spec) checkMissingKeys(hosts map[string]host.Endpoint) error {
	advice := "Add an entry with that key."
	if s.Selector != nil {
		advice = "With " + s.SelectorBlock + " the keys are the servers' ids, as in members. " + advice
	}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		if path, argument := s.Unit.Lacks(key); path != "" {
			return report.At("file").Errorf("For %s, %s has no key %q, so the host %s would have no content. %s",
				path, argument, key, hosts[key].Label(key), advice)
		}
	}
	return nil
}

// unknownKey finds a file with content for a key that no candidate has. It does not quote a key of write-only content.
func (s Spec) unknownKey(candidates map[string]host.Endpoint) (path, what string) {
	isUnknown := func(key string) bool {
		_, found := candidates[key]
		return !found
	}
	for _, f := range s.Unit.Files {
		keys := slices.Sorted(maps.Keys(f.ByHost))
		if i := slices.IndexFunc(keys, isUnknown); i >= 0 {
			return f.Path, `content_by_host has a key, "` + keys[i] + `",`
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(f.SecretByHost)), isUnknown) {
			return f.Path, "content_wo_by_host has a key"
		}
	}
	return "", ""
}

// reviewHostKeys only warns of a key that a selector does not pick: a server that has gone must not block the others (P8).
func (c Change) reviewHostKeys(p Preview) (notices []report.Notice, err error) {
	if c.Spec.Selector == nil {
		return nil, c.Spec.CheckHostKeys()
	}
	if path, what := c.Spec.unknownKey(c.Record.Servers); path != "" {
		notices = append(notices, report.Notice{
			Summary: "No host gets some content of " + path,
			Detail:  what + " that is the id of no server that " + c.Spec.SelectorBlock + " picks.",
		})
	}
	return notices, c.Spec.checkMissingKeys(p.hosts)
}
