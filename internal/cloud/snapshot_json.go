package cloud

import (
	"bytes"
	"encoding/json"
	"maps"
)

// plainSnapshot has none of the methods below.
type plainSnapshot Snapshot

// storedSnapshot is a [Snapshot] in private state. It holds each field that all members have alike only once.
type storedSnapshot[Fields any] struct {
	Shared  Fields   `json:"shared,omitempty"`
	Members []Fields `json:"members"`
	plainSnapshot
}

// MarshalJSON keeps the state of a large group small.
func (s Snapshot) MarshalJSON() ([]byte, error) {
	const fewestWorthSharing = 4
	plain, err := json.Marshal(plainSnapshot(s))
	if err != nil || len(s.Members) < fewestWorthSharing {
		return plain, err
	}
	var stored storedSnapshot[map[string]json.RawMessage]
	if err := json.Unmarshal(plain, &stored); err != nil {
		return nil, err
	}
	stored.Shared = maps.Clone(stored.Members[0])
	for _, member := range stored.Members {
		maps.DeleteFunc(stored.Shared, func(name string, value json.RawMessage) bool { return !bytes.Equal(member[name], value) })
	}
	for _, member := range stored.Members {
		maps.DeleteFunc(member, func(name string, _ json.RawMessage) bool { return stored.Shared[name] != nil })
	}
	return json.Marshal(stored)
}

// UnmarshalJSON gives each member the shared fields, and then its own.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	var stored storedSnapshot[json.RawMessage]
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	*s = Snapshot(stored.plainSnapshot)
	for _, own := range stored.Members {
		var member Observed
		if stored.Shared != nil {
			if err := json.Unmarshal(stored.Shared, &member); err != nil {
				return err
			}
		}
		if err := json.Unmarshal(own, &member); err != nil {
			return err
		}
		s.Members = append(s.Members, member)
	}
	return nil
}
