package sshconfig

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // The token %C is defined by it.
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// tokens expands tokens such as %h for one host.
type tokens struct {
	local    Local
	name     string
	settings *Settings
}

func (s *search) tokens(settings *Settings) tokens {
	return tokens{s.file.Local, s.query.Name, settings}
}

func (t tokens) value(letter byte) (string, error) {
	host := t.settings
	switch letter {
	case 'h':
		return host.HostName, nil
	case 'n':
		return t.name, nil
	case 'k':
		return cmp.Or(host.HostKeyAlias, t.name), nil
	case 'p':
		return strconv.Itoa(host.Port), nil
	case 'r':
		return host.User, nil
	case 'C':
		machine, err := os.Hostname()
		sum := sha1.Sum([]byte(machine + host.HostName + strconv.Itoa(host.Port) + host.User)) //nolint:gosec // as above
		return fmt.Sprintf("%x", sum), err
	default:
		return t.local.token(letter)
	}
}

func unknownToken(letter byte) error {
	return fmt.Errorf("the token %%%c is not supported here; write its value, or %%%% for a percent sign", letter)
}

// inText expands the tokens and the ${VARIABLES} of a path or a user's name.
func (t tokens) inText(text string) (string, error) { return expand(text, t.value, t.local.Variable) }

// plainWord is what no shell reads as code, and no program as an option.
var plainWord = regexp.MustCompile(`^[\pL\pN_.:][\pL\pN\pM_.:@+-]*$`)

// inCommand expands the tokens of a ProxyCommand or a ProxyJump, and refuses a value that is not a plain word.
// No quoting could keep such a value as text, since the command may have its own quotes around a token, or pass it to a second shell.
func (t tokens) inCommand(text string) (string, error) {
	return expand(text, func(letter byte) (string, error) {
		if strings.IndexByte("hknpr", letter) < 0 {
			return "", unknownToken(letter)
		}
		value, err := t.value(letter)
		if err == nil && !plainWord.MatchString(value) {
			err = fmt.Errorf("%%%c would be %q, which a shell could take for code; use a name of letters, digits and . _ : @ + -, "+
				"with no - at its start", letter, value)
		}
		return value, err
	}, nil)
}

var tokenOrVariable = regexp.MustCompile(`%.?|\$\{\w+\}`)

// expand reads the text once, so that no value is itself expanded. With a nil variable, it leaves variables as they are.
func expand(text string, token func(letter byte) (string, error), variable func(name string) (string, bool)) (string, error) {
	var firstErr error
	expanded := tokenOrVariable.ReplaceAllStringFunc(text, func(found string) string {
		switch {
		case found == "%%" || found == "%":
			return "%"
		case found[0] == '%':
			value, err := token(found[1])
			firstErr = cmp.Or(firstErr, err)
			return value
		case variable == nil:
			return found
		}
		value, isSet := variable(strings.Trim(found, "${}"))
		if !isSet {
			firstErr = cmp.Or(firstErr, fmt.Errorf("the variable %s is not set; export it", found))
		}
		return value
	})
	return expanded, firstErr
}
