// Package progress delivers the engine's events to a JSON Lines file and to the
// controlling terminal.
package progress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"unicode"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// version is that of the events file's format.
const version = 1

// Sink writes one resource's events. Each is a single write, so goroutines and
// processes can share a destination.
type Sink struct {
	resource, id string
	file         io.WriteCloser
	terminal     io.WriteCloser
}

// Open follows ROLLING_EVENTS and ROLLING_PROGRESS. Without a terminal, nothing is printed.
func Open(resource, id string) (*Sink, error) {
	sink := &Sink{resource: resource, id: id}
	if path := os.Getenv("ROLLING_EVENTS"); path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600) //nolint:gosec // The user names the file.
		if err != nil {
			return nil, fmt.Errorf("ROLLING_EVENTS must name a file that can be written: %w", err)
		}
		sink.file = file
	}
	if !strings.EqualFold(os.Getenv("ROLLING_PROGRESS"), "off") {
		device := "/dev/tty"
		if runtime.GOOS == "windows" {
			device = "CONOUT$"
		}
		if terminal, err := os.OpenFile(device, os.O_WRONLY, 0); err == nil {
			sink.terminal = terminal
		}
	}
	return sink, nil
}

// Write delivers an event. A full disk or a closed terminal must not stop a
// rollout halfway, so errors are dropped.
func (s *Sink) Write(event rolling.Event) {
	if s.file != nil {
		event.Time = event.Time.UTC()
		line, _ := json.Marshal(struct {
			Version  int    `json:"version"`
			Resource string `json:"resource"`
			ID       string `json:"id"`
			rolling.Event
		}{version, s.resource, s.id, event})
		_, _ = s.file.Write(append(line, '\n'))
	}
	if s.terminal != nil && event.Type != rolling.StepStarted {
		_, _ = io.WriteString(s.terminal, Line(s.resource, event)+"\n")
	}
}

// Close releases the destinations.
func (s *Sink) Close() error {
	var errs []error
	for _, w := range []io.Closer{s.file, s.terminal} {
		if w != nil {
			errs = append(errs, w.Close())
		}
	}
	return errors.Join(errs...)
}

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

// Printable drops what a terminal would obey instead of showing, from text
// that a member or a cloud supplied. Line breaks and tabs stay.
func Printable(text string) string {
	text = escapeSequence.ReplaceAllString(strings.ToValidUTF8(text, "?"), "")
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}
