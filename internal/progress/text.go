package progress

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Line is an event as one short line of text.
func Line(resource string, event rolling.Event) string {
	line := resource + ": "
	if event.Member != "" {
		line += event.Member + ": "
	}
	return Printable(strings.ReplaceAll(line+event.Message, "\n", " "))
}

// escapeSequence matches ECMA-48's control sequences, such as a change of colour,
// and its operating system commands, such as a change of the window's title.
var escapeSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b\n]*(\a|\x1b\\)`)

// runnerCommand matches the start of what a CI runner would obey. That is "##[", "##vso[" or "##teamcity[" anywhere in a line,
// and on GitHub Actions "::NAME" at the start of a line. Terraform wraps diagnostics, so any word may come to start a line.
// No NAME has only the letters of an IPv6 address, such as ::ffff:10.0.0.1.
var runnerCommand = regexp.MustCompile(`(?i)(^|[\s\pZ])::[a-f]*[g-z-]|##\w*\[`)

var splitCommand = strings.NewReplacer("::", ": :", "##", "# #")

// Printable is for text that a member or a cloud supplied. It drops what a terminal would obey
// instead of showing, and puts a space into what a CI runner would obey. Line breaks and tabs stay.
func Printable(text string) string {
	text = escapeSequence.ReplaceAllString(strings.ToValidUTF8(text, "?"), "")
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	return runnerCommand.ReplaceAllStringFunc(text, splitCommand.Replace)
}

// logLine makes text one line that is safe in a terminal and in a CI log.
func logLine(text string) string {
	text = Printable(strings.ReplaceAll(text, "\n", " "))
	return shorten(strings.TrimLeft(text, " \t")) + "\n"
}

// longestLine, in bytes, is well within the size that a pipe takes in one piece, so that no other writer can split a line.
const longestLine = 500

// shorten cuts a long line between two words. A CI runner masks its secrets by their whole text, so it would show half a secret.
func shorten(text string) string {
	if len(text) <= longestLine {
		return text
	}
	return text[:strings.LastIndexAny(text[:longestLine], " \t")+1] + "..."
}

// revisionWord matches a revision that stands as a word. The revision of a group with units has two hashes.
var revisionWord = regexp.MustCompile(`^\(?[0-9a-f]{12}(\+[0-9a-f]{8})?[,;:)]*$`)

var revisionHash = regexp.MustCompile(`([0-9a-f]{7})[0-9a-f]+`)

// shortRevisions cuts each hash of each revision in a message to its first seven digits.
func shortRevisions(message string) string {
	words := strings.Split(message, " ")
	for i, word := range words {
		if revisionWord.MatchString(word) {
			words[i] = revisionHash.ReplaceAllString(word, "$1")
		}
	}
	return strings.Join(words, " ")
}

// roughly writes an estimate with no more precision than it has, such as "40s", "2m" or "1h10m".
func roughly(d time.Duration) string {
	if seconds := d.Round(5 * time.Second); seconds < time.Minute {
		return max(seconds, 5*time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}

// Count is a status as a line, such as "3 of 6 replaced, 6 serving". It is "" if the status has nothing to count.
func Count(status rolling.Status) string {
	var text string
	switch {
	case status.Halting:
		text = "halting"
	case status.Total > 0:
		text = fmt.Sprintf("%d of %d %s", status.Done, status.Total, status.Result)
	default:
		return ""
	}
	if status.Probed {
		text += fmt.Sprintf(", %d serving", status.Serving)
	}
	return text
}
