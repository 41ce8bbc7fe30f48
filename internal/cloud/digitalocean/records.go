package digitalocean

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A tag has no value, and no request changes two tags. So marks are kept in records, which never change:
//
//	rolling:OWNER:1:GENERATION:DIGEST:PIECE:name:value:name:value
//
// A long record is cut into pieces, and counts only if they add up to its digest. A change adds one record of the next
// generation, which overrides the older ones name by name. So a change is made whole or not at all, wherever a run is killed.
// Equal records are the same tags, so the members of a revision share most of theirs. See reference/stored-data.md.

const (
	tagPrefix   = "rolling:"
	marksFormat = "1"
	// pieceLength leaves room for the rest of a tag, which has at most 255 characters.
	pieceLength = 200
)

// texts are marks by name. Beside those of package cloud there are name, network, made_by, volumes, shape and firewalls.
type texts map[string]string

func (t texts) get(name string) string { return t[name] }

// with returns a copy that has the changes, and no empty text.
func (t texts) with(changes ...map[string]string) texts {
	merged := texts{}
	for _, part := range append([]map[string]string{t}, changes...) {
		maps.Copy(merged, part)
	}
	maps.DeleteFunc(merged, func(name, text string) bool { return text == "" || name == "owner" })
	return merged
}

// ownerTag is on each droplet of the group, for the listing.
func ownerTag(owner string) string { return tagPrefix + owner }

// splitTag gives an owner of "" for a tag that is no group's. The first part, if there is any, is the format.
func splitTag(tag string) (owner string, parts []string) {
	rest, marked := strings.CutPrefix(tag, tagPrefix)
	if parts = strings.SplitN(rest, ":", 6); !marked || !rolling.IsID(parts[0]) {
		return "", nil
	}
	return parts[0], parts[1:]
}

func ownerOf(tag string) string {
	owner, _ := splitTag(tag)
	return owner
}

func isMark(tag string) bool { return ownerOf(tag) != "" }

type record struct {
	owner, digest string
	generation    int
	// texts is nil if a piece is missing. An empty text clears an older record's.
	texts texts
	tags  []string
}

func recordDigest(content string) string { return revision.Digest("record/1", content, 10) }

// recordTags gives no tag for no texts.
func recordTags(owner string, generation int, t texts) (tags []string) {
	packed := cloud.PackMarks(t, math.MaxInt32)
	for name, text := range t {
		if text == "" {
			packed[name] = ""
		}
	}
	pairs := cloud.Convert(slices.Sorted(maps.Keys(packed)), func(key string) string { return key + ":" + packed[key] })
	content := strings.Join(pairs, ":")
	for piece := range slices.Chunk([]byte(content), pieceLength) {
		tags = append(tags, fmt.Sprintf("%s:%s:%d:%s:%d:%s", ownerTag(owner), marksFormat, generation, recordDigest(content), len(tags), piece))
	}
	return tags
}

// parseRecords returns the records among the tags, the oldest first.
func parseRecords(tags []string) (records []record) {
	found, pieces := map[string]record{}, map[string]string{}
	for _, tag := range tags {
		owner, parts := splitTag(tag)
		generation, err := strconv.Atoi(cloud.ItemAt(parts, 1))
		if len(parts) != 5 || parts[0] != marksFormat || err != nil {
			continue
		}
		key := strings.Join([]string{owner, parts[1], parts[2], ""}, ":")
		found[key] = record{owner: owner, digest: parts[2], generation: generation, tags: append(found[key].tags, tag)}
		pieces[key+parts[3]] = parts[4]
	}
	for key, r := range found {
		var content string
		for n := range r.tags {
			content += pieces[key+strconv.Itoa(n)]
		}
		if recordDigest(content) == r.digest {
			r.texts = parseTexts(content)
		}
		records = append(records, r)
	}
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.generation, b.generation), cmp.Compare(a.digest, b.digest), cmp.Compare(a.owner, b.owner))
	})
	return records
}

func parseTexts(content string) texts {
	packed, t := texts{}, texts{}
	for pair := range slices.Chunk(strings.Split(content, ":"), 2) {
		packed[pair[0]] = cloud.ItemAt(pair, 1)
	}
	for key := range packed {
		name := strings.TrimSuffix(key, "-0")
		t[name] = cloud.UnpackMarks(packed.get)(name)
	}
	return t
}

// current returns the records that count: the latest member's record, and its owner's records from that generation on.
func current(records []record) []record {
	var member record
	for _, r := range records {
		if r.texts["member"] != "" {
			member = r
		}
	}
	return cloud.Filter(records, func(r record) bool { return r.owner == member.owner && r.generation >= member.generation })
}

// combine gives the marks that the records add up to.
func combine(records []record) texts {
	return texts{}.with(cloud.Convert(records, func(r record) map[string]string { return r.texts })...)
}

var (
	// memberNames are the marks in the member's record, which is made before the droplet, and says whose the droplet is.
	memberNames = []string{"member", "slot", "revision", "name", "network", "made_by"}
	// ownNames are the other marks that differ between the members of one revision.
	ownNames = []string{"trigger", "volumes", "ready_at", "host_key", "held"}
)

// firstTags are all the tags of a new member. The member's record is last, as the others count only once it is there.
func firstTags(owner string, generation int, all texts) []string {
	shared, own, create, member := texts{}, texts{}, texts{}, texts{}
	createNames := cloud.CreateMarks{}.Texts()
	for name, text := range all {
		switch _, isCreateMark := createNames[name]; {
		case isCreateMark:
			create[name] = text
		case slices.Contains(memberNames, name):
			member[name] = text
		case slices.Contains(ownNames, name):
			own[name] = text
		default:
			shared[name] = text
		}
	}
	tags := []string{ownerTag(owner)}
	for _, part := range []texts{shared, own, create, member} {
		tags = append(tags, recordTags(owner, generation, part)...)
	}
	return tags
}

// retag returns the tags to add and then to remove, each in order, so that the droplet has the owner and the marks.
func (d droplet) retag(owner string, wanted texts) (add, remove []string) {
	generation := cloud.ItemAt(d.records, len(d.records)-1).generation + 1
	var keep []string
	switch owner {
	case "":
	case d.owner:
		keep = d.changedTags(generation, wanted)
	default:
		keep = firstTags(owner, generation, wanted)
	}
	// The oldest records go first, so that no overridden text comes back.
	has := slices.Concat(cloud.Convert(d.records, func(r record) []string { return r.tags })...)
	has = append(has, cloud.Filter(d.Tags, func(tag string) bool { return isMark(tag) && tag == ownerTag(ownerOf(tag)) })...)
	return cloud.Without(keep, d.Tags), cloud.Without(has, keep)
}

// changedTags are the tags that the droplet needs for the wanted marks, under its present owner.
func (d droplet) changedTags(generation int, wanted texts) []string {
	changed := texts{}
	for name := range d.texts.with(wanted) {
		if d.texts[name] != wanted[name] {
			changed[name] = wanted[name]
		}
	}
	tags := []string{ownerTag(d.owner)}
	var needed []record
	// outdated holds each record that has the present text of a changed mark.
	outdated, seen := map[string]bool{}, map[string]bool{}
	for _, r := range slices.Backward(current(d.records)) {
		isNeeded := false
		for name := range r.texts {
			if _, changes := changed[name]; !seen[name] && changes {
				outdated[r.tags[0]] = true
			} else if !seen[name] {
				isNeeded = true
			}
			seen[name] = true
		}
		if isNeeded {
			needed = slices.Insert(needed, 0, r)
			tags = append(tags, r.tags...)
		}
	}
	// Taking one record away may be enough, as when a mark is cleared.
	if len(outdated) <= 1 && maps.Equal(combine(needed), wanted) {
		return tags
	}
	return append(tags, recordTags(d.owner, generation, changed)...)
}
