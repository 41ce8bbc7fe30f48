package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// maxBody is how much of a reply the body pattern sees.
const maxBody = 1 << 20

// HTTP passes when a GET gives a wanted status and body.
type HTTP struct {
	Scheme string `json:"scheme"`
	Port   int    `json:"port"`
	Path   string `json:"path"`
	// Status lists the ranges of codes that pass, each as its first and last code.
	Status [][2]int `json:"status"`
	// Body is a regular expression that the body must match. With none, the body is not read.
	Body    string            `json:"body,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// CACert holds PEM certificates that replace the system's roots.
	CACert     string        `json:"ca_cert,omitempty"`
	Insecure   bool          `json:"insecure,omitempty"`
	Timeout    time.Duration `json:"timeout"`
	ViaBastion bool          `json:"via_bastion,omitempty"`
}

// ParseStatus reads codes and ranges of them, such as "200-299,401".
func ParseStatus(text string) ([][2]int, error) {
	var ranges [][2]int
	for part := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		low, _ := strconv.Atoi(strings.TrimSpace(first))
		high, _ := strconv.Atoi(strings.TrimSpace(last))
		if low < 100 || high > 599 || low > high {
			return nil, fmt.Errorf(`%q is not a list of HTTP statuses; write it as 200, "200,204" or "200-399"`, text)
		}
		ranges = append(ranges, [2]int{low, high})
	}
	return ranges, nil
}

// fitsOnServer reports whether the check may be stored on a server: it is short, and has no part that could hold a secret.
func (h *HTTP) fitsOnServer() bool {
	const maxSize, statusRangeSize = 200, 10
	mayHoldSecret := len(h.Headers) > 0 || h.CACert != "" || strings.Contains(h.Path, "?")
	return !mayHoldSecret && len(h.Path)+len(h.Body)+statusRangeSize*len(h.Status) <= maxSize
}

func (h *HTTP) probe(ctx context.Context, dial dialer, address string) error {
	origin := h.Scheme + "://" + net.JoinHostPort(address, strconv.Itoa(h.Port))
	if err := h.get(ctx, dial, origin); err != nil {
		// Both the query and a url.Error, which repeats it, may hold a secret.
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err
		}
		path, _, _ := strings.Cut(h.Path, "?")
		return fmt.Errorf("GET %s%s: %s", origin, path, brief(err, h.Timeout))
	}
	return nil
}

func (h *HTTP) get(ctx context.Context, dial dialer, origin string) error {
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+h.Path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "terraform-provider-rolling")
	for name, value := range h.Headers {
		request.Header.Set(name, value)
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	// A bare transport follows no redirect and uses no proxy and no kept
	// connection. Each of those could answer in place of the member.
	connect := h.connector(dial, request.Host)
	transport := http.Transport{DialContext: connect, DialTLSContext: connect, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !slices.ContainsFunc(h.Status, func(r [2]int) bool { return r[0] <= response.StatusCode && response.StatusCode <= r[1] }) {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	if h.Body == "" {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err != nil {
		return err
	}
	if matched, err := regexp.Match(h.Body, body); err != nil || matched {
		return err
	}
	return fmt.Errorf("status %d, but the body does not match the pattern", response.StatusCode)
}

// connector makes connections that are ready for the request.
func (h *HTTP) connector(dial dialer, host string) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		// The transport does not end a dial when its request ends.
		ctx, cancel := context.WithTimeout(ctx, h.Timeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if h.Scheme == "https" {
			secure := tls.Client(conn, h.tls(host))
			if err := secure.HandshakeContext(ctx); err != nil {
				_ = conn.Close()
				return nil, err
			}
			conn = secure
		}
		return newRequestFirst(conn), nil
	}
}

// tls verifies the certificate against host, which a Host header can set.
func (h *HTTP) tls(host string) *tls.Config {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         (&url.URL{Host: host}).Hostname(),
		InsecureSkipVerify: h.Insecure, //nolint:gosec // The user's explicit choice.
	}
	if h.CACert != "" {
		config.RootCAs, _ = Roots(h.CACert)
	}
	return config
}

// Roots reads PEM certificates, and reports whether there was any.
func Roots(pem string) (*x509.CertPool, bool) {
	pool := x509.NewCertPool()
	return pool, pool.AppendCertsFromPEM(textfile.PEM(pem))
}
