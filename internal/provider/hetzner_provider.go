package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner"
)

var hetznerSupport = cloudSupport{
	wording:        hetzner.Wording,
	loginBlock:     hetznerProviderBlock,
	readLogin:      hetznerConnector,
	groupBlock:     hetznerBlock,
	readGroup:      readHetzner,
	groupArguments: hetznerArguments,
	fitsUserData:   userDataLimit(hetzner.Wording.Name, hetzner.MostUserData),
	checkMember:    checkHetznerMember,
	groupKnowns:    hetznerKnowns,
	causes:         hetznerCauses,
	labels:         []string{"hetzner.labels"},
	checkSelector:  checkHetznerSelector,
}

func hetznerProviderBlock() schema.Block {
	return schema.SingleNestedBlock{
		MarkdownDescription: "How to reach Hetzner Cloud. The block can be left out if `HCLOUD_TOKEN` is set.",
		Attributes: map[string]schema.Attribute{
			"token":    providerSecret("An API token of the project that may read and write. Defaults to `HCLOUD_TOKEN`."),
			"endpoint": providerText("The API's URL, ending in `/v1`. Defaults to `HCLOUD_ENDPOINT`, or else to Hetzner's own."),
		},
	}
}

func hetznerConnector(block value) connector {
	config := hetzner.Config{Token: block.get("token").text(), Endpoint: block.get("endpoint").text()}
	return func(_ context.Context, userAgent string) (cloud.Cloud, error) {
		return hetzner.Connect(config, userAgent)
	}
}

func checkHetznerSelector(v value) {
	if tags := v.get("tags"); tags.present() {
		tags.errorf("Hetzner has labels, and no tags. Give the labels as metadata.")
	}
}
