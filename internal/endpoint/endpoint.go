// Package endpoint makes single requests to a URL that the user configured.
// It bounds their time and size, and keeps the URL's secrets out of messages.
package endpoint

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
)

// Endpoint is a server. It is safe for concurrent use.
type Endpoint struct {
	url       *url.URL
	transport *http.Transport
}

// New checks a URL, and PEM certificates that replace the system's roots if given.
// Its errors never quote the URL.
func New(address, caCert string) (*Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return nil, errors.New("this is not an HTTP URL; " +
			"write it as https://host or http://host:port/path, and percent-encode any password")
	}
	// A password with a bare / or ? ends the host early, and would be printed as the path.
	if strings.Contains(u.EscapedPath()+u.RawQuery+u.EscapedFragment(), "@") {
		return nil, errors.New("the URL has an @ after its host; percent-encode any password, and write another @ as %40")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the URL's port is out of range; use 1 to 65535")
	}
	if u.Fragment != "" {
		return nil, errors.New("the URL has a #fragment, which no server receives; remove it")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caCert != "" {
		var ok bool
		if config.RootCAs, ok = health.Roots(caCert); !ok {
			return nil, errors.New("ca_cert holds no PEM certificate; give the content, as with file(), and not a path")
		}
		if u.Scheme != "https" {
			return nil, errors.New("ca_cert has no effect on an http URL; use https, or remove ca_cert")
		}
	}
	// Requests are far apart, so a kept connection would only go stale.
	return &Endpoint{u, &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: config}}, nil
}

// URL returns a copy of the URL, secrets included.
func (e *Endpoint) URL() *url.URL {
	u := *e.url
	return &u
}

// String is the redacted URL.
func (e *Endpoint) String() string { return Redact(e.url) }

// Redact writes a URL without its credentials and its query.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// Request is one attempt.
type Request struct {
	Method string
	// URL is derived from the endpoint's. Its credentials are sent as basic authentication.
	URL     *url.URL
	Header  map[string]string
	Body    []byte
	Timeout time.Duration
	// Limit is how many bytes of the reply's body are read.
	Limit int64
}

// Reply is what the server said.
type Reply struct {
	Status int
	// Location is nil unless the reply has a valid Location header.
	Location *url.URL
	Body     []byte
	// Cut means that the body was longer than the limit.
	Cut bool
}

// Do sends a request, and follows no redirect. Once ctx has ended, the error is its cause.
func (e *Endpoint) Do(ctx context.Context, r Request) (Reply, error) {
	attempt, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	reply, err := e.exchange(attempt, r)
	switch {
	case err == nil:
		return reply, nil
	case ctx.Err() != nil:
		return Reply{}, context.Cause(ctx)
	case attempt.Err() != nil:
		return Reply{}, &failure{text: "no answer within " + r.Timeout.String(), temporary: true}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		const advice = "; check the host name, or give the server's authority as ca_cert"
		return Reply{}, &failure{text: e.Quote(err.Error()) + advice, unsent: true}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return Reply{}, &failure{text: "the server does not speak TLS; check the URL's scheme and port", unsent: true}
	}
	// crypto/tls has no other mark for an alert from the server.
	network, ok := errors.AsType[*net.OpError](err)
	refused := ok && network.Op == "remote error"
	return Reply{}, &failure{
		text:      e.Quote(err.Error()) + "; check the URL, and that the server can be reached from here",
		temporary: !refused,
		unsent:    ok && network.Op == "dial",
	}
}

func (e *Endpoint) exchange(ctx context.Context, r Request) (Reply, error) {
	bare := *r.URL
	bare.User = nil
	request, err := http.NewRequestWithContext(ctx, r.Method, bare.String(), bytes.NewReader(r.Body))
	if err != nil {
		return Reply{}, errors.New("the request is not valid HTTP")
	}
	request.Header.Set("User-Agent", "terraform-provider-rolling")
	for name, value := range r.Header {
		request.Header.Set(name, value)
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if r.URL.User != nil {
		request.Header.Set("Authorization", "Basic "+basic(r.URL.User))
	}
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	reply := Reply{Status: response.StatusCode}
	reply.Location, _ = response.Location()
	reply.Body, err = io.ReadAll(io.LimitReader(response.Body, r.Limit+1))
	reply.Cut = int64(len(reply.Body)) > r.Limit
	if reply.Cut {
		reply.Body = reply.Body[:r.Limit]
	}
	return reply, err
}

// basic encodes a login for the Authorization header.
func basic(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

// failure is an error of Do. [Temporary] and [Unsent] explain its flags.
type failure struct {
	text              string
	temporary, unsent bool
}

func (f *failure) Error() string { return f.text }

// Temporary reports whether an error from Do may go away by itself.
func Temporary(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.temporary
}

// Unsent reports whether an error from Do proves that the server never had the request.
func Unsent(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.unsent
}

// TemporaryStatus reports whether a refusal may go away by itself.
func TemporaryStatus(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// Quote is [Line] for text from this server. It masks the URL's secrets, as error pages tend to repeat the request.
func (e *Endpoint) Quote(text string) string {
	secrets := []string{e.url.RawQuery}
	if user := e.url.User; user != nil {
		password, ok := user.Password()
		if !ok {
			password = user.Username()
		}
		secrets = append(secrets, basic(user), password)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return Line(text)
}

// Line makes another program's words one short, printable line.
func Line(text string) string {
	const most = 300
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return string(runes)
}
