package cloud

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file gives the marks as named texts, for a cloud that stores pairs of key and value.
// The names are stored: see reference/stored-data.md.

// fields gives the marks that are texts already, by name.
func (m *Marks) fields() map[string]*string {
	return map[string]*string{
		"owner":     &m.Owner,
		"group":     &m.Group,
		"slot":      &m.Slot,
		"member":    &m.Member,
		"image":     &m.Image,
		"trigger":   &m.Trigger,
		"workspace": &m.Workspace,
		"adopted":   &m.Adopted,
		"revision":  &m.Revision,
		"state":     (*string)(&m.State),
		"proven":    &m.ProvenSettings,
		"check":     &m.Check,
		"labels":    &m.LabelFingerprints,
		"host_key":  &m.HostKey,
		"store":     &m.Store,
		"held":      &m.Held,
		"hooks":     &m.Hooks,
	}
}

// Texts gives every mark by its name. A mark that is not set is "".
func (m Marks) Texts() map[string]string {
	texts := map[string]string{"pools": EncodePools(m.Pools), "ready_at": "", "script": FlagText(m.Scripted)}
	if !m.ReadyAt.IsZero() {
		texts["ready_at"] = m.ReadyAt.UTC().Format(time.RFC3339Nano)
	}
	for name, field := range m.fields() {
		texts[name] = *field
	}
	return texts
}

// ParseMarks is the reverse of [Marks.Texts]. It takes a damaged value for an empty value, as anyone in the project can edit marks.
func ParseMarks(text func(name string) string) Marks {
	marks := Marks{Scripted: text("script") != "", Pools: DecodePools(text("pools"))}
	marks.ReadyAt, _ = time.Parse(time.RFC3339Nano, text("ready_at"))
	for name, field := range marks.fields() {
		*field = text(name)
	}
	return marks
}

// Flags gives the yes-or-no fields by their names.
func (c *CreateMarks) Flags() map[string]*bool {
	return map[string]*bool{"handed": &c.Handed, "due": &c.ReplacementPending, "unfinished": &c.Unfinished, "first": &c.First}
}

// Texts gives every mark by its name. A mark that is not set is "".
func (c CreateMarks) Texts() map[string]string {
	texts := map[string]string{"creating": c.Creating, "beat": c.Beat, "from": strings.Join(c.From, ",")}
	for name, set := range c.Flags() {
		texts[name] = FlagText(*set)
	}
	return texts
}

// ParseCreateMarks is the reverse of [CreateMarks.Texts].
func ParseCreateMarks(text func(name string) string) CreateMarks {
	marks := CreateMarks{Creating: text("creating"), Beat: text("beat"), From: SplitList(text("from"))}
	for name, set := range marks.Flags() {
		*set = text(name) != ""
	}
	return marks
}

// ChangeCreateMarks gives the texts of an anchor's [CreateMarks] after the change.
func ChangeCreateMarks(text func(name string) string, change func(*CreateMarks)) map[string]string {
	marks := ParseCreateMarks(text)
	change(&marks)
	return marks.Texts()
}

// FlagText is the text of a yes-or-no mark.
func FlagText(set bool) string {
	if set {
		return "1"
	}
	return ""
}

// EncodePools records where a server may have pool entries, and how long each entry takes to drain, as in "ID/443/1m30s".
func EncodePools(pools []Pool) string {
	parts := make([]string, len(pools))
	for i, p := range pools {
		parts[i] = fmt.Sprintf("%s/%d/%s", p.ID, p.Port, p.Drain)
	}
	return strings.Join(parts, ",")
}

// DecodePools is the reverse of [EncodePools].
func DecodePools(mark string) []Pool {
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

// NewerFormat is the error for an object whose marks a later release has written.
func NewerFormat(kind, id, format string) error {
	return fmt.Errorf("%s %s has marks of format %q, which this provider does not know; upgrade the provider", kind, id, format)
}
