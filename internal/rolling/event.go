package rolling

import "time"

// EventType says what an event reports. Users' tools read these values.
type EventType string

// The types of event.
const (
	RunStarted      EventType = "run_started"
	RunFinished     EventType = "run_finished"
	RunFailed       EventType = "run_failed"
	ActionStarted   EventType = "action_started"
	ActionFinished  EventType = "action_finished"
	ActionFailed    EventType = "action_failed"
	ActionCalledOff EventType = "action_called_off"
	StepStarted     EventType = "step_started"
	Rebooting       EventType = "rebooting"
	MemberDown      EventType = "member_down"
	MemberUp        EventType = "member_up"
	GoesLast        EventType = "goes_last"
	Paused          EventType = "paused"
	Blocked         EventType = "blocked"
	Held            EventType = "held"
	Resumed         EventType = "resumed"
	Baking          EventType = "baking"
	Baked           EventType = "baked"
	AlarmFailed     EventType = "alarm"
	Aborted         EventType = "aborted"
	Stopping        EventType = "stopping"
	Warning         EventType = "warning"
)

// Event is one line of progress. It holds no secret and no member's log.
type Event struct {
	Time     time.Time `json:"time"`
	Type     EventType `json:"type"`
	Action   Verb      `json:"action,omitempty"`
	Slot     string    `json:"slot,omitempty"`
	Member   string    `json:"member,omitempty"`
	Revision string    `json:"revision,omitempty"`
	Message  string    `json:"message"`
	// Cause is why a release was made.
	Cause string `json:"cause,omitempty"`
}

// MemberEvent returns an event that concerns one member.
func MemberEvent(m Member, kind EventType, message string) Event {
	return Event{Time: time.Now(), Type: kind, Slot: m.Slot, Member: m.Name, Revision: m.Revision, Message: message}
}

func (a Action) event(kind EventType, message string) Event {
	event := MemberEvent(a.Member, kind, message)
	event.Action = a.Verb
	return event
}
