package cloud

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// Endpoint is an API that the user runs: on a local socket, or behind TLS with a client certificate.
type Endpoint struct {
	// Address is https://HOST:PORT or unix://PATH.
	Address string
	// Each of these three is PEM text or a path. With no ServerCertificate, the system's authorities must vouch for the server.
	ClientCertificate, ClientKey, ServerCertificate string
}

var errOtherCertificate = rolling.Classify(
	errors.New("the server's certificate is not the one in server_certificate; check that and the address"), rolling.ErrPlatform)

// LoginError words the failure of the first request.
func (e Endpoint) LoginError(w Wording, err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("%w; give the server's own certificate as server_certificate", err)
	}
	return fmt.Errorf("cannot log in to %s at %s: %w", w.Name, e.Address, err)
}

// Transport also returns the URL that all paths follow.
func (e Endpoint) Transport(w Wording) (string, *http.Transport, error) {
	const connectTimeout, mostIdle = 10 * time.Second, 16
	dialer := &net.Dialer{Timeout: connectTimeout}
	transport := &http.Transport{
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: connectTimeout,
		IdleConnTimeout:     connectTimeout,
		MaxIdleConnsPerHost: mostIdle,
	}
	if socket, local := strings.CutPrefix(e.Address, "unix://"); local {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
		return "http://" + w.Block, transport, nil
	}
	address, err := url.Parse(e.Address)
	if err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil || strings.Trim(address.Path, "/") != "" {
		return "", nil, fmt.Errorf("the %s address must be https://HOST:PORT, or unix:// and the path of a socket", w.Name)
	}
	transport.Proxy = http.ProxyFromEnvironment
	transport.TLSClientConfig, err = e.tls(w)
	return "https://" + address.Host, transport, err
}

func (e Endpoint) tls(w Wording) (*tls.Config, error) {
	certificate, certificateErr := textfile.ReadPEM("the "+w.Name+" client_certificate", e.ClientCertificate)
	key, keyErr := textfile.ReadPEM("the "+w.Name+" client_key", e.ClientKey)
	server, serverErr := textfile.ReadPEM("the "+w.Name+" server_certificate", e.ServerCertificate)
	if err := errors.Join(certificateErr, keyErr, serverErr); err != nil {
		return nil, err
	}
	result := &tls.Config{MinVersion: tls.VersionTLS12}
	if certificate != nil || key != nil {
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("the %s client_certificate and client_key are not a pair: %w", w.Name, err)
		}
		result.Certificates = []tls.Certificate{pair}
	}
	if server == nil {
		return result, nil
	}
	pinned, _ := pem.Decode(server)
	if pinned == nil || pinned.Type != "CERTIFICATE" {
		return nil, fmt.Errorf("the %s server_certificate holds no PEM certificate", w.Name)
	}
	// A certificate that a server has signed itself often lacks the name that the client uses. So the very certificate is demanded.
	result.InsecureSkipVerify = true //nolint:gosec // VerifyConnection checks the pin.
	result.VerifyConnection = func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, pinned.Bytes) {
			return errOtherCertificate
		}
		return nil
	}
	return result, nil
}
