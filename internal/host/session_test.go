package host

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// fakeHost is a [Dialer] and its one [Conn]. Every script succeeds, and hold_lock prints lockAnswer.
type fakeHost struct {
	Conn
	Dialer
	mode       ssh.HostKeyMode
	target     ssh.Target
	lockAnswer string
	lock       *fakeStream
	runs       int
}

func (h *fakeHost) Mode() ssh.HostKeyMode { return h.mode }
func (h *fakeHost) KeepShell(_, _ bool)   {}

func (h *fakeHost) Route(ssh.Target) (ssh.Route, error) { return ssh.Route{}, nil }

func (h *fakeHost) Dial(target ssh.Target) Conn {
	h.target = target
	return h
}

func (h *fakeHost) Run(context.Context, ssh.Script) (ssh.Result, error) {
	h.runs++
	return ssh.Result{}, nil
}

func (h *fakeHost) Start(context.Context, ssh.Script) (Stream, error) {
	h.lock = &fakeStream{line: h.lockAnswer, done: make(chan struct{})}
	return h.lock, nil
}

type fakeStream struct {
	line string
	done chan struct{}
	once sync.Once
}

func (s *fakeStream) ReadLine(context.Context) (string, error) { return s.line, nil }
func (s *fakeStream) WriteLine(string) error                   { return nil }
func (s *fakeStream) Done() <-chan struct{}                    { return s.done }
func (s *fakeStream) Close()                                   { s.once.Do(func() { close(s.done) }) }

func TestWhichKeysAreTrusted(t *testing.T) {
	emptyConsole := func(context.Context) (string, error) { return "booting", nil }
	for name, c := range map[string]struct {
		mode          ssh.HostKeyMode
		given, pinned string
		console       Console
		want          string
		wantErr       error
	}{
		"a given key beats the pinned key":     {mode: ssh.AcceptNew, given: "given", pinned: "pinned", want: "given"},
		"accept_new keeps to the pinned key":   {mode: ssh.AcceptNew, pinned: "pinned", want: "pinned"},
		"strict ignores the pinned key":        {mode: ssh.Strict, pinned: "pinned"},
		"console is strict for a plain host":   {mode: ssh.Console, pinned: "pinned"},
		"the pinned key outlasts the console":  {mode: ssh.Console, pinned: "pinned", console: emptyConsole, want: "pinned"},
		"a console with no keys gives no host": {mode: ssh.Console, console: emptyConsole, wantErr: ErrNoConsoleKeys},
	} {
		t.Run(name, func(t *testing.T) {
			h := &fakeHost{mode: c.mode}
			_, err := Login{Dialer: h, Endpoint: Endpoint{HostKey: c.given}, Pinned: c.pinned, Console: c.console}.Open(t.Context())
			if got := strings.Join(h.target.HostKeys, " "); got != c.want || !errors.Is(err, c.wantErr) {
				t.Errorf("got %q, %v; want %q, %v", got, err, c.want, c.wantErr)
			}
		})
	}
}

func TestAChangeAfterALostLock(t *testing.T) {
	for name, c := range map[string]struct {
		answer  string
		changes bool
	}{
		"the lock is free":         {"locked", true},
		"another run has the lock": {"held another run", false},
	} {
		t.Run(name, func(t *testing.T) {
			h, reread := &fakeHost{lockAnswer: "locked"}, false
			s := &Session{Conn: h, Reread: func(context.Context) error {
				reread = true
				return nil
			}}
			if err := LockAll(t.Context(), []*Session{s}, "a test", time.Second, &report.Log{}); err != nil {
				t.Fatal(err)
			}
			defer s.Unlock()
			h.lock.Close()
			h.lockAnswer = c.answer
			_, err := RecordDir{s, "upgrade"}.Change(t.Context(), time.Second, func(s *scripts.Script) error {
				s.Call("save_record", "{}")
				return nil
			}, func(err error) { t.Errorf("the script failed: %v", err) })
			if (err == nil) != c.changes || reread != c.changes || (h.runs == 1) != c.changes {
				t.Errorf("got the error %v, reread %t, and %d scripts", err, reread, h.runs)
			}
		})
	}
}

func TestFirstLoginRetriesARefusalOnlyAfterABoot(t *testing.T) {
	for name, c := range map[string]struct {
		answers []error
		want    []time.Duration // when each attempt is made
		wantErr error
	}{
		"a running host": {[]error{ssh.ErrAuth}, []time.Duration{0}, ssh.ErrAuth},
		"a booting host": {[]error{ssh.ErrUnreachable, ssh.ErrAuth, nil}, []time.Duration{0, time.Second, 7 * time.Second}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				var got []time.Duration
				err := FirstLogin{Timeout: time.Minute, SkipBoot: true, Login: func(context.Context) (*Session, error) {
					got = append(got, time.Since(start))
					return nil, c.answers[len(got)-1]
				}}.Await(t.Context())
				if !errors.Is(err, c.wantErr) || !slices.Equal(got, c.want) {
					t.Errorf("got %v after attempts at %v", err, got)
				}
			})
		})
	}
}

// floodingHost prints more than a [ssh.Result] holds.
type floodingHost struct{ Conn }

func (floodingHost) Run(context.Context, ssh.Script) (ssh.Result, error) {
	return ssh.Result{Stdout: "the start", Truncated: true}, nil
}

func TestOutputThatWasCutIsNoData(t *testing.T) {
	s := &Session{Conn: floodingHost{}}
	if _, err := s.Call(t.Context(), "use_user_scope"); !errors.Is(err, ssh.ErrTruncated) {
		t.Errorf("the provider's own script gives %v, want an error for its output", err)
	}
	if err := s.Shell(t.Context(), "yes", nil, time.Second); err != nil {
		t.Errorf("a user's command, whose output is only a log, gives %v", err)
	}
}
