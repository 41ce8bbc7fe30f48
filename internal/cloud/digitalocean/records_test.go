package digitalocean

import (
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// Each change of marks is cut off after a random number of requests, and the next change starts from what is left.
func TestAChangeOfMarksIsNeverHalfMade(t *testing.T) {
	t.Parallel()
	legal := regexp.MustCompile(`^[a-z0-9_:-]{1,255}$`)
	values := []string{"", "", "a", "b", "Ünï/+=:{}", strings.Repeat("Az9+", 120)}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // The test must be repeatable.
		first := texts{"member": "m1", "slot": "0", "state": "starting", "creating": "c"}
		d := newDroplet(godo.Droplet{Tags: append(firstTags(ours, 0, first), "theirs")})
		for range 30 {
			before, wanted, owner := d, d.texts, d.owner
			for range 1 + random.IntN(3) {
				name := []string{"state", "check", "held", "creating", "revision"}[random.IntN(5)]
				wanted = wanted.with(texts{name: values[random.IntN(len(values))]})
			}
			if random.IntN(8) == 0 {
				owner = []string{ours, theirs}[random.IntN(2)]
			}
			add, remove := d.retag(owner, wanted)
			requests := slices.Concat(add, remove)
			made := min(len(requests), random.IntN(2*len(requests)+1))
			for i, tag := range requests[:made] {
				if !legal.MatchString(tag) {
					t.Fatalf("seed %d: %q is not a tag", seed, tag)
				}
				if i < len(add) {
					d = d.withTags(append(slices.Clone(d.Tags), tag))
				} else {
					d = d.withTags(cloud.Without(d.Tags, []string{tag}))
				}
				isOld := d.owner == before.owner && maps.Equal(d.texts, before.texts)
				if isNew := d.owner == owner && maps.Equal(d.texts, wanted); !isOld && !isNew {
					t.Fatalf("seed %d: from %v to %v, request %d leaves %v", seed, before.texts, wanted, i, d.texts)
				}
			}
			if made == len(requests) && (d.owner != owner || !maps.Equal(d.texts, wanted) || len(d.records) > 9) {
				t.Fatalf("seed %d: want %v in a few records, got %v in %d", seed, wanted, d.texts, len(d.records))
			}
			if !slices.Contains(d.Tags, "theirs") {
				t.Fatalf("seed %d: a foreign tag is gone", seed)
			}
		}
	}
}

// frozenTags reads testdata/format1, which must never be edited.
func frozenTags(t *testing.T, name string) []string {
	data, err := os.ReadFile("testdata/format1/" + name + ".txt")
	must(t, err)
	return strings.Fields(string(data))
}

func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	d := newDroplet(godo.Droplet{Tags: frozenTags(t, "droplet")})
	expectEqual(t, "marks", d.Neutral().Marks, frozenMarks)
	expectEqual(t, "tags", d.Neutral().Tags, []string{"team:db"})
	expectEqual(t, "create marks", d.anchor().CreateMarks, frozenCreateMarks)
	expectEqual(t, "options", OptionsOf(d.shape), frozenOptions)
	expectEqual(t, "the rest", []any{d.shape.Stable, *d.shape.FloatingIP, d.shape.DataVolumes, d.texts["volumes"], d.texts["firewalls"]},
		[]any{true, cloud.FloatingIP{Supplied: true}, []cloud.DataVolume{{Size: 10, Type: "ext4"}}, "vol-1", "fw-1"})
	expectEqual(t, "the revision", d.shape.Revision(), "bb6fbe308824")
	volume := neutralVolume(godo.Volume{Tags: frozenTags(t, "volume")}, ours)
	expectEqual(t, "the volume", volume, cloud.Volume{Slot: "2", Block: "0"})
}

func TestALaterFormatIsRefused(t *testing.T) {
	t.Parallel()
	server := newDroplet(godo.Droplet{Tags: []string{ownerTag(ours), ownerTag(ours) + ":2:anything"}}).Neutral()
	expectEqual(t, "the owner", server.Marks.Owner, ours)
	expectError(t, server.FormatError, "upgrade the provider")
}

var (
	frozenMarks = cloud.Marks{
		Owner: ours, Group: "db-eu", Slot: "2", Member: "6a6378cd", Image: "191457505", Trigger: "04651ee1bb0a",
		Workspace: "6c2fe0dca064", Adopted: "2", Scripted: true, Revision: "77176da489b0+e8d402ddf1a2", State: cloud.Ready,
		ReadyAt: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), ProvenSettings: "9d1c", Check: "eyJ0Y3AiOnsicG9ydCI6NTQzMn19",
		Pools: []cloud.Pool{{ID: "4de7ac8b-495b-4884-9a69-1050c6793cd6", Drain: 15 * time.Second}}, LabelFingerprints: "3d90fe,57e289",
		HostKey: "ssh-ed25519 AAAAC3+/", Store: "5f0c6a1e", Held: `{"lock":true}`,
	}
	frozenCreateMarks = cloud.CreateMarks{
		Creating: "ee9e1e57b5b8904c", Beat: "7", From: []string{theirs}, Handed: true, ReplacementPending: true, Unfinished: true, First: true,
	}
	frozenOptions = Options{
		Image: "debian-13-x64", Size: "s-1vcpu-1gb", Region: "fra1", VPC: "5a4981aa-9653-4bd1-bef5-d6bff52042e4", SSHKeys: []string{"512189"},
		IPv6: true, Monitoring: true, Backups: true, NoPublicNetworking: true, PrivateAccess: true, DropletAgent: new(false),
	}
)
