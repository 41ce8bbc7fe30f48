package rolling

import (
	"errors"
	"strings"
	"testing"
)

func TestAnUnreadableAlarmKeepsItsOutputAsEvidence(t *testing.T) {
	t.Parallel()
	const printed = "curl: no such host"
	failed := &OutputError{Err: errors.New("the command failed"), Output: printed}
	watch := &alarmWatch{states: []*alarmState{{err: Classify(failed, ErrPlatform)}}}
	stop := watch.verdict().stop
	if evidence := OutputOf(stop); len(evidence) != 1 || evidence[0].Text != printed {
		t.Errorf("the evidence is %v", evidence)
	}
	if strings.Contains(stop.Error(), printed) || errors.Is(stop, ErrPlatform) {
		t.Errorf("the message has the output, or blames the members' platform: %v", stop)
	}
}
