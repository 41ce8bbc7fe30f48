//go:build install

package install

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

const (
	project  = "terraform-provider-rolling"
	platform = runtime.GOOS + "_" + runtime.GOARCH
)

// dist is what make package built.
type dist struct{ dir, version string }

func (d dist) file(program, suffix string) string {
	return filepath.Join(d.dir, program+"_"+d.version+"_"+suffix)
}

func (d dist) zip(program string) string { return d.file(program, platform+".zip") }
func (d dist) manifest() string          { return d.file(project, "manifest.json") }
func (d dist) sums() string              { return d.file(project, "SHA256SUMS") }

// keyring is a GnuPG home with one throwaway key.
type keyring struct{ env, fingerprint string }

func newKeyring(t *testing.T) keyring {
	t.Helper()
	keys := keyring{env: "GNUPGHOME=" + t.TempDir()}
	t.Cleanup(func() {
		stop := exec.CommandContext(context.Background(), "gpgconf", "--kill", "gpg-agent")
		stop.Env = append(os.Environ(), keys.env)
		if output, err := stop.CombinedOutput(); err != nil {
			t.Errorf("stopping the key's agent: %v\n%s", err, output)
		}
	})
	keys.gpg(t, "--passphrase", "", "--quick-generate-key", "test@example.invalid", "rsa2048", "sign")
	listed := regexp.MustCompile(`(?m)^fpr:+(\w+):`).FindStringSubmatch(keys.gpg(t, "--with-colons", "--list-keys"))
	if listed == nil {
		t.Fatal("gpg lists no key")
	}
	keys.fingerprint = listed[1]
	return keys
}

func (k keyring) gpg(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, []string{k.env}, "gpg", append([]string{"--batch"}, args...)...)
}

// unpack checks that a program's zip holds its binary and the license alone,
// and returns the binary's path.
func (d dist) unpack(t *testing.T, program, binary string) string {
	t.Helper()
	archive, err := zip.OpenReader(d.zip(program))
	check(t, err)
	defer func() { _ = archive.Close() }()
	var names []string
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	slices.Sort(names)
	if want := []string{"LICENSE", binary}; !slices.Equal(names, want) {
		t.Fatalf("%s holds %q, want %q", d.zip(program), names, want)
	}
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return filepath.Join(dir, binary)
}

func (d dist) checkProvider(t *testing.T) {
	info, err := buildinfo.ReadFile(d.unpack(t, project, project+"_v"+d.version))
	check(t, err)
	if !slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		t.Errorf("the provider was built with cgo: %v", info.Settings)
	}
}

func (d dist) checkManifest(t *testing.T) {
	var manifest struct {
		Version  int
		Metadata struct {
			Protocols []string `json:"protocol_versions"`
		}
	}
	check(t, json.Unmarshal(read(t, d.manifest()), &manifest))
	if manifest.Version != 1 || !slices.Equal(manifest.Metadata.Protocols, []string{"6.0"}) {
		t.Errorf("the manifest is %+v, want version 1 and protocol 6.0", manifest)
	}
}

func (d dist) checkSums(t *testing.T) {
	var want []string
	for _, path := range []string{d.zip(project), d.zip("rollingctl"), d.manifest()} {
		want = append(want, fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, path)), filepath.Base(path)))
	}
	slices.Sort(want)
	if got := slices.Sorted(strings.Lines(string(read(t, d.sums())))); !slices.Equal(got, want) {
		t.Errorf("SHA256SUMS holds %q, want %q", got, want)
	}
}

func (d dist) checkSignature(t *testing.T, keys keyring) {
	signature := d.sums() + ".sig"
	if status := keys.gpg(t, "--status-fd", "1", "--verify", signature, d.sums()); !strings.Contains(status, "VALIDSIG "+keys.fingerprint) {
		t.Errorf("the signature is not that of key %s:\n%s", keys.fingerprint, status)
	}
	if bytes.HasPrefix(read(t, signature), []byte("-----BEGIN")) {
		t.Error("the signature is armored, and the registry takes only a binary one")
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}
