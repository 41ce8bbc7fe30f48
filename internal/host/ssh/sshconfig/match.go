package sshconfig

import (
	"cmp"
	"fmt"
	"path"
	"strings"
)

// condition says whether the lines after a Host or a Match apply to the host.
type condition struct {
	holds bool
	// doubt is set if the condition holds as far as it can be judged, but has a part that cannot be, such as "Match exec".
	// The doubt is an error only if one of the lines would then take effect.
	doubt error
}

func (c condition) and(other condition) condition {
	return condition{holds: c.holds && other.holds, doubt: cmp.Or(c.doubt, other.doubt)}
}

func doubtful(d Directive, problem string) condition {
	return condition{holds: true, doubt: fmt.Errorf("%s %s", d, problem)}
}

// judgeHost compares a Host line with the name, in which letter case counts, as it does for ssh.
func (s *search) judgeHost(d Directive) condition {
	if d.malformed != nil {
		return doubtful(d, d.malformed.Error())
	}
	return condition{holds: MatchesList(d.Words, s.name)}
}

func (s *search) judgeMatch(d Directive) condition {
	if d.malformed != nil {
		return doubtful(d, d.malformed.Error())
	}
	result := condition{holds: true}
	for words := d.Words; len(words) > 0; {
		criterion, argument, hasArgument := strings.Cut(words[0], "=")
		criterion, negated := strings.CutPrefix(strings.ToLower(criterion), "!")
		words = words[1:]
		takesArgument := criterion != "all" && criterion != "canonical" && criterion != "final"
		if takesArgument && !hasArgument {
			if len(words) == 0 {
				return result.and(doubtful(d, "has no value after "+criterion))
			}
			argument = words[0]
			words = words[1:]
		}
		if holds, known := s.judgeCriterion(criterion, argument); known {
			result = result.and(condition{holds: holds != negated})
		} else {
			result = result.and(doubtful(d, fmt.Sprintf("has the criterion %q, which is not supported", criterion)))
		}
	}
	return result
}

func (s *search) judgeCriterion(criterion, argument string) (holds, known bool) {
	patterns := strings.Split(argument, ",")
	hostPatterns := strings.Split(strings.ToLower(argument), ",")
	switch criterion {
	case "all":
		return true, true
	case "final":
		s.wantsFinalPass = true
		return s.inFinalPass, true
	case "canonical":
		return s.inFinalPass, true
	case "host":
		return MatchesList(hostPatterns, strings.ToLower(s.hostName())), true
	case "originalhost":
		return MatchesList(hostPatterns, strings.ToLower(s.query.Name)), true
	case "user":
		return MatchesList(patterns, s.user()), true
	case "localuser":
		return MatchesList(patterns, s.file.Local.User), true
	case "tagged":
		return MatchesList(patterns, s.first["tag"].Value()), true
	case "sessiontype":
		return MatchesList(patterns, "exec"), true
	default:
		return false, false
	}
}

// onlyWildcards escapes what path.Match would take for special, but for * and ?.
var onlyWildcards = strings.NewReplacer(`\`, `\\`, "[", `\[`)

// MatchesList reports whether a pattern matches the name, and no pattern that is negated with ! does.
func MatchesList(patterns []string, name string) bool {
	matched := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if match, _ := path.Match(onlyWildcards.Replace(pattern), name); match {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}
