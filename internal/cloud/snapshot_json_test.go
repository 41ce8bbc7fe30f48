package cloud_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

func TestASnapshotStoresWhatItsMembersShareOnce(t *testing.T) {
	snapshot := cloud.Snapshot{Loose: 1}
	for _, slot := range []string{"0", "1", "2", "3"} {
		snapshot.Members = append(snapshot.Members, cloud.Observed{Slot: slot, Flavor: "small", Groups: []string{"web"}, Held: slot != "2"})
	}
	data, err := json.Marshal(snapshot)
	if err != nil || strings.Count(string(data), "small") != 1 {
		t.Errorf("the snapshot is stored as %s (%v)", data, err)
	}
	var read cloud.Snapshot
	if err := json.Unmarshal(data, &read); err != nil || !reflect.DeepEqual(read, snapshot) {
		t.Errorf("the snapshot is read back as %+v (%v)", read, err)
	}
}
