// Package sshconfig reads OpenSSH's client configuration, and finds the directives that apply to one host.
// It runs no command and makes no connection.
//
// The package github.com/kevinburke/ssh_config is not used, as it reads real files differently from OpenSSH.
// That package refuses a whole file for one "Match exec" or "Match user", cuts a ProxyCommand at "#", lets "?" match
// no character, and compares "Match host" with the alias. It also hides which included file a value comes from.
package sshconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// maxIncludeDepth is OpenSSH's limit.
const maxIncludeDepth = 16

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

// Local describes the machine and the user that read the configuration.
type Local struct {
	Home string
	User string
	// Variables are the environment's, as NAME=value.
	Variables []string
}

// ExpandHome replaces a leading ~ with the home directory.
func (l Local) ExpandHome(path string) string {
	if l.Home != "" && (strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)) {
		return filepath.Join(l.Home, path[2:])
	}
	return path
}

// Variable looks up a variable of the environment.
func (l Local) Variable(name string) (value string, isSet bool) {
	for _, variable := range l.Variables {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// File is a configuration file with the files that it includes. Each use reads the files afresh,
// as the same apply may write them, and a controller outlives their edits. It is safe for concurrent use.
type File struct {
	// Path is "" for no file.
	Path string
	// Optional makes a file that is missing or closed to the user count as empty, as ssh does with ~/.ssh/config.
	Optional bool
	Local    Local

	// parsed holds the last parsedFile of each path.
	parsed sync.Map
}

type parsedFile struct {
	text       string
	directives []Directive
}

// Check returns the error of os.ReadFile if the file itself cannot be read.
func (f *File) Check() error {
	_, err := f.readMain()
	return err
}

func (f *File) readMain() ([]Directive, error) {
	if f.Path == "" {
		return nil, nil
	}
	directives, err := f.read(f.Path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && f.Optional {
		return nil, nil
	}
	return directives, err
}

func (f *File) read(path string) ([]Directive, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if last, found := f.parsed.Load(path); found && last.(parsedFile).text == text {
		return last.(parsedFile).directives, nil
	}
	directives := parse(path, text)
	f.parsed.Store(path, parsedFile{text, directives})
	return directives, nil
}

// readIncluded returns the directives of each file that an Include names.
func (f *File) readIncluded(include Directive, depth int) ([][]Directive, error) {
	if depth >= maxIncludeDepth {
		return nil, fmt.Errorf("%s nests more than %d files, as when a file includes itself; correct that line", include, maxIncludeDepth)
	}
	var files [][]Directive
	for _, pattern := range include.Words {
		paths, err := f.glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", include, err)
		}
		for _, path := range paths {
			if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || (err == nil && info.IsDir()) {
				continue
			}
			directives, err := f.read(path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w; make that file readable", include, err)
			}
			files = append(files, directives)
		}
	}
	return files, nil
}

// glob finds the files of an Include. A relative pattern starts in ~/.ssh, wherever the including file is.
func (f *File) glob(pattern string) ([]string, error) {
	pattern, err := expand(pattern, f.Local.token, f.Local.Variable)
	if err != nil {
		return nil, err
	}
	pattern = f.Local.ExpandHome(pattern)
	if !filepath.IsAbs(pattern) {
		if f.Local.Home == "" {
			return nil, nil
		}
		pattern = filepath.Join(f.Local.Home, ".ssh", pattern)
	}
	paths, err := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^"))
	// As in a shell, a wildcard passes over hidden files, such as an editor's swap files.
	isHidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	if !isHidden(pattern) {
		paths = slices.DeleteFunc(paths, isHidden)
	}
	return paths, err
}

// HasProxyJump reports whether any host at all may have a jump host. If a file cannot be read, any host may.
func (f *File) HasProxyJump() bool {
	directives, err := f.readMain()
	return err != nil || f.hasProxyJump(directives, 0)
}

func (f *File) hasProxyJump(directives []Directive, depth int) bool {
	return slices.ContainsFunc(directives, func(d Directive) bool {
		if d.key() != "include" {
			return d.key() == "proxyjump" && d.IsOn()
		}
		files, err := f.readIncluded(d, depth)
		return err != nil || slices.ContainsFunc(files, func(included []Directive) bool { return f.hasProxyJump(included, depth+1) })
	})
}

// checkWriters refuses a command from a file that anyone may write, as ssh refuses the file.
func checkWriters(command Directive) error {
	info, err := os.Stat(command.File)
	if err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o002 != 0 {
		return fmt.Errorf("%s is in a file that every user may write; run chmod o-w on that file", command)
	}
	return nil
}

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
