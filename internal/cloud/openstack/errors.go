package openstack

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// apiError is a request that was refused, or that got no reply.
type apiError struct {
	request    string
	service    auth.Service
	status     int    // 0 with no reply
	kind       string // the service's name for the error, such as OverQuota
	message    string
	retryAfter time.Duration
	// serviceMissing marks a 404 that the service gives for everything, and so says nothing of the object.
	serviceMissing bool
	// unsent marks a request that failed for want of a login, and so had no effect.
	unsent bool
}

func (e *apiError) Error() string {
	if e.status == 0 {
		return e.request + ": " + e.message
	}
	return fmt.Sprintf("%s: status %d: %s", e.request, e.status, e.message)
}

// Is classifies the refusal. OpenStack gives most causes only in words.
func (e *apiError) Is(target error) bool {
	switch target {
	case cloud.ErrQuota:
		return e.kind == "OverQuota" || e.kind == "overLimit" || overQuota(e.message)
	case cloud.ErrNoHost:
		// The zone's name has been checked, so all its hosts are disabled.
		return strings.Contains(e.message, "availability zone is not available")
	case cloud.ErrNoRouter:
		return e.kind == "ExternalGatewayForFloatingIPNotFound"
	case rolling.ErrPlatform:
		return e.transient() || e.busy() || e.status == http.StatusUnauthorized || e.Is(cloud.ErrQuota)
	default:
		return false
	}
}

func overQuota(message string) bool {
	message = strings.ToLower(message)
	return strings.Contains(message, "quota exceeded") || strings.Contains(message, "quota has been met")
}

// busy reports a refusal that had no effect, and that ends if the caller waits.
func (e *apiError) busy() bool {
	changing := strings.Contains(e.message, "immutable") || strings.Contains(e.message, "task_state")
	return e.status == http.StatusTooManyRequests || (e.status == http.StatusConflict && changing)
}

// busyLimit is how long to wait for a busy object.
func (e *apiError) busyLimit() time.Duration {
	if e.service == auth.Compute && e.status == http.StatusConflict {
		return time.Minute
	}
	return housekeepingLimit
}

// transient reports trouble with the network or the service. The request may have taken effect.
func (e *apiError) transient() bool {
	serverError := e.status >= 500 && e.status != http.StatusNotImplemented
	return e.status == 0 || e.status == http.StatusRequestTimeout || serverError || e.serviceMissing
}

// mayStillRun reports that the connection or a proxy gave up, while the service may yet carry the request out.
func (e *apiError) mayStillRun() bool {
	return (e.status == 0 && !e.unsent) || e.status == http.StatusBadGateway || e.status == http.StatusGatewayTimeout
}

func hasStatus(err error, statuses ...int) bool {
	failure, ok := errors.AsType[*apiError](err)
	return ok && !failure.serviceMissing && slices.Contains(statuses, failure.status)
}

// isLocked reports Nova's refusal to change a server that someone has locked.
func isLocked(err error) bool {
	return hasStatus(err, http.StatusConflict) && strings.Contains(err.Error(), "is locked")
}

// wrapIf puts a description before err. For a nil error, the result is nil.
func wrapIf(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(format+": %w", append(args, err)...)
}

func ignoreNotFound(err error) error {
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// translate turns gophercloud's error, which quotes whole replies, into a short error.
func translate(r request, err error) error {
	if err == nil {
		return nil
	}
	if login, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		const failed = "the token expired, and logging in again failed"
		if errors.Is(login.ErrReauth, auth.ErrUnavailable) {
			return &apiError{request: r.String(), service: r.service, message: failed + ": " + login.ErrReauth.Error(), unsent: true}
		}
		return rolling.Classify(fmt.Errorf("%s: %s: %w", r, failed, login.ErrReauth), rolling.ErrPlatform)
	}
	failure := &apiError{request: r.String(), service: r.service}
	refusal, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		if transport, ok := errors.AsType[*url.Error](err); ok {
			err = transport.Err
		}
		failure.message = err.Error()
		return failure
	}
	failure.status = refusal.Actual
	kind, message := readRefusal(refusal.Body)
	failure.kind = kind
	failure.message = cloud.Withhold(cmp.Or(message, http.StatusText(failure.status)), r.secrets...)
	if seconds, err := strconv.Atoi(refusal.ResponseHeader.Get("Retry-After")); err == nil {
		failure.retryAfter = time.Duration(seconds) * time.Second
	}
	return failure
}

// readRefusal finds the message in the error formats of the five services.
func readRefusal(body []byte) (kind, message string) {
	var flat struct{ FaultString, Message string }
	if json.Unmarshal(body, &flat) == nil && flat.FaultString+flat.Message != "" {
		return "", flat.FaultString + flat.Message
	}
	var nested map[string]struct{ Type, Message string }
	if json.Unmarshal(body, &nested) == nil {
		for key, inner := range nested {
			return cmp.Or(inner.Type, key), inner.Message
		}
	}
	return "", ""
}

// faultError is Nova's account of a server in ERROR.
type faultError struct{ message string }

func (e faultError) Error() string { return "the server is in ERROR; Nova says: " + e.message }

func (e faultError) Is(target error) bool {
	switch target {
	case cloud.ErrQuota, rolling.ErrPlatform:
		return overQuota(e.message)
	case cloud.ErrNoHost:
		return strings.Contains(e.message, "No valid host")
	default:
		return false
	}
}
