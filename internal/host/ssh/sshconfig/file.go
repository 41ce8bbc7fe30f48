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
