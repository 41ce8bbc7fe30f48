package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
)

const (
	release = "1.2.3"
	folder  = "terraform/" + release + "/"
	archive = "terraform.zip"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serveRelease serves a signed release whose terraform prints "mock".
func serveRelease(t *testing.T) (site, fstest.MapFS) {
	t.Helper()
	var zipped, signature, publicKey bytes.Buffer
	packer := zip.NewWriter(&zipped)
	binary, err := packer.Create("terraform")
	check(t, err)
	_, err = io.WriteString(binary, "#!/bin/sh\necho mock\n")
	check(t, err)
	check(t, packer.Close())

	sums := fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(zipped.Bytes()), archive)
	signer, err := openpgp.NewEntity("test", "", "", nil)
	check(t, err)
	check(t, openpgp.DetachSign(&signature, signer, bytes.NewReader(sums), nil))
	armored, err := armor.Encode(&publicKey, openpgp.PublicKeyType, nil)
	check(t, err)
	check(t, signer.Serialize(armored))
	check(t, armored.Close())

	files := fstest.MapFS{
		folder + archive:            {Data: zipped.Bytes()},
		folder + "t_SHA256SUMS":     {Data: sums},
		folder + "t_SHA256SUMS.sig": {Data: signature.Bytes()},
		folder + "index.json": {Data: fmt.Appendf(nil, `{
			"name": "terraform", "version": %q, "shasums": "t_SHA256SUMS", "shasums_signature": "t_SHA256SUMS.sig",
			"builds": [{"os": %q, "arch": %q, "filename": %q, "url": %q}]
		}`, release, runtime.GOOS, runtime.GOARCH, archive, "/"+folder+archive)},
	}
	server := httptest.NewServer(http.FileServerFS(files))
	t.Cleanup(server.Close)
	return site{url: server.URL, publicKey: publicKey.String()}, files
}

func TestInstallsARunnableRelease(t *testing.T) {
	mock, _ := serveRelease(t)
	dir := filepath.Join(t.TempDir(), "new", "bin")
	check(t, mock.install(t.Context(), release, dir))
	output, err := exec.CommandContext(t.Context(), filepath.Join(dir, "terraform")).Output()
	if err != nil || string(output) != "mock\n" {
		t.Fatalf("the installed program printed %q, with error %v", output, err)
	}
}

func TestRefusesADamagedArchive(t *testing.T) {
	mock, files := serveRelease(t)
	files[folder+archive].Data[40] ^= 1
	dir := t.TempDir()
	err := mock.install(t.Context(), release, dir)
	if err == nil || !strings.Contains(err.Error(), "checksum does not match") {
		t.Errorf("got %v, want a checksum error", err)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) != 0 {
		t.Errorf("installed %v (error %v)", files, err)
	}
}
