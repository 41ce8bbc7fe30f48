package metric

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/endpoint"
)

const (
	queryPath = "/api/v1/query"
	maxReply  = 1 << 20
	aggregate = "aggregate them, as with sum() or max()"
)

// CheckURL refuses what cannot be a server's base URL. The error does not quote the URL.
func CheckURL(url, caCert string) error {
	server, err := endpoint.New(url, caCert)
	if err != nil {
		return err
	}
	path := strings.TrimRight(server.URL().Path, "/")
	if strings.HasSuffix(path, queryPath) || strings.HasSuffix(path, "/api/v1") {
		return errors.New("the URL has a part of " + queryPath + ", which is added to it; give the server's base URL")
	}
	return nil
}

// answer is the body of a reply to an instant query: https://prometheus.io/docs/prometheus/latest/querying/api/
type answer struct {
	Status string `json:"status"`
	Error  string `json:"error"`
	Data   struct {
		ResultType string          `json:"resultType"`
		Result     json.RawMessage `json:"result"`
	} `json:"data"`
}

// sample is a time, and a number written as a string.
type sample [2]any

func (s Source) query(ctx context.Context) (float64, error) {
	server, err := endpoint.New(s.URL, s.CACert)
	if err != nil {
		return 0, failure(ErrUnavailable, "%w", err)
	}
	target := server.URL().JoinPath(queryPath)
	// The URL's own parameters stay, such as Thanos' partial_response.
	parameters := target.Query()
	parameters.Set("query", command.Unix(s.Query))
	target.RawQuery = parameters.Encode()
	// JoinPath leaves the path relative if the URL has none.
	target.Path = "/" + strings.TrimPrefix(target.Path, "/")
	request := endpoint.Request{Method: http.MethodGet, URL: target, Header: s.Headers, Timeout: s.Limit(), Limit: maxReply}
	reply, err := server.Do(ctx, request)
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case err != nil:
		return 0, failure(ErrUnavailable, "cannot reach %s: %s", server, s.mask(err.Error(), server))
	}

	var body answer
	// A body that is not Prometheus' JSON leaves the status empty.
	_ = json.Unmarshal(reply.Body, &body)
	wrongQuery := reply.Status == http.StatusBadRequest || reply.Status == http.StatusUnprocessableEntity
	switch {
	case reply.Status == http.StatusOK && body.Status == "success":
		return body.number()
	case reply.Status == http.StatusOK && reply.Cut && strings.Contains(string(reply.Body), `"resultType"`):
		return 0, failure(ErrSeveral, "the query gives more than 1 MiB of series; %s", aggregate)
	case wrongQuery && body.Status == "error":
		return 0, failure(ErrRejected, "%s rejects the query: %s", server, server.Quote(s.mask(body.Error, server)))
	case body.Status == "error":
		return 0, failure(ErrUnavailable, "%s answers with status %d: %s", server, reply.Status, server.Quote(s.mask(body.Error, server)))
	default:
		// Another program has answered. Its page may repeat the request in any encoding, so the page is not quoted.
		return 0, failure(ErrUnavailable, "%s answers with status %d%s", server, reply.Status, advice(reply))
	}
}

func advice(reply endpoint.Reply) string {
	switch {
	case reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden:
		return "; check the login, in headers or in prometheus_url"
	case reply.Location != nil:
		return ", a redirect to " + endpoint.Line(endpoint.Redact(reply.Location)) + ", which is not followed; check prometheus_url and the login"
	case endpoint.TemporaryStatus(reply.Status):
		return ""
	default:
		return ", and not as Prometheus' query API does; check that prometheus_url is the server's base URL"
	}
}

// mask hides the values of the headers and of the URL's parameters, word by word, as a server may repeat the token
// of "Bearer TOKEN" alone. A word as short as the tenant "1" stays, or every 1 in the text would go.
func (s Source) mask(text string, server *endpoint.Endpoint) string {
	const shortestSecret = 4
	var secrets []string
	for _, value := range s.Headers {
		secrets = append(secrets, strings.Fields(value)...)
	}
	for _, values := range server.URL().Query() {
		secrets = append(secrets, values...)
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

func (a answer) number() (float64, error) {
	var only sample
	switch a.Data.ResultType {
	case "scalar":
		_ = json.Unmarshal(a.Data.Result, &only)
	case "vector":
		var series []struct {
			Value sample `json:"value"`
		}
		if err := json.Unmarshal(a.Data.Result, &series); err != nil {
			return 0, failure(ErrUnavailable, "the server's answer is not a list of series")
		}
		if len(series) == 0 {
			return 0, failure(ErrNoData, "the query gives no data")
		}
		if len(series) > 1 {
			return 0, failure(ErrSeveral, "the query gives %d series, and must give one; %s", len(series), aggregate)
		}
		only = series[0].Value
	case "matrix":
		return 0, failure(ErrRejected, "the query gives a range of samples; reduce the range to a number, as with rate() or avg_over_time()")
	}
	// A string has no sample here, and a native histogram has its sample under another key.
	text, _ := only[1].(string)
	value, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return 0, failure(ErrRejected, "the query gives a string or a histogram, and must give a number")
	case !finite(value):
		return 0, failure(ErrNotFinite, "the query gives %v, as after a division by 0", value)
	default:
		return value, nil
	}
}
