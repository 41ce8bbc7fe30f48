package rolling

import "sync"

// Steering lets others hold a rollout, or stop it, while it runs. A run acts on it within a second.
// The zero value is ready, and is safe for concurrent use. One Steering may serve several runs in turn.
type Steering struct {
	mu   sync.Mutex
	hold string
	stop *Stop
}

// Hold keeps further members from beginning, and the run from ending, until Hold is called with "".
// The members in flight finish. An undo is never held. The reason is shown, as "paused by ana" is in "holding: paused by ana".
func (s *Steering) Hold(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold = reason
}

// Stop fails the rollout, also while it is held. Only the first stop counts, and none counts once the rollout has failed.
func (s *Steering) Stop(stop Stop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stop == nil {
		s.stop = &stop
	}
}

func (s *Steering) read() (hold string, stop *Stop) {
	if s == nil {
		return "", nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hold, s.stop
}
