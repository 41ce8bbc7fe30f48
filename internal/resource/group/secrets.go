package group

import (
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file takes a revision's write-only values to the store, and back.

func (s Spec) secrets() published.Secrets {
	secrets := published.SecretsOf(s.WriteOnlyUserData, s.Units...)
	secrets.SlotScripts = s.SlotScripts
	return secrets
}

// scriptsOf gives the write-only script of each template, by revision. A template that has none does not use its entry.
func scriptsOf(templates map[string]Template, secrets published.Secrets) map[string][]byte {
	scripts := map[string][]byte{}
	for revision, template := range templates {
		scripts[revision] = secrets.Script
		if slot := template.Shape.ScriptSlot; slot != "" {
			scripts[revision] = secrets.SlotScripts[slot]
		}
	}
	return scripts
}

// unseal makes a revision with write-only values buildable.
func (config *driverConfig) unseal(entry *published.Entry, s *store.Store, revision string) error {
	secrets, err := entry.Secrets(s, config.Owner, revision)
	if err != nil {
		return err
	}
	for ofSlot, script := range scriptsOf(config.Templates[revision].withSlots(revision), secrets) {
		if _, given := config.Scripts[ofSlot]; given {
			// The wanted revision leaves the slot as it is, and the configuration has the newer values.
			continue
		}
		template := config.Templates[ofSlot]
		template.Units = cloud.Convert(template.Units, secrets.Restore)
		config.Templates[ofSlot] = template
		config.Scripts[ofSlot] = script
	}
	return nil
}
