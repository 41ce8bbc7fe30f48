package hetzner

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// passingCodes are those of trouble that ends by itself.
var passingCodes = []string{
	"locked", "conflict", "rate_limit_exceeded", "maintenance",
	// A load balancer learns of a server's private address a little after the server has got it.
	"resolve_cloud_private_targets_error",
	// A deleted server's addresses and volumes are freed a little later.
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
	// A token that may only read gets "forbidden".
	if failure.Status == http.StatusUnauthorized || failure.Code == "forbidden" {
		failure.Message += "; set " + Wording.Login + " to a token that may read and write"
	}
	return failure
}

// actionError is for an action that has failed. Only the server's own create can fail because of a release (P11).
func (c *client) actionError(a schema.Action, userData string) error {
	failure := &cloud.RequestError{Request: a.Command, Code: a.Error.Code, Cause: causeOf(a.Error.Code)}
	failure.Message = c.withhold(a.Error.Message, userData) + " (" + failure.Code + ")"
	if failure.Cause == nil && a.Command != "create_server" {
		failure.Cause = rolling.ErrPlatform
	}
	return failure
}

func (c *client) withhold(message, userData string) string {
	return cloud.Withhold(cloud.WithholdToken(message, c.token), userData)
}
