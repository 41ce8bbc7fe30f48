package progress

import (
	"fmt"
	"io"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	// reminderInterval is the time between reminders of what the apply waits for. Users are promised one every 30 seconds.
	reminderInterval = 25 * time.Second
	// mostNarrated is the most slots that a run can have work on, and still show the start and the end of each action.
	mostNarrated = 10
	// countInterval is the least time between two counts of a larger run.
	countInterval = 10 * time.Second
	// mostPerType is how many events of one type show between two reminders, as when all members fail at once.
	mostPerType = 10
)

// A printer turns what happens to one resource into lines. It implements [rolling.Observer].
type printer struct {
	resource string

	// mu guards all that follows. Methods that do not take the lock expect their caller to hold it.
	mu       sync.Mutex
	queue    *queue
	closed   bool
	reminder *time.Timer

	// phase is what the apply does while no step runs, and steps are the steps that run, oldest first.
	phase *wait
	steps []*wait

	// status is that of the engine's present run, and zero between runs.
	status           rolling.Status
	workload         string
	workloadGoesBack bool
	// counted is the status that was last printed, and countedAt is when.
	counted   rolling.Status
	countedAt time.Time

	// shown counts the events by type since the last reminder, and leftOut those beyond mostPerType.
	shown   map[rolling.EventType]int
	leftOut int
	// outputLines counts the lines that hooks have printed.
	outputLines int
}

func newPrinter(resource string, destination io.WriteCloser) *printer {
	p := &printer{resource: resource, queue: newQueue(destination), shown: map[rolling.EventType]int{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beginPhase("starting")
	p.reminder = time.AfterFunc(reminderInterval, p.remind)
	return p
}

func (p *printer) close() {
	p.mu.Lock()
	p.printLeftOut()
	p.closed = true
	p.reminder.Stop()
	p.mu.Unlock()
	p.queue.close()
}

// print starts each line with the resource's name. The subject is a member or a workload, and may be empty.
func (p *printer) print(subject, text string) {
	if subject != "" {
		text = subject + ": " + text
	}
	if !p.closed {
		p.queue.add(logLine(p.resource + ": " + text))
	}
}

func (p *printer) event(event rolling.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch event.Type {
	case rolling.RunStarted, rolling.Stopping:
		p.print("", shortRevisions(event.Message))
	case rolling.RunFinished, rolling.RunFailed:
		p.printLeftOut()
		p.print("", shortRevisions(event.Message))
	case rolling.ActionStarted, rolling.ActionFinished:
		if p.status.Total <= mostNarrated {
			p.print(event.Member, shortRevisions(event.Message))
		}
	case rolling.StepStarted:
		if event.Action == "" {
			// The step is not the engine's, such as the pull of an image before a release.
			p.phase.seen = event.Member + ": " + event.Message
			p.printWithinLimit(event)
		}
	case rolling.Blocked, rolling.Rebooting:
		p.noteEvent(event)
		p.printWithinLimit(event)
	default:
		p.printWithinLimit(event)
	}
}

func (p *printer) printWithinLimit(event rolling.Event) {
	p.shown[event.Type]++
	if p.shown[event.Type] > mostPerType {
		p.leftOut++
		return
	}
	p.print(event.Member, event.Message)
}

func (p *printer) printLeftOut() {
	if p.leftOut > 0 {
		p.print("", fmt.Sprintf("left out %d more of these lines; ROLLING_EVENTS records them all", p.leftOut))
	}
	p.leftOut = 0
	clear(p.shown)
}

// SetStatus prints the count when a slot has finished, or the run has begun or changed its direction.
func (p *printer) SetStatus(status rolling.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workloadGoesBack {
		status.Result = "rolled back"
	}
	if status.Halting {
		// A halt counts no slots, and is as large as the run that it ends.
		status.Total = p.status.Total
	}
	p.status = status
	// The run has just seen all members, so this is the wait until it next does.
	p.phase = &wait{name: "checking the members", since: time.Now()}

	turned := status.Result != p.counted.Result || status.Halting != p.counted.Halting
	moved := status.Done != p.counted.Done || status.Total != p.counted.Total
	due := status.Total <= mostNarrated || status.Done == status.Total || time.Since(p.countedAt) >= countInterval
	if turned || (moved && due) {
		p.printCount()
	}
}

func (p *printer) printCount() {
	p.counted = p.status
	p.countedAt = time.Now()
	text := Count(p.status)
	if text == "" {
		return
	}
	if p.status.Left > 0 {
		text += ", about " + roughly(p.status.Left) + " left"
	}
	p.print(p.workload, text)
}

// printChangedCount prints the count, unless the log already ends with the same numbers.
func (p *printer) printChangedCount() {
	if Count(p.status) != Count(p.counted) {
		p.printCount()
	}
}

func (p *printer) beginPhase(name string) {
	p.printChangedCount()
	p.status = rolling.Status{}
	p.counted = rolling.Status{}
	p.phase = &wait{name: name, since: time.Now()}
}
