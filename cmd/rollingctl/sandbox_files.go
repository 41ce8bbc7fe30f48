package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// fileHeader is the first line of every file that the sandbox writes. A file without it may hold
// someone's real credentials, and is never replaced.
const fileHeader = "# Written by rollingctl sandbox, which removes it when it stops.\n"

// sandboxFiles are the paths that have been written.
type sandboxFiles []string

// publish writes the files that the flags ask for, and returns the shell
// exports. The env file comes last, so that a script can wait for it alone.
func (files *sandboxFiles) publish(cloud core.Simulator, f *sandboxFlags) (exports string, err error) {
	if openStack, isOpenStack := cloud.(*sandbox.Sandbox); isOpenStack {
		exports, err = files.publishOpenStack(openStack, f)
	} else {
		exports = shellExports(cloud, nil, []string{"web", "web-next"})
	}
	if err != nil {
		return "", err
	}
	_, err = files.write("--env-file", f.envFile, exports)
	return exports, err
}

// unsetOpenStack clears the variables that would win over the sandbox's, if they
// were left over from a real cloud. OS_CLOUD would send a test to that cloud.
const unsetOpenStack = "unset OS_CLOUD OS_TOKEN OS_AUTH_TOKEN OS_USER_ID OS_PROJECT_ID OS_TENANT_ID OS_TENANT_NAME" +
	" OS_USER_DOMAIN_ID OS_PROJECT_DOMAIN_ID OS_APPLICATION_CREDENTIAL_ID OS_APPLICATION_CREDENTIAL_NAME" +
	" OS_APPLICATION_CREDENTIAL_SECRET OS_AUTH_TYPE\n"

// publishOpenStack writes the files that only OpenStack has, and returns the shell exports.
func (files *sandboxFiles) publishOpenStack(cloud *sandbox.Sandbox, f *sandboxFlags) (string, error) {
	caPath, err := files.write("--tls-ca", f.caFile, string(cloud.CACert()))
	if err != nil {
		return "", err
	}
	if _, err := files.write("--clouds-yaml", f.cloudsYAML, cloudsYAML(cloud, caPath)); err != nil {
		return "", err
	}
	var more []string
	if caPath != "" {
		more = append(more, "OS_CACERT="+caPath)
	}
	return unsetOpenStack + shellExports(cloud, more, sandbox.PoolNames()), nil
}

// write writes the file that a flag names, and returns its absolute path. It does nothing for an empty path.
func (files *sandboxFiles) write(flag, path, content string) (string, error) {
	if path == "" {
		return "", nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if slices.Contains(*files, path) {
		return "", fmt.Errorf("%s: another flag already names %s", flag, path)
	}
	if err := checkReplaceable(path); err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if err := writeAtomically(path, fileHeader+content); err != nil {
		return "", fmt.Errorf("%s: writing %s: %w", flag, path, err)
	}
	*files = append(*files, path)
	return path, nil
}

// checkReplaceable allows a path that is free, an empty file, or a file that a sandbox wrote.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		old, err := os.ReadFile(filepath.Clean(path))
		if err != nil {
			return err
		}
		if len(old) == 0 || bytes.HasPrefix(old, []byte(fileHeader)) {
			return nil
		}
	}
	return fmt.Errorf("%s exists and was not written by a sandbox; name another file", path)
}

// writeAtomically never lets a reader see half of the content.
func writeAtomically(path, content string) error {
	staged, err := os.CreateTemp(filepath.Dir(path), ".rollingctl-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(staged.Name()) }() // After the rename there is nothing to remove.
	_, err = staged.WriteString(content)
	if err := errors.Join(err, staged.Close()); err != nil {
		return err
	}
	return os.Rename(staged.Name(), path)
}

func (files *sandboxFiles) remove() {
	for _, path := range *files {
		_ = os.Remove(path)
	}
}

func shellExports(cloud core.Simulator, more, pools []string) string {
	variables := append(cloud.Env(), more...)
	for _, pool := range pools {
		prefix := "SANDBOX_POOL_" + strings.ToUpper(strings.ReplaceAll(pool, "-", "_"))
		variables = append(variables, prefix+"_ID="+cloud.PoolID(pool), prefix+"_URL="+cloud.PoolURL(pool))
	}
	variables = append(variables, "SANDBOX_FAULTS_URL="+cloud.FaultsURL(), "SANDBOX_COUNTS_URL="+cloud.CountsURL())

	var lines []string
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		lines = append(lines, "export "+name+"="+ssh.Quote(value))
	}
	return strings.Join(lines, "\n") + "\n"
}

func cloudsYAML(cloud *sandbox.Sandbox, caPath string) string {
	content := fmt.Sprintf(`clouds:
  sandbox:
    auth:
      auth_url: %q
      username: demo
      password: %s
      project_name: demo
      user_domain_name: Default
      project_domain_name: Default
    region_name: %s
    identity_api_version: 3
`, cloud.AuthURL(), sandbox.Password, sandbox.Region)
	if caPath != "" {
		content += fmt.Sprintf("    cacert: %q\n", caPath)
	}
	return content
}
