package provider

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
)

var openstackSupport = cloudSupport{
	wording:        openstack.Wording,
	loginBlock:     openstackProviderBlock,
	readLogin:      openstackConnector,
	groupBlock:     openstackBlock,
	readGroup:      readOpenStack,
	groupArguments: openstackArguments,
	fitsUserData:   checkNovaUserDataSize,
	checkMember:    checkOpenStackMember,
	groupKnowns:    openstackKnowns,
	causes:         openstackCauses,
	labels:         []string{"openstack.tags", "openstack.metadata"},
	checkSelector:  checkOpenStackSelector,
}

func openstackConnector(block value) connector {
	config := readOpenStackLogin(block)
	return func(ctx context.Context, userAgent string) (cloud.Cloud, error) {
		return openstack.Connect(ctx, config, userAgent)
	}
}

// readOpenStackLogin reads the provider's openstack block. An empty string counts
// as unset, as modules often pass "" for a variable that is not set.
func readOpenStackLogin(v value) auth.Config {
	config := auth.Config{
		Cloud:             v.get("cloud").text(),
		Insecure:          v.get("insecure").optionalFlag(),
		EndpointOverrides: v.get("endpoint_overrides").textMap(),
	}
	for _, name := range auth.ArgumentNames() {
		if text := v.get(name).text(); text != "" {
			if config.Arguments == nil {
				config.Arguments = map[string]string{}
			}
			config.Arguments[name] = text
		}
	}
	checkEndpointURL(v.get("auth_url"))
	if kind := v.get("endpoint_type"); !endpointTypePattern.MatchString(kind.text()) {
		kind.errorf(`%q is not an option. Use "public", "internal" or "admin".`, kind.text())
	}
	if retries := v.get("max_retries"); retries.present() {
		config.MaxRetries = new(retries.integer(0, 0, 100))
	}
	for service, url := range v.get("endpoint_overrides").entries() {
		if services := auth.OverrideKeys(); !slices.Contains(services, service) {
			url.errorf("%q is not a service. Use one of %s.", service, strings.Join(services, ", "))
		}
		checkEndpointURL(url)
	}
	return config
}

var (
	endpointTypePattern = regexp.MustCompile(`^(?i:(public|internal|admin)(URL)?)?$`)
	endpointURLPattern  = regexp.MustCompile(`^\s*((?i:https?)://\S+\s*)?$`)
)

func checkEndpointURL(v value) {
	if !endpointURLPattern.MatchString(v.text()) {
		v.errorf("It must start with https:// or http://, and have no space in it.")
	}
}

func openstackProviderBlock() schema.Block {
	return schema.SingleNestedBlock{
		MarkdownDescription: "How to reach OpenStack, with the argument names of the `openstack` provider. " +
			"What is unset or empty here comes from the chosen entry of `clouds.yaml`, and then from the `OS_*` variables.",
		Attributes: merged(openstackConnectionAttributes(), openstackCredentialAttributes()),
	}
}

func openstackConnectionAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"cloud":    providerText("An entry of `clouds.yaml`. Defaults to `OS_CLOUD`, unless this block sets `auth_url`."),
		"auth_url": providerText("Keystone's URL, with or without `/v3`. Identity v2 is not supported. Defaults to `OS_AUTH_URL`."),
		"region": providerText("The region to work in. Defaults to `OS_REGION_NAME`, then to the cloud's entry, " +
			"then to the catalog's only region."),
		"endpoint_type": providerText("Which of the catalog's endpoints to use: `public`, `internal` or `admin`. " +
			"Defaults to `OS_INTERFACE` or `OS_ENDPOINT_TYPE`, then to `public`."),
		"endpoint_overrides": schema.MapAttribute{
			MarkdownDescription: "URLs to use instead of the catalog's, by service: `compute`, `network`, `image`, " +
				"`load-balancer` (or `octavia`) and `block-storage` (or `volumev3`). " +
				"Each defaults to a variable such as `OS_COMPUTE_ENDPOINT_OVERRIDE`.",
			ElementType: types.StringType,
			Optional:    true,
		},
		"max_retries": providerNumber("How many times to repeat a request after a network error, a 429 or a 5xx, " +
			"from 0 to 100. Defaults to 5 in a plan, and to as many as five minutes take in an apply."),
		"insecure":    providerFlag("Do not verify the cloud's TLS certificates. Defaults to `OS_INSECURE`, then to `false`."),
		"cacert_file": providerText("The CA certificates to trust, as a path or PEM text. Defaults to `OS_CACERT`, then to the system's."),
		"cert":        providerText("A TLS client certificate, as a path or PEM text. Defaults to `OS_CERT`."),
		"key": providerSecret("The private key of `cert`, as a path or PEM text. " +
			"Defaults to `OS_KEY`, then to a key that `cert` holds."),
	}
}

func openstackCredentialAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"user_name": providerText("The user's name. Defaults to `OS_USERNAME`."),
		"user_id":   providerText("The user's id, which wins over `user_name`. Defaults to `OS_USER_ID`."),
		"password":  providerSecret("The user's password. Defaults to `OS_PASSWORD`."),
		"token": providerSecret("A Keystone token. It cannot be renewed, so it must outlast the rollout. " +
			"Defaults to `OS_TOKEN` or `OS_AUTH_TOKEN`."),

		"application_credential_id": providerText("An application credential's id. Defaults to `OS_APPLICATION_CREDENTIAL_ID`."),
		"application_credential_name": providerText("An application credential's name; needs `user_name` or `user_id`. " +
			"Defaults to `OS_APPLICATION_CREDENTIAL_NAME`."),
		"application_credential_secret": providerSecret("The application credential's secret. " +
			"Defaults to `OS_APPLICATION_CREDENTIAL_SECRET`."),

		"tenant_name": providerText("The project's name. An application credential brings its own project instead. " +
			"Defaults to `OS_PROJECT_NAME` or `OS_TENANT_NAME`."),
		"tenant_id": providerText("The project's id, which wins over `tenant_name`. Defaults to `OS_PROJECT_ID` or `OS_TENANT_ID`."),

		"user_domain_name":    providerText("The name of the user's domain. Defaults to `OS_USER_DOMAIN_NAME`."),
		"user_domain_id":      providerText("The id of the user's domain. Defaults to `OS_USER_DOMAIN_ID`."),
		"project_domain_name": providerText("The name of the project's domain. Defaults to `OS_PROJECT_DOMAIN_NAME`."),
		"project_domain_id":   providerText("The id of the project's domain. Defaults to `OS_PROJECT_DOMAIN_ID`."),
		"domain_name":         providerText("The name of the domain of both user and project. Defaults to `OS_DOMAIN_NAME`."),
		"domain_id":           providerText("The id of the domain of both user and project. Defaults to `OS_DOMAIN_ID`."),
		"default_domain": providerText("The id of the domain to use where no other is given. " +
			"Defaults to `OS_DEFAULT_DOMAIN`, then to `default`."),
	}
}
