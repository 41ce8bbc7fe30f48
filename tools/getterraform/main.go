// Command getterraform downloads a Terraform release and verifies its signature.
// It is how scripts/tool gets a CLI on a machine that has nothing but Go.
//
// Usage: getterraform VERSION DIR
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: getterraform VERSION DIR")
	}
	if err := (site{}).install(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("getterraform: %v\nPut terraform or tofu, 1.11 or later, on PATH instead.", err)
	}
}

// site is where releases come from. The zero value is HashiCorp's own.
type site struct {
	url       string
	publicKey string
}

func (s site) install(ctx context.Context, release, dir string) error {
	wanted, err := version.NewVersion(release)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil { //nolint:gosec // the caller may choose any directory
		return err
	}
	source := releases.ExactVersion{
		Product:          product.Terraform,
		Version:          wanted,
		InstallDir:       dir,
		ApiBaseURL:       s.url,
		ArmoredPublicKey: s.publicKey,
		// The default, 30 seconds, is too little for 30 MB on a slow line.
		Timeout: 10 * time.Minute,
	}
	// hc-install reports a checksum mismatch as a missing file; its log has the cause.
	var details strings.Builder
	source.SetLogger(log.New(&details, "  ", 0))
	if _, err := source.Install(ctx); err != nil {
		return fmt.Errorf("downloading Terraform %s: %w\n%s", release, err, &details)
	}
	return nil
}
