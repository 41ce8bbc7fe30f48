package cloud

import (
	"maps"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// Marks are metadata on a server, and so survive a killed run. Each cloud encodes them in its own way, and must
// give back every value as it was written. Check, HostKey and Held can have hundreds of any printable characters.
type Marks struct {
	// The fields down to Scripted never change, except Owner in a takeover.
	Owner, Group, Slot, Member string
	// Image is the id of the image that the server was built from.
	Image string
	// Trigger is a digest of the slot's value in member_triggers.
	Trigger string
	// Workspace is a digest of Terraform's directory. It only lets a create tell a lost state from another root module's group.
	Workspace string
	// Adopted is "" for a server that the group built, and otherwise [AdoptedAndCompared], or "1" from earlier versions.
	Adopted string
	// Scripted is set if the server was given user data.
	Scripted bool

	Revision string
	State    State
	// ReadyAt is when the member was proven, from which pauses count. A trial member has none, and is known by that.
	ReadyAt time.Time
	// ProvenSettings identifies the settings with which the member last passed its check.
	ProvenSettings string
	// Check is the encoded health check, for a run that lacks the revision's template.
	Check string
	// Pools are the pools in which the server may have a pool entry. Only ID, Port and Drain are kept.
	Pools []Pool
	// LabelFingerprints holds the [Settings.Fingerprints] of the tags and metadata that the group has set.
	LabelFingerprints string
	// HostKey is the SSH host key that the first login met.
	HostKey string
	// Store is the id of the store in which the group is published.
	Store string
	// Held describes the gates that the member may hold: a fleet lock, and the cordon of its Kubernetes node.
	Held string
	// Hooks says how far the before_rollout and after_rollout hooks of a revision have come. Only a few servers have this mark.
	Hooks string
}

// State is how far the group has brought a server.
type State string

// The values of [Marks.State].
const (
	Starting State = "starting"
	Ready    State = "ready"
	Updating State = "updating"
	Leaving  State = "leaving"
	Failed   State = "failed"
)

// AdoptedAndCompared in [Marks.Adopted] says that the server is due if it has another image
// or flavor than its revision. Earlier versions did not compare, so a server with their "1" stays as it is (P7).
const AdoptedAndCompared = "2"

// TagFingerprint stands for a tag that the group has set, so that the group can remove that tag and leave the others (P5).
func TagFingerprint(tag string) string { return revision.Digest("tag/1", tag, 6) }

// KeyFingerprint is [TagFingerprint] for a metadata key.
func KeyFingerprint(key string) string { return revision.Digest("key/1", key, 6) }

// GroupFingerprints is [TagFingerprint] for security groups, not groups of members. The result is a sorted list, joined by commas.
func GroupFingerprints(ids ...string) string {
	fingerprints := make([]string, len(ids))
	for i, id := range ids {
		fingerprints[i] = revision.Digest("group/1", id, 6)
	}
	slices.Sort(fingerprints)
	return strings.Join(fingerprints, ",")
}

// Fingerprints stand for the tags and the metadata keys. The result is a sorted list, joined by commas.
func (s Settings) Fingerprints() string {
	var fingerprints []string
	for _, tag := range s.Tags {
		fingerprints = append(fingerprints, TagFingerprint(tag))
	}
	for key := range s.Metadata {
		fingerprints = append(fingerprints, KeyFingerprint(key))
	}
	slices.Sort(fingerprints)
	return strings.Join(fingerprints, ",")
}

// Relabel returns the tags and the metadata that the server is to have: those of the settings, and those that others have set (P5).
func (s Settings) Relabel(server Server) (tags []string, metadata map[string]string) {
	managed := SplitList(server.Marks.LabelFingerprints + "," + s.Fingerprints())
	isManaged := func(tag string) bool { return slices.Contains(managed, TagFingerprint(tag)) }
	tags = append(slices.DeleteFunc(slices.Clone(server.Tags), isManaged), s.Tags...)
	metadata = map[string]string{}
	for key, value := range server.Metadata {
		if !slices.Contains(managed, KeyFingerprint(key)) {
			metadata[key] = value
		}
	}
	maps.Copy(metadata, s.Metadata)
	return tags, metadata
}

// LabelsDigest stands for the server's tags and metadata that have one of the given fingerprints.
// A [Snapshot] keeps only this digest, so that its size does not grow with the labels.
func LabelsDigest(fingerprints string, tags []string, metadata map[string]string) string {
	if fingerprints == "" {
		return ""
	}
	managed := SplitList(fingerprints)
	var labels []string
	for _, tag := range tags {
		if slices.Contains(managed, TagFingerprint(tag)) {
			labels = append(labels, "tag "+tag)
		}
	}
	for key, value := range metadata {
		if slices.Contains(managed, KeyFingerprint(key)) {
			labels = append(labels, "item "+key+"="+value)
		}
	}
	slices.Sort(labels)
	return revision.Digest("labels/1", append(labels, fingerprints), 12)
}
