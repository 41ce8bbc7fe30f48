package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// set holds a group's arguments by their path, as diagnostics spell it:
// "openstack.network[0].name". Values are Go literals, or an expr.
type set map[string]any

// expr is HCL, written out as it stands.
type expr string

type dict = map[string]string

const (
	image   = "openstack.image_name"
	pool    = "openstack.load_balancer[0]"
	volume  = "openstack.data_volume[0]"
	timeout = "health.timeout"
)

var (
	defaults = set{
		"name": "web", "size": 2,
		image: "app-v1", "openstack.flavor_name": "small", "openstack.network[0].name": "private",
		"health.http.port": 8080, "health.http.timeout": "1m",
		"health.interval": "50ms", "health.min_healthy_time": "0s", timeout: "2m",
	}
	deleteFirst = set{"rollout.max_surge": 0, "rollout.max_unavailable": 1}
	// brokenRelease boots, and never listens.
	brokenRelease = set{image: "broken"}
)

// inPool puts the members in one of the sandbox's pools.
func inPool(id string) set {
	return set{pool + ".pool_id": id, pool + ".protocol_port": 8080, pool + ".drain_time": "0s"}
}

// with returns a copy with the changes made in order. A nil value removes an
// argument, or a whole block.
func (s set) with(changes ...set) set {
	merged := set{}
	maps.Copy(merged, s)
	for _, change := range changes {
		for path, value := range change {
			if value == nil {
				maps.DeleteFunc(merged, func(key string, _ any) bool { return key == path || strings.HasPrefix(key, path+".") })
			}
		}
		for path, value := range change {
			if value != nil {
				merged[path] = value
			}
		}
	}
	return merged
}

// and is with for changes that are yet to be made: it keeps their removals.
func (s set) and(more set) set {
	joined := maps.Clone(s)
	maps.Copy(joined, more)
	return joined
}

func (s set) resource(label string) string {
	return fmt.Sprintf("resource \"rolling_group\" %q {\n%s}\n", label, s.body("  "))
}

func (s set) body(indent string) string {
	var out strings.Builder
	blocks := map[string]set{}
	for _, path := range slices.Sorted(maps.Keys(s)) {
		block, rest, nested := strings.Cut(path, ".")
		if !nested {
			fmt.Fprintf(&out, "%s%s = %s\n", indent, path, literal(s[path]))
			continue
		}
		blocks[block] = blocks[block].with(set{rest: s[path]})
	}
	for _, block := range slices.Sorted(maps.Keys(blocks)) {
		name, _, _ := strings.Cut(block, "[")
		fmt.Fprintf(&out, "%s%s {\n%s%[1]s}\n", indent, name, blocks[block].body(indent+"  "))
	}
	return out.String()
}

// literal relies on JSON being HCL, once templates are escaped.
func literal(value any) string {
	if raw, ok := value.(expr); ok {
		return string(raw)
	}
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(string(text))
}
