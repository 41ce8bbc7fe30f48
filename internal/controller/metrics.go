package controller

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

type metrics struct {
	registry                               *prometheus.Registry
	leader, lastPass                       prometheus.Gauge
	passes, storeErrors, examinationErrors prometheus.Counter
	members, needsAttention                *prometheus.GaugeVec
	repairs, locks                         *prometheus.CounterVec
	// names holds the name under which each resource was last observed, by id.
	names sync.Map
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Namespace: "rolling", Name: name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Namespace: "rolling", Name: name, Help: help}, labels)
	}
	m.leader = gauge("leader", "1 while this controller is the one that acts.").WithLabelValues()
	m.lastPass = gauge("last_pass_timestamp_seconds", "When the last pass over the resources ended.").WithLabelValues()
	m.passes = counter("passes_total", "Passes over the resources.").WithLabelValues()
	m.members = gauge("members", "A resource's members, by status.", "id", "kind", "name", "status")
	m.needsAttention = gauge("needs_attention", "1 while a resource cannot be examined or rebuilt, is ahead of the store, "+
		"has nothing left, looks mostly sick, has a slot whose last repair failed, or has a metric with no value.", "id", "kind", "name")
	m.repairs = counter("repairs_total", "Repairs, by how they ended.", "result")
	failures := counter("errors_total", "Failures to use the store or to examine a resource.", "cause")
	m.storeErrors = failures.WithLabelValues("store")
	m.examinationErrors = failures.WithLabelValues("examination")
	m.locks = counter("fleetlock_requests_total", "FleetLock requests, by their answers.", "result")
	// A series that starts at 1 would show no increase.
	for _, result := range []string{"succeeded", "failed", "interrupted", "deferred"} {
		m.repairs.WithLabelValues(result)
	}
	return m
}

// observe sets a resource's gauges. Entry is nil for a record that is unreadable.
func (m *metrics) observe(id string, entry *published.Entry, status published.Status, needsAttention bool) {
	var kind, name string
	if entry != nil {
		kind, name = string(entry.Kind), entry.Name
	}
	if before, _ := m.names.Load(id); before != name {
		m.forget(id)
		m.names.Store(id, name)
	}
	const unhealthy = "unhealthy"
	// Every status has a series, also with no member.
	counts := map[rolling.State]float64{
		rolling.Ready: 0, unhealthy: 0, rolling.Unproven: 0, rolling.Broken: 0, rolling.Deleting: 0, published.Missing: 0,
		rolling.State(rolling.Faulty): 0, rolling.State(rolling.Stopped): 0, rolling.State(rolling.Suspended): 0,
	}
	for _, member := range status.Members {
		member.State = member.Condition()
		if member.State == rolling.Ready && member.Health == rolling.Down {
			member.State = unhealthy
		}
		counts[member.State]++
	}
	for state, count := range counts {
		m.members.WithLabelValues(id, kind, name, string(state)).Set(count)
	}
	value := 0.0
	if needsAttention {
		value = 1
	}
	m.needsAttention.WithLabelValues(id, kind, name).Set(value)
}

func (m *metrics) forget(id string) {
	m.names.Delete(id)
	m.members.DeletePartialMatch(prometheus.Labels{"id": id})
	m.needsAttention.DeletePartialMatch(prometheus.Labels{"id": id})
}

// resign leaves the resources to the next leader's metrics.
func (m *metrics) resign() {
	m.leader.Set(0)
	m.names.Clear()
	m.members.Reset()
	m.needsAttention.Reset()
}
