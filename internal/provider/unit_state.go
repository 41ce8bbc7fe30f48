package provider

import (
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var (
	hostType  = textObject(hostFields)
	hostsType = tftypes.Map{ElementType: hostType}
)

// hostForecast is what a plan knows of a host after the apply.
type hostForecast int

const (
	// hostUnchanged is also what a state has for every host.
	hostUnchanged hostForecast = iota
	// hostEndsReady may get another revision. If it is ready now it stays so, as it is proven (P3) or its work is deferred.
	hostEndsReady
	hostUnknown
)

// hostForecasts gives the forecast for a host's key. exact is set if touched is sure to hold every host that may change.
func hostForecasts(config value, exact bool, touched map[string]bool) func(key string) hostForecast {
	maySkip := !config.allKnown("unreachable") || skipsUnreachable(config)
	return func(key string) hostForecast {
		switch {
		case exact && !touched[key]:
			return hostUnchanged
		case exact && !maySkip:
			return hostEndsReady
		default:
			return hostUnknown
		}
	}
}

// noHostChanges gives the forecasts of a state.
func noHostChanges(string) hostForecast { return hostUnchanged }

// hostValue is a member of a unit or of an upgrade. The observed attributes are unknown if the apply may change them.
func hostValue(of tftypes.Type, address string, observed map[string]string, forecast hostForecast) tftypes.Value {
	attributes := fields{"address": textValue(address)}
	if strings.HasPrefix(address, host.UnknownAddress) {
		attributes["address"] = unknown(tftypes.String)
	}
	for name, text := range observed {
		staysReady := forecast == hostEndsReady && name == "status" && text == string(rolling.Ready)
		if forecast == hostUnchanged || staysReady {
			attributes[name] = textValue(text)
		} else {
			attributes[name] = unknown(tftypes.String)
		}
	}
	return tftypes.NewValue(of, attributes)
}

func hostsValue(members map[string]unit.Member, forecast func(key string) hostForecast) tftypes.Value {
	values := fields{}
	for key, m := range members {
		values[key] = hostValue(hostType, m.Address, map[string]string{"revision": m.Revision, "status": m.Status}, forecast(key))
	}
	return tftypes.NewValue(hostsType, values)
}

// observedUnit is the configuration in base, with the hosts as the record has them.
func observedUnit(base tftypes.Value, spec unit.Spec, record unit.Record) tftypes.Value {
	pending := 0
	if spec.Unit.Known() {
		pending = unit.Change{Prior: spec, Spec: spec, Record: record}.Preview().Pending
	}
	return with(base, fields{"members": hostsValue(record.Members(spec), noHostChanges), "pending": numberValue(pending)})
}

func appliedUnit(r *unitRequest, op *unit.Operation) tftypes.Value {
	members := op.Record.Members(op.Spec)
	for key := range r.config.get("members").entries() {
		if _, found := members[key]; !found {
			// The host's server has gone since the plan.
			members[key] = unit.Member{Status: unit.StatusMissing}
		}
	}
	preview := op.Preview()
	return r.applied(fields{
		"id":              textValue(op.ID),
		"revision":        textValue(preview.Revision),
		"rollout_summary": textValue(op.Summary),
		"members":         hostsValue(members, noHostChanges),
		"pending":         numberValue(preview.Pending),
	})
}
