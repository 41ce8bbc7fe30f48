package provider

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
)

// planQueryTimeout keeps a server that does not answer from slowing every plan by much.
const planQueryTimeout = 5 * time.Second

// metricArguments are the arguments that say where a block's number comes from.
func metricArguments(runDescription string) attributes {
	address := textArg("The base URL of a server with Prometheus' query API, without `/api/v1`. " +
		"Credentials in it are sent as basic authentication, and stored in the state. One of this and `run` is required.")
	address.Sensitive = true
	headers := mapArg("Headers for `prometheus_url`, such as `Authorization`. They are stored in the state. Default: none.")
	headers.Sensitive = true
	return attributes{
		"prometheus_url": address,
		"query":          textArg("A PromQL query that gives one series, or a scalar. Required with `prometheus_url`."),
		"headers":        headers,
		"ca_cert":        textArg("PEM certificates to trust for `prometheus_url`, in place of the system's. Default: the system's."),
		"run":            textArg(runDescription),
		"timeout":        textArg("How long one query, or one run of the command, may take. Default: `\"30s\"`."),
	}
}

// readMetric reads the arguments of [metricArguments].
func readMetric(block value) metric.Source {
	block.exactlyOneOf("prometheus_url", "run")
	address := block.get("prometheus_url")
	source := metric.Source{
		URL:     strings.TrimSpace(address.text()),
		Query:   block.get("query").nonEmpty(),
		Headers: readHeaders(block.get("headers")),
		CACert:  readCACert(block.get("ca_cert")),
		Run:     block.get("run").nonEmpty(),
		Timeout: block.get("timeout").duration(0, shortestDuration),
	}
	if address.absent() && block.get("run").present() {
		for _, name := range []string{"query", "headers", "ca_cert"} {
			if block.get(name).present() {
				block.get(name).errorQuietly("It goes with prometheus_url, and this block has run. Remove one of the two.")
			}
		}
	}
	if !address.present() {
		return source
	}
	block.need("query")
	err := metric.CheckURL(source.URL, "")
	if err == nil && !block.diags.HasError() {
		err = metric.CheckURL(source.URL, source.CACert)
	}
	address.failQuietly(err)
	if parsed, err := url.Parse(source.URL); err == nil && parsed.User != nil {
		for name := range source.Headers {
			if strings.EqualFold(name, "Authorization") {
				address.errorQuietly("It has a login, and so has headers. Remove one of the two.")
			}
		}
	}
	return source
}

// checkMetrics tries the query of each of the repeated blocks. A plan runs no command.
//
// Only a query that is surely wrong is an error, and only if the state does not have that query already. A revert
// returns to the state's configuration, and so is never refused, whatever a half-finished rollout has done to the series.
// Other trouble is a warning, as the same apply may be what builds the server, or the members that give the data.
func (p *planRequest[_, _]) checkMetrics(ctx context.Context, blocks, priorBlocks value) {
	if p.failed() {
		return
	}
	items := blocks.items()
	sources := make([]metric.Source, len(items))
	problems := make([]error, len(items))
	var queries sync.WaitGroup
	for i, block := range items {
		if !block.get("prometheus_url").present() || !block.allKnown("query", "headers", "ca_cert") {
			continue
		}
		sources[i] = readMetric(block)
		sources[i].Timeout = min(sources[i].Limit(), planQueryTimeout)
		queries.Go(func() { _, problems[i] = sources[i].Read(ctx) })
	}
	queries.Wait()

	for i, err := range problems {
		sameQuery := func(prior value) bool {
			earlier := readMetric(prior)
			return earlier.URL == sources[i].URL && earlier.Query == sources[i].Query
		}
		wrong := errors.Is(err, metric.ErrRejected) || errors.Is(err, metric.ErrSeveral)
		tooEarly := p.creating() && (errors.Is(err, metric.ErrNoData) || errors.Is(err, metric.ErrNotFinite))
		if err == nil || tooEarly {
			continue
		}
		// The plan that is repeated before a create may follow the destroy of a replacement, and so must not refuse (P6).
		mayRefuse := !p.creating() || !p.repeatsPlan()
		query := items[i].get("query")
		switch {
		case wrong && mayRefuse && !slices.ContainsFunc(priorBlocks.items(), sameQuery):
			query.errorf("It cannot be used, as %s.", err)
		case wrong || !p.repeatsPlan():
			p.diags.AddAttributeWarning(query.path, "Cannot read "+items[i].path.String(), "The plan has tried the query: "+err.Error()+".")
		}
	}
}
