// Package revision hashes templates. Its results are stored on servers and
// hosts, so a change to them would roll every fleet (P7).
package revision

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
)

// Digest hashes a value by its JSON content, whatever way an encoder spells it.
// The domain names the kind of value and its version.
func Digest(domain string, value any, digits int) string {
	var tree any
	encoded, _ := json.Marshal(value) // every value here is plain data
	_ = json.Unmarshal(encoded, &tree)
	hash := sha256.New()
	writeCanonical(hash, []any{domain, tree})
	return hex.EncodeToString(hash.Sum(nil))[:digits]
}

func writeCanonical(w io.Writer, value any) {
	switch v := value.(type) {
	case map[string]any:
		_, _ = fmt.Fprintf(w, "{%d", len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			writeCanonical(w, key)
			writeCanonical(w, v[key])
		}
	case []any:
		_, _ = fmt.Fprintf(w, "[%d", len(v))
		for _, item := range v {
			writeCanonical(w, item)
		}
	case string:
		_, _ = fmt.Fprintf(w, "'%d:%s", len(v), v)
	default:
		_, _ = fmt.Fprintf(w, "=%v;", v)
	}
}
