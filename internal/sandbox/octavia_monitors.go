package sandbox

import (
	"strconv"
	"strings"
)

type monitorInput struct {
	Name, Type     string
	PoolID         string `json:"pool_id"`
	Delay, Timeout int
	MaxRetries     int    `json:"max_retries"`
	MaxRetriesDown int    `json:"max_retries_down"`
	URLPath        string `json:"url_path"`
	ExpectedCodes  string `json:"expected_codes"`
}

// accepts reports whether an app that answers with status passes the check.
func (in monitorInput) accepts(status int) bool {
	if in.Type == "TCP" {
		return true
	}
	code := strconv.Itoa(status)
	if low, high, isRange := strings.Cut(in.ExpectedCodes, "-"); isRange {
		return low <= code && code <= high
	}
	return strings.Contains(in.ExpectedCodes, code)
}
