//go:build lab

package incus

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLabWrongInputMakesNothing(t *testing.T) {
	eachCLI(t, func(t *testing.T, f *fixture) {
		// A server that has gone leaves an address where nothing listens, and a certificate that is not the lab's.
		closed := httptest.NewTLSServer(nil)
		closed.Close()
		certificate, key := writeLogin(t, closed.TLS.Certificates[0])
		// A stable group would make its volume before its instance.
		group := web.With(args{"stable_identity": true, "incus.data_volume[0].path": "/data"})

		for _, test := range []struct {
			name   string
			env    []string
			change args
			says   []string
		}{
			{"address", []string{"INCUS_ADDRESS=" + closed.URL}, nil, []string{strings.TrimPrefix(closed.URL, "https://"), "refused"}},
			{"server certificate", []string{"INCUS_SERVER_CERTIFICATE=" + certificate}, nil, []string{"server_certificate"}},
			{"client certificate", []string{"INCUS_CLIENT_CERTIFICATE=" + certificate, "INCUS_CLIENT_KEY=" + key}, nil, []string{"trust"}},
			{"project", []string{"INCUS_PROJECT=nonesuch"}, nil, []string{"Unknown Incus project", "nonesuch"}},
			{"image", nil, args{"incus.image": "nonesuch"}, []string{"image", "nonesuch"}},
			{"config key", nil, args{"incus.config": map[string]string{"limits.cpus": "1"}}, []string{"Incus refuses this", "limits.cpus"}},
			{"config value", nil, args{"incus.config": map[string]string{"boot.autostart": "perhaps"}}, []string{"Incus refuses this", "perhaps"}},
			{"network", nil, args{"incus.network[0].name": "nonesuch"}, []string{"network", "nonesuch"}},
		} {
			wrong := f.anotherState(append(f.project.Env(), test.env...))
			wrong.Write(groupHCL(group.With(test.change)))
			result := wrong.MustFail(wrong.Apply(), test.says...)
			_, message, _ := strings.Cut(result.Output, "Error:")
			t.Logf("a wrong %s:%s", test.name, message)
			f.mustBeEmpty("after a wrong " + test.name)
		}
	})
}

// writeLogin writes a certificate and its key as PEM files, and returns their paths.
func writeLogin(t *testing.T, login tls.Certificate) (certificate, key string) {
	t.Helper()
	dir := t.TempDir()
	certificate, key = filepath.Join(dir, "client.crt"), filepath.Join(dir, "client.key")
	private, err := x509.MarshalPKCS8PrivateKey(login.PrivateKey)
	succeeds(t, err)
	succeeds(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	succeeds(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: login.Certificate[0]}), 0o600))
	return certificate, key
}
