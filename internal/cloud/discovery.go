package cloud

import (
	"context"
	"encoding/json"
)

// Discovery is the part of a [Cloud] that finds and describes groups for which there is no configuration, as in an import.
type Discovery interface {
	// MarkedServers lists the servers of every group in the project.
	MarkedServers(ctx context.Context) ([]Server, error)
	// Describe reads back what a member's server was built from. It never reads the user data, which may be write-only (P10).
	Describe(ctx context.Context, serverID string) (Description, error)
}

// Description is what a cloud can still tell of how a server was built.
type Description struct {
	// Spellings are the ways in which a configuration could give the server's shape, such as by names or by ids.
	// There is at least one, and the first is the best to show to a user. All have the same number of networks and volumes.
	// The caller fills in the name, whether the slots are stable, and the zones unless the cloud has recorded them.
	Spellings []Shape
	// SecurityGroups are those that the group's settings gave the server. Groups that others have added are left out (P5).
	SecurityGroups []SecurityGroup
	// VolumeIDs has the server's volume for each data volume of the shape.
	VolumeIDs []string
	// FixedNetworks holds the index of each network on which the user gives each slot its address, if the cloud can tell.
	// [Observed.Addresses] then has one address for each network.
	FixedNetworks []int
	// WithheldConfig holds the keys that are left out of [Shape.Config], as their values may be secret.
	WithheldConfig []string
}

// SecurityGroup is a security group's id and its name.
type SecurityGroup struct{ ID, Name string }

// UnnamedSecurityGroups is for a cloud whose block gives security groups only by their ids.
func UnnamedSecurityGroups(ids []string) []SecurityGroup {
	return Convert(ids, func(id string) SecurityGroup { return SecurityGroup{ID: id, Name: id} })
}

// EncodeShape gives the JSON of a shape, for a mark that [Discovery.Describe] reads back.
// It leaves out what the caller of Describe fills in, and what may be secret: the user data, the triggers and the values of Config.
func EncodeShape(shape Shape) string {
	keys := map[string]string{}
	for key := range shape.Config {
		keys[key] = ""
	}
	shape.Config = keys
	shape.Name, shape.Zones, shape.Stable = "", nil, false
	shape.UserData, shape.UserDataVersion, shape.Triggers = nil, "", nil
	encoded, _ := json.Marshal(shape) // plain data
	return string(encoded)
}

// DecodeShape is the reverse of [EncodeShape]. For a damaged mark, the shape is not [Shape.Configured].
func DecodeShape(mark string) (shape Shape) {
	if err := json.Unmarshal([]byte(mark), &shape); err != nil {
		return Shape{}
	}
	return shape
}
