package sweep

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/oceansim"
	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

type digitalOcean struct {
	public
	sim *oceansim.Sandbox
}

// startDigitalOcean gives a stable group the load balancer that takes ids, and any other the one that selects by tag.
func startDigitalOcean(t *testing.T, s scenario) cloud {
	sim := harness.Sandbox(t, "digitalocean", core.Options{NoRateLimit: true}).(*oceansim.Sandbox)
	pool := "web"
	if s.stable {
		pool = "web-next"
	}
	sim.SetHealthCheck(pool, 1, 1)
	// After a lost reply, the first search finds nothing, and the next a droplet with no marks.
	sim.SetDelays(oceansim.Delays{Unseen: 300 * time.Millisecond, Tags: 1500 * time.Millisecond})
	return digitalOcean{newPublic(sim, s, pool), sim}
}

func (c digitalOcean) hcl(g goal, _ bool) (provider, block string) {
	return "", c.block("digitalocean", g, `size = "s-1vcpu-1gb"
    region = "fra1"`)
}

var (
	// recordTag is the first piece of a record, which is rolling:OWNER:1:GENERATION:DIGEST:PIECE:TEXT.
	recordTag = regexp.MustCompile(`^(rolling:(\w+):1:(\d+):\w+:)0:`)
	volumeTag = regexp.MustCompile(`^rolling:(\w+):1:volume:(\d+):`)
)

// marksInTags reads a droplet's records. A later generation overrides an earlier one.
func marksInTags(tags []string) map[string]string {
	byGeneration := map[int]map[string]string{}
	for _, tag := range tags {
		record := recordTag.FindStringSubmatch(tag)
		if record == nil {
			continue
		}
		generation, _ := strconv.Atoi(record[3])
		if byGeneration[generation] == nil {
			byGeneration[generation] = map[string]string{"owner": record[2]}
		}
		for pair := range slices.Chunk(strings.Split(recordText(tags, record[1]), ":"), 2) {
			byGeneration[generation][pair[0]] = pair[len(pair)-1]
		}
	}
	marks := map[string]string{}
	for _, generation := range slices.Sorted(maps.Keys(byGeneration)) {
		maps.Copy(marks, byGeneration[generation])
	}
	return marks
}

func recordText(tags []string, record string) (text string) {
	for piece := range tags {
		for _, tag := range tags {
			if rest, found := strings.CutPrefix(tag, record+strconv.Itoa(piece)+":"); found {
				text += rest
			}
		}
	}
	return text
}

func (c digitalOcean) look() view {
	var borne []string
	v := c.view(c.sim.HealthyServers(c.pool), func(s core.Server) map[string]string {
		borne = append(borne, s.Tags...)
		return marksInTags(s.Tags)
	}, map[string]int{"target": 1, "reserved-ip": 0})
	for _, volume := range c.sim.Volumes() {
		borne = append(borne, volume.Tags...)
		owned := possession{kind: volumeKind, id: volume.ID, serverID: volume.DropletID}
		for _, tag := range volume.Tags {
			if marks := volumeTag.FindStringSubmatch(tag); marks != nil {
				owned.owner, owned.slot = marks[1], marks[2]
			}
		}
		v.possessions = append(v.possessions, owned)
	}
	ours := filter(c.sim.Tags(), func(tag string) bool { return strings.HasPrefix(tag, "rolling:") })
	othersDiffer := v.partsDiffer
	v.partsDiffer = func(g goal, state harness.Group) problems {
		p := othersDiffer(g, state)
		for _, tag := range ours {
			p.require(slices.Contains(borne, tag) && strings.HasPrefix(tag, "rolling:"+ownerOf(state)), "the tag %s has leaked", tag)
		}
		return p
	}
	return v
}
