//go:build samples

package oceanspec

import "github.com/getkin/kin-openapi/openapi3"

// waivers loosen the specification where it contradicts DigitalOcean's own client, or its own examples.
var waivers = []func(schemas openapi3.Schemas){
	// godo sends "ssh_keys": null for a droplet with no keys.
	func(schemas openapi3.Schemas) {
		schemas["droplet_create"].Value.Properties["ssh_keys"].Value.Nullable = true
	},
	// godo sends each volume of a create as {"id": ID}, and has no way to send the bare id.
	func(schemas openapi3.Schemas) {
		schemas["droplet_create"].Value.Properties["volumes"].Value.Items.Value = openapi3.NewOneOfSchema(
			openapi3.NewStringSchema(),
			openapi3.NewObjectSchema().WithProperty("id", openapi3.NewStringSchema()).WithRequired([]string{"id"}),
		)
	},
	// A droplet without backups has "next_backup_window": null, as in the specification's examples.
	// The schema means to allow that, but an allOf hides its nullable.
	func(schemas openapi3.Schemas) {
		schemas["droplet"].Value.Properties["next_backup_window"].Value.Nullable = true
	},
	// The schema of a tag misspells "images", which its examples have, and without which DigitalOcean's Terraform provider crashes.
	func(schemas openapi3.Schemas) {
		counts := schemas["tags"].Value.Properties["resources"].Value.AllOf[1].Value.Properties
		counts["images"] = counts["imgages"]
	},
}
