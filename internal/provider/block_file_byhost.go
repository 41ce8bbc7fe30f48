package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
)

// byHostArguments are the arguments of a file block that only a rolling_unit has.
func byHostArguments() attributes {
	return attributes{
		"content_by_host": mapArg("In place of `content`: the file's text for each host, by the keys of `members`. " +
			"Only the hosts whose text changes are updated. Default: none."),
		"content_wo_by_host": schema.MapAttribute{
			Optional: true, WriteOnly: true, Sensitive: true, ElementType: types.StringType,
			MarkdownDescription: "In place of `content_wo`: write-only content for each host, by the keys of `members`. " +
				"A new `content_wo_version` restarts only the hosts whose content has changed. Default: none.",
		},
	}
}

// readByHost gives nil for a map that is unset or not known yet. An entry that is not known yet reads as empty.
func readByHost(v value) map[string][]byte {
	if !v.present() {
		return nil
	}
	contents := map[string][]byte{}
	for key, entry := range v.entries() {
		contents[key] = []byte{}
		// The error names the map and not the entry, as the keys of a write-only value stay out of messages too.
		if checkFileSize(v, len(entry.text())) {
			contents[key] = append(contents[key], entry.text()...)
		}
	}
	return contents
}

func sizeByHost(f systemd.File) (size int) {
	for _, contents := range []map[string][]byte{f.ByHost, f.SecretByHost} {
		for _, content := range contents {
			size += len(content)
		}
	}
	return size
}

// checkHostKeys checks the keys wherever the configuration lists the hosts. A selector's hosts are checked once they are found.
func checkHostKeys(config value, spec unit.Spec, during phase) {
	if during != fromState && config.get("hosts").present() && memberKeysKnown(config, spec) {
		addError(config.diags, "Invalid file", spec.CheckHostKeys())
	}
}
