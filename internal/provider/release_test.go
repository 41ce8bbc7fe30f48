package provider

import "testing"

func TestAFirstPlanNamesNoChangedArgument(t *testing.T) {
	h := newHosts(t, 1)
	h.all[0].AddService("web.service", webService+"Environment=WEB_IMAGE=example.test/web:1\n")
	hosts := h.webUnit(nil, 0)["hosts"]
	container := arguments{"name": "web", "target": "example.test/web:2"}
	for typeName, args := range map[string]arguments{
		"rolling_release":      {"workload": []arguments{{"name": "web.service", "hosts": hosts, "container": []arguments{container}}}},
		"rolling_host_upgrade": {"version": "2", "hosts": hosts, "script": arguments{"read_version": "echo 1", "upgrade": "true"}},
	} {
		c := newProtocolClient(t, typeName, h.login)
		_, said := c.plan(c.config(args))
		wantSaid(t, c.must(said), "Why: the resource is new.")
	}
}
