package cloud

import (
	"encoding/json"
	"reflect"
	"testing"
)

func plainShape() Shape {
	return Shape{Name: "web", ImageName: "app-v1", FlavorName: "small", Networks: []Network{{Name: "private"}}}
}

func fullShape() Shape {
	return Shape{
		Name: "db é<", UserData: []byte("#!/bin/sh\n\xff"), UserDataVersion: "2", Triggers: map[string]string{"b": "1", "a": ""}, Stable: true,
		ImageID: "i", ImageName: "in", FlavorID: "f", FlavorName: "fn", KeyPair: "k", ConfigDrive: true, Zones: []string{"az2", "az1"},
		Networks: []Network{
			{Name: "private"},
			{ID: "n", SubnetID: "s", Access: true, AddressPairs: []AddressPair{{IP: "192.0.2.0/24", MAC: "fa:16:3e:00:00:01"}}},
		},
		FloatingIP: &FloatingIP{Pool: "public", Supplied: true},
		BlockDevices: []BlockDevice{{
			UUID: "u", Source: "snapshot", Destination: "volume", BootIndex: -1, Size: 1 << 20,
			VolumeType: "ssd", GuestFormat: "ext4", DeviceType: "disk", DiskBus: "scsi", Keep: true,
		}},
		DataVolumes: []DataVolume{{Size: 10, Type: "ssd"}, {Supplied: true}},
		Hints:       map[string]any{"group": "g", "different_host": []string{"x", "y"}},
	}
}

// shapeOfAllClouds adds the fields that OpenStack lacks.
func shapeOfAllClouds() Shape {
	shape := fullShape()
	shape.Profiles = []string{"default", "big"}
	shape.Config = map[string]string{"limits.cpu": "2"}
	shape.DataVolumes[0].Path, shape.DataVolumes[0].Pool = "/data", "fast"
	return shape
}

// shapeOfEveryField adds the fields that Incus lacks too.
func shapeOfEveryField() Shape {
	shape := shapeOfAllClouds()
	shape.SSHKeys, shape.PlacementGroup = []string{"admin"}, "7"
	shape.NoIPv4, shape.NoIPv6 = true, true
	return shape
}

func shapeOfOneSlot() Shape {
	shape := shapeOfEveryField()
	shape.OwnName, shape.OwnMetadata, shape.ScriptSlot = "db01", map[string]string{"role": "first"}, "0"
	return shape
}

// If one of these changes, upgrading the provider replaces or reworks users' servers (P7).
func TestDigestsNeverChange(t *testing.T) {
	settings := Settings{Tags: []string{"a"}, Metadata: map[string]string{"k": "v"}}
	for name, c := range map[string]struct{ got, want string }{
		"a plain revision": {plainShape().Revision(), "77176da489b0"},
		"a full revision":  {fullShape().Revision(), "e8d402ddf1a2"},
		"all clouds":       {shapeOfAllClouds().Revision(), "6d9d6ac342a7"},
		"every field":      {shapeOfEveryField().Revision(), "5dbf35f0d510"},
		"a member block":   {shapeOfOneSlot().Revision(), "d890d343bb41"},
		"a name":           {NameDigest("web"), "ee9e1e57b5b8904c"},
		"labels":           {settings.Fingerprints(), "410e82,506e82"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}

func TestUnsetFieldsLeaveNoTrace(t *testing.T) {
	empty := plainShape()
	empty.UserData, empty.Triggers, empty.Zones, empty.Hints = []byte{}, map[string]string{}, []string{}, map[string]any{}
	empty.BlockDevices, empty.DataVolumes, empty.Networks[0].AddressPairs = []BlockDevice{}, []DataVolume{}, []AddressPair{}
	if got, want := empty.Revision(), plainShape().Revision(); got != want {
		t.Errorf("empty values give %s, and unset ones %s", got, want)
	}

	// A field that is added without omitempty shows up here.
	bare := Shape{Networks: []Network{{AddressPairs: []AddressPair{{}}}}, FloatingIP: &FloatingIP{}, BlockDevices: []BlockDevice{{}}, DataVolumes: []DataVolume{{}}}
	const want = `{"name":"","networks":[{"allowed_address_pairs":[{"ip_address":""}]}],"floating_ip":{},` +
		`"block_devices":[{"source_type":"","destination_type":""}],"data_volumes":[{}]}`
	if got, err := json.Marshal(bare); string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}

func TestEveryFieldIsInTheRevision(t *testing.T) {
	for i := range reflect.TypeFor[Shape]().NumField() {
		shape := shapeOfOneSlot()
		reflect.ValueOf(&shape).Elem().Field(i).SetZero()
		if shape.Revision() == shapeOfOneSlot().Revision() {
			t.Errorf("%s makes no difference", reflect.TypeFor[Shape]().Field(i).Name)
		}
	}
}

func TestAStoredShapeKeepsItsRevision(t *testing.T) {
	data, err := json.Marshal(fullShape())
	if err != nil {
		t.Fatal(err)
	}
	var stored Shape
	if err := json.Unmarshal(data, &stored); err != nil || stored.Revision() != fullShape().Revision() {
		t.Errorf("got %s (%v), want %s", stored.Revision(), err, fullShape().Revision())
	}
}
