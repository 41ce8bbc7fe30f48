package sshconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// This file splits the text of a configuration into directives.

// Directive is one line of a file. The zero value stands for a directive that is not set.
type Directive struct {
	// Keyword is spelt as in the file.
	Keyword string
	// Words are the arguments, without their quotes and without a comment.
	Words []string
	// Text is all that follows the keyword.
	Text string
	File string
	Line int

	// malformed says why Words could not be read.
	malformed error
}

// IsSet reports whether a file has the directive.
func (d Directive) IsSet() bool { return d.Line > 0 }

// Value is the first argument, or "".
func (d Directive) Value() string {
	if len(d.Words) == 0 {
		return ""
	}
	return d.Words[0]
}

// Is reports whether the first argument is one of the lower-case values.
func (d Directive) Is(values ...string) bool {
	return slices.Contains(values, strings.ToLower(d.Value()))
}

// IsOn reports whether the directive is set to anything but a word for "off".
func (d Directive) IsOn() bool { return d.IsSet() && !d.Is("no", "false", "off", "none") }

// String names the directive and its place. It leaves out the arguments, as a command may hold a secret.
func (d Directive) String() string { return fmt.Sprintf("%s (%s, line %d)", d.Keyword, d.File, d.Line) }

func (d Directive) key() string { return strings.ToLower(d.Keyword) }

// parse cannot fail. A malformed line is an error only for a host that depends on it.
func parse(path, text string) []Directive {
	var directives []Directive
	for i, line := range strings.Split(textfile.DecodeJoined(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		end := strings.IndexAny(line+" ", " \t=")
		d := Directive{Keyword: strings.Trim(line[:end], `"`), File: path, Line: i + 1}
		d.Text = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))
		d.Words, d.malformed = splitWords(d.Text)
		directives = append(directives, d)
	}
	return directives
}

// splitWords follows OpenSSH and not the shell: a backslash escapes only a quote, a backslash
// and an unquoted space, so that C:\keys\id stays as it is. A word that starts with # begins a comment.
func splitWords(text string) ([]string, error) {
	var words []string
	for text != "" && text[0] != '#' {
		word, rest, closed := cutWord(text)
		if !closed {
			return nil, errors.New("has a quote that is not closed")
		}
		words = append(words, word)
		text = strings.TrimLeft(rest, " \t")
	}
	if len(words) == 0 || words[0] == "" {
		return nil, errors.New("has no value")
	}
	return words, nil
}

func cutWord(text string) (word, rest string, quotesClosed bool) {
	var letters []byte
	var quote byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		escapable := `'"\`
		if quote == 0 {
			escapable += " "
		}
		switch {
		case c == '\\' && i+1 < len(text) && strings.IndexByte(escapable, text[i+1]) >= 0:
			i++
			letters = append(letters, text[i])
		case quote == 0 && (c == ' ' || c == '\t'):
			return string(letters), text[i:], true
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		default:
			letters = append(letters, c)
		}
	}
	return string(letters), "", quote == 0
}
