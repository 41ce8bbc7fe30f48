package hetzner

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// passingCodes end by themselves. The last three follow a deletion, whose addresses and volumes are freed a little later.
var passingCodes = []string{
	"locked", "conflict", "rate_limit_exceeded", "maintenance",
	"ip_not_available", "primary_ip_assigned", "volume_already_attached",
}

// causeOf is nil for an error that a release can have caused (P11).
func causeOf(code string) error {
	switch code {
	case "resource_limit_exceeded":
		return cloud.ErrQuota
	case "resource_unavailable", "placement_error", "no_space_left_in_location":
		return cloud.ErrNoHost
	case "invalid_input", "invalid_server_type", "unsupported_error", "networks_overlap", "not_found", "action_failed":
		return nil
	default:
		return rolling.ErrPlatform
	}
}

// translate turns an error of the client into a [cloud.RequestError] that holds neither the token nor the user data.
func (c *client) translate(request string, response *hcloud.Response, err error, userData string) error {
	if unsent, ok := errors.AsType[*url.Error](err); ok {
		return unsent.Err
	}
	failure := &cloud.RequestError{Request: request, Unanswered: true}
	if response != nil && response.Response != nil {
		failure.Status = response.StatusCode
	}
	refusal, fromAPI := errors.AsType[hcloud.Error](err)
	if !fromAPI {
		failure.Message = "the reply (" + http.StatusText(failure.Status) + ") is not Hetzner's; check that the endpoint ends in /v1"
		return failure
	}
	message := refusal.Message
	if details, ok := refusal.Details.(hcloud.ErrorDetailsInvalidInput); ok {
		for _, field := range details.Fields {
			message += "; " + field.Name + ": " + strings.Join(field.Messages, ", ")
		}
	}
	failure.Code = string(refusal.Code)
	failure.Message = c.withhold(message, userData) + " (" + failure.Code + ")"
	failure.Unanswered = failure.Status >= http.StatusInternalServerError
	failure.Passing = slices.Contains(passingCodes, failure.Code) && !failure.Unanswered
	failure.Cause = causeOf(failure.Code)
	if failure.Status == http.StatusUnauthorized || failure.Code == "token_readonly" {
		failure.Message += "; set " + Wording.Login + " to a token that may read and write"
	}
	return failure
}

// withhold cuts the token out, of which a message about the rate limit quotes the first half.
func (c *client) withhold(message, userData string) string {
	const enoughToMatch = 8
	for length := len(c.token); length >= enoughToMatch; length-- {
		message = strings.ReplaceAll(message, c.token[:length], "(token withheld)")
	}
	return cloud.Withhold(message, userData)
}

func hasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*cloud.RequestError](err)
	return ok && slices.Contains(codes, failure.Code)
}

// ignoreCodes is for a write whose work may have been done already.
func ignoreCodes(err error, codes ...string) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// notTheRelease is for work that no release can break (P11).
func notTheRelease(err error) error { return rolling.Classify(err, rolling.ErrPlatform) }
