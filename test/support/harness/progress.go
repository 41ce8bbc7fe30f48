package harness

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"
)

// ProgressPath names the file that ROLLING_PROGRESS points the provider at.
// To see where the lines go for a user, set that variable to "".
func (w *Workspace) ProgressPath() string { return w.path("progress.log") }

// progress returns the whole lines of all commands so far.
func (w *Workspace) progress() (string, error) {
	data, err := os.ReadFile(w.ProgressPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	text := string(data)
	return text[:strings.LastIndex(text, "\n")+1], nil
}

// Progress returns the progress lines since the command started. It may be called while the command runs.
func (p *Process) Progress() (string, error) {
	all, err := p.workspace.progress()
	return all[min(p.progressBefore, len(all)):], err
}

// AwaitProgress returns once the running command's progress lines hold the text. It fails the test if the command ends first.
func (f *Fixture) AwaitProgress(p *Process, text string) {
	f.t.Helper()
	for {
		select {
		case <-p.Exited():
			result := f.Wait(p)
			f.t.Fatalf("the command has ended while the test waited for %q: %s\n%s", text, result, result.Progress)
		case <-time.After(20 * time.Millisecond):
		}
		lines, err := p.Progress()
		f.check(err)
		if strings.Contains(lines, text) {
			return
		}
	}
}
