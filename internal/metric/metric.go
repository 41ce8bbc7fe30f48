// Package metric reads one number, from Prometheus' query API or from a user's command.
// The text of its errors holds no header, no login and no command's output, so it may go into events and the store.
package metric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/endpoint"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// DefaultTimeout bounds a reading of a [Source] that has no timeout of its own.
const DefaultTimeout = 30 * time.Second

// Each error of [Source.Read] matches one of these, unless the context has ended.
var (
	// ErrNoData means that the query matches no series, or that the command printed nothing.
	ErrNoData = errors.New("no data")
	// ErrNotFinite means NaN or an infinity, as when a rate of 0 is divided by 0.
	ErrNotFinite = errors.New("not a finite number")
	// ErrSeveral means more than one series, or more than one number.
	ErrSeveral = errors.New("several values")
	// ErrRejected means that the query is wrong, or that the result is of another type than a number.
	ErrRejected = errors.New("rejected")
	// ErrUnavailable means that the server cannot be reached or refuses the login, or that the command failed.
	ErrUnavailable = errors.New("unavailable")
)

// Source is where a number comes from: either URL with Query, or Run. Its JSON form is stored.
type Source struct {
	// URL is the server's base URL. A login in it is sent as basic authentication.
	URL     string            `json:"prometheus_url,omitempty"`
	Query   string            `json:"query,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	CACert  string            `json:"ca_cert,omitempty"`
	// Run is a command for this machine's shell.
	Run     string        `json:"run,omitempty"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// String names the source on one line, with no secret.
func (s Source) String() string {
	if s.Run != "" {
		return "the command"
	}
	return endpoint.Line(s.Query)
}

// HasLogin reports whether the URL or the headers may hold credentials. Like a hook's command, Run does not count as a secret.
func (s Source) HasLogin() bool {
	return s.Run == "" && (len(s.Headers) > 0 || strings.ContainsAny(s.URL, "@?"))
}

// Limit is how long one reading may take.
func (s Source) Limit() time.Duration { return cmp.Or(s.Timeout, DefaultTimeout) }

// Read makes one attempt, and returns a finite number. A command gets env as further variables, each written as NAME=value.
func (s Source) Read(ctx context.Context, env ...string) (float64, error) {
	if s.Run == "" {
		return s.query(ctx)
	}
	printed, err := command.Output(ctx, s.Run, env, s.Limit())
	if err != nil {
		return 0, rolling.Classify(err, ErrUnavailable)
	}
	value, err := parsePrinted(printed)
	if err != nil {
		return 0, &rolling.OutputError{Err: err, Output: strings.TrimSpace(printed)}
	}
	return value, nil
}

func parsePrinted(printed string) (float64, error) {
	words := strings.Fields(textfile.Decode(printed))
	if len(words) == 0 {
		return 0, failure(ErrNoData, "the command printed nothing")
	}
	var value float64
	for _, word := range words {
		var err error
		if value, err = strconv.ParseFloat(word, 64); err != nil {
			return 0, failure(ErrRejected, "the command printed something other than a number such as 12.5; send other output to stderr")
		}
	}
	switch {
	case len(words) > 1:
		return 0, failure(ErrSeveral, "the command printed %d numbers, and must print one", len(words))
	case !finite(value):
		return 0, failure(ErrNotFinite, "the command printed %v", value)
	default:
		return value, nil
	}
}

func finite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

func failure(kind error, format string, args ...any) error {
	return rolling.Classify(fmt.Errorf(format, args...), kind)
}
