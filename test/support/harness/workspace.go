package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Workspace is a root module in a temporary directory, cut off from the
// machine's own credentials, CLI configuration and registries.
//
// It starts with the provider as a development override, which needs no init
// and spares each command from hashing the binary. [Workspace.Init] changes to
// a real installation.
type Workspace struct {
	CLI CLI
	// Dir holds the configuration and the state; commands run in it.
	Dir string
	// Home is the commands' HOME.
	Home string

	base   string
	mirror string

	mu        sync.Mutex
	env       []string
	processes []*Process
}

// NewWorkspace makes an empty workspace whose commands also get env, a list of
// NAME=value. The caller must Close it.
func NewWorkspace(ctx context.Context, cli CLI, env ...string) (*Workspace, error) {
	mirror, err := providerMirror(ctx)
	if err != nil {
		return nil, err
	}
	// A short name: the plugin's socket goes below it, and such paths are
	// limited to about 100 bytes.
	base, err := os.MkdirTemp("", "rolling-")
	if err != nil {
		return nil, err
	}
	w := &Workspace{
		CLI:    cli,
		Dir:    filepath.Join(base, "module"),
		Home:   filepath.Join(base, "home"),
		base:   base,
		mirror: mirror,
	}
	w.env = append(w.cleanEnv(), env...)
	err = errors.Join(
		os.Mkdir(w.Dir, 0o700),
		os.Mkdir(w.Home, 0o700),
		os.Mkdir(w.path("tmp"), 0o700),
		os.WriteFile(w.path("clouds.yaml"), nil, 0o600),
		w.installBy(fmt.Sprintf("dev_overrides {\n%q = %q\n}\n", Address(), packageDir(mirror))),
	)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// cleanEnv inherits PATH alone, which hooks and command checks need.
func (w *Workspace) cleanEnv() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + w.Home,
		"TMPDIR=" + w.path("tmp"),
		"OS_CLIENT_CONFIG_FILE=" + w.path("clouds.yaml"),
		// Neither exists, so no test finds the machine's own Incus.
		"INCUS_SOCKET=" + w.path("incus.socket"),
		"INCUS_CONF=" + w.path("incus"),
		// Nothing listens there, so a test that forgets its sandbox cannot reach the real cloud.
		"HCLOUD_ENDPOINT=http://127.0.0.1:1/v1",
		"DIGITALOCEAN_API_URL=http://127.0.0.1:1",
		"ROLLING_EVENTS=" + w.EventsPath(),
		// With a file of their own, progress lines stay out of the CLI's output, however a test captures that.
		"ROLLING_PROGRESS=" + w.ProgressPath(),
		"CHECKPOINT_DISABLE=1",
		"TF_CLI_CONFIG_FILE=" + w.path("cli.tfrc"),
		"TF_CLI_ARGS=-no-color",
		"TF_IN_AUTOMATION=1",
		"TF_INPUT=0",
		// Making certificates is over half the cost of a short command, and
		// the plugin's socket is in a private directory.
		"TF_DISABLE_PLUGIN_TLS=1",
		// A short command otherwise spends a fifth of its time collecting garbage.
		"GOGC=400",
	}
}

// path names one of the harness's own files, which stay out of the module.
func (w *Workspace) path(name string) string { return filepath.Join(w.base, name) }

// installBy gives the CLI these ways to get providers. "direct" is never among
// them, so no registry is asked.
func (w *Workspace) installBy(methods string) error {
	return os.WriteFile(w.path("cli.tfrc"), []byte("provider_installation {\n"+methods+"}\n"), 0o600)
}

// Setenv adds NAME=value pairs for later commands. The last value of a name wins.
func (w *Workspace) Setenv(env ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.env = append(w.env, env...)
}

// Environ returns the commands' whole environment.
func (w *Workspace) Environ() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.env)
}

// Write replaces main.tf. Unless hcl has a required_providers block, one is
// added at the end, where it leaves the line numbers in diagnostics alone.
func (w *Workspace) Write(hcl string) error {
	if !strings.Contains(hcl, "required_providers") {
		hcl += fmt.Sprintf("\nterraform {\n  required_providers {\n    rolling = { source = %q }\n  }\n}\n", Address())
	}
	return w.WriteFile("main.tf", hcl)
}

// WriteFile writes a file below Dir, making its directories.
func (w *Workspace) WriteFile(name, content string) error {
	path := filepath.Join(w.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// Copy copies a directory of the checkout, such as an example, to a place below Dir.
func (w *Workspace) Copy(from, to string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(w.Dir, to), os.DirFS(filepath.Join(root, from)))
}

// Close kills whatever the workspace's commands left running, and removes it.
// It destroys no resources.
func (w *Workspace) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.processes {
		p.kill()
	}
	return os.RemoveAll(w.base)
}
