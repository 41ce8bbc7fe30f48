package openstack

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// Marks are the record that survives a killed run. Their format is described
// in docs/guides/stored-data.md, and every later release must read it.
const (
	// Prefix starts every tag and metadata key of ours.
	Prefix      = "rolling:"
	marksFormat = "1"

	keyFormat   = Prefix + "format"
	keyOwner    = Prefix + "owner"
	keyGroup    = Prefix + "group"
	keySlot     = Prefix + "slot"
	keyMember   = Prefix + "member"
	keyRevision = Prefix + "revision"
	keyState    = Prefix + "state"
	keyReadyAt  = Prefix + "ready_at"
	keyImage    = Prefix + "image"
	keyPorts    = Prefix + "ports"
	keyFloating = Prefix + "floating_ip"
	keyTrigger  = Prefix + "trigger"
	keyProven   = Prefix + "proven"
	keyCheck    = Prefix + "check"
	keyPools    = Prefix + "pools"
	keyLabels   = Prefix + "labels"
	keyAdopted  = Prefix + "adopted"
	keyVolume   = Prefix + "volume"
	keyScript   = Prefix + "script"
	keyHostKey  = Prefix + "host_key"
	keyStore    = Prefix + "store"
	keyHeld     = Prefix + "held"

	stateStarting = "starting"
	stateReady    = "ready"
	stateUpdating = "updating"
	stateLeaving  = "leaving"
	stateFailed   = "failed"

	// unproven in keyProven says that a change of settings is under way.
	unproven = "no"

	// supplied in keyFloating says that the address is the user's own.
	supplied = "supplied"

	maxValue = 255
)

func ownerTag(owner string) string { return keyOwner + "=" + owner }
func slotTag(slot string) string   { return keySlot + "=" + slot }
func memberTag(id string) string   { return keyMember + "=" + id }

// nameDigest fits any name into a tag, and tells names apart by letter case, which tags do not.
func nameDigest(name string) string { return revision.Digest("name/1", name, 16) }
func nameTag(name string) string    { return keyGroup + "=" + nameDigest(name) }

// portName lets Neutron list a group's ports, as it filters on whole values only.
func portName(owner string) string { return "rolling-" + owner }

func newerFormat(kind, id, format string) error {
	return fmt.Errorf("%s %s has marks of format %q, which this provider does not know; upgrade the provider", kind, id, format)
}

// setLong spreads a value over numbered keys. A full piece says that another follows.
func setLong(metadata map[string]string, key, value string) {
	for i := 0; ; i++ {
		piece := value[:min(len(value), maxValue)]
		metadata[pieceKey(key, i)], value = piece, value[len(piece):]
		if len(piece) < maxValue {
			return
		}
	}
}

func getLong(metadata map[string]string, key string) string {
	var value strings.Builder
	for i := 0; ; i++ {
		piece := metadata[pieceKey(key, i)]
		value.WriteString(piece)
		if len(piece) < maxValue {
			return value.String()
		}
	}
}

func pieceKey(key string, i int) string {
	if i == 0 {
		return key
	}
	return key + "." + strconv.Itoa(i)
}

// encodeCheck uses base64, as Nova cannot store every character.
func encodeCheck(check health.Check) string {
	encoded, _ := json.Marshal(check.Public()) // plain data
	return base64.StdEncoding.EncodeToString(encoded)
}

// decodeCheck gives an empty check for a damaged mark, which leaves the member to its status.
func decodeCheck(mark string) health.Check {
	var check health.Check
	encoded, _ := base64.StdEncoding.DecodeString(mark)
	_ = json.Unmarshal(encoded, &check)
	return check.Public()
}

// encodePools records where a server may have entries, and how long each takes to drain.
func encodePools(pools []Pool) string {
	parts := make([]string, len(pools))
	for i, p := range pools {
		parts[i] = fmt.Sprintf("%s/%d/%s", p.ID, p.Port, p.Drain)
	}
	return strings.Join(parts, ",")
}

func decodePools(mark string) []Pool {
	var pools []Pool
	for part := range strings.SplitSeq(mark, ",") {
		if fields := strings.Split(part, "/"); len(fields) == 3 {
			port, _ := strconv.Atoi(fields[1])
			drain, _ := time.ParseDuration(fields[2])
			pools = append(pools, Pool{ID: fields[0], Port: port, Drain: drain})
		}
	}
	return pools
}

// Fingerprints stand for the user's tags and metadata keys that we set, so that
// we can take those away again and leave what others have added.
func tagPrint(tag string) string { return revision.Digest("tag/1", tag, 6) }
func keyPrint(key string) string { return revision.Digest("key/1", key, 6) }

func (s Settings) fingerprints() string {
	var prints []string
	for _, tag := range s.Tags {
		prints = append(prints, tagPrint(tag))
	}
	for key := range s.Metadata {
		prints = append(prints, keyPrint(key))
	}
	slices.Sort(prints)
	return strings.Join(prints, ",")
}

func triggerMark(value string, given bool) string {
	if !given {
		return ""
	}
	return revision.Digest("trigger/1", value, 12)
}

// claim is the mark on a port or a floating IP. It lives in the description,
// the only field that Neutron takes in the call that creates them.
type claim struct {
	owner, slot, revision string
	// member is "" while a stable slot's object waits for its next member.
	member string
	nic    int
	access bool
	stable bool
	// groups says that we set the port's security groups.
	groups bool
	// floating says that we attach a floating IP to the port.
	floating bool
	// zone is where a stable slot's last good member ran.
	zone string
	// creating is the group's name digest, until the first create has returned.
	creating string
	// from lists the owners whose objects a first create is taking over.
	from []string
}

const claimPrefix = Prefix + "v"

func (c claim) String() string {
	fields := map[string]string{
		"owner": c.owner, "slot": c.slot, "revision": c.revision, "member": c.member,
		"creating": c.creating, "from": strings.Join(c.from, ","),
	}
	// Both at once could overflow the description.
	if zone := url.QueryEscape(c.zone); len(zone) <= 64 && len(c.from) == 0 {
		fields["zone"] = zone
	}
	if c.nic > 0 {
		fields["nic"] = strconv.Itoa(c.nic)
	}
	for name, set := range map[string]bool{"access": c.access, "stable": c.stable, "groups": c.groups, "floating": c.floating} {
		if set {
			fields[name] = "1"
		}
	}
	text := claimPrefix + marksFormat
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] != "" {
			text += " " + name + "=" + fields[name]
		}
	}
	return text
}

// parseClaim returns no owner for a description that is not a mark.
func parseClaim(description string) (c claim, format string) {
	rest, marked := strings.CutPrefix(description, claimPrefix)
	if !marked {
		return claim{}, ""
	}
	format, rest, _ = strings.Cut(rest, " ")
	fields := map[string]string{}
	for field := range strings.FieldsSeq(rest) {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	c = claim{
		owner: fields["owner"], slot: fields["slot"], revision: fields["revision"], member: fields["member"],
		access: fields["access"] == "1", stable: fields["stable"] == "1", groups: fields["groups"] == "1",
		floating: fields["floating"] == "1", creating: fields["creating"],
		from: strings.FieldsFunc(fields["from"], func(r rune) bool { return r == ',' }),
	}
	c.nic, _ = strconv.Atoi(fields["nic"])
	c.zone, _ = url.QueryUnescape(fields["zone"])
	return c, format
}

func isMark(tagOrKey string) bool { return strings.HasPrefix(tagOrKey, Prefix) }
