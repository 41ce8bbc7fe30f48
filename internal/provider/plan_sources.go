package provider

import (
	"archive/zip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"regexp"
	"slices"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
)

// If a source changes after the plan, Terraform refuses the apply as a bug in the provider, and names no file.
// An apply plans a second time, and Terraform gives that plan nothing from the first plan. But a saved plan holds the first plan's
// private state, so the provider can look the digests up there, and name the file. Where that fails, Terraform's own refusal remains.

// plannedSourcesKey is in private state from a plan until its apply. It holds each source's digest by its name.
const plannedSourcesKey = "planned_sources"

var plannedSourcesPattern = regexp.MustCompile(`"` + plannedSourcesKey + `":"([A-Za-z0-9+/=]+)"`)

// checkSources notes the digests of the sources, and refuses a source that differs from that of the saved plan.
// The blocks are the rolling_unit or the unit blocks that the units were read from.
func (p *planRequest[_, _]) checkSources(ctx context.Context, blocks []value, units ...systemd.Unit) {
	digests := map[string]string{}
	var sources []value
	for _, block := range blocks {
		i := slices.IndexFunc(units, func(u systemd.Unit) bool { return u.Name == block.get("name").text() })
		if i < 0 || !block.allKnown("name") {
			continue
		}
		for _, file := range block.get("file").items() {
			if source := file.get("source"); source.present() && file.allKnown("path") {
				digests[source.text()] = units[i].SourceDigest(file.get("path").text())
				sources = append(sources, source)
			}
		}
	}
	if len(sources) == 0 || p.failed() {
		return
	}
	encoded, _ := json.Marshal(digests) // plain data
	p.setPrivate(ctx, plannedSourcesKey, encoded)
	subcommand, args := progress.CLICommand()
	if subcommand != "apply" {
		return
	}
	saved := savedSourceDigests(args[len(args)-1])
	for _, source := range sources {
		if planned := saved[source.text()]; len(planned) > 0 && !slices.Contains(planned, digests[source.text()]) {
			source.errorf("%q has changed since the plan was made. Put the planned file back, or plan again.", source.text())
		}
	}
}

// savedSourceDigests gives the digests that a saved plan has for each source. It is empty for any other file.
func savedSourceDigests(path string) map[string][]string {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil
	}
	defer func() { _ = archive.Close() }()
	plan, _ := fs.ReadFile(archive, "tfplan")
	saved := map[string][]string{}
	for _, match := range plannedSourcesPattern.FindAllSubmatch(plan, -1) {
		var digests map[string]string
		text, _ := base64.StdEncoding.DecodeString(string(match[1]))
		_ = json.Unmarshal(text, &digests)
		for name, digest := range digests {
			saved[name] = append(saved[name], digest)
		}
	}
	return saved
}
