package sshconfig

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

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

// token is the value of a token that is the same for all hosts.
func (l Local) token(letter byte) (string, error) {
	switch letter {
	case 'd':
		return l.Home, nil
	case 'u':
		return l.User, nil
	case 'i':
		return strconv.Itoa(os.Getuid()), nil
	case 'l':
		return os.Hostname()
	case 'L':
		machine, err := os.Hostname()
		short, _, _ := strings.Cut(machine, ".")
		return short, err
	default:
		return "", unknownToken(letter)
	}
}
