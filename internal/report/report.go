// Package report holds what resources say to the operator: mistakes in the
// configuration, warnings, and the account of a failed run.
package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// InputError is a mistake in one argument that validation alone cannot find.
type InputError struct {
	Attribute Attribute
	Message   string
}

func (e *InputError) Error() string { return e.Message }

// Attribute is a place in the configuration: names, and indexes of blocks.
type Attribute []any

// At names a place in the configuration, such as At("openstack", "network", 0).
func At(path ...any) Attribute { return path }

// Errorf reports a mistake there.
func (a Attribute) Errorf(format string, args ...any) error {
	return &InputError{Attribute: a, Message: fmt.Sprintf(format, args...)}
}

// Error is a failure, in words for the operator.
type Error struct{ Summary, Detail string }

func (e *Error) Error() string { return e.Summary + ": " + e.Detail }

// Notice is a warning for the operator.
type Notice struct{ Summary, Detail string }

// Findings holds host keys by what was found on them.
type Findings map[string][]string

// Add ignores "".
func (f Findings) Add(text, key string) {
	if text != "" {
		f[text] = append(f[text], key)
	}
}

// Lines gives a line for each finding, with its hosts.
func (f Findings) Lines(prefix string) []string {
	var lines []string
	for _, text := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, fmt.Sprintf("%son %s: %s", prefix, strings.Join(f[text], ", "), text))
	}
	return lines
}

// Quote gives a paragraph for each exhibit, to follow a sentence.
func Quote(exhibits []rolling.Exhibit) (text string) {
	for _, exhibit := range exhibits {
		// Terraform does not wrap indented lines.
		text += "\n\n" + exhibit.Title + ":\n  " + strings.ReplaceAll(progress.Printable(exhibit.Text), "\n", "\n  ")
	}
	return text
}

// ErrTimeout is the cause with which an operation's context ends at its time limit.
var ErrTimeout = errors.New("the limit in the timeouts block was reached")

// Log collects what one operation has to say. It is safe for concurrent use.
type Log struct {
	// Events receives progress, from several goroutines.
	Events func(rolling.Event)

	mu      sync.Mutex
	notices []Notice
}

// Emit sends an event that concerns no single member.
func (l *Log) Emit(kind rolling.EventType, message string) {
	l.Events(rolling.Event{Time: time.Now(), Type: kind, Message: message})
}

// Warn adds a warning, unless it has been given.
func (l *Log) Warn(summary, detail string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if notice := (Notice{summary, progress.Printable(detail)}); !slices.Contains(l.notices, notice) {
		l.notices = append(l.notices, notice)
	}
}

// HookFailed warns of a hook whose failure did not stop the run.
func (l *Log) HookFailed(m rolling.Member, message string) {
	l.Events(rolling.About(m, rolling.Warning, message))
	l.Warn("A hook failed", m.Name+": "+message)
}

// Notices are the warnings so far.
func (l *Log) Notices() []Notice {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.notices)
}

// Conclude emits the last event. For a failure, it says which member failed,
// what was last seen, how the fleet is left, and what to do next.
func (l *Log) Conclude(err error, fleet, census, next string) error {
	if err == nil {
		l.Emit(rolling.RunFinished, "done: "+census)
		return nil
	}
	l.Emit(rolling.RunFailed, "failed: "+census)
	summary := "The rollout failed"
	switch {
	case errors.Is(err, ErrTimeout):
		summary = "The rollout timed out"
	case errors.Is(err, context.Canceled):
		summary = "The rollout was interrupted"
	case closed(err):
		summary = "The rollout needs a maintenance window"
	}
	paragraphs := append(causes(err), "The "+fleet+" now has "+census+".", next)
	return &Error{Summary: summary, Detail: progress.Printable(strings.Join(paragraphs, "\n\n"))}
}

// Onward is the way to go on after an update that failed.
func Onward(err error) string {
	if closed(err) {
		return `Apply again then. To have an apply wait for the window, or succeed and leave the work pending, set when_closed = "wait" or "defer" in the rollout block.`
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, ErrTimeout) {
		return "Apply again to finish, or revert the configuration and apply to go back."
	}
	return "Fix the cause and apply again, or revert the configuration and apply to go back."
}

func closed(err error) bool {
	_, ok := errors.AsType[*rolling.Closed](err)
	return ok
}

// Defers reports whether a closed window ended the run, and the policy takes that for success. It then warns.
func (l *Log) Defers(policy rolling.Policy, err error) bool {
	closed, deferred := policy.Deferred(err)
	if deferred {
		l.Emit(rolling.Warning, "deferring the rest: "+closed.Error())
		l.Warn("Work is deferred to a maintenance window", "Some members are left as they are, as "+closed.Error()+". They stay pending; apply again then.")
	}
	return deferred
}

// Census counts members, such as "6 of 7 members ready (5 on a1b2, 1 on c3d4), 1 broken".
// Ready holds counts by revision, and others by status.
func Census(noun string, size int, ready, others map[string]int) string {
	counts := func(counts map[string]int, format string) (items []string, total int) {
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			items, total = append(items, fmt.Sprintf(format, counts[key], key)), total+counts[key]
		}
		return items, total
	}
	revisions, total := counts(ready, "%d on %s")
	rest, _ := counts(others, "%d %s")
	if total+len(rest) == 0 {
		return "no " + noun
	}
	text := fmt.Sprintf("%d of %d %s ready", total, size, noun)
	if total > size {
		// A surge or a scale-in is unfinished.
		if total == 1 {
			noun = strings.TrimSuffix(noun, "s")
		}
		text = fmt.Sprintf("%d %s ready", total, noun)
		rest = slices.Insert(rest, 0, fmt.Sprintf("%d more than wanted", total-size))
	}
	if total > 0 {
		text += " (" + strings.Join(revisions, ", ") + ")"
	}
	return strings.Join(append([]string{text}, rest...), ", ")
}

// CleanUp returns a context for the requests that follow an interrupt or a time-out.
func CleanUp(ctx context.Context) (context.Context, context.CancelFunc) {
	const cleanUpTime = 30 * time.Second
	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = rolling.Sleep(detached, cleanUpTime)
		cancel()
	})
	return detached, func() { stop(); cancel() }
}

func causes(err error) []string {
	failure, ok := errors.AsType[*rolling.Failure](err)
	if !ok {
		return []string{err.Error()}
	}
	const most = 5
	var paragraphs []string
	quoted := false
	for _, outcome := range failure.Outcomes[:min(len(failure.Outcomes), most)] {
		prefix := ""
		if outcome.Undo {
			prefix = "While undoing: "
		}
		paragraph := prefix + outcome.Describe()
		// The members of one release tend to fail alike.
		if !quoted || outcome.Undo {
			paragraph, quoted = paragraph+Quote(outcome.Evidence), quoted || len(outcome.Evidence) > 0
		}
		if !slices.Contains(paragraphs, paragraph) {
			paragraphs = append(paragraphs, paragraph)
		}
	}
	if more := len(failure.Outcomes) - most; more > 0 {
		paragraphs = append(paragraphs, fmt.Sprintf("There were %d more failures.", more))
	}
	if cause := failure.Interrupted; cause != nil && !errors.Is(cause, context.Canceled) {
		paragraphs = append(paragraphs, "The run ended early: "+cause.Error()+".")
	}
	return paragraphs
}
