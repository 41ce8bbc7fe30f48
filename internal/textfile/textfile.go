// Package textfile turns what an editor or a shell saved into UTF-8 text. A byte
// order mark says whether a file is UTF-8 or UTF-16, and is dropped. A file
// without a mark is left as it is.
//
// Terraform's file() keeps a UTF-8 mark, so arguments need this as paths do.
package textfile

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a file. Its errors are those of os.ReadFile.
func Read(path string) (string, error) {
	data, err := os.ReadFile(filepath.Clean(path))
	return Decode(string(data)), err
}

// Decode returns the text of one file's content.
func Decode(content string) string {
	// The decoder has no errors: it replaces what is malformed.
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), content)
	return text
}

// DecodeJoined is Decode for content that may be several UTF-8 files, one after
// another, so that any line can start with a mark.
func DecodeJoined(content string) string {
	var text strings.Builder
	for line := range strings.Lines(Decode(content)) {
		text.WriteString(Decode(line))
	}
	return text.String()
}

// PEM is DecodeJoined for certificates and keys. It also drops the indentation
// that a heredoc adds and PEM does not allow.
func PEM(content string) []byte {
	var pem []byte
	for line := range strings.Lines(Decode(content)) {
		pem = append(pem, Decode(strings.TrimSpace(line))+"\n"...)
	}
	return pem
}
