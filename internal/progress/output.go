package progress

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

const (
	// mostStepLines bounds the lines that show of one run of a hook, and mostOutputLines those of all hooks of a resource.
	mostStepLines   = 100
	mostOutputLines = 1000
)

// Output shows what a step's command prints, line by line. It is safe for concurrent use.
// The output reaches only the progress lines, and never an event.
type Output struct {
	// printer is nil if the output has nowhere to go. The printer's lock guards the other fields.
	printer *printer
	step    *wait
	// label comes before each line.
	label string
	// line is the unfinished line, and lines counts the finished ones.
	line  []byte
	lines int
	// returned is set after a carriage return, with which a progress bar begins to redraw its line.
	returned bool
	ended    bool
}

type labelKey struct{}

// WithLabel names the output of a command that is no member's step, such as a rollout hook.
func WithLabel(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, labelKey{}, label)
}

// StepOutput returns the writer for the output of the context's step. The caller must call [Output.End].
func StepOutput(ctx context.Context) *Output {
	output := &Output{}
	withPrinter(ctx, func(p *printer) {
		output.printer = p
		output.step = p.waitOf(ctx)
		label, _ := ctx.Value(labelKey{}).(string)
		output.label = cmp.Or(label, output.step.name)
	})
	return output
}

// Write never fails, and never waits for the log's reader.
func (o *Output) Write(data []byte) (int, error) {
	if o.printer == nil {
		return len(data), nil
	}
	o.printer.mu.Lock()
	defer o.printer.mu.Unlock()
	if !o.ended {
		for _, b := range data {
			o.add(b)
		}
	}
	return len(data), nil
}

// End shows a last line that has no line break. Later writes are dropped.
func (o *Output) End() {
	if o.printer == nil {
		return
	}
	o.printer.mu.Lock()
	defer o.printer.mu.Unlock()
	o.endLine()
	o.ended = true
}

func (o *Output) add(b byte) {
	switch {
	case b == '\n':
		o.endLine()
	case b == '\r':
	case o.returned:
		o.line = append(o.line[:0], b)
	case len(o.line) <= longestLine:
		o.line = append(o.line, b)
	}
	o.returned = b == '\r'
}

func (o *Output) endLine() {
	text := strings.TrimRight(shorten(string(o.line)), " \t")
	o.line = o.line[:0]
	if text == "" {
		return
	}
	// Beyond the limits, the reminders still show how far the command has come.
	o.step.seen = text
	o.lines++
	p := o.printer
	switch {
	case p.outputLines > mostOutputLines || o.lines > mostStepLines+1:
		return
	case p.outputLines == mostOutputLines:
		p.print("", fmt.Sprintf("hooks have printed %d lines; the rest of their output is left out", mostOutputLines))
	case o.lines > mostStepLines:
		p.print(o.step.member, fmt.Sprintf("%s has printed %d lines; the rest is left out", o.label, mostStepLines))
		return
	default:
		p.print(o.step.member, o.label+" | "+text)
	}
	p.outputLines++
}
