//go:build lab

package metric_test

import (
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/test/support/promlab"
)

func TestLabAnswersOfPrometheus(t *testing.T) {
	t.Parallel()
	prometheus := promlab.Start(t, promlab.Exporter(t, func() string { return "load{zone=\"a\"} 1\nload{zone=\"é\"} 2.5\n" }))
	for query, want := range map[string]outcome{
		"sum(load)":        {value: 3.5},
		`load{zone="é"}`:   {value: 2.5},
		"1 +\r\n1":         {value: 2},
		"sum(nothing)":     {kind: metric.ErrNoData},
		"scalar(nothing)":  {kind: metric.ErrNotFinite, says: "NaN"},
		"sum(load) / 0":    {kind: metric.ErrNotFinite, says: "+Inf"},
		"load":             {kind: metric.ErrSeveral, says: "2 series"},
		"sum(load":         {kind: metric.ErrRejected, says: "parse error"},
		"load + on() load": {kind: metric.ErrRejected, says: "many-to-many"},
		"load[1m]":         {kind: metric.ErrRejected, says: "a range"},
		`"3"`:              {kind: metric.ErrRejected, says: "a string"},
	} {
		t.Run(query, func(t *testing.T) { want.check(t, metric.Source{URL: prometheus.URL, Query: query}) })
	}
	outcome{kind: metric.ErrUnavailable, says: "base URL"}.check(t, metric.Source{URL: prometheus.URL + "/other", Query: "1"})
	prometheus.Kill()
	outcome{kind: metric.ErrUnavailable, says: "cannot reach"}.check(t, metric.Source{URL: prometheus.URL + "?key=" + secret, Query: "1"})
}
