package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus"
)

var incusSupport = cloudSupport{
	wording:        incus.Wording,
	loginBlock:     incusProviderBlock,
	readLogin:      incusConnector,
	groupBlock:     incusBlock,
	readGroup:      readIncus,
	groupArguments: incusArguments,
	checkMember:    checkIncusMember,
	groupKnowns:    incusKnowns,
	causes:         incusCauses,
	labels:         []string{"incus.tags", "incus.metadata"},
	checkSelector:  checkIncusSelector,
}

func incusProviderBlock() schema.Block {
	return schema.SingleNestedBlock{
		MarkdownDescription: "How to reach Incus. What is unset or empty here comes from the `INCUS_*` variables, " +
			"and then from the remote of your Incus configuration. With no remote, the provider uses the local socket.",
		Attributes: map[string]schema.Attribute{
			"address": providerText("The server, as `https://HOST:PORT` or `unix://PATH`. Defaults to `INCUS_ADDRESS`."),
			"client_certificate": providerText("A certificate that the server trusts, as a path or PEM text. " +
				"Defaults to `INCUS_CLIENT_CERTIFICATE`."),
			"client_key": providerSecret("The private key of `client_certificate`, as a path or PEM text. " +
				"Defaults to `INCUS_CLIENT_KEY`."),
			"server_certificate": providerText("The one certificate that the server may show, as a path or PEM text. " +
				"Defaults to `INCUS_SERVER_CERTIFICATE`."),
			"project": providerText("The project to work in. Defaults to `INCUS_PROJECT`."),
		},
	}
}

func readIncusLogin(v value) incus.Config {
	return incus.Config{
		Address:           v.get("address").text(),
		ClientCertificate: v.get("client_certificate").text(),
		ClientKey:         v.get("client_key").text(),
		ServerCertificate: v.get("server_certificate").text(),
		Project:           v.get("project").text(),
	}
}

func incusConnector(block value) connector {
	config := readIncusLogin(block)
	return func(ctx context.Context, userAgent string) (cloud.Cloud, error) {
		return incus.Connect(ctx, config, userAgent)
	}
}

func checkIncusSelector(v value) {
	if floating := v.get("floating_ip"); floating.flag(false) {
		floating.errorf("Incus has no floating IPs. Remove this.")
	}
}
