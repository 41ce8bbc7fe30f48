package cloud

import (
	"encoding/base32"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file fits marks into labels or tags that allow few characters. The encoding is stored: see reference/stored-data.md.

var (
	plainMark    = regexp.MustCompile(`^[a-z0-9]+$`)
	markEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
)

// PackMarks gives values of at most room lower-case letters and digits. A text that is such a value stays under its name,
// so that a listing can filter by it. Any other text is in base32, in pieces under NAME-0, NAME-1 and so on. Empty texts are left out.
func PackMarks(texts map[string]string, room int) map[string]string {
	packed := map[string]string{}
	for name, text := range texts {
		if len(text) <= room && plainMark.MatchString(text) {
			packed[name] = text
			continue
		}
		pieces := slices.Collect(slices.Chunk(markEncoding.AppendEncode(nil, []byte(text)), room))
		for n, piece := range pieces {
			packed[name+"-"+strconv.Itoa(n)] = string(piece)
		}
	}
	return packed
}

// UnpackMarks is the reverse of [PackMarks], in the form that [ParseMarks] takes. A text that cannot be decoded is "".
func UnpackMarks(packed func(key string) string) func(name string) string {
	return func(name string) string {
		if text := packed(name); text != "" {
			return text
		}
		var encoded strings.Builder
		for n := 0; packed(name+"-"+strconv.Itoa(n)) != ""; n++ {
			encoded.WriteString(packed(name + "-" + strconv.Itoa(n)))
		}
		text, err := markEncoding.DecodeString(encoded.String())
		if err != nil {
			return ""
		}
		return string(text)
	}
}
