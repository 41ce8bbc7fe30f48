package store_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

const holdVariable = "HOLD_A_LEASE_IN"

// TestMain lets the test binary be a holder that can be killed.
func TestMain(m *testing.M) {
	url := os.Getenv(holdVariable)
	if url == "" {
		os.Exit(m.Run())
	}
	s, err := store.Open(context.Background(), store.Config{URL: url})
	if err == nil {
		_, err = s.Acquire(context.Background(), "job", store.Self("doomed"), patiently)
	}
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	runtime.KeepAlive(s)
}

func fileSite(t *testing.T) site {
	dir := filepath.Join(t.TempDir(), "store")
	return site{
		T: t, config: store.Config{URL: "file://" + filepath.ToSlash(dir)},
		put: func(key, data string) { must(t, os.WriteFile(filepath.Join(dir, key+".json"), []byte(data), 0o600)) },
		get: func(key string) string {
			data, _ := os.ReadFile(filepath.Join(dir, key+".json"))
			return string(data)
		},
	}
}

func TestContractOfFiles(t *testing.T) {
	t.Parallel()
	testContract(t, fileSite)
}

func TestFilesArePrivate(t *testing.T) {
	site := fileSite(t)
	lease, err := site.open().Acquire(t.Context(), "job", store.Self("test"), patiently)
	must(t, err)
	defer lease.Release(t.Context())
	must(t, counters.Update(t.Context(), lease, "n", increment))
	seen := 0
	must(t, fs.WalkDir(os.DirFS(site.config.URL[len("file://"):]), ".", func(path string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		if seen++; err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		return err
	}))
	if seen < 8 {
		t.Errorf("found only %d files and directories", seen)
	}
}

func TestALeaseInFilesDiesWithItsHolder(t *testing.T) {
	site := fileSite(t)
	holder := exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = []string{holdVariable + "=" + site.config.URL}
	_, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	defer holder.Wait() //nolint:errcheck // It is killed.
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "<nil>\n" {
		t.Errorf("the holder said %q", line)
	}
	waited := false
	lease, err := site.open().Acquire(t.Context(), "job", store.Self("heir"), func(h store.Holder) error {
		waited = h.PID == holder.Process.Pid
		_ = holder.Process.Kill()
		return nil
	})
	_ = holder.Process.Kill()
	must(t, err)
	lease.Release(t.Context())
	if !waited {
		t.Error("the lease was free while its holder lived")
	}
}
