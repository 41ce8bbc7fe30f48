package ssh

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// transfer runs a script that has an Input or an Output. The script gets a connection of its own:
// on a slow link, the probes and the lock's heartbeat would otherwise queue behind the data.
func (h *Host) transfer(ctx context.Context, script Script) (result Result, err error) {
	timeout := cmp.Or(script.Timeout, defaultScriptTimeout)
	stall := time.NewTimer(timeout)
	defer stall.Stop()
	moved := func() { stall.Reset(timeout) }

	// The shell could take input for a part of the script. So the script's first line break asks for the input.
	script.Text = "echo\n" + script.Text
	printed := &headBuffer{}
	asked := make(chan struct{})
	ask := sync.OnceFunc(func() { close(asked) })
	var stdout io.Writer = watchedWriter{printed, ask}
	if script.Output != nil {
		stdout = &afterFirstByte{next: watchedWriter{script.Output, moved}}
	}
	sh, err := h.openSpare(ctx, shellSpec{script: script, stdout: stdout, keepStdin: script.Input != nil})
	if err != nil {
		return result, err
	}
	defer sh.close()
	moved()

	unreadable := make(chan error, 1)
	go func() {
		sh.send()
		select {
		case <-asked:
			if err := sh.feed(script.Input, moved); err != nil {
				unreadable <- err
			}
		case <-sh.life.Done():
		}
	}()
	select {
	case <-sh.ended:
		result.Status, err = sh.status()
	case err = <-unreadable:
	case <-stall.C:
		err = fmt.Errorf("%w: no data has moved for %s", ErrUnreachable, timeout)
	case <-ctx.Done():
		err = interrupted(ctx)
	}
	result.Stdout, result.Truncated = printed.contents()
	result.Stdout = strings.TrimPrefix(result.Stdout, "\n")
	result.Stderr = sh.stderr.String()
	return result, err
}

// feed copies the input to the script. It returns only an error of the input, as a failed write shows as the end of the session.
func (sh *shell) feed(input io.Reader, moved func()) error {
	if input == nil {
		return nil
	}
	buffer := make([]byte, 128<<10)
	for {
		n, err := input.Read(buffer)
		if _, failed := sh.stdin.Write(buffer[:n]); failed != nil {
			return nil //nolint:nilerr // See above.
		}
		moved()
		if err == io.EOF {
			_ = sh.stdin.Close()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// watchedWriter calls wrote after each write that has data.
type watchedWriter struct {
	next  io.Writer
	wrote func()
}

func (w watchedWriter) Write(data []byte) (int, error) {
	n, err := w.next.Write(data)
	if n > 0 {
		w.wrote()
	}
	return n, err
}

// afterFirstByte passes on all but the first byte.
type afterFirstByte struct {
	next    io.Writer
	skipped bool
}

func (w *afterFirstByte) Write(data []byte) (int, error) {
	rest := data
	if !w.skipped && len(data) > 0 {
		w.skipped = true
		rest = data[1:]
	}
	_, err := w.next.Write(rest)
	return len(data), err
}
