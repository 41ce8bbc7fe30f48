package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/digitalocean"
)

var digitaloceanSupport = cloudSupport{
	wording:        digitalocean.Wording,
	loginBlock:     digitaloceanProviderBlock,
	readLogin:      digitaloceanConnector,
	groupBlock:     digitaloceanBlock,
	readGroup:      readDigitalOcean,
	groupArguments: digitaloceanArguments,
	fitsUserData:   userDataLimit(digitalocean.Wording.Name, 64<<10),
	checkMember:    checkDigitalOceanMember,
	groupKnowns:    digitaloceanKnowns,
	causes:         digitaloceanCauses,
	labels:         []string{"digitalocean.tags"},
	checkSelector:  checkDigitalOceanSelector,
}

func digitaloceanProviderBlock() schema.Block {
	return schema.SingleNestedBlock{
		MarkdownDescription: "How to reach DigitalOcean. What is unset or empty here comes from the variables of DigitalOcean's own provider.",
		Attributes: map[string]schema.Attribute{
			"token": providerSecret("An API token. Defaults to `DIGITALOCEAN_TOKEN`, and then to `DIGITALOCEAN_ACCESS_TOKEN`."),
			"api_endpoint": providerText("The URL of the API. " +
				"Defaults to `DIGITALOCEAN_API_URL`, and then to `https://api.digitalocean.com`."),
		},
	}
}

func digitaloceanConnector(block value) connector {
	config := digitalocean.Config{Token: block.get("token").text(), Endpoint: block.get("api_endpoint").text()}
	return func(ctx context.Context, userAgent string) (cloud.Cloud, error) {
		return digitalocean.Connect(ctx, config, userAgent)
	}
}

func checkDigitalOceanSelector(v value) {
	if metadata := v.get("metadata"); len(metadata.entries()) > 0 {
		metadata.errorf("A droplet has tags, and no metadata. Select by tags, and remove this.")
	}
	for _, tag := range v.get("tags").items() {
		tag.fail(digitalocean.CheckTag(tag.text()))
	}
	v.get("network").choice(digitalocean.Public, digitalocean.Private)
}
