package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// Tool returns the path of a program that scripts/tool provides, and installs the program if need be.
func Tool(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// Packages are tested side by side, and only one may install the program.
	turn := flock.New(filepath.Join(os.TempDir(), "rolling-"+name+"-install.lock"))
	if err := turn.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = turn.Unlock() }()
	tool := exec.CommandContext(context.Background(), filepath.Join(root, "scripts", "tool"), name)
	tool.Stderr = os.Stderr
	path, err := tool.Output()
	return strings.TrimSpace(string(path)), err
}
