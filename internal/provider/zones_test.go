package provider

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestARolloutByZonesNeedsZones(t *testing.T) {
	byZones := arguments{"one_zone_at_a_time": true}
	for want, args := range map[string]arguments{
		"A group with the incus block has no zones":     incusGroup(arguments{"rollout": byZones}, nil),
		"Set availability_zones in the openstack block": webGroup(arguments{"rollout": byZones}, nil),
		"there is no such command":                      webGroup(arguments{"rollout": arguments{"last_on": "member"}}, nil),
	} {
		config, said := configOf(t, groupSchema(t.Context()), args)
		readGroup(config, planning)
		wantSaid(t, said(), want)
	}

	hosts := map[string]arguments{"a": {"address": "a.test", "zone": "rack-1"}, "b": {"address": "b.test"}}
	const want = "These hosts have no zone: b. Give each"
	config, said := configOf(t, upgradeSchema(t.Context()), arguments{"hosts": hosts, "rollout": byZones})
	readUpgrade(config)
	wantSaid(t, said(), want)
	config, said = configOf(t, releaseSchema(t.Context()), arguments{"workload": []arguments{{"hosts": hosts}}, "rollout": byZones})
	readRelease(config)
	wantSaid(t, said(), want)
}

func TestAGroupRollsByZonesWithItsLeaderLast(t *testing.T) {
	p := newProject(t)
	order := t.TempDir() + "/order"
	group := func(release string) arguments {
		return webGroup(arguments{
			"size":     4,
			"triggers": map[string]string{"release": release},
			"rollout":  arguments{"one_zone_at_a_time": true, "last": `test "$ROLLING_SLOT" = 0`},
			"hook":     []arguments{{"when": "before_stop", "run": `echo "$ROLLING_SLOT" >>` + order}},
		}, arguments{"availability_zones": []string{"az1", "az2"}})
	}
	c := p.create(group("1"))
	c.refresh()
	c.must(c.apply(c.config(group("2"))))
	if got, want := wordsIn(t, order), []string{"2", "1", "3", "0"}; !slices.Equal(got, want) {
		t.Errorf("the slots went in the order %v, want %v", got, want)
	}
}

func wordsIn(t *testing.T, path string) []string {
	t.Helper()
	content, err := os.ReadFile(path) //nolint:gosec // The test's own file.
	if !errors.Is(err, fs.ErrNotExist) {
		noError(t, err)
	}
	return strings.Fields(string(content))
}
